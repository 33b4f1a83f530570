"""The metrics of an energy scan: `stochastic_term`, `constant_term` and `linearity`.

A point of the scan is a set of events of one energy. It is one momentum of a gun, or all events of a file.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sciglass_opt.compact.metrics.definition import MetricContext, MetricInputs
from sciglass_opt.compact.metrics.event_values import EventValues, add_sample_summary, create_metric_task
from sciglass_opt.compact.metrics.hit_selection import HitSelection
from sciglass_opt.compact.metrics.resolution import estimate_resolution
from sciglass_opt.compact.metrics.settings import CompactMetricSettings, ResolutionEstimator
from sciglass_opt.compact.sample_tasks import SampleTasks
from sciglass_opt.compact.sources.gun import UniformGun
from sciglass_opt.compact.sources.samples import SampleSettings
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import FloatArray, Measurement, Verdict
from sciglass_opt.evaluation.statistics import count_effective_events, estimate_weighted_mean, normalize_weights
from sciglass_opt.execution.tasks import Task

from .scan_fit import estimate_nonlinearity, fit_resolution_terms

_MAX_ENERGY_SPREAD = 0.2
"""The largest standard deviation of the available energy within a point, relative to its mean."""
_MIN_ENERGY_RATIO = 1.01
"""Two points whose energies differ by a smaller factor count as one energy."""


@dataclass(frozen=True)
class _ScanPoint:
    energy_gev: float
    responses: FloatArray
    weights: FloatArray

    @classmethod
    def from_event_values(cls, event_values: EventValues) -> Self:
        """Raise `UserError` if the events, from `HitSelection.compute_responses`, do not have one energy."""
        values, weights = event_values.select_defined_events()
        responses, energies_gev = values.T
        fractions = normalize_weights(weights)
        mean_gev = float(fractions @ energies_gev)
        spread_gev = np.sqrt(max(fractions @ (energies_gev - mean_gev) ** 2, 0))
        if spread_gev > _MAX_ENERGY_SPREAD * mean_gev:
            raise UserError(
                f"a sample in scan has available energies of {mean_gev:.3g} ± {spread_gev:.3g} GeV, but their spread "
                f"must be below {_MAX_ENERGY_SPREAD:.0%}; use one event file for each energy"
            )
        return cls(mean_gev, responses, weights)


@dataclass(frozen=True)
class EnergyScan:
    """A metric of an energy scan, resolved against one detector.

    Attributes:
        kind: Which metric it is.
        sample_names: The samples that contain the points.
        selection: The hits that it sums.
        resolution_estimator: The estimator of the width at each point.
        fit_noise_term: Whether the fit has the term c/E.
    """

    kind: str
    sample_names: tuple[str, ...]
    selection: HitSelection
    resolution_estimator: ResolutionEstimator
    fit_noise_term: bool

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the metric that `settings` declares for the detector and the samples of `context`.

        Raises:
            UserError: The collections are invalid, a gun has a range of momenta, or the scan has too few energies.
        """
        assert settings.kind
        sample_names = settings.scan or (context.get_sample_name(settings),)
        selection = HitSelection.from_settings(settings, context)
        metric = cls(settings.kind, sample_names, selection, context.resolution_estimator, settings.fit_noise_term)
        samples = {name: context.samples[name] for name in sample_names}
        momenta_gev = [momentum for name, sample in samples.items() for momentum in _list_momenta_gev(name, sample)]
        file_count = sum(bool(sample.file) for sample in samples.values())
        metric._check_energy_count(_count_distinct_energies(momenta_gev) + file_count)
        return metric

    @property
    def extra_hit_fields(self) -> Mapping[str, frozenset[str]]:
        """The hit fields that the time window needs, by sample name."""
        return dict.fromkeys(self.sample_names, self.selection.time_window.extra_hit_fields)

    def create_task(self, inputs: MetricInputs) -> Task:
        """Return the task that measures the metric on the samples in `inputs`."""
        points = [point for name in self.sample_names for point in _split_by_momentum(inputs.samples[name])]
        return create_metric_task(self.kind, points, self.selection.compute_responses, self.measure_points)

    def measure_points(self, *point_values: EventValues) -> Measurement | Verdict:
        """Return the metric, or an invalid `Verdict` if the design records too little energy at one point.

        Args:
            point_values: The results of `HitSelection.compute_responses` for each point.

        Raises:
            UserError: The energies in an event file vary too much, or the files have too few different energies.
        """
        points = [_ScanPoint.from_event_values(values) for values in point_values]
        energies_gev = np.array([point.energy_gev for point in points])
        self._check_energy_count(_count_distinct_energies(energies_gev.tolist()))
        estimates = []
        for point in points:
            estimate = self._estimate_point(point)
            if estimate is None:
                collections = ", ".join(self.selection.collections)
                return Verdict(-1, f"at {point.energy_gev:.3g} GeV, too few events leave energy in {collections}")
            estimates.append(estimate)

        if self.kind == "linearity":
            measurement = estimate_nonlinearity(estimates)
        else:
            event_counts = np.array([count_effective_events(point.weights) for point in points])
            stochastic, constant, *_ = fit_resolution_terms(energies_gev, estimates, event_counts, self.fit_noise_term)
            measurement = stochastic if self.kind == "stochastic_term" else constant
        return add_sample_summary(measurement, *(point.weights for point in points))

    def _estimate_point(self, point: _ScanPoint) -> Measurement | None:
        """Return the mean response for `linearity` and otherwise the resolution, or None if it is undefined."""
        mean_response = estimate_weighted_mean(point.responses, point.weights)
        if mean_response.value <= 0:
            return None
        if self.kind == "linearity":
            return mean_response
        return estimate_resolution(point.responses, point.weights, self.resolution_estimator)

    def _check_energy_count(self, energy_count: int) -> None:
        min_energy_count = 4 if self.fit_noise_term else 3
        if energy_count < min_energy_count:
            raise UserError(
                f"at least {min_energy_count} different energies are required, but the scan of "
                f"{', '.join(self.sample_names)} has {energy_count}; set a sample's scan_gev, such as [1, 2, 5, 10], "
                "or list more samples in scan"
            )


def _list_momenta_gev(name: str, sample: SampleSettings) -> Sequence[float]:
    """Return the momenta of the gun of `sample`, or none for a file. Raise `UserError` for a range."""
    if not sample.momentum_gev:
        return sample.scan_gev
    low_gev, high_gev = sample.momentum_gev
    if low_gev != high_gev:
        raise UserError(
            f"the sample {name} has momentum_gev = [{low_gev:g}, {high_gev:g}], but an energy scan requires fixed "
            "momenta; replace it by scan_gev, such as [1, 2, 5, 10]"
        )
    return [low_gev]


def _count_distinct_energies(energies_gev: Sequence[float]) -> int:
    sorted_gev = np.sort(energies_gev)
    return len(sorted_gev) - int(np.sum(sorted_gev[1:] < _MIN_ENERGY_RATIO * sorted_gev[:-1]))


def _split_by_momentum(sample: SampleTasks) -> list[SampleTasks]:
    """Return the chunk tasks of each momentum of a gun, or `sample` itself if it comes from a file."""
    tasks_by_momentum = defaultdict(list)
    for chunk_input, chunk_task in zip(sample.chunk_inputs, sample.chunk_tasks, strict=True):
        source = chunk_input.chunk.source
        if not isinstance(source, UniformGun):
            return [sample]
        tasks_by_momentum[source.momentum_gev].append(chunk_task)
    return [SampleTasks(chunk_tasks=chunk_tasks) for chunk_tasks in tasks_by_momentum.values()]
