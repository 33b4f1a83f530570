"""Repeating measured trials, to detect a change in anything that the user's code depends on.

No digest covers all of that, since the code may read data files, environment variables or installed libraries. The test
has two steps. First, a sample of trials is measured again with the same seed. If a value differs, that trial is
repeated several more times. The difference counts as a change only if it exceeds the scatter of those equal calls.
"""

import math
import statistics
import uuid
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import entry_points

from sciglass_opt.campaign.config.settings import EVALUATOR_ENTRY_POINT_GROUP, Campaign
from sciglass_opt.cluster import TaskExecutor
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Evaluator, Measurement
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.execution.tasks import Task

from .trial_graph import build_trial_graph

type Metrics = dict[str, Measurement]
_TIME_BUDGET_S = 10.0
"""The worker time for each of the two steps. The minimum counts take precedence."""
_MAX_TRIAL_COUNT = 64
_MIN_REPEAT_COUNT = 4
_MAX_REPEAT_COUNT = 32
_RELATIVE_TOLERANCE = 1e-6
_FALSE_ALARM_RATE = 1e-5


def find_changed_result(campaign: Campaign, seed: int, trials: Sequence[Trial], executor: TaskExecutor) -> str:
    """Measure some of `trials` again, and describe a value that has changed.

    Args:
        campaign: The current settings. Nothing is repeated if `repeat_trials` is false or no user's code is involved.
        seed: The seed with which `trials` were measured.
        trials: Measured trials with their stored metrics.
        executor: Runs the repeated trials.

    Returns:
        A description of the first changed value, or an empty string if there is none.

    Raises:
        UserError: The user's code now fails on one of those trials, or reports its design as invalid.
    """
    evaluator = campaign.evaluator
    if not (campaign.repeat_trials and trials and _runs_user_code(evaluator, trials[0], seed)):
        return ""
    selected_trials = _select_trials(trials)
    new_results = _measure_trials(evaluator, seed, selected_trials, executor)
    repeats_by_trial: dict[int, list[Metrics]] = {}
    for metric_name in new_results[0]:
        trial_value_pairs = [
            (trial, metrics[metric_name].value)
            for trial, metrics in zip(selected_trials, new_results, strict=True)
            if metric_name in trial.metrics
        ]
        first_mismatch = _find_first_mismatch(trial_value_pairs, metric_name)
        if first_mismatch is None:
            continue
        trial, new_value = first_mismatch
        if trial.number not in repeats_by_trial:
            repeat_count = _count_affordable_trials([trial], _MIN_REPEAT_COUNT, _MAX_REPEAT_COUNT)
            repeats_by_trial[trial.number] = _measure_trials(evaluator, seed, [trial] * repeat_count, executor)
        repeated_values = [new_value, *(metrics[metric_name].value for metrics in repeats_by_trial[trial.number])]
        differences = [abs(value - other.metrics[metric_name].value) for other, value in trial_value_pairs]
        stored_value = trial.metrics[metric_name].value
        if _exceeds_scatter(stored_value, repeated_values, statistics.median_low(differences)):
            return f"{trial.label} had {metric_name} = {stored_value:.7g}, and the same call now gives {new_value:.7g}"
    return ""


def describe_change(change: str) -> str:
    """Return the message for a `change` from `find_changed_result`, with the setting that avoids a false alarm."""
    return f"your code or something that it reads has changed: {change} (if that is noise, set repeat_trials = false)"


def _runs_user_code(evaluator: Evaluator, trial: Trial, seed: int) -> bool:
    """Return whether a task of `trial` runs the user's code, or no package registers `evaluator` as a plugin."""
    if evaluator.name not in entry_points(group=EVALUATOR_ENTRY_POINT_GROUP).names:
        return True
    return any(task.runs_user_code for task in build_graph(evaluator, trial.design, seed).list_tasks())


def _select_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return as many trials as the time budget allows, at least one, evenly spaced from the first."""
    min_repeat_count = min(trial.repeats for trial in trials)
    candidates = [trial for trial in trials if trial.repeats == min_repeat_count]
    trial_count = _count_affordable_trials(candidates, 1, _MAX_TRIAL_COUNT)
    return candidates[:: math.ceil(len(candidates) / trial_count)]


def _count_affordable_trials(trials: Sequence[Trial], min_count: int, max_count: int) -> int:
    """Return how many trials of the median cost of `trials` fit into the time budget, within the two limits."""
    # The duration of a trial that came from the cache or from another campaign is not its cost.
    costs_s = [trial.cost.worker_seconds for trial in trials if trial.cost.computed]
    affordable_count = int(_TIME_BUDGET_S / statistics.median(costs_s)) if costs_s else min_count
    return min(max(affordable_count, min_count), max_count)


def _measure_trials(evaluator: Evaluator, seed: int, trials: Sequence[Trial], executor: TaskExecutor) -> list[Metrics]:
    graphs = [build_trial_graph(evaluator, trial.design, seed, trial.repeats) for trial in trials]
    uncached_graphs = [graph.reduce_graph(_force_execution) for graph in graphs]
    results = executor.execute_graphs(uncached_graphs, "Repeating finished trials")
    for result in results:
        if result.failed_check:
            raise UserError(f"its design is invalid: {result.failed_check.reason}")
    return [result.value for result in results]


def _force_execution(task: Task, dependencies: list[Task]) -> Task:
    """Return a copy that neither the cache nor an equal Dask task can satisfy. Simulated events are still reused."""
    if task.identity is not None and not task.runs_user_code:
        return replace(task, needs=tuple(dependencies))
    return replace(task, name=f"{task.name}-{uuid.uuid4().hex}", needs=tuple(dependencies), identity=None)


def _find_first_mismatch(
    trial_value_pairs: Sequence[tuple[Trial, float]], metric_name: str
) -> tuple[Trial, float] | None:
    """Return the first pair whose new value differs from the trial's stored value by more than rounding."""
    for trial, new_value in trial_value_pairs:
        if not math.isclose(new_value, trial.metrics[metric_name].value, rel_tol=_RELATIVE_TOLERANCE):
            return trial, new_value
    return None


def _exceeds_scatter(stored_value: float, values: Sequence[float], median_difference: float) -> bool:
    """Return whether `stored_value` lies outside Student's prediction interval of the `values` of equal calls.

    If those vary, the `median_difference` over all repeated trials must be as large, since noise may have outliers.
    """
    from scipy.special import stdtrit

    quantile = float(stdtrit(len(values) - 1, 1 - _FALSE_ALARM_RATE / 2))
    half_width = quantile * statistics.stdev(values) * math.sqrt(1 + 1 / len(values))
    return abs(stored_value - statistics.fmean(values)) > half_width and median_difference >= half_width
