"""When failed trials stop a campaign, and which of them a resumed campaign retries."""

from dataclasses import replace

import pytest

from sciglass_opt import InfrastructureError, UserError
from sciglass_opt.campaign.driver.failures import FailureMonitor, clear_systematic_failures, needs_retry
from sciglass_opt.evaluation.trials import Trial, drop_superseded_trials

# A test describes a sequence of trials by a string of these one-letter codes.
OUTCOMES = {
    "m": {"state": "measured"},
    "p": {"state": "pending"},
    "d": {"state": "failed", "failure_cause": "design", "reason": "NaN"},
    "i": {"state": "failed", "failure_cause": "infrastructure", "reason": "node lost"},
    "u": {"state": "failed", "reason": "stored without a cause"},
}


def create_trials(outcome_codes):
    return [Trial(number, {"x": number}, "sobol", **OUTCOMES[code]) for number, code in enumerate(outcome_codes, 1)]


def monitor_trials(outcome_codes):
    """Start all trials, then end them in order, the failed ones first."""
    monitor, trials = FailureMonitor([]), create_trials(outcome_codes)
    for trial in trials:
        monitor.add_trial(replace(trial, state="pending"))
    for trial in sorted(trials, key=lambda trial: trial.state != "failed"):
        monitor.add_trial(trial)


def list_retried_numbers(outcome_codes):
    return [trial.number for trial in clear_systematic_failures(create_trials(outcome_codes)) if needs_retry(trial)]


@pytest.mark.parametrize(
    ("outcome_codes", "error_type", "message"),
    [
        ("d" * 25, UserError, "^25 trials failed in a row. The last: NaN"),
        ("p" + "d" * 25, UserError, "^25 trials"),
        ("i" * 5, InfrastructureError, "^5 trials failed in a row. The last: node lost"),
    ],
)
def test_monitor_raises_exactly_at_the_limit_if_every_design_fails(outcome_codes, error_type, message):
    monitor_trials(outcome_codes[:-1])
    with pytest.raises(error_type, match=message):
        monitor_trials(outcome_codes)


def test_monitor_accepts_fast_failures_between_slow_measurements():
    monitor_trials("dddm" * 50)


def test_monitor_limit_grows_with_the_earlier_failure_rate():
    trials = create_trials(("d" * 9 + "m") * 3 + "d" * 115)
    monitor = FailureMonitor(trials[:30])
    for trial in trials[30:-1]:
        monitor.add_trial(trial)
    with pytest.raises(UserError, match=r"^115 trials failed in a row"):
        monitor.add_trial(trials[-1])


def test_needs_retry_is_true_for_all_failures_but_those_of_the_design():
    assert list_retried_numbers("mdiud") == [3, 4]


def test_needs_retry_is_true_for_the_streak_that_stopped_the_run():
    assert list_retried_numbers("m" * 20 + "dm" + "d" * 25) == list(range(23, 48))


def test_should_skip_retry_after_five_failed_retries():
    trials = create_trials("i" * 8)
    monitor = FailureMonitor(trials)
    for trial in trials[:5]:
        assert not monitor.should_skip_retry(trial)
        monitor.add_trial(trial)
    assert monitor.should_skip_retry(trials[5])


def test_replicate_supersedes_the_predecessor_of_a_pending_replicate():
    first, second, third = create_trials("mpm")
    third = replace(third, extends=2)
    assert drop_superseded_trials([first, replace(second, extends=1), third]) == [third]
