"""The SciGlass evaluator, with real Geant4."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from scipy import stats

import sciglass_opt
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph
from sciglass_opt.sciglass import REFERENCE, SciGlass

REFERENCE_TABLE = REFERENCE.model_dump(exclude_none=True)
SHORT_TABLE = REFERENCE_TABLE | {"towers_forward": [10, 6, 0, 0, 0], "towers_backward": [10, 6, 5, 0, 0, 0, 0]}
# These are the reference design's metrics in ePIC's own geometry.
EPIC_E_OVER_P = 0.867
EPIC_REJECTION = 226

SMALL_EVALUATOR = SciGlass(electrons=100, pions=700)
uses_ddsim = pytest.mark.xdist_group("ddsim")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return Cache(dir=tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def reference_metrics(cache):
    """The reference design's metrics from a plain Dask client, whose worker thread reuses this process's ddsim."""
    with Client(n_workers=1, threads_per_worker=1, processes=False, dashboard_address="127.0.0.1:0") as client:
        return client.submit(SMALL_EVALUATOR, REFERENCE_TABLE, 0, cache).result().metrics


@uses_ddsim
def test_reference_e_over_p_matches_epic(reference_metrics):
    e_over_p = reference_metrics["e_over_p"]
    assert e_over_p.value == pytest.approx(EPIC_E_OVER_P, abs=0.015)
    # The scatter over seeds is 0.003 for 400 electrons.
    assert e_over_p.error == pytest.approx(0.006, rel=0.5)


@uses_ddsim
def test_reference_rejection_matches_epic(reference_metrics):
    rejection = reference_metrics["pion_rejection"]
    # Of 700 pions, 3.1 are expected to survive, and between 1 and 7 do with a probability of 94%.
    assert 700 / 7 <= rejection.value <= 700 / 1
    assert abs(math.log(rejection.value / EPIC_REJECTION)) < 2 * rejection.error / rejection.value


@uses_ddsim
def test_evaluate_command_reuses_the_chunks_of_a_dask_client(cli, cache, reference_metrics):
    options = ["--electrons", 100, "--pions", 700, "--seed", 0]
    overrides = [f"--set=cache.dir={cache.dir}", "--set=cluster.kind=in-process"]
    output = cli.run_json("evaluate", "reference", *options, *overrides)
    assert output["metrics"] == {name: vars(measurement) for name, measurement in reference_metrics.items()}
    assert output["computed"] == 0
    assert output["cache_hits"] == 3


@uses_ddsim
def test_higher_threshold_lowers_e_over_p_without_simulating(cache, reference_metrics):
    result = SMALL_EVALUATOR.model_copy(update={"threshold_mev": 100})(REFERENCE_TABLE, 0, cache)
    e_over_p_loss = reference_metrics["e_over_p"].value - result.metrics["e_over_p"].value
    assert e_over_p_loss == pytest.approx(0.085, abs=0.015)
    assert result.cost.computed == 0
    assert result.cost.cache_hits == 3


@uses_ddsim
def test_tasks_at_fixed_pt_divide_each_energy_by_its_own_momentum():
    _, electron_task, _ = SciGlass(electrons=60, pions=2, rejection_pt_gev=0.7).tasks(REFERENCE, seed=0)
    [(_, e_over_p)] = execute_graph(electron_task, Cache()).value
    # The momentum varies by a factor of 2.8 over the η range, so one common divisor would spread these quantiles.
    assert np.quantile(e_over_p, [0.2, 0.8]) == pytest.approx([0.83, 0.90], abs=0.04)


def list_chunk_keys(graph):
    return [task.identity for task in graph.list_tasks() if task.events]


@pytest.mark.parametrize(
    ("evaluator", "uses_shortcuts", "expected_label"),
    [
        (SciGlass(), True, "Geant4 with shortcuts"),
        (SciGlass(shortcuts=False), False, "Geant4"),
        (SciGlass(physics={"range_cut_mm": 0.1}), False, "Geant4"),
        (SciGlass(engine="replay").in_full(), False, "Geant4"),
    ],
    ids=["default", "disabled", "custom physics", "verification"],
)
def test_tasks_use_shortcuts_only_in_a_search_with_default_physics(evaluator, uses_shortcuts, expected_label):
    chunk_keys = list_chunk_keys(build_graph(evaluator, REFERENCE_TABLE, 0))
    assert {"shortcuts" in key for key in chunk_keys} == {uses_shortcuts}
    assert evaluator.engine_name() == expected_label


def test_repeated_plan_appends_distinct_chunks_to_those_of_a_trial():
    evaluator = SciGlass(electrons=500, pions=2500)
    trial_keys = {json.dumps(key) for key in list_chunk_keys(build_graph(evaluator, REFERENCE_TABLE, 0))}
    repeated_keys = {json.dumps(key) for key in list_chunk_keys(evaluator.repeated_plan(REFERENCE_TABLE, 0, 2))}
    assert len(trial_keys) == 4
    assert len(repeated_keys) == 8
    assert trial_keys < repeated_keys


@pytest.mark.slow
def test_evaluate_command_gives_a_short_barrel_low_metrics_without_using_the_cache(cli):
    Path("short.json").write_text(json.dumps(SHORT_TABLE))
    metrics = cli.run_json("evaluate", "short.json", "--electrons", 100, "--pions", 100, "--no-cache")["metrics"]
    assert metrics["e_over_p"]["value"] == pytest.approx(0.5, abs=0.04)
    assert metrics["pion_rejection"]["value"] == 1
    assert not Path("cache").exists()


@pytest.mark.slow
def test_reference_metrics_match_epic_with_full_physics_and_high_statistics(cli):
    metrics = cli.run_json("evaluate", "reference", "--in-full", "--electrons", 5000, "--pions", 40000)["metrics"]
    print(metrics)
    assert metrics["e_over_p"]["value"] == pytest.approx(EPIC_E_OVER_P, abs=0.005)
    assert metrics["pion_rejection"]["value"] == pytest.approx(EPIC_REJECTION, rel=0.2)


def assert_errors_match_scatter(name, values, errors):
    """Assert that the scatter of `values` over the root mean square of `errors` is within its 99% interval."""
    degrees_of_freedom = len(values) - 1
    min_ratio, max_ratio = np.sqrt(np.array(stats.chi2.interval(0.99, degrees_of_freedom)) / degrees_of_freedom)
    scatter = np.std(values, ddof=1)
    rms_error = np.sqrt(np.mean(np.square(errors)))
    print(f"{name}: mean {np.mean(values):.4f}, scatter {scatter:.4f}, quoted {rms_error:.4f}")
    assert min_ratio < scatter / rms_error < max_ratio


@pytest.mark.slow
def test_quoted_errors_match_the_scatter_over_seeds():
    evaluator = SciGlass(electrons=400, pions=3000, chunk_events=1500, shortcuts=False)
    metrics_by_seed = [sciglass_opt.evaluate(evaluator, REFERENCE_TABLE, seed=seed).metrics for seed in range(101, 121)]
    means = [metrics["e_over_p"] for metrics in metrics_by_seed]
    assert_errors_match_scatter("e_over_p", [mean.value for mean in means], [mean.error for mean in means])
    rejections = [metrics["pion_rejection"] for metrics in metrics_by_seed]
    log_values = [math.log(rejection.value) for rejection in rejections]
    log_errors = [rejection.error / rejection.value for rejection in rejections]
    assert_errors_match_scatter("ln rejection", log_values, log_errors)
