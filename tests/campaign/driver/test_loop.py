"""The search loop with a slow optimiser, and with functions that fail, hang or have almost no valid design."""

import itertools
import json
import time
from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt import Function, UserError
from sciglass_opt.optimizers.sobol import SobolOptimizer
from sciglass_opt.storage.journal_reader import read_history

VARY_X = {"x": {"real": [0, 1], "baseline": 0.5}}
VARY_XY = {"x": {"real": [0, 1], "baseline": 0.1}, "y": {"real": [0, 1], "baseline": 0.9}}
# The optimum lies in the region where the function returns NaN, so the best valid loss is 0.04.
NAN_REGION_SOURCE = 'def f(x, y): return float("nan") if x > 0.7 else (x - 0.9) ** 2 + (y - 0.3) ** 2'
# The first call for which the condition holds lasts until the journal has 20 measured trials. Later ones fail.
STRAGGLER_TEMPLATE = """
import os, time
def f(x):
    if {hang_condition}:
        try:
            os.mkdir("{directory}/hung")
        except FileExistsError:
            return float("nan")
        while open("{directory}/a/journal.jsonl").read().count('"state":"measured"') < 20:
            time.sleep(0.1)
    return (x - 0.2) ** 2
"""
SOBOL_WITHOUT_VERIFICATION = {"optimizer": {"name": "sobol"}, "verification": {"finalists": 0}}
TWO_WORKERS = ["cluster.kind=local", "cluster.workers=2"]


def create_campaign(source, vary, trial_count, **evaluator_settings):
    """Return the settings of an in-process campaign that minimises the function `f` of `source`."""
    Path("f.py").write_text(source)
    evaluator = {"name": "function", "function": "f.py:f", "vary": vary, "measure": {"loss": "minimize"}}
    return {
        "evaluator": evaluator | evaluator_settings,
        "budget": {"trials": trial_count},
        "cluster": {"kind": "in-process"},
        "tracking": {"enabled": False},
        "report": {"enabled": False},
    }


def run_with_straggler(hang_condition, optimizer):
    source = STRAGGLER_TEMPLATE.format(hang_condition=hang_condition, directory=Path.cwd())
    campaign = create_campaign(source, VARY_X, 22) | {"optimizer": optimizer, "verification": {"finalists": 0}}
    return sciglass_opt.run(campaign, "a", [*TWO_WORKERS, "cluster.task_timeout_s=120"])


def list_failed_trials():
    return [trial for trial in read_history(Path("a")).list_trials() if trial.state == "failed"]


def test_workers_continue_and_results_are_recorded_during_a_slow_ask(
    dask_campaign_file, monkeypatch, read_measured_records, wait_until
):
    real_ask = SobolOptimizer.ask
    call_numbers = itertools.count(1)
    pending_counts = []

    def ask_slowly(optimizer, requested_count):
        """The sixth call shows the loop how slow a call can be. The last waits until all earlier trials have ended."""
        call_number = next(call_numbers)
        if call_number == 6:
            time.sleep(0.5)
        if call_number == 24:
            pending_counts.append(sciglass_opt.status("a").pending)
            wait_until(lambda: len(read_measured_records("a")) == 24)
        return real_ask(optimizer, requested_count)

    monkeypatch.setattr(SobolOptimizer, "ask", ask_slowly)
    overrides = ["optimizer={name = 'sobol'}", "budget.trials=25", "evaluator.chunks=1", "evaluator.sleep_s=0.05"]
    assert sciglass_opt.run(dask_campaign_file, "a", overrides).completed == 25
    # Two workers finish about ten of these trials in 0.5 s. Without the slow call, only four would be pending.
    assert pending_counts[0] >= 8


def test_steady_state_search_continues_past_a_straggler(cli, dask_campaign_file, read_measured_records, wait_until):
    overrides = ["optimizer.mode=steady-state", "evaluator.reference_sleep_s=999", "budget.trials=30"]
    options = [f"--set={override}" for override in overrides]
    with cli.start_process("run", dask_campaign_file, "--dir=a", *options) as driver:
        try:
            wait_until(lambda: len(read_measured_records("a")) == 29)
        finally:
            driver.kill()

    # The mode may change between runs.
    assert sciglass_opt.run(dask_campaign_file, "a", ["budget.trials=34", "cluster.kind=in-process"]).completed == 34
    assert sciglass_opt.trials("a").generation.max() >= 6
    assert "steady-state" in sciglass_opt.report("a").read_text()


def test_nan_region_neither_stops_the_search_nor_is_repeated_by_an_extension():
    campaign = create_campaign(NAN_REGION_SOURCE, VARY_XY, 18)
    status = sciglass_opt.run(campaign, "a")
    failed_trials = list_failed_trials()
    assert status.completed == 18
    assert 0 < len(failed_trials) < 18
    assert status.winner.metrics["loss"].value < 0.08

    assert sciglass_opt.run(campaign, "a", ["budget.trials=19", "verification.finalists=0"]).completed == 19
    assert list_failed_trials()[: len(failed_trials)] == failed_trials


