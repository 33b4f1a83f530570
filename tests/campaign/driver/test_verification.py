"""The verification at the end of a campaign, and the `verify` command."""

import json
import shutil
from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt import UserError, run, verify

UNTRACKED_IN_PROCESS = ["tracking.enabled=false", "cluster.kind=in-process"]
# Seeds above 1,000 are those of a verification.
FAILING_FUNCTION = """
import time

def objective(x, seed):
    if seed > 1000 and x == 1:
        raise RuntimeError("fit diverged")
    if seed > 1000 and x == 2:
        return float("nan")
    if seed == 1000001 and x == 3:
        time.sleep(600)
    if seed > 2000000 and x == 5:
        raise RuntimeError("singular matrix")
    return x + seed % 7 / 100
"""


@pytest.fixture
def campaign_file(campaign_file):
    """The shared campaign with 10 trials and two finalists."""
    text = campaign_file.read_text().replace("finalists = 0", "finalists = 2").replace("trials = 14", "trials = 10")
    campaign_file.write_text(text)
    return campaign_file


def read_report():
    return Path("a/report.html").read_text()


def test_run_measures_the_reference_and_the_finalists_on_new_events(campaign_file, read_chunk_log):
    status = run(campaign_file, "a")
    assert [finalist.events for finalist in status.verified] == [4 * 20] * 3
    assert len(read_chunk_log()) == 2 * 10 + 2 * 4 * 3

    table = sciglass_opt.trials("a").set_index("trial")
    assert list(table.index[table.winner]) == [status.winner.trial]
    for finalist in status.verified:
        row = table.loc[finalist.trial]
        assert row.verified_left == finalist.metrics["left"].value
        assert 0 < abs(row.verified_left - row.left) < 3 * row.left_error


def test_run_writes_the_files_of_the_winner(campaign_file):
    design = run(campaign_file, "a").winner.design
    assert json.loads(Path("a/winner.json").read_text()) == design
    assert Path("a/winner.txt").read_text() == f"n is {design['n']}"


def test_resume_does_not_repeat_a_current_verification(campaign_file, read_chunk_log):
    winner = run(campaign_file, "a").winner
    chunk_lines = read_chunk_log()
    shutil.rmtree("cache")
    assert run(campaign_file, "a").winner == winner
    assert read_chunk_log() == chunk_lines


def test_extension_outdates_the_verification_and_verify_repeats_it_without_searching(campaign_file):
    assert run(campaign_file, "a").winner
    status = run(campaign_file, "a", ["budget.trials=14", "verification.finalists=0", "report.enabled=true"])
    assert (status.winner, status.conclusion) == (None, "")
    assert not list(Path("a").glob("winner.*"))
    assert "No winner is named" in read_report()

    status = verify(campaign_file, "a", ["budget.trials=99"])
    assert status.completed == 14
    assert "This is the campaign's verification 2" in status.conclusion
    assert Path("a/winner.json").exists()


def test_finalist_that_fails_the_deep_check_is_not_simulated_and_cannot_win(campaign_file, read_chunk_log):
    overrides = ["budget.trials=4", "parameters.n=3", "evaluator.fail_finalist_check_at_n=3", "report.enabled=true"]
    status = run(campaign_file, "a", overrides)
    assert {finalist.rejected for finalist in status.verified} == {"fails the check: <injected>"}
    assert status.winner is None
    assert len(read_chunk_log()) == 2 * 4
    assert "fails the check: &lt;injected&gt;" in read_report()


def test_run_command_reports_that_no_design_beats_the_reference(cli, campaign_file):
    completed = cli("run", campaign_file, "--dir=a", "--set=parameters.n=[8, 9]", "--set=budget.trials=4")
    assert "No design beats the reference significantly" in completed.stdout
    assert cli.run_json("status", "a")["winner"] is None
    assert [path.name for path in Path("a").glob("*.txt")] == ["finalist.txt"]


def test_time_budget_ends_the_verification_and_verify_completes_it(campaign_file, capsys):
    wall_time_s = run(campaign_file, "a", ["budget.trials=3", "verification.finalists=0"]).wall_seconds
    overrides = ["budget.trials=3", f"budget.wall_hours={(wall_time_s + 0.5) / 3600}"]
    # The verification's 24 chunks would take at least 2.4 s.
    status = run(campaign_file, "a", [*overrides, "evaluator.sleep_s=0.1"])
    assert (status.state, status.verified) == ("finished", [])
    assert "left no time for verification" in capsys.readouterr().err
    assert len(verify(campaign_file, "a", overrides).verified) == 3


def test_verify_rejects_a_campaign_with_nothing_to_verify(campaign_file):
    with pytest.raises(UserError, match="there is no campaign in a"):
        verify(campaign_file, "a")
    run(campaign_file, "a", ["budget.trials=1"])
    with pytest.raises(UserError, match="the campaign in a has measured no design to verify"):
        verify(campaign_file, "a")
    with pytest.raises(UserError, match=r"verification\.finalists is 0"):
        verify(campaign_file, "a", ["verification.finalists=0"])


