"""The `compact` evaluator in real DD4hep and Geant4, on the detector of conftest.py."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from distributed import Client

import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph
from sciglass_opt.simulation import Ddsim
from sciglass_opt.simulation.geometry import find_overlaps

pytestmark = pytest.mark.xdist_group("compact")
REFERENCE_DESIGN = {"plate_mm": 5.0, "layers": 10}
DETECTORS_FILE = "pièces détachées/detectors.xml"
ANALYSIS_SOURCE = "import awkward as ak\ndef count_hits(events):\n    return ak.num(events.hits.DiscHits) * 1\n"
MEASURE_FUNCTION = "measure.mine={function = 'analysis.py:count_hits', goal = 'minimize'}"
MEASURE_ALL = (MEASURE_FUNCTION, "measure.containment={}")
VARY_ABSORBER = "vary.absorber={choice = ['Iron', 'Lead'], xpath = \"//slice[@thickness='plate']/@material\"}"
VARY_SCALE = "vary.scale={real = [1, 5], baseline = 2}"


def replace_text(path, old_text, new_text):
    assert old_text in path.read_text()
    path.write_text(path.read_text().replace(old_text, new_text))


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, write_files, detector_files):
    """The result of simulating the reference design once, with the cache that it filled and the files that it read."""
    directory, cache = tmp_path_factory.mktemp("detector"), Cache(dir=tmp_path_factory.mktemp("cache"))
    write_files(detector_files | {"analysis.py": ANALYSIS_SOURCE}, directory)
    campaign = sciglass_opt.load(directory / "campaign.toml", [f"evaluator.{override}" for override in MEASURE_ALL])
    result = campaign.evaluator(REFERENCE_DESIGN, cache=cache)
    return {"metrics": result.metrics, "cache": cache, "directory": directory}


@pytest.fixture
def warm_cache(first_run, detector_directory, tmp_path):
    """A copy of the cache of `first_run`. The analysis of that run is added to `detector_directory`."""
    (detector_directory / "analysis.py").write_text(ANALYSIS_SOURCE)
    return Cache(dir=shutil.copytree(first_run["cache"].dir, tmp_path / "warm_cache"))


def test_reference_design_has_values_that_dd4hep_evaluates(load_evaluator):
    assert load_evaluator(VARY_ABSORBER).reference_design() == REFERENCE_DESIGN | {"absorber": "Lead"}


def test_reference_design_converts_to_unit_of_parameter(load_evaluator):
    evaluator = load_evaluator("vary.plate_mm.unit=cm", "vary.plate_mm.real=[0.1, 1]")
    assert evaluator.reference_design()["plate_mm"] == 0.5


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("vary.plate_mm.real=[6, 9]", r'baseline from <constant name="plate" .*, 5.0, .*outside the bounds 6'),
        ("vary.plate_mm.unit=furlong", "unit 'furlong' is not defined in DD4hep"),
        ("vary.plate_mm.constant=['plate', 'quarter']", "baseline is required, since the XML has both"),
        ("measure.resolution.collections=EcalHits", "no hit collection 'EcalHits'; it has CaloHits, DiscHits"),
        (VARY_SCALE, r"vary\.scale: constant or xpath is required, since no function or command has an argument"),
    ],
)
def test_prepare_rejects_settings_that_do_not_match_the_detector(load_evaluator, override, message):
    with pytest.raises(UserError, match=message):
        load_evaluator(override).prepare()


def test_evaluator_measures_builtin_metric_and_function(first_run):
    assert first_run["metrics"]["containment"].value == pytest.approx(0.94, abs=0.04)
    assert 1 <= first_run["metrics"]["mine"].value < 1.3, "each electron crosses the disc, and few particles return"


def test_evaluator_caches_overlaps_and_two_chunks_but_no_function_result(first_run):
    assert first_run["cache"].get_info().entries == 3


def test_evaluator_does_not_modify_the_users_files(first_run, detector_files):
    assert read_files(first_run["directory"]) == detector_files | {"analysis.py": ANALYSIS_SOURCE}


def test_edit_to_comments_changes_no_metric_and_caches_nothing(
    load_evaluator, detector_directory, first_run, warm_cache
):
    replace_text(detector_directory / "analysis.py", "def count", "# A note\ndef other():\n    return 1\n\ndef count")
    replace_text(detector_directory / "pièces détachées/constants.xml", "Sizes", "All sizes")
    assert load_evaluator(*MEASURE_ALL)(REFERENCE_DESIGN, cache=warm_cache).metrics == first_run["metrics"]
    assert warm_cache.get_info().entries == 3


def test_edit_to_metrics_recomputes_them_from_cached_events(load_evaluator, detector_directory, first_run, warm_cache):
    replace_text(detector_directory / "analysis.py", "* 1", "* 2")
    evaluator = load_evaluator(*MEASURE_ALL, "measure.resolution.threshold_mev=0.5", "measure.hit_count={}")
    metrics = evaluator(REFERENCE_DESIGN, cache=warm_cache).metrics
    assert metrics["mine"].value == 2 * first_run["metrics"]["mine"].value
    assert metrics["resolution"] != first_run["metrics"]["resolution"]
    assert metrics["containment"] == first_run["metrics"]["containment"]
    assert warm_cache.get_info().entries == 3


def test_edit_to_geometry_invalidates_overlaps_and_chunks(load_evaluator, detector_directory, warm_cache):
    """Each chunk's function is replaced by one that returns its input, which is the XML that Geant4 would load."""
    replace_text(detector_directory / DETECTORS_FILE, '"Lead"', '"Iron"')
    graph = build_graph(load_evaluator(), REFERENCE_DESIGN, 0)
    for chunk_task in (task for task in graph.list_tasks() if task.events):
        files = execute_graph(replace(chunk_task, function=dict), warm_cache).value
        assert '<slice material="Iron"' in files["detectors.xml"]
    assert warm_cache.get_info().entries == 3 + 3