def test_failed_trials_stored_without_a_cause_do_not_block_an_extension():
    campaign = create_campaign(NAN_REGION_SOURCE, VARY_XY, 20) | SOBOL_WITHOUT_VERIFICATION
    sciglass_opt.run(campaign, "a")
    journal_path = Path("a/journal.jsonl")
    records = [json.loads(line) for line in journal_path.read_text().splitlines()]
    for record in records:
        record.get("trial", {}).pop("failure_cause", None)
    journal_path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    assert [trial.failure_cause for trial in list_failed_trials()][:6] == ["unknown"] * 6
    assert sciglass_opt.run(campaign, "a", ["budget.trials=24"]).completed == 24


@pytest.mark.slow
def test_region_in_which_the_infrastructure_always_fails_does_not_block_an_extension(dask_campaign_file):
    overrides = ["evaluator.fails_above_n=1", "optimizer={name = 'auto'}", "parameters.n=[0, 3]"]
    assert sciglass_opt.run(dask_campaign_file, "a", overrides).completed == 14
    assert len(list_failed_trials()) >= 5
    assert sciglass_opt.run(dask_campaign_file, "a", [*overrides, "budget.trials=24"]).completed == 24


@pytest.mark.slow
def test_timed_out_trial_is_not_repeated_by_an_extension():
    source = "import time\ndef f(x):\n    time.sleep(1e6 * (x > 0.87))\n    return x"
    campaign = create_campaign(source, VARY_X, 9) | SOBOL_WITHOUT_VERIFICATION
    overrides = [*TWO_WORKERS, "cluster.task_timeout_s=10"]
    assert sciglass_opt.run(campaign, "a", overrides).completed == 9
    [timed_out_trial] = list_failed_trials()
    assert sciglass_opt.run(campaign, "a", [*overrides, "budget.trials=10"]).completed == 10
    assert list_failed_trials()[0] == timed_out_trial


@pytest.mark.slow
@pytest.mark.parametrize(
    ("vary", "expected_failed_count"),
    [(VARY_X, 25), ({"x": {"real": [0, 1]}}, 25), ({"x": {"integer": [1, 3]}}, 3)],
    ids=["with-reference", "without-reference", "three-designs"],
)
def test_function_that_fails_on_every_searched_design_stops_with_its_error(vary, expected_failed_count):
    campaign = create_campaign("def f(x): return 1 / (x == 0.5)", vary, 100)
    with pytest.raises(UserError, match="raised ZeroDivisionError"):
        sciglass_opt.run(campaign, "a")
    assert len(list_failed_trials()) == expected_failed_count


@pytest.mark.slow
def test_large_penalty_gives_the_winner_of_an_ordinary_one(cli_process):
    Path("campaign.toml").write_text(
        '[evaluator]\nname = "function"\nfunction = "f.py:f"\nvary.x = {real = [0, 1], baseline = 0.5}\n'
        'measure.y = "minimize"\n[budget]\ntrials = 14\n'
    )
    Path("f.py").write_text("def f(x): return 1e300 if x > 0.7 else (x - 0.2) ** 2")
    assert "overflow" not in cli_process("run", "campaign.toml", "--dir=a").stderr
    assert sciglass_opt.status("a").winner.design["x"] == pytest.approx(0.2, abs=0.02)


def test_equality_on_reals_is_rejected_before_any_trial():
    vary = {name: {"real": [0, 1], "baseline": value} for name, value in {"a": 0.5, "b": 0.25, "c": 0.25}.items()}
    campaign = create_campaign("def f(a, b, c): return a", vary, 20, require=["a + b + c == 1"])
    with pytest.raises(UserError, match=r"breaks a \+ b \+ c == 1.*leave one of its reals out"):
        sciglass_opt.run(campaign, "a")
    assert not read_history(Path("a")).trials


@pytest.mark.slow
def test_search_that_measures_only_the_reference_is_an_error():
    campaign = create_campaign("def f(x): return x", {"x": {"integer": [0, 9], "baseline": 5}}, 20, require=["x == 5"])
    with pytest.raises(UserError, match="the search has measured no design"):
        sciglass_opt.run(campaign, "a")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer", "hang_condition"),
    [
        ({}, "x == 0.5"),
        ({}, "x > 0.12 and x != 0.5"),
        ({"name": "sobol"}, "x > 0.9"),
        ({"name": "nsga2", "population": 6}, "x > 0.8"),
    ],
    ids=["auto-reference", "auto-initial-design", "sobol", "nsga2"],
)
def test_search_continues_while_one_trial_hangs(optimizer, hang_condition):
    assert run_with_straggler(hang_condition, optimizer).completed == 22
    assert Path("hung").exists()
    assert all("NaN" in trial.reason for trial in list_failed_trials())


@pytest.mark.slow
def test_search_starts_beside_a_first_trial_that_should_run_alone_and_hangs(monkeypatch):
    monkeypatch.setattr(Function, "first_trial_alone", True)
    assert run_with_straggler("x == 0.5", optimizer={}).completed == 22
    assert not list_failed_trials()
