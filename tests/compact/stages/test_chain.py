"""Chains of stages on the events of real Geant4, in the detector of conftest.py. Each stage logs its runs to a file."""

import os
import signal
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache

pytestmark = pytest.mark.xdist_group("compact")
REFERENCE_DESIGN = {"plate_mm": 5.0, "layers": 10}
COPY_SCRIPT = 'echo {name} >>"$STAGE_LOG"\ncp "$1" "$2"\n'
ANALYSIS_SOURCE = """
import os
import awkward as ak

def summarize(events):
    with open(os.environ["STAGE_LOG"], "a") as log:
        print("analysis", file=log)
    return {"hits": ak.num(events.CaloHits_energy_gev), "time_ns": ak.min(events.CaloHits_time_ns, axis=1)}
"""
STAGES = (
    "stages={first = {command = 'sh first.sh {input} {output}'}, second = {command = 'sh second.sh {input} {output}'}}"
)
FUNCTION = "{function = 'analysis.py:summarize', goal = 'minimize'}"
CHAIN = (STAGES, f"measure.hits={FUNCTION}", f"measure.time_ns={FUNCTION}", "measure.hit_count={}")
SMALL_CAMPAIGN = ("budget.trials=1", "optimizer.name=sobol", "verification.finalists=0", "report.enabled=false")

# It reads DD4hep's native output, which uproot cannot, and writes an RNTuple.
PYROOT_SCRIPT = """
import os, sys
with open(os.environ["STAGE_LOG"], "a") as log:
    print("first", file=log)
import DDG4, ROOT
assert 'name="plate"' in open(os.path.join(os.path.dirname(sys.argv[3]), "constants.xml")).read()
file = ROOT.TFile.Open(sys.argv[1])
model = ROOT.RNTupleModel.Create()
model.MakeField["double"]("energy_gev")
with ROOT.RNTupleWriter.Recreate(model, "events", sys.argv[2]) as writer:
    entry = writer.CreateEntry()
    for event in file.Get("EVENT"):
        entry["energy_gev"] = sum(hit.energyDeposit for hit in event.CaloHits) / 1000
        writer.Fill(entry)
os._exit(0)
"""
# While the file FAULTS exists, its first run is killed after writing half a file, and its third run hangs.
CALIBRATION_SCRIPT = """
import os, pathlib, signal, sys, time, uproot
log_path = pathlib.Path(os.environ["STAGE_LOG"])
with log_path.open("a") as log:
    print("second", file=log)
run_count = log_path.read_text().count("second") if os.path.exists("FAULTS") else 0
if run_count == 1:
    pathlib.Path(sys.argv[2]).write_bytes(b"root")
    os.kill(os.getpid(), signal.SIGKILL)
if run_count == 3:
    time.sleep(3600)
gain = 1
with uproot.recreate(sys.argv[2]) as file:
    file.mktree("events", {"response": gain * uproot.open(sys.argv[1])["events"]["energy_gev"].array() / 0.1})
"""


@pytest.fixture(autouse=True)
def pop_run_counts(detector_directory, write_files, tmp_path, monkeypatch):
    """Write the scripts, and return a function that returns how often each has run since its previous call."""
    log_path = tmp_path / "stages.log"
    log_path.touch()
    monkeypatch.setenv("STAGE_LOG", str(log_path))
    scripts = {f"{name}.sh": COPY_SCRIPT.format(name=name) for name in ("first", "second")}
    write_files(scripts | {"analysis.py": ANALYSIS_SOURCE}, detector_directory)

    def read_and_clear_log():
        counts = Counter(log_path.read_text().split())
        log_path.write_text("")
        return counts

    return read_and_clear_log


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """A cache in which the tests share their simulated chunks."""
    return Cache(dir=tmp_path_factory.mktemp("cache"))


def append_text(path, text):
    path.write_text(path.read_text() + text)


@pytest.mark.slow
def test_function_runs_once_on_last_stage_for_all_its_metrics(load_evaluator, cache, pop_run_counts):
    metrics = load_evaluator(*CHAIN)(REFERENCE_DESIGN, cache=cache).metrics
    assert pop_run_counts() == {"first": 2, "second": 2, "analysis": 1}
    assert metrics["hits"].value == metrics["hit_count"].value
    assert metrics["time_ns"].value == pytest.approx(105 / 299.8, abs=0.02), "the first sensor is at z = 105 mm"


@pytest.mark.slow
def test_evaluation_reuses_only_stages_with_version(load_evaluator, detector_directory, cache, pop_run_counts):
    load_evaluator(*CHAIN, "stages.first.version='1'")(REFERENCE_DESIGN, cache=cache)
    pop_run_counts()
    load_evaluator(*CHAIN, "stages.first.version='1'")(REFERENCE_DESIGN, cache=cache)
    assert pop_run_counts() == {"second": 2, "analysis": 1}

    append_text(detector_directory / "first.sh", "# An edit")
    load_evaluator(*CHAIN, "stages.first.version='1'")(REFERENCE_DESIGN, cache=cache)
    assert pop_run_counts() == {"first": 2, "second": 2, "analysis": 1}


