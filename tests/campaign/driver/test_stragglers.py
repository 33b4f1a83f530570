"""When a running trial is overdue."""

import pytest

from sciglass_opt.campaign.driver.stragglers import StragglerDetector
from sciglass_opt.evaluation import Cost
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import OptimizerSettings


def find_idle_timeout_s(detector, awaits_first_trial=False):
    """Return the first second at which an idle worker has waited too long, or None if that never happens."""
    for now in range(1000):
        if detector.has_idled_too_long(now, is_idle=True, awaits_first_trial=awaits_first_trial):
            return now
    return None


@pytest.mark.parametrize(
    ("settings", "duration_s", "cache_hit_count", "expected_timeout_s"),
    [
        ({}, 0.1, 0, 2),
        ({}, 100, 0, 300),
        ({"name": "nsga2"}, 0.1, 0, 30),
        ({"name": "nsga2"}, 0.1, 1, None),
        ({"name": "nsga2", "mode": "generational"}, 0.1, 0, None),
        ({"mode": "generational"}, 0.1, 0, None),
    ],
)
def test_idle_timeout_is_three_median_durations_with_a_minimum(
    settings, duration_s, cache_hit_count, expected_timeout_s
):
    cost = Cost(cache_hits=cache_hit_count, worker_seconds=duration_s)
    earlier_trial = Trial(1, {}, "sobol", state="measured", cost=cost, start_time=1, end_time=1000)
    detector = StragglerDetector(OptimizerSettings(**settings), [earlier_trial])
    assert find_idle_timeout_s(detector) == expected_timeout_s


def test_idle_timeout_of_a_first_trial_that_runs_alone_is_30_s():
    assert find_idle_timeout_s(StragglerDetector(OptimizerSettings()), awaits_first_trial=True) == 30


@pytest.mark.parametrize(("settings", "expected_numbers"), [({}, [1]), ({"name": "nsga2"}, [])])
def test_find_overtaken_trials_ignores_queued_trials_and_generational_mode(settings, expected_numbers):
    detector = StragglerDetector(OptimizerSettings(**settings))
    running_trials = [Trial(1, {}, "sobol", start_time=1), Trial(3, {}, "sobol", start_time=3)]
    ended_trial = Trial(2, {}, "sobol", state="measured", cost=Cost(worker_seconds=10), start_time=2, end_time=12)
    detector.add_trial(ended_trial, running_trials, now=100)
    assert detector.find_overtaken_trials(now=129) == []
    assert detector.find_overtaken_trials(now=131) == expected_numbers
