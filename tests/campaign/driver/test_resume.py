"""Resuming a campaign whose results a later release has discarded."""

import time
from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt.storage.journal_reader import read_history
from sciglass_opt.storage.journal_writer import open_journal
from sciglass_opt.storage.records import ResumeRecord


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param(["evaluator.radius=0.1"], id="nsga2-with-invalid-trials"),
        pytest.param(
            ["optimizer={name = 'auto', initial_trials = 6}", "evaluator.noise=0.5"],
            id="auto-with-replicates",
            marks=pytest.mark.slow,
        ),
    ],
)
@pytest.mark.parametrize("has_copied_trials", [False, True])
def test_run_measures_reset_trials_again_within_the_budget(campaign_file, overrides, has_copied_trials):
    if has_copied_trials:
        sciglass_opt.run(campaign_file, "source", [*overrides, "budget.trials=5"])
        overrides = [*overrides, "optimizer.start_from=source"]
    sciglass_opt.run(campaign_file, "a", overrides)
    history = read_history(Path("a"))
    own_trials = [trial for trial in history.list_trials() if trial.origin != "copied"]
    assert any(trial.state == "invalid" or trial.extends is not None for trial in own_trials)
    with open_journal(Path("a"), history.header) as journal:
        journal.append(ResumeRecord(time=time.time(), settings=history.header.settings, remeasure=True))

    assert sciglass_opt.run(campaign_file, "a", overrides).completed == 14
    new_trials = read_history(Path("a")).trials
    assert new_trials.keys() == history.trials.keys()
    for trial in own_trials:
        assert (new_trials[trial.number].state, new_trials[trial.number].metrics) == (trial.state, trial.metrics)
