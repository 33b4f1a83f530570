"""The two steps of a built-in metric, with which no worker needs all hits of a sample in memory.

The first step reduces each chunk (the events of one Geant4 run) to a number, or a row of numbers, per event. The second
step reduces the numbers of all chunks to a value with a standard error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import awkward as ak
import numpy as np

from sciglass_opt.compact.sample_tasks import SampleTasks
from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.evaluation import FloatArray, Measurement, Verdict
from sciglass_opt.evaluation.replicates import get_sample_summary
from sciglass_opt.evaluation.statistics import count_effective_events
from sciglass_opt.execution.tasks import Task

_MIN_EVENT_COUNT = 2


@dataclass(frozen=True)
class EventValues:
    """The result of the first step for one sample.

    Attributes:
        chunk_values: For each chunk, an array whose first axis is the event. An event with a NaN is skipped.
        weights: The weight of each event of the sample, or None if all are equal.
    """

    chunk_values: Sequence[FloatArray]
    weights: FloatArray | None = None

    def select_defined_events(self) -> tuple[FloatArray, FloatArray]:
        """Return the concatenated `chunk_values` and their `weights`, without the events with a NaN or the weight 0.

        Raises:
            UserError: Fewer than two events remain.
        """
        values = np.concatenate(self.chunk_values)
        weights = np.ones(len(values)) if self.weights is None else self.weights
        has_nan = np.isnan(values).reshape(len(values), -1).any(axis=1)
        is_defined = ~has_nan & (weights != 0)
        if is_defined.sum() < _MIN_EVENT_COUNT:
            raise UserError(
                f"{is_defined.sum()} of the sample's {len(values)} events have a visible final particle and a nonzero "
                f"weight, but at least {_MIN_EVENT_COUNT} are required; raise the sample's events"
            )
        return values[is_defined], weights[is_defined]


def create_metric_task(
    kind: str,
    samples: Sequence[SampleTasks],
    compute_event_values: Callable[[ak.Array], FloatArray],
    measure_samples: Callable[..., Measurement | Verdict],
) -> Task:
    """Return the task that computes a metric in the two steps.

    Args:
        kind: The name of the task, which also starts the message of a `UserError` in the second step.
        samples: The simulation of each sample that the metric reads.
        compute_event_values: The first step, which takes the events of one chunk.
        measure_samples: The second step, which takes one `EventValues` for each of `samples`.
    """
    chunk_tasks = [chunk_task for sample in samples for chunk_task in sample.chunk_tasks]
    value_tasks = tuple(Task("event_values", compute_event_values, (chunk_task,)) for chunk_task in chunk_tasks)
    sample_layouts = [(len(sample.chunk_tasks), sample.weights) for sample in samples]
    return Task(kind, partial(_measure_chunks, kind, measure_samples, sample_layouts), value_tasks)


def add_sample_summary(measurement: Measurement, *sample_weights: FloatArray) -> Measurement:
    """Return `measurement` with the summary that significance tests need, for the smallest of `sample_weights`."""
    event_count = round(min(map(count_effective_events, sample_weights)))
    return measurement.with_sample(get_sample_summary(measurement, max(event_count, _MIN_EVENT_COUNT)))


def _measure_chunks(
    kind: str,
    measure_samples: Callable[..., Measurement | Verdict],
    sample_layouts: Sequence[tuple[int, FloatArray | None]],
    *chunk_values: FloatArray,
) -> Measurement | Verdict:
    """Divide `chunk_values` among the samples, whose chunk counts and weights are in `sample_layouts`."""
    remaining_values = iter(chunk_values)
    samples = [EventValues(list(islice(remaining_values, count)), weights) for count, weights in sample_layouts]
    with prefix_errors(kind):
        return measure_samples(*samples)
