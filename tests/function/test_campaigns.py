"""Campaigns whose evaluator is a plain function."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sciglass_opt
from sciglass_opt import Function, UserError, Verdict
from sciglass_opt.evaluation import REVISION
from sciglass_opt.storage.journal_reader import read_history

VARY = {"x": {"real": [0, 1], "baseline": 0.1}, "n": {"integer": [1, 5], "baseline": 1}}
GAIN_SOURCE = """
from pathlib import Path

def objective(x, n):
    return x * float((Path(__file__).parent / "gain.txt").read_text()), 0.01
"""


def run_campaign(source, directory, trial_count, *overrides):
    """Run or resume, in this process, a Sobol campaign that minimises the function `objective` in `source`."""
    Path("objective.py").write_text(source)
    evaluator = {"name": "function", "function": "objective.py:objective", "vary": VARY, "measure": {"y": "minimize"}}
    settings = {
        "evaluator": evaluator,
        "optimizer": {"name": "sobol"},
        "budget": {"trials": trial_count},
        "cluster": {"kind": "in-process"},
        "verification": {"finalists": 0},
        "tracking": {"enabled": False},
        "report": {"enabled": False},
    }
    return sciglass_opt.run(settings, directory, overrides)


def test_run_on_a_worker_process_records_invalid_designs_and_verifies_a_winner(read_mlflow_runs):
    # Names of arguments and of returned metrics are case-insensitive.
    def measure_signal(X, n, seed):  # noqa: N803
        if X * n > 2:
            return Verdict(2 - X * n, "too deep")
        return {"Signal": np.random.default_rng(seed).normal(X * n, 0.1, 100), "note": "text"}

    evaluator = {
        "name": "function",
        "function": measure_signal,
        "vary": VARY,
        "measure": {"signal": "maximise"},
        "require": "n != 3",
    }
    overrides = ["optimizer.name=sobol", "budget.trials=8", "cluster.workers=1", "report.enabled=false"]
    status = sciglass_opt.run({"evaluator": evaluator}, "campaign", overrides)
    assert status.completed == 8
    assert status.winner.metrics["signal"].error == pytest.approx(0.005, rel=0.2)

    table = sciglass_opt.trials("campaign")
    is_invalid = table.state == "invalid"
    assert is_invalid.tolist() == (table.x * table.n > 2).tolist()
    assert set(table.reason[is_invalid]) == {"too deep"}
    assert status.invalid == is_invalid.sum()
    assert 3 not in set(table.n)
    # The inferred reference point is at 0, so the hypervolume of one objective is its best value.
    assert status.hypervolume == pytest.approx(table.signal.max())

    _, trial_runs, metric_histories = read_mlflow_runs("campaign")
    assert [run.info.status for run in trial_runs] == ["FINISHED"] * 8
    assert max(point.value for point in metric_histories["hypervolume"]) == pytest.approx(status.hypervolume)
    assert "The winner is" in sciglass_opt.report("campaign").read_text()


def test_resume_rejects_an_edit_to_an_undeclared_data_file():
    Path("gain.txt").write_text("2")
    run_campaign(GAIN_SOURCE, "campaign", 3)
    journal_content = Path("campaign/journal.jsonl").read_bytes()
    Path("gain.txt").write_text("300")
    with pytest.raises(UserError, match=r"reference had y = 0\.2, and the same call now gives 30"):
        run_campaign(GAIN_SOURCE, "campaign", 4)
    assert Path("campaign/journal.jsonl").read_bytes() == journal_content


def test_start_from_measures_the_designs_again_after_an_edit_to_an_undeclared_data_file():
    Path("gain.txt").write_text("2")
    run_campaign(GAIN_SOURCE, "first", 3)
    Path("gain.txt").write_text("300")
    run_campaign(GAIN_SOURCE, "second", 3, "optimizer.start_from=first")
    table = sciglass_opt.trials("second")
    assert table.origin.tolist() == ["reference", "given", "given"]
    assert table.y.tolist() == pytest.approx((300 * table.x).tolist())


def test_resume_accepts_unseeded_noise_but_rejects_a_shift_beyond_it(monkeypatch):
    source = """
