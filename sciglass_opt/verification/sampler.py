"""Measurement of the reference design and the finalists (a search's best designs) on the verification's seeds.

The event factor is the number of events of a measurement, as a multiple of the events of one trial. For an evaluator
that simulates no events, such as a plain function, it is the number of seeds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.redaction import redact_secrets
from sciglass_opt.evaluation import Evaluator, Measurement, Metric
from sciglass_opt.evaluation.replicates import MIN_SAMPLE_COUNT, get_sample_summary
from sciglass_opt.execution.tasks import Task, TaskResult

from .results import Finalist


@dataclass(frozen=True)
class FinalistSampler:
    """Builds the task graphs that measure designs, and converts their results.

    Attributes:
        evaluator: The campaign's evaluator, with full physics.
        seeds: The result of `VerificationSettings.get_seeds`.
        execute_graphs: Runs task graphs, and returns the result of each, or the `UserError` with which it failed.
    """

    evaluator: Evaluator
    seeds: range
    execute_graphs: Callable[[Sequence[Task]], Sequence[TaskResult | UserError]]

    def measure_designs(self, designs: Sequence[Finalist], event_factor: int) -> list[Finalist]:
        """Return `designs` with their metrics at `event_factor`, or with the cause of a failure in `rejected`."""
        results = self.execute_graphs([self._build_graph(design, event_factor) for design in designs])
        return [_apply_result(design, result) for design, result in zip(designs, results, strict=True)]

    def _build_graph(self, design: Finalist, event_factor: int) -> Task:
        """Return the graph that measures `design`, with seeds that keep the significance tests valid.

        The tests treat a finalist and the reference as independent. Shared primary particles correlate them positively,
        which is conservative. A function can turn one seed into noise of opposite signs for two designs, so where no
        events are simulated the reference gets its own seeds.
        """
        graph = self.evaluator.larger_plan(design.design, self.seeds[0], event_factor)
        if design.label == "reference" and not graph.count_events():
            reference_seed = self.seeds[len(self.seeds) // 2]
            return self.evaluator.larger_plan(design.design, reference_seed, event_factor)
        return graph


def _apply_result(design: Finalist, result: TaskResult | UserError) -> Finalist:
    if isinstance(result, UserError):
        reason = f"fails on the new seeds: {redact_secrets(str(result))}"
    elif result.failed_check:
        reason = f"is invalid on the new seeds: {result.failed_check.reason}"
    else:
        return replace(design, metrics=result.value, events=result.cost.events)
    return replace(design, metrics={}, events=0, rejected=reason)


def compute_required_factor(designs: Sequence[Finalist], metrics: Sequence[Metric], event_factor: int) -> int:
    """Return the event factor at which the samples of `designs` are large enough to test all of `metrics`.

    The result depends on the sizes of the samples and on whether they are constant, and never on a gain.

    Args:
        designs: The designs, as measured at `event_factor`.
        metrics: The objectives and the constrained metrics.
        event_factor: The current event factor.

    Returns:
        `event_factor` if the samples suffice, and otherwise a larger factor of at most `MIN_SAMPLE_COUNT`.
    """
    simulated_metrics = [metric for metric in metrics if not metric.exact]
    required_factors = [
        _compute_factor_for_measurement(design.metrics[metric.name], design.events, event_factor)
        for design in designs
        if design.metrics
        for metric in simulated_metrics
    ]
    required_factor = min(max(required_factors, default=event_factor), MIN_SAMPLE_COUNT)
    return max(event_factor, required_factor)


def _compute_factor_for_measurement(measurement: Measurement, event_count: int, event_factor: int) -> int:
    sample = get_sample_summary(measurement, event_count)
    if sample is None:
        return event_factor
    if sample.is_constant:
        # With discrete noise, the first few seeds may give equal values.
        return MIN_SAMPLE_COUNT
    # Only a second seed shows whether a function's result is constant.
    min_factor = 2 if sample.seed_count == 1 and not event_count else 1
    return max(math.ceil(event_factor * MIN_SAMPLE_COUNT / sample.count), min_factor)
