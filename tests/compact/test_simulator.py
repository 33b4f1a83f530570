"""`evaluator.steering_file` in real ddsim. These tests are slow, since such a file needs a new ddsim process."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from stock_ddsim import assert_hits_agree, build_convert_script, run_stock_ddsim

from sciglass_opt.compact.sample_tasks import FileSource
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.simulation import end_warm
from sciglass_opt.simulation.plain_ddsim import run_plain_ddsim

HEADER = "from DDSim.DD4hepSimulation import DD4hepSimulation\nSIM = DD4hepSimulation()\n"
MUON_SAMPLE = "samples.electrons={particle = 'mu-', momentum_gev = 1, theta_deg = 0, events = 100}"
DISC_Z_MM = 50.15
SCRIPT = """
from DDSim.DD4hepSimulation import DD4hepSimulation
from steering import CUT_MEV

def read_table(kernel):
    assert float(open("tables/cut.txt").read()) == CUT_MEV

if __name__ == "__main__":
    SIM = DD4hepSimulation()
    SIM.filter.filters["cut"] = {"name": "EnergyDepositMinimumCut/Cut", "parameter": {"Cut": CUT_MEV}}
    SIM.filter.mapDetFilter["Disc"] = "cut"
    SIM.filter.mapDetFilter["Disk"] = "cut"
    SIM.physics.setupUserPhysics(read_table)
    SIM.physics.list = "QGSP_BERT"
    SIM.physics.rangecut = 2
    SIM.compactFile = "absent.xml"
    SIM.gun.particle = "proton"
    SIM.random.seed = 5
    SIM.random.enableEventSeed = True
    SIM.ui.commandsPreRun = ["/run/beamOn 1000", "/run/verbose 0"]
    SIM.runType = "qt"
    SIM.outputConfig.forceDD4HEP = True
    SIM.parseOptions()
    try:
        SIM.run()
    except Exception:
        pass
    raise SystemExit("the script has continued")
"""


@pytest.fixture
def load_steered(load_evaluator, detector_directory, write_files):
    """Return a function that loads the test detector with a steering file of the given code."""

    def load_with_code(code, *overrides):
        write_files({"réglages/my steering.py": code}, detector_directory)
        return load_evaluator("steering_file='réglages/my steering.py'", "check_overlaps=false", *overrides)

    return load_with_code


@pytest.fixture
def script_evaluator(load_steered, detector_directory, write_files):
    write_files({"steering.py": "CUT_MEV = 100", "tables/cut.txt": "100"}, detector_directory / "réglages")
    return load_steered(SCRIPT, "physics.range_cut_mm=0.7")


@pytest.fixture
def simulate_reference(simulate_chunks):
    return lambda evaluator: simulate_chunks(build_graph(evaluator, evaluator.reference_design(), 0))


@pytest.fixture
def run_stock_steering(detector_directory):
    """Return a function that simulates the muons of `MUON_SAMPLE` in stock ddsim with an evaluator's steering file."""

    def simulate_muons(evaluator, expression):
        for name, text in evaluator._build_ddsim_files(evaluator.reference_design()).items():
            Path(name).write_text(text)
        options = ["--steeringFile", str(detector_directory / evaluator.steering_file), "--enableGun"]
        options += ["--gun.particle=mu-", "--gun.momentumMin=1*GeV", "--gun.momentumMax=1*GeV", "--gun.direction=0 0 1"]
        return run_stock_ddsim("compact.xml", 100, options=options, convert_script=build_convert_script(expression))

    return simulate_muons


def test_missing_steering_file_names_the_key(load_evaluator):
    with pytest.raises(UserError, match=r"^evaluator\.steering_file: there is no file .*absent\.py$"):
        load_evaluator("steering_file=absent.py").prepare()


@pytest.mark.slow
def test_photon_yield_without_steering_file_names_the_key(load_evaluator):
    with pytest.raises(UserError, match=r"measure\.photon_yield: .*Set evaluator\.steering_file"):
        load_evaluator("measure.photon_yield={}").prepare()