import os, numpy as np
rng = np.random.default_rng()
def objective(x, n):
    return float(os.environ["OFFSET"]) + rng.normal()
"""
    monkeypatch.setenv("OFFSET", "10")
    run_campaign(source, "campaign", 3)
    assert run_campaign(source, "campaign", 4).completed == 4
    monkeypatch.setenv("OFFSET", "100")
    with pytest.raises(UserError, match="something that it reads has changed"):
        run_campaign(source, "campaign", 5)
    assert run_campaign(source, "campaign", 5, "repeat_trials=false").completed == 5


def test_run_stops_if_a_data_file_was_edited_during_the_search():
    Path("gain.txt").write_text("2")
    editing_statement = "    if x != 0.1:\n        Path('gain.txt').write_text('3')\n"
    source = GAIN_SOURCE.replace("    return", f"{editing_statement}    return")
    message = r"during this run, .* reference had y = 0\.2, and the same call now gives 0\.3"
    with pytest.raises(UserError, match=message):
        run_campaign(source, "campaign", 3)


def test_resume_measures_all_trials_again_after_a_revision(monkeypatch):
    Path("gain.txt").write_text("2")
    run_campaign(GAIN_SOURCE, "campaign", 3)
    x_values = sciglass_opt.trials("campaign").x
    Path("gain.txt").write_text("5")
    original_prepare = Function.prepare
    monkeypatch.setattr(Function, "prepare", lambda self: original_prepare(self) | {f"{REVISION}gain": "2"})
    assert run_campaign(GAIN_SOURCE, "campaign", 3).completed == 3
    assert sciglass_opt.trials("campaign").y.tolist() == pytest.approx((5 * x_values).tolist())
    assert read_history(Path("campaign")).header.settings["versions.revision gain"] == "2"


def test_deterministic_function_is_verified_without_extra_calls():
    source = """
def objective(x, n):
    with open("calls.log", "a") as log:
        log.write(".")
    return -x * n
"""
    status = run_campaign(source, "campaign", 3, "evaluator.deterministic=true", "verification.finalists=1")
    assert status.outcome == "winner"
    # Three trials, the repeat of the first after the search, and four seeds for each of the finalist and the reference.
    assert len(Path("calls.log").read_text()) == 3 + 1 + 2 * 4


SCRIPT = """
import functools, multiprocessing, sys
import sciglass_opt

class Scaled:
    def __init__(self, function):
        functools.update_wrapper(self, function)
        self.function, self.gain = function, [2]
    def __call__(self, *args, **kwargs):
        return self.gain[0] * self.function(*args, **kwargs)

def add_offset(x):
    return x + add_offset.offset
add_offset.offset = 1

@Scaled
def objective(x):
    with multiprocessing.Pool(1) as pool:
        return pool.apply(add_offset, [x])

if __name__ == "__main__":
    vary = {"x": {"real": [0, 1], "baseline": 0.5}}
    evaluator = sciglass_opt.Function(function=objective, vary=vary, measure={"y": "minimize"})
    overrides = ["optimizer.name=sobol", "cluster.workers=1", "verification.finalists=0", "budget.trials=1"]
    overrides += ["tracking.enabled=false", "report.enabled=false"]
    status = sciglass_opt.run({"evaluator": evaluator}, sys.argv[1], overrides)
    print(status.reference.metrics["y"].value)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("old_text", "new_text", "expected"), [("offset = 1", "offset = 3", 7), ("[2]", "[4]", 6)])
def test_script_never_reuses_results_after_an_edit_to_the_state_of_its_function(old_text, new_text, expected):
    def run_script(source, directory):
        Path("script.py").write_text(source)
        return subprocess.run([sys.executable, "script.py", directory], capture_output=True, text=True, check=False)

    assert float(run_script(SCRIPT, "first").stdout) == 3
    assert run_script(SCRIPT.replace("trials=1", "trials=2"), "first").returncode == 0
    edited_script = SCRIPT.replace(old_text, new_text)
    assert "has changed" in run_script(edited_script, "first").stderr
    assert float(run_script(edited_script, "second").stdout) == expected