def test_resume_replaces_a_stored_verification_without_margins(campaign_file):
    run(campaign_file, "a")
    journal_path = Path("a/journal.jsonl")
    records = [json.loads(line) for line in journal_path.read_text().splitlines()]
    [verification] = [record["verification"] for record in records if record["kind"] == "verification"]
    del verification["outcome"], verification["settings"]["margin"], verification["settings"]["margins"]
    journal_path.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert sciglass_opt.status("a").outcome is None
    assert run(campaign_file, "a").outcome == "winner"


def test_finalists_that_are_invalid_on_the_new_seeds_are_excluded(copy_case):
    status = run(copy_case("finalist-invalid-on-new-seed"), "a", UNTRACKED_IN_PROCESS)
    assert (status.state, status.outcome, status.winner) == ("finished", "no_finalist", None)
    assert [finalist.rejected for finalist in status.verified[1:]] == ["is invalid on the new seeds: fit failed"] * 3
    assert "is invalid on the new seeds: fit failed" in read_report()


def test_function_that_ignores_its_seed_is_not_verified_on_fresh_events(cli, copy_case):
    status = run(copy_case("function-ignores-seed"), "a", UNTRACKED_IN_PROCESS)
    assert (status.outcome, status.winner, status.fresh_events) == ("seed_ignored", None, False)
    for text in cli("status", "a").stdout, read_report():
        assert "`seed` changes nothing" in text
        assert "fresh events" not in text


@pytest.mark.slow
def test_failure_of_the_function_excludes_a_finalist_or_the_reference():
    Path("objective.py").write_text(FAILING_FUNCTION)
    evaluator = {"name": "function", "function": "objective.py:objective", "measure": {"y": "minimize"}}
    campaign = {"evaluator": evaluator | {"vary": {"x": {"integer": [1, 5], "baseline": 5}}}}
    overrides = ["optimizer.name=sobol", "budget.trials=5", "verification.finalists=4", "tracking.enabled=false"]
    overrides += ["cluster.workers=1", "cluster.task_timeout_s=10"]
    status = run(campaign, "a", overrides)
    rejections_by_x = {finalist.design["x"]: finalist.rejected for finalist in status.verified}
    assert status.winner.design == {"x": 4}
    assert "fit diverged" in rejections_by_x[1]
    assert "NaN" in rejections_by_x[2]
    assert "task_timeout_s" in rejections_by_x[3]

    status = verify(campaign, "a", [*overrides, "verification.seed=3000000"])
    assert (status.state, status.outcome, status.winner) == ("finished", "reference_failed", None)
    assert "singular matrix" in status.conclusion
    assert "singular matrix" in read_report()


@pytest.mark.slow
def test_winner_of_a_deterministic_function_has_the_lowest_verified_loss(copy_case):
    status = run(copy_case("winner-not-best"), "a", ["optimizer.name=sobol", *UNTRACKED_IN_PROCESS])
    assert status.winner == min(status.verified, key=lambda finalist: finalist.metrics["loss"].value)


@pytest.mark.slow
def test_status_and_report_show_a_trade_off(cli):
    evaluator = {
        "name": "function",
        "function": lambda x: {"cost": x, "signal": x},
        "vary": {"x": {"real": [1, 2], "baseline": 1.5}},
        "measure": {"cost": "minimize", "signal": "maximize"},
    }
    run({"evaluator": evaluator}, "a", ["optimizer.name=sobol", "budget.trials=6", *UNTRACKED_IN_PROCESS])
    status = cli.run_json("status", "a")
    assert (status["outcome"], status["winner"]) == ("trade_off", None)
    assert status["margins"] == {"cost": 0.03, "signal": 0.03}
    assert "which is a trade-off" in status["conclusion"]
    assert read_report().count("<td>trade-off</td>") == 3


@pytest.mark.slow
def test_tutorial_with_20_events_leaves_a_hidden_loss_undecided(cli):
    """The finalist has 28 or 29 of the reference's 30 layers, and nearly the same resolution."""
    cli("init", "calorimeter", "calorimeter.toml")
    overrides = ["evaluator.samples.electrons.events=20", "budget.trials=2", "optimizer.name=sobol"]
    overrides += ["parameters.layers=[28, 29]", "parameters.absorber=Copper", "parameters.absorber_mm=10"]
    overrides += ["parameters.scintillator_mm=3", "tracking.enabled=false", "cluster.workers=1"]
    status = run("calorimeter.toml", "a", overrides)
    assert (status.outcome, status.winner) == ("undecided", None)
    assert (status.verified[1].better, status.verified[1].undecided) == (["channels"], ["resolution"])
    assert "<b>undecided</b>" in read_report()