@pytest.mark.slow
def test_crossing_angle_and_vertex_smearing_agree_with_stock_ddsim(
    load_steered, simulate_reference, run_stock_steering
):
    code = "SIM.crossingAngleBoost = 0.2\nSIM.vertexOffset = [0, 6, 0, 0]\nSIM.vertexSigma = [0, 3, 0, 1]"
    evaluator = load_steered(HEADER + code, MUON_SAMPLE, "chunk_events=50")
    events = simulate_reference(evaluator)
    hits, primaries = events.hits.DiscHits[:, 0], events.primaries[:, 0]

    # A muon's x in the disc is far below 100 mm, so one number can hold x and y in units of 1 µm.
    expression = "std::round(1000 * hit->position.y()) * 1e5 + 1000 * hit->position.x()"
    stock_values = np.array([values[0] for values in run_stock_steering(evaluator, expression)["DiscHits"]])
    expected_y_mm, expected_x_mm = np.array(np.divmod(stock_values, 1e5)) / 1000

    assert np.median(expected_x_mm) == pytest.approx(DISC_Z_MM * np.tan(0.2), rel=0.01)
    assert np.median(np.asarray(hits.x_mm)) == pytest.approx(np.median(expected_x_mm), abs=0.005)
    assert np.mean(hits.y_mm) == pytest.approx(expected_y_mm.mean(), abs=1.3)
    assert np.std(hits.y_mm) == pytest.approx(expected_y_mm.std(), abs=0.9)
    # The record of the primaries has the boost and each event's vertex.
    assert ak.to_list(hits.y_mm) == pytest.approx(ak.to_list(primaries.y_mm), abs=0.1)
    assert ak.to_list(hits.x_mm) == pytest.approx(ak.to_list(DISC_Z_MM * primaries.px_gev / primaries.pz_gev), abs=0.1)
    assert np.std(primaries.ct_mm) == pytest.approx(299.8, rel=0.25)


@pytest.mark.slow
def test_filter_and_sensitive_action_agree_with_stock_ddsim(load_steered, simulate_reference, run_stock_steering):
    code = """
SIM.filter.filters["cut"] = {"name": "EnergyDepositMinimumCut/Cut", "parameter": {"Cut": 0.52}}
SIM.filter.calo = "cut"
SIM.action.mapActions["disc"] = "Geant4TrackerAction"
SIM.ui.commandsConfigure = ["/process/eLoss/fluct true"]
"""
    evaluator = load_steered(HEADER + code, MUON_SAMPLE, "chunk_events=50")
    hits = simulate_reference(evaluator).hits
    expected = run_stock_steering(evaluator, "hit->energyDeposit / 1000")

    assert ak.min(hits.CaloHits.energy_gev) > 0.00052
    assert 1 < np.mean(ak.num(expected["CaloHits"])) < 8
    for name in ("CaloHits", "DiscHits"):
        assert_hits_agree(ak.to_list(hits[name].energy_gev), expected[name], name)


@pytest.mark.slow
def test_script_applies_and_its_chunks_are_independent_of_earlier_ones(script_evaluator, simulate_chunks):
    graph = build_graph(script_evaluator, script_evaluator.reference_design(), 0)
    first_task, second_task = [task for task in graph.list_tasks() if task.events]
    second_events = simulate_chunks(second_task)
    first_events = simulate_chunks(first_task)

    assert ak.count(first_events.hits.DiscHits.energy_gev) == 0
    assert ak.count(first_events.hits.CaloHits.energy_gev) > 0
    assert ak.to_list(simulate_chunks(second_task).hits) == ak.to_list(second_events.hits)


@pytest.mark.slow
def test_remarks_list_the_overridden_settings(script_evaluator):
    [task] = script_evaluator.remarks()
    assert task.function().splitlines() == [
        "Steering file my steering.py: QGSP_BERT with a range cut of 0.7 mm, without optical physics",
        "  executed as __main__, up to its call of run()",
        "  copied with it: steering.py, tables/cut.txt",
        "  overridden by evaluator.file: SIM.compactFile",
        "  overridden by evaluator.samples: SIM.gun.particle, '/run/beamOn 1000' in SIM.ui.commandsPreRun",
        "  overridden by the campaign's seed: SIM.random.seed, SIM.random.enableEventSeed",
        "  overridden, since the campaign controls ddsim's run and output: SIM.runType",
        "  overridden by evaluator.physics: SIM.physics.rangecut = 2",
        "  used only if ddsim writes its own output file for a stage: SIM.outputConfig.forceDD4HEP",
        "  matching no sensitive subdetector: SIM.filter.mapDetFilter['Disk']",
    ]


