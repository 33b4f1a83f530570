import shutil
from pathlib import Path

import pytest
from distributed import Client

import pfa
import sciglass_opt
from pfa.settings import SHIPPED_NETWORK_PATH
from sciglass_opt import UserError
from sciglass_opt.core.errors import SourceChangedError


@pytest.fixture
def network_path():
    """A copy of the shipped network."""
    return Path(shutil.copy(SHIPPED_NETWORK_PATH, "network.safetensors"))


def flip_weight_bit(path):
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("settings", [{}, {"april": {"preset": "paper"}}, {"vary": "detector"}])
def test_reference_design_is_within_bounds_and_reproduces_the_settings(settings):
    evaluator = pfa.ParticleFlow(**settings)
    optional_parameters = evaluator.held_parameters()
    design = evaluator.reference_design() | {parameter.name: value for parameter, value in optional_parameters.items()}
    for parameter in (*evaluator.parameters(), *optional_parameters):
        assert parameter.allows_value(design[parameter.name]), parameter.name
    assert evaluator.files(design) == evaluator.files({})


def test_files_applies_a_design_to_nested_settings():
    files = pfa.ParticleFlow().files({"arbor_radius_mm_2": 77.0, "labels_min_hits": 9})
    settings = pfa.April.model_validate_json(files["april.json"])
    assert settings.arbor.radius_mm == (pfa.April().arbor.radius_mm[0], 77)
    assert settings.labels.min_hits == 9


def test_check_reports_unordered_thresholds_as_an_invalid_design():
    ordered, unordered = pfa.ParticleFlow(vary="detector").check([{"thresholds_pc_2": 14.0}, {"thresholds_pc_2": 16.0}])
    assert ordered.valid
    assert not unordered.valid
    assert "strictly ascending (got [0.11, 16.0, 15.0])" in unordered.reason


def test_check_rejects_an_unknown_parameter():
    with pytest.raises(UserError, match="did you mean 'hcal_cell_mm'"):
        pfa.ParticleFlow(vary="detector").check([{"hcal_cell": 20}])


@pytest.mark.parametrize("template", ["pfa-algorithm", "pfa-detector"])
def test_template_search_space_contains_the_reference_design(template):
    sciglass_opt.init(template, "campaign.toml")
    campaign = sciglass_opt.load("campaign.toml")
    assert not campaign.space().find_violation(campaign.evaluator.reference_design())


def test_edited_network_fails_running_tasks_and_changes_the_versions(dijets, network_path):
    evaluator = pfa.ParticleFlow(april={"sharing": {"model": network_path}})
    original_versions = evaluator.prepare()
    flip_weight_bit(network_path)
    task = evaluator.in_full().tasks({}, 1)[0]
    calibration = evaluator.create_calibration_task().function()
    with pytest.raises(SourceChangedError, match=r"network\.safetensors has changed"):
        task.function(calibration, dijets[:1])
    assert evaluator.prepare()["network"] != original_versions["network"]


@pytest.mark.slow
def test_campaign_does_not_resume_with_an_edited_network(network_path):
    campaign = {
        "evaluator": {"name": "pfa", "ecm_gev": 11, "events": 20, "april": {"sharing": {"model": str(network_path)}}},
        "verification": {"finalists": 0},
        "tracking": {"enabled": False},
        "report": {"enabled": False},
        "cluster": {"kind": "in-process"},
    }
    sciglass_opt.run(campaign, "campaign", ["budget.trials=1"])
    flip_weight_bit(network_path)
    with pytest.raises(UserError, match="network"):
        sciglass_opt.run(campaign, "campaign", ["budget.trials=2"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "template_overrides"),
    [("pfa-algorithm", []), ("pfa-detector", ["evaluator.calibration_events=100", "parameters.hcal_layers=[47,48]"])],
)
def test_template_runs_resumes_and_logs_to_mlflow(
    cli_process, read_mlflow_runs, load_comparable_trials, template, template_overrides
):
    def run_campaign(*overrides):
        common_overrides = ["evaluator.ecm_gev=20", "evaluator.events=20", "constraints.bias_percent.max=50"]
        options = [f"--set={override}" for override in (*common_overrides, *template_overrides, *overrides)]
        cli_process("run", "campaign.toml", "--dir", "campaign", *options)

    cli_process("init", template, "campaign.toml")
    run_campaign("budget.trials=3", "verification.finalists=0")
    first_trials = load_comparable_trials("campaign").drop(columns="pareto")
    run_campaign("budget.trials=5", "verification.finalists=1", "verification.events_factor=1")
    trials = load_comparable_trials("campaign")
    assert cli_process.run_json("status", "campaign")["completed"] == 5
    assert trials[first_trials.columns].iloc[:3].equals(first_trials)
    assert trials.resolution_percent.nunique() > 2
    trial_runs = read_mlflow_runs("campaign")[1]
    assert sum("resolution_percent" in run.data.metrics for run in trial_runs) >= 5
    cli_process("report", "campaign")
    assert "resolution_percent" in Path("campaign/report.html").read_text()


@pytest.mark.slow
def test_evaluator_and_reconstruct_run_on_a_plain_dask_client(dijets_path, read_particles, tmp_path):
    evaluator = pfa.ParticleFlow(ecm_gev=20, events=20)
    design = evaluator.reference_design()
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        evaluation_future = client.submit(evaluator, design)
        assert client.submit(pfa.reconstruct, dijets_path, tmp_path / "remote.root").result() == 12
        assert evaluation_future.result().metrics == evaluator(design).metrics
    pfa.reconstruct(dijets_path, "local.root")
    assert read_particles("remote.root").tolist() == read_particles("local.root").tolist()
