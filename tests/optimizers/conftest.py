import random
from dataclasses import replace

import pytest

from sciglass_opt.evaluation import Verdict
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import OptimizerSettings, Problem, create_optimizer


def evaluate_trial(trial, problem, measure, failure_cause):
    """Return the pending `trial` as ended. It has failed if `measure` returns no metrics."""
    [check_result] = problem.check([trial.design])
    trial = replace(trial, margin=check_result.margin)
    if not check_result.valid:
        return replace(trial, state="invalid")
    metrics = measure(trial.design)
    if not metrics:
        return replace(trial, state="failed", failure_cause=failure_cause)
    return replace(trial, state="measured", metrics=metrics)


@pytest.fixture(scope="session")
def create_problem():
    """A function that returns a `Problem`, in which by default every design is valid."""

    def accept_all_designs(designs):
        return [Verdict(0)] * len(designs)

    def create_test_problem(parameters, objectives, check=accept_all_designs, seed=1, **fields):
        return Problem(parameters, objectives, check, seed, **fields)

    return create_test_problem


@pytest.fixture(scope="session")
def restore_optimizer():
    """A function that returns an optimiser for a table of settings, which has been told some trials."""

    def create_and_tell(settings, problem, trials=()):
        optimizer = create_optimizer(problem, OptimizerSettings(**settings))
        for trial in trials:
            optimizer.tell(trial)
        return optimizer

    return create_and_tell


@pytest.fixture(scope="session")
def run_search(restore_optimizer):
    """A function that runs a search without a driver, and returns its trials.

    It asks until there are `trial_count` trials, including `earlier_trials`, or the optimiser has no more designs.
    Up to `concurrency` trials are pending at once, and they end in a shuffled order.
    """

    def run_ask_tell_loop(
        settings, trial_count, problem, measure, earlier_trials=(), concurrency=1, failure_cause="design"
    ):
        optimizer = restore_optimizer(settings, problem, earlier_trials)
        trials = {trial.number: trial for trial in earlier_trials}
        rng = random.Random(concurrency)
        while True:
            pending_trials = [trial for trial in trials.values() if trial.state == "pending"]
            has_capacity = len(pending_trials) < concurrency and len(trials) < trial_count
            proposal = optimizer.ask() if has_capacity else None
            if proposal:
                trial = Trial(len(trials), **vars(proposal))
            elif pending_trials:
                trial = evaluate_trial(rng.choice(pending_trials), problem, measure, failure_cause)
            else:
                return list(trials.values())
            trials[trial.number] = trial
            optimizer.tell(trial)

    return run_ask_tell_loop