@pytest.mark.slow
def test_plain_ddsim_writes_its_own_file_with_the_steering_file(script_evaluator):
    builder = script_evaluator._create_chunk_builder(frozenset())
    [chunk] = builder.split_sample(FileSource(digest=""), event_count=3, seed=0, repeat_count=1)
    files = script_evaluator._build_ddsim_files(script_evaluator.reference_design())
    hepevt = "1\n1 13 0 0 0 0 0 0 1 0 0.105658 0 0 0 0\n" * 3
    with (
        run_plain_ddsim(builder.launcher, chunk, files, hepevt, "output.root") as scratch,
        uproot.open(scratch.path / "output.root") as file,
    ):
        tree = file["EVENT"]
        assert tree.num_entries == 3
        # uproot cannot read these hits, but the script's filter leaves the disc's branch much smaller.
        assert tree["DiscHits"].uncompressed_bytes < 300 < tree["CaloHits"].uncompressed_bytes


@pytest.mark.slow
def test_environment_that_the_file_reads_changes_its_digest(load_steered, monkeypatch):
    code = "import os\nSIM.crossingAngleBoost = float(os.environ['ANGLE'])"
    digests = set()
    for angle in ("0.01", "0.02"):
        end_warm()
        monkeypatch.setenv("ANGLE", angle)
        digests.add(load_steered(code)._steering.digest)
    assert len(digests) == 2


@pytest.mark.slow
def test_mapped_action_makes_an_unknown_sensitive_type_usable(load_steered, detector_directory, simulate_reference):
    xml_path = detector_directory / "détecteur 100%.xml"
    sensitive_xml = '<sensitive_detectors><sd name="Disc" type="FibreSD"/></sensitive_detectors></lccdd>'
    xml_path.write_text(xml_path.read_text().replace("</lccdd>", sensitive_xml))
    events = simulate_reference(load_steered("SIM.action.mapActions['Disc'] = 'Geant4TrackerAction'"))
    assert ak.all(ak.num(events.hits.DiscHits) > 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\n1 / 0", r"line 2 of my steering\.py raised ZeroDivisionError: division by zero$"),
        ("import absent", r"line 1 of my steering\.py raised ModuleNotFoundError.*evaluator\.depends_on$"),
        ("SIM.crossingAngle = 0.1", r"ddsim has no setting SIM\.crossingAngle; did you mean SIM\.crossingAngleBoost"),
        ("SIM.physics.rangeCut = 1", r"ddsim has no setting SIM\.physics\.rangeCut; did you mean rangecut"),
        ("SIM.runType = 'run'\nSIM.macroFile = 'gps.mac'", r"SIM\.macroFile = 'gps\.mac' would control the run"),
        (
            "def add(kernel):\n    kernel + undefined\nSIM.physics.setupUserPhysics(add)",
            r"line 2 of my steering\.py raised NameError",
        ),
        ("SIM.filter.calo = 'absent'", r" ?Filter\(s\) .*absent.* are not registered"),
        ("SIM.action.step = 'AbsentAction'", r".*AbsentAction.*evaluator\.plugins"),
        ("SIM.action.calo = 'AbsentAction'", r".*AbsentAction.*evaluator\.plugins"),
        ("SIM.ui.commandsPreRun = ['/absent/command']", "Geant4 rejects the command '/absent/command'"),
        ("SIM.physics.list = 'ABSENT'", "Geant4 has no physics list .?ABSENT"),
    ],
)
def test_prepare_reports_error_in_steering_file(load_steered, code, message):
    with pytest.raises(UserError, match=r"^evaluator\.steering_file: " + message):
        load_steered(code).prepare()