def test_analysis_parameter_reaches_function_and_reuses_events(load_evaluator, detector_directory, warm_cache):
    (detector_directory / "analysis.py").write_text(
        "def count_hits(events, scale):\n    return scale * events.weight\n"
    )
    evaluator = load_evaluator(VARY_SCALE, MEASURE_FUNCTION)
    assert evaluator.reference_design()["scale"] == 2
    result = evaluator(REFERENCE_DESIGN | {"scale": 4.0}, cache=warm_cache)
    assert result.metrics["mine"].value == 4
    assert result.cost.computed == 0


@pytest.mark.slow
def test_evaluator_measures_pion_rejection_on_plain_dask_client(load_evaluator):
    pions = "samples.pions={particle = 'pi-', momentum_gev = 1, theta_deg = 0, events = 200}"
    evaluator = load_evaluator(pions, "samples.electrons.momentum_gev=1", "measure.pion_rejection.efficiency=0.8")
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        result = client.submit(evaluator, REFERENCE_DESIGN).result()
    rejection = result.metrics["pion_rejection"]
    assert rejection.value == pytest.approx(9, abs=4)
    assert rejection.error == pytest.approx(0.25 * rejection.value, rel=0.4)


@pytest.mark.slow
def test_design_is_invalid_if_gun_misses_the_calorimeter(load_evaluator):
    result = load_evaluator("samples.electrons.theta_deg=170")(REFERENCE_DESIGN)
    assert result.verdict.reason.startswith("no event leaves energy in CaloHits")


@pytest.mark.slow
def test_campaign_stops_on_failing_function_then_runs_exports_and_resumes(cli, detector_directory):
    analysis_path, detectors_path = detector_directory / "analysis.py", detector_directory / DETECTORS_FILE
    scratch_directory = Path.cwd() / "scratch é 100%"
    scratch_directory.mkdir()
    overrides = [f"evaluator.{MEASURE_FUNCTION}", f"evaluator.ddsim.scratch_dir={scratch_directory}"]
    overrides += ["budget.trials=8", "optimizer.name=sobol", "verification.finalists=1"]
    overrides += ["tracking.enabled=true", "cluster.workers=2"]
    options = ["--dir=a", *(f"--set={override}" for override in overrides)]
    campaign_path = detector_directory / "campaign.toml"

    # A function that fails on the reference design stops the campaign after that one trial.
    analysis_path.write_text(ANALYSIS_SOURCE.replace("* 1", "* float('nan')"))
    stderr_text = cli("run", campaign_path, *options, exit_code=2).stderr
    assert "for mine, analysis.py:count_hits returned NaN for 20 of 20 events" in stderr_text
    assert sciglass_opt.trials("a").state.tolist() == ["failed"]

    # The fixed function runs in the same directory.
    analysis_path.write_text(ANALYSIS_SOURCE)
    stderr_text = cli("run", campaign_path, *options).stderr
    assert stderr_text.count("The reference design has 1 overlap") == 1
    assert "MLflow cannot" not in stderr_text
    table = sciglass_opt.trials("a")
    assert (table.state == "measured").sum() == 8
    overlaps_wall = table.layers * (table.plate_mm + 3) > 100.1
    assert overlaps_wall.any()
    assert (table.state == "invalid").tolist() == overlaps_wall.tolist()

    # The exported XML has the best finalist's values, and DD4hep loads it.
    [xml_directory] = Path("a").glob("*.compact")
    design = json.loads(xml_directory.with_suffix(".json").read_text())
    texts = read_files(xml_directory)
    assert f'repeat="{design["layers"]}"' in texts["detectors.xml"]
    texts["compact.xml"] = texts.pop("d_tecteur_100_.xml")
    [overlaps] = find_overlaps(Ddsim().launcher(), [texts], 0.01)
    assert len(overlaps) == 1

    # After an edit to the XML, the campaign does not resume, and its report keeps the exported XML.
    replace_text(detectors_path, '"Lead"', '"Iron"')
    assert "detectors.xml has changed" in cli("run", campaign_path, *options, exit_code=2).stderr
    cli("report", "a")
    assert '"Lead"' in (xml_directory / "detectors.xml").read_text()

    # It resumes once the edit is reverted, even from another directory.
    replace_text(detectors_path, '"Iron" thick', '"Lead" thick')
    moved_path = detector_directory.move("moved") / "campaign.toml"
    assert cli.run_json("run", moved_path, *options, "--set=budget.trials=9")["completed"] == 9
