"""A campaign of the default optimiser, which screens designs on a low-fidelity engine and adds events to trials."""

import json
from pathlib import Path

import pandas as pd
import pytest

import sciglass_opt
from sciglass_opt import run

TRIAL_COUNT = 14
SETTINGS = {
    "evaluator": {"name": "quadratic", "low_fidelity_optimum_y": 0.5, "noise": 0.2},
    "optimizer": {"screened_designs": 300, "mode": "generational"},
    "verification": {"finalists": 2, "events_factor": 1},
    "budget": {"trials": TRIAL_COUNT},
    "cluster": {"kind": "in-process"},
    "report": {"enabled": False},
}
pytestmark = pytest.mark.xdist_group("campaign-screening")


@pytest.fixture(scope="module")
def campaign_directory(tmp_path_factory):
    """The directory of a finished campaign with `SETTINGS`, tracked in MLflow."""
    root = tmp_path_factory.mktemp("screening")
    run(SETTINGS, root / "campaign", [f"cache.dir={root / 'cache'}"])
    return root / "campaign"


def list_record_kinds(directory):
    return [json.loads(line)["kind"] for line in Path(directory, "journal.jsonl").read_text().splitlines()]


def test_replicate_adds_events_to_its_design_and_supersedes_the_earlier_trial(campaign_directory):
    table = sciglass_opt.trials(campaign_directory)
    replicates = table.dropna(subset="extends")
    originals = table.loc[replicates.extends]
    assert len(replicates) > 0
    assert list(replicates.x) == list(originals.x)
    assert (replicates.left_error.to_numpy() < originals.left_error.to_numpy()).all()
    assert not originals.pareto.any()


def test_replicate_simulates_only_its_new_events(campaign_directory):
    status = sciglass_opt.status(campaign_directory)
    assert (status.events, status.simulated_chunks) == (20 * TRIAL_COUNT, 2 * TRIAL_COUNT)


def test_finalists_are_distinct_designs(campaign_directory):
    verified = sciglass_opt.status(campaign_directory).verified
    assert len({json.dumps(finalist.design) for finalist in verified}) == 3


def test_table_and_status_name_each_engine(cli, campaign_directory):
    table = sciglass_opt.trials(campaign_directory)
    assert set(table.estimated_engine) == {"analytic"}
    assert table.estimated_left[1] == pytest.approx(table.x[1] ** 2 + 0.3, abs=0.05)
    assert "Verified on fresh events with quadratic" in cli("status", campaign_directory).stdout


def test_mlflow_has_the_engine_and_the_final_hypervolume(campaign_directory, read_mlflow_runs):
    parent, children, metric_histories = read_mlflow_runs(campaign_directory)
    assert {mlflow_run.data.tags["estimated_engine"] for mlflow_run in [parent, *children]} == {"analytic"}
    last_point = max(metric_histories["hypervolume"], key=lambda point: point.step)
    assert last_point.value == pytest.approx(sciglass_opt.status(campaign_directory).hypervolume)


def test_extension_screens_once_and_gives_the_trials_of_a_single_run(campaign_directory, load_comparable_trials):
    for trial_count in (6, TRIAL_COUNT):
        run(SETTINGS, "a", [f"budget.trials={trial_count}", "tracking.enabled=false"])
    pd.testing.assert_frame_equal(load_comparable_trials("a"), load_comparable_trials(campaign_directory))
    record_kinds = list_record_kinds("a")
    assert (record_kinds.count("screening"), record_kinds.count("beliefs")) == (1, 2)


def test_time_budget_ends_the_screening_but_measures_the_reference():
    overrides = ["optimizer.screened_designs=1000000", f"budget.wall_hours={0.5 / 3600}", "tracking.enabled=false"]
    status = run(SETTINGS, "a", overrides)
    assert (status.reason, status.completed) == ("budget.wall_hours is reached", 1)
    assert "screening" not in list_record_kinds("a")