@pytest.mark.slow
def test_parameter_of_second_stage_repeats_only_that_stage(load_evaluator, cache, pop_run_counts):
    command = "stages.second.command='sh second.sh {input} {output} {cut}'"
    evaluator = load_evaluator(*CHAIN, command, "vary.cut={real = [0, 9], baseline = 1}")
    for cut in (1.0, 2.0):
        evaluator(REFERENCE_DESIGN | {"cut": cut}, cache=cache.with_scope("a campaign"))
    assert pop_run_counts() == {"first": 2, "second": 4, "analysis": 2}


@pytest.mark.slow
def test_campaign_reuses_first_stage_after_second_fails_and_is_edited(cli, detector_directory, cache, pop_run_counts):
    overrides = [f"evaluator.{override}" for override in CHAIN]
    overrides += [*SMALL_CAMPAIGN, "cluster.kind=in-process", "repeat_trials=false", f"cache.dir={cache.dir}"]
    arguments = ["run", detector_directory / "campaign.toml", "--dir=a", *(f"--set={text}" for text in overrides)]
    script_path = detector_directory / "second.sh"

    append_text(script_path, "echo no calibration; exit 4\n")
    assert "the stage second exited with status 4" in cli(*arguments, exit_code=2).stderr
    assert pop_run_counts() == {"first": 1, "second": 3}

    script_path.write_text(COPY_SCRIPT.format(name="second"))
    stderr_text = cli(*arguments).stderr
    assert "all trials are measured again, since evaluator.stages or its files have been edited" in stderr_text
    assert pop_run_counts() == {"first": 1, "second": 2, "analysis": 1}

    cli(*arguments, "--set=evaluator.stages.second.command='sh second.sh {input} {output} 1'")
    assert pop_run_counts() == {"second": 2, "analysis": 1}


@pytest.mark.slow
def test_campaign_detects_reused_output_of_changed_data_file(cli, detector_directory, write_files, tmp_path):
    gain_path = tmp_path / "gain.txt"
    analysis_source = "import pathlib\ndef read_gain(events): return float(pathlib.Path(events[0]).read_text()), 0"
    write_files({"first.sh": f'cp "{gain_path}" "$2"', "analysis.py": analysis_source}, detector_directory)
    overrides = [STAGES, "stages.first.input=primaries"]
    overrides += [f"stages.{name}.output_suffix=.txt" for name in ("first", "second")]
    overrides += ["measure={gain = {function = 'analysis.py:read_gain', paths = true, goal = 'minimize'}}"]
    overrides = [*(f"evaluator.{override}" for override in overrides), *SMALL_CAMPAIGN, "cluster.kind=in-process"]
    arguments = ["run", detector_directory / "campaign.toml", "--dir=a", *(f"--set={text}" for text in overrides)]
    gain_path.write_text("1")
    cli(*arguments)

    gain_path.write_text("2")
    append_text(detector_directory / "second.sh", "# An edit")
    assert "had gain = 1, and the same call now gives 2" in cli(*arguments, exit_code=2).stderr


@pytest.mark.slow
def test_stage_and_function_receive_requested_hit_fields(load_evaluator, detector_directory, cache):
    (detector_directory / "analysis.py").write_text(
        "import awkward as ak\n"
        "def sum_energy(events): return ak.sum(events.CaloHits_contributions_energy_gev, axis=1) / 0.1\n"
        "def has_electron(events): return ak.any(events.hits.DiscHits.pdg == 11, axis=1) * 1\n"
    )
    evaluator = load_evaluator(
        STAGES,
        "stages.first.hit_fields=contributions",
        "measure.response={}",
        "measure.staged={function = 'analysis.py:sum_energy', goal = 'minimize'}",
        "measure.direct={function = 'analysis.py:has_electron', goal = 'minimize', input = 'hits'}",
        "measure.direct.hit_fields=particle",
    )
    metrics = evaluator(REFERENCE_DESIGN, cache=cache).metrics
    assert metrics["staged"].value == pytest.approx(metrics["response"].value, rel=0.01)
    assert metrics["direct"].value == 1


