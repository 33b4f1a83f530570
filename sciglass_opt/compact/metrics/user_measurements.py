"""Turn what the user's function or command returns into a value with a standard error for each of its metrics.

The optimisers need a standard error with every value, so a plain number gets one from bootstrap resamples. If the
events have unequal weights, a result that ignores those weights is an error. All metrics share each call of the code.
"""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number
from typing import Any

import awkward as ak

from sciglass_opt.core.errors import SourceChangedError, UserError
from sciglass_opt.core.settings import lowercase_keys
from sciglass_opt.declarative.return_values import convert_to_measurement
from sciglass_opt.evaluation import FloatArray, Measurement, Verdict
from sciglass_opt.evaluation.statistics import draw_resamples

from .user_inputs import ChunkList, UserSample

RESAMPLE_COUNT = 32
MIN_RESAMPLED_CHUNK_COUNT = 5
_MIN_SUCCESSFUL_RESAMPLE_COUNT = 24

type Samples = Mapping[str, UserSample]


@dataclass(frozen=True)
class UserMeasurer:
    """Measures the metrics of one function or command in one design.

    Attributes:
        metric_names: The metrics that the code returns.
        label: What messages call the code.
        run_code: Calls the code with the samples that it receives by name, and returns its result.
    """

    metric_names: Sequence[str]
    label: str
    run_code: Callable[[Samples], Any]

    def measure_samples(
        self, samples: Samples, unequal_weights: Mapping[str, FloatArray]
    ) -> dict[str, Measurement] | Verdict:
        """Return each metric of `samples` by name, or the invalid `Verdict` that the code returns.

        Args:
            samples: The complete samples.
            unequal_weights: The event weights of those samples whose weights are not all equal.

        Raises:
            UserError: The code fails, returns something that is not a measurement, or ignores unequal weights.
        """
        return_value = self.run_code(samples)
        entries = {name: self._select_entry(return_value, name) for name in self.metric_names}
        for entry in entries.values():
            if isinstance(entry, Verdict) and not entry.valid:
                return entry

        measurements = {name: convert_to_measurement(entry, self._get_label(name)) for name, entry in entries.items()}
        if unequal_weights:
            per_event_names = [name for name, entry in entries.items() if _is_per_event(entry)]
            other_values = {name: measurements[name].value for name in entries if name not in per_event_names}
            for name in per_event_names:
                measurements[name] = self._average_with_weights(name, entries[name], unequal_weights, len(samples))
            for sample_name in unequal_weights if other_values else ():
                self._check_reads_weights(samples, sample_name, other_values)
        scalar_names = [name for name, entry in entries.items() if _is_scalar(entry)]
        errors = self._estimate_bootstrap_errors(samples, scalar_names) if scalar_names else {}
        return measurements | {name: Measurement(measurements[name].value, error) for name, error in errors.items()}

    def _get_label(self, metric_name: str) -> str:
        return f"for {metric_name}, {self.label}"

    def _select_entry(self, return_value: Any, metric_name: str) -> Any:
        """Return the entry for the metric if `return_value` is a mapping of metrics, and else `return_value` itself."""
        if not isinstance(return_value, Mapping):
            return return_value
        entries = lowercase_keys(return_value)
        if entries.keys().isdisjoint((metric_name, "value", "values")):
            raise UserError(
                f"{self.label} returned no {metric_name}, only {', '.join(entries) or 'an empty mapping'}; "
                "name each metric after its key in the result"
            )
        return entries.get(metric_name, return_value)

    def _compute_values(self, samples: Samples, metric_names: Sequence[str]) -> dict[str, float]:
        """Run the code once, and return the values of those of `metric_names` for which it does not fail."""
        try:
            return_value = self.run_code(samples)
        except SourceChangedError:
            raise
        except UserError:
            return {}
        values = {}
        for name in metric_names:
            with suppress(UserError):
                values[name] = convert_to_measurement(self._select_entry(return_value, name), name).value
        return values

    def _average_with_weights(
        self, metric_name: str, event_values: Any, weights_by_sample: Mapping[str, FloatArray], sample_count: int
    ) -> Measurement:
        """Return the weighted mean of `event_values`, which must have one number for each event of the only sample."""
        sample_name, weights = next(iter(weights_by_sample.items()))
        if sample_count > 1 or len(event_values) != len(weights):
            raise UserError(
                f"{self._get_label(metric_name)} returned {len(event_values)} numbers that cannot be matched to the "
                f'event weights of {sample_name}; return {{"values": x, "weights": w}}, with w selected from '
                "events.weight"
            )
        return convert_to_measurement({"values": event_values, "weights": weights}, self._get_label(metric_name))

    def _check_reads_weights(self, samples: Samples, sample_name: str, values: Mapping[str, float]) -> None:
        """Raise `UserError` if the code gives one of `values` again when `sample_name` has no field `weight`."""
        sample = samples[sample_name]
        if isinstance(sample, ChunkList):
            raise UserError(
                f"the events of {sample_name} have unequal weights, which a stage's files do not contain. For "
                f"{', '.join(values)}, return a number for each event, or use a function on a tree of all events"
            )
        unweighted_samples = {**samples, sample_name: ak.without_field(sample, "weight")}
        for name, unweighted_value in self._compute_values(unweighted_samples, list(values)).items():
            if unweighted_value == values[name]:
                raise UserError(
                    f"the events of {sample_name} have unequal weights, which {self.label} does not read. Use their "
                    f"field `weight` for {name}, or return a number for each event to get the weighted mean"
                )

    def _estimate_bootstrap_errors(self, samples: Samples, metric_names: Sequence[str]) -> dict[str, float]:
        """Return the standard deviation of each metric over resamples. A few may fail, as a fit sometimes does."""
        correction = self._compute_chunk_correction(samples, metric_names[0])
        results = [
            self._compute_values(dict(zip(samples, resamples, strict=True)), metric_names)
            for resamples in draw_resamples(list(samples.values()), RESAMPLE_COUNT)
        ]
        errors = {}
        for name in metric_names:
            values = [result[name] for result in results if name in result]
            if len(values) < _MIN_SUCCESSFUL_RESAMPLE_COUNT:
                raise UserError(
                    f"{self.label} fails on {RESAMPLE_COUNT - len(values)} of {RESAMPLE_COUNT} bootstrap resamples of "
                    f"the events, so the error of {name} is unknown; return an error with the value"
                )
            errors[name] = correction * statistics.stdev(values)
        return errors

    def _compute_chunk_correction(self, samples: Samples, metric_name: str) -> float:
        """Return the factor that corrects the error, since resampling n chunks gives (n − 1) / n of the variance."""
        chunk_counts = [len(sample) for sample in samples.values() if isinstance(sample, ChunkList)]
        if not chunk_counts:
            return 1.0
        chunk_count = min(chunk_counts)
        if chunk_count < MIN_RESAMPLED_CHUNK_COUNT:
            raise UserError(
                f"{self._get_label(metric_name)} returned a number without an error. Estimating one from a stage's "
                f"files takes at least {MIN_RESAMPLED_CHUNK_COUNT} chunks, and a sample has {chunk_count}; return an "
                "error with the value, or lower evaluator.chunk_events"
            )
        return math.sqrt(chunk_count / (chunk_count - 1))


def _is_scalar(entry: Any) -> bool:
    return isinstance(entry, Number) or getattr(entry, "shape", None) == ()


def _is_per_event(entry: Any) -> bool:
    return not _is_scalar(entry) and not isinstance(entry, Measurement | tuple | Mapping)
