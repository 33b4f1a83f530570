"""The replay engine, with a small shower library from real Geant4."""

import json
from pathlib import Path

import numpy as np
import pytest

import sciglass_opt
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph
from sciglass_opt.sciglass import REFERENCE, Barrel, SciGlass
from sciglass_opt.sciglass.geometry.validity import stack_design
from sciglass_opt.sciglass.replay.sample import draw_sample
from sciglass_opt.simulation import Gun
from sciglass_opt.simulation.rejection import estimate_pion_rejection

pytestmark = pytest.mark.xdist_group("ddsim")
REFERENCE_TABLE = REFERENCE.model_dump(exclude_none=True)
SHORT_TABLE = REFERENCE_TABLE | {"towers_forward": [10, 6, 0, 0, 0], "towers_backward": [10, 6, 5, 0, 0, 0, 0]}
# The towers of this design tilt little, so a particle at large |η| crosses many of them.
LOW_FLARE_TABLE = {
    "flare_deg": [0.35] * 7,
    "towers_forward": [12, 12, 12, 0, 0],
    "towers_backward": [15, 15, 15, 4, 0, 0, 0],
}


def create_evaluator(library_electrons, library_pions, **settings):
    """With equal momenta, both metrics use the same electrons, which saves the simulation of one library."""
    return SciGlass(
        e_over_p_momentum_gev=1, replay={"electrons": library_electrons, "pions": library_pions}, **settings
    )


EVALUATOR = create_evaluator(100, 200, engine="replay", electrons=1000, pions=2000)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return Cache(dir=tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def reference_metrics(cache):
    return EVALUATOR(REFERENCE_TABLE, 5, cache).metrics


def test_evaluate_command_replays_the_cached_library(cli, cache, reference_metrics):
    options = ["--engine", "Replay", "--electrons", 1000, "--pions", 2000, "--seed", 5]
    overrides = [
        f"--set=cache.dir={cache.dir}",
        "--set=cluster.kind=in-process",
        "--set=evaluator.e_over_p_momentum_gev=1",
        "--set=evaluator.replay.electrons=100",
        "--set=evaluator.replay.pions=200",
    ]
    output = cli.run_json("evaluate", "reference", *options, *overrides)
    assert output["engine"] == "replay"
    assert output["computed"] == 0
    assert output["metrics"] == {name: vars(measurement) for name, measurement in reference_metrics.items()}


@pytest.mark.usefixtures("reference_metrics")
def test_library_is_reused_for_another_design_seed_and_threshold(cache):
    cost = EVALUATOR.model_copy(update={"threshold_mev": 20})(SHORT_TABLE, 6, cache).cost
    assert cost.computed == 0
    assert cost.cache_hits == 2


def build_library_xml(barrel_settings):
    library_task = SciGlass(barrel=barrel_settings).cheap_engine().needs[0]
    [compact_task] = (task for task in library_task.list_tasks() if task.name == "compact")
    return compact_task.function()


@pytest.mark.parametrize("barrel_settings", [{"field_tesla": 1.0}, {"glass": {"density_g_cm3": 5}}], ids=str)
def test_library_depends_on_the_field_and_the_glass(barrel_settings):
    assert build_library_xml(barrel_settings) != build_library_xml({})


def test_library_is_independent_of_the_gap_between_towers():
    assert build_library_xml({"gap_cm": 0.2}) == build_library_xml({})


def test_skipping_pions_below_the_cut_leaves_the_rejection_unchanged(cache):
    pion_library = execute_graph(EVALUATOR.cheap_engine().needs[-1], cache).value
    sample = draw_sample(Gun(-211, 1.0, -1.7, 1.3), pion_library, 2000, Barrel(), np.random.default_rng(0))
    towers = stack_design(Barrel(), REFERENCE)
    all_values = sample.compute_e_over_p(towers, threshold_gev=0.0073)
    selected_values = sample.compute_e_over_p(towers, threshold_gev=0.0073, min_total_e_over_p=0.6)
    assert np.count_nonzero(selected_values) < 0.5 * np.count_nonzero(all_values)

    electrons = [np.linspace(0.6, 0.9, 400)]
    rejection = estimate_pion_rejection(electrons, all_values, 0.95)
    assert rejection.value < all_values.size, "the comparison needs surviving pions"
    assert estimate_pion_rejection(electrons, selected_values, 0.95) == rejection


@pytest.mark.slow
def test_replay_follows_geant4_from_one_design_to_another(cache):
    replay_evaluator = create_evaluator(300, 600, engine="replay", electrons=3000, pions=6000)
    geant4_evaluator = create_evaluator(300, 600, electrons=300, pions=2)
    rejections = []
    for design in (REFERENCE_TABLE, LOW_FLARE_TABLE, SHORT_TABLE):
        replay_metrics = replay_evaluator(design, 0, cache).metrics
        geant4_metrics = geant4_evaluator(design, 0, cache).metrics
        # Replay has no frames or supports, so its E/p is higher by about 0.02.
        assert replay_metrics["e_over_p"].value - geant4_metrics["e_over_p"].value == pytest.approx(0.02, abs=0.025)
        rejections.append(replay_metrics["pion_rejection"].value)
    reference_rejection, low_flare_rejection, short_rejection = rejections
    assert reference_rejection > 60
    assert low_flare_rejection < 60
    assert short_rejection == 1


@pytest.mark.slow
def test_default_campaign_screens_on_replay_and_labels_its_engines(cache):
    settings = {
        "evaluator": {
            "name": "sciglass",
            "electrons": 20,
            "pions": 20,
            "scan_pt_gev": [],
            "e_over_p_momentum_gev": 1,
            "replay": {"electrons": 300, "pions": 600},
        },
        "optimizer": {"screened_designs": 200, "initial_trials": 2, "mode": "generational"},
        "budget": {"trials": 4},
        "verification": {"finalists": 1, "events_factor": 1},
        "cluster": {"workers": 1},
    }
    status = sciglass_opt.run(settings, "campaign", [f"cache.dir={cache.dir}", "tracking.enabled=false"])
    assert status.engines == {"measured": "Geant4 with shortcuts", "verified": "Geant4", "estimated": "replay"}
    table = sciglass_opt.trials("campaign")
    assert list(table.origin) == ["reference", "screening", "screening", "auto"]
    assert table.estimated_e_over_p[1] > 0.85
    assert table.e_over_p.min() > 0.75
    assert "The two engines" in Path("campaign/report.html").read_text()
    journal_lines = Path("campaign/journal.jsonl").read_text().splitlines()
    assert json.loads(journal_lines[-2])["kind"] == "verification"