@pytest.mark.slow
@pytest.mark.parametrize("input_name", ["ddsim", "primaries"])
def test_chain_without_hits_simulates_each_event_once(load_evaluator, input_name):
    evaluator = load_evaluator(STAGES, f"measure={{hits = {FUNCTION}}}", f"stages.first.input={input_name}")
    assert build_graph(evaluator, REFERENCE_DESIGN, 0).count_events() == 20


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([STAGES], r"stages\.second: no metric reads this stage's output"),
        ([*CHAIN, "stages.second.input=ddsim"], r"stages\.second: input is only for the first stage, which is first"),
        ([*CHAIN, "stages.hits.command='cp {input} {output}'"], r"stages\.hits: that name stands for the simulated"),
        ([*CHAIN, "measure.hits.input=secnd"], r"measure\.hits: unknown input 'secnd'; did you mean 'second'"),
        ([*CHAIN, "measure.hits.hit_fields=particle"], "hit_fields is only for hits; set it in the first stage"),
        ([*CHAIN, "measure.hits.paths=true", "measure.hits.tree=a"], "so remove tree and branches"),
        ([*CHAIN, "stages.second.output_suffix=.csv"], r"writes \.csv files, which uproot cannot read; set paths"),
        ([f"measure.hits={FUNCTION}", "measure.hits.branches=a"], "branches is only for a metric that reads the"),
        ([*CHAIN, "stages.first.input=ddsim", "samples.electrons.particle=chargedgeantino"], "cannot read a charged"),
    ],
)
def test_load_rejects_inconsistent_chain(load_evaluator, overrides, message):
    with pytest.raises(UserError, match=message):
        load_evaluator(*overrides)


@pytest.fixture
def pyroot_chain(detector_directory, write_files):
    """The overrides for a chain that sums the hits in ddsim's own file with PyROOT, and then calibrates the sum."""
    files = {
        "sum.py": PYROOT_SCRIPT,
        "calibrate.py": CALIBRATION_SCRIPT.replace("FAULTS", str(Path("faults").absolute())),
    }
    write_files(files | {"analysis.py": "def get_response(events):\n    return events.response"}, detector_directory)
    return [
        "stages.sum={command = 'python sum.py {input} {output} {compact}', input = 'ddsim', in_runtime = true}",
        "stages.calibrate.command='{python} calibrate.py {input} {output}'",
        "measure={mine = {function = 'analysis.py:get_response', goal = 'maximize'}}",
    ]


@pytest.mark.slow
def test_chain_survives_killed_stage_and_driver_and_reuses_first_stage_after_edit(
    cli_process, detector_directory, pyroot_chain, pop_run_counts, wait_until, load_comparable_trials
):
    overrides = [
        f"evaluator.{override}"
        for override in (*pyroot_chain, "vary.plate_mm.real=[4, 5]", "vary.layers.integer=[9, 10]")
    ]
    overrides += [*SMALL_CAMPAIGN, "budget.trials=2", "evaluator.chunk_events=20", "repeat_trials=false"]
    arguments = ["run", detector_directory / "campaign.toml", *(f"--set={override}" for override in overrides)]
    log_path = Path(os.environ["STAGE_LOG"])

    # The second stage is killed once, and the driver while that stage hangs in the second trial.
    Path("faults").touch()
    driver = cli_process.start_process(*arguments, "--dir=disturbed")
    try:
        wait_until(lambda: log_path.read_text().count("second") == 3 or driver.poll() is not None, timeout_s=1500)
    finally:
        driver.kill()
    assert driver.wait() == -signal.SIGKILL
    assert pop_run_counts() == {"first": 2, "second": 3}
    Path("faults").unlink()
    cli_process(*arguments, "--dir=disturbed")
    assert pop_run_counts() == {"second": 1}

    cli_process(*arguments, "--dir=undisturbed", "--set=cache.enabled=false")
    assert pop_run_counts() == {"first": 2, "second": 2}
    pd.testing.assert_frame_equal(load_comparable_trials("disturbed"), load_comparable_trials("undisturbed"))

    script_path = detector_directory / "calibrate.py"
    script_path.write_text(script_path.read_text().replace("gain = 1", "gain = 2"))
    cli_process(*arguments, "--dir=disturbed")
    assert pop_run_counts() == {"second": 2}
    assert sciglass_opt.trials("disturbed").mine.tolist() == (2 * sciglass_opt.trials("undisturbed").mine).tolist()


@pytest.mark.slow
def test_stage_that_simulates_primaries_agrees_with_builtin_metric(load_evaluator, pyroot_chain):
    command = "ddsim --compactFile {compact} -I {input} -O {output} -N {event_count} --random.seed {seed}"
    simulation_stage = f"stages.simulate={{command = '{command}', input = 'primaries', in_runtime = true}}"
    sum_stage = pyroot_chain[0].replace("input = 'ddsim', ", "")
    overrides = ["measure.response={}", "chunk_events=200", "samples.electrons.events=200"]
    metrics = load_evaluator(simulation_stage, sum_stage, *pyroot_chain[1:], *overrides)(REFERENCE_DESIGN).metrics
    assert metrics["mine"].value == pytest.approx(metrics["response"].value, abs=5 * metrics["response"].error)
