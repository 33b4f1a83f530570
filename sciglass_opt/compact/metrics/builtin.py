"""The basic built-in metrics: response, resolution, tail fraction, containment, pion rejection and hit count.

Each reduces an event to one number, and then the numbers of a sample to a value with a standard error.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import awkward as ak
import numpy as np

from sciglass_opt.evaluation import FloatArray, Measurement, Verdict
from sciglass_opt.evaluation.statistics import estimate_weighted_mean, is_uniform
from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation.rejection import estimate_pion_rejection, estimate_weighted_rejection

from .definition import MetricContext, MetricInputs
from .event_values import EventValues, add_sample_summary, create_metric_task
from .hit_selection import HitSelection, select_readouts, sum_primaries_gev
from .resolution import estimate_resolution, estimate_tail_fraction
from .settings import CompactMetricSettings, ResolutionEstimator


@dataclass(frozen=True)
class BuiltinMetric:
    """A basic built-in metric, resolved against the hit collections of one detector.

    Attributes:
        kind: Which metric it is.
        sample_names: Its sample and, for `pion_rejection`, that of the pions.
        selection: The hits that it sums.
        input_names: The hit collections that it sums or, for `containment`, the subdetectors.
        efficiency: For `pion_rejection`, the fraction of electrons that pass the cut on E/p.
        resolution_estimator: For `resolution`, the estimator of the width.
    """

    kind: str
    sample_names: tuple[str, ...]
    selection: HitSelection
    input_names: tuple[str, ...]
    efficiency: float
    resolution_estimator: ResolutionEstimator

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the metric that `settings` declares for the detector of `context`.

        Raises:
            UserError: `HitSelection.from_settings` rejects the collections.
        """
        assert settings.kind
        selection = HitSelection.from_settings(settings, context)
        readouts = select_readouts(settings.collections, context.readouts)
        detectors = tuple(dict.fromkeys(readout.detector for readout in readouts))
        input_names = detectors if settings.kind == "containment" else selection.collections
        pion_names = [settings.pions] if settings.uses_key("pions") else []
        sample_names = (context.get_sample_name(settings), *pion_names)
        return cls(
            settings.kind, sample_names, selection, input_names, settings.efficiency, context.resolution_estimator
        )

    @property
    def extra_hit_fields(self) -> Mapping[str, frozenset[str]]:
        """The hit fields that the time window needs, by sample name."""
        return dict.fromkeys(self.sample_names, self.selection.time_window.extra_hit_fields)

    def create_task(self, inputs: MetricInputs) -> Task:
        """Return the task that measures the metric on the samples in `inputs`."""
        samples = [inputs.samples[name] for name in self.sample_names]
        return create_metric_task(self.kind, samples, self.compute_event_values, self.measure_sample)

    def compute_event_values(self, events: ak.Array) -> FloatArray:
        """Return one number for each of `events`.

        It is the number of hits for `hit_count`, E/p for `pion_rejection`, and otherwise the hit energy or deposited
        energy as a fraction of the available energy. A ratio is NaN for an event without a visible particle.
        """
        if self.kind == "hit_count":
            return np.asarray(ak.num(self.selection.select_hits(events)), dtype=float)
        denominator_gev = sum_primaries_gev(
            events, "momentum_gev" if self.kind == "pion_rejection" else "available_gev"
        )
        if self.kind == "containment":
            deposit_gev = sum(np.asarray(events.deposit_gev[name]) for name in self.input_names)
            # The ratio can exceed 1, since neutron capture and fission release energy that no primary carried.
            return np.asarray(np.minimum(deposit_gev / denominator_gev, 1))
        return self.selection.sum_energies_gev(events) / denominator_gev

    def measure_sample(self, sample: EventValues, pions: EventValues | None = None) -> Measurement | Verdict:
        """Return the metric, or an invalid `Verdict` if the design records too little energy to define it.

        Args:
            sample: The results of `compute_event_values` for the metric's sample.
            pions: For `pion_rejection`, the same for the pions.

        Raises:
            UserError: Fewer than two events have a visible particle and a nonzero weight.
        """
        values, weights = sample.select_defined_events()
        if not values.any():
            return self.selection.create_empty_verdict(self.input_names)
        measurement: Measurement | None
        if self.kind == "pion_rejection":
            assert pions
            measurement = self._estimate_rejection(sample, pions)
        elif self.kind == "resolution":
            measurement = estimate_resolution(values, weights, self.resolution_estimator)
        elif self.kind == "tail_fraction":
            measurement = estimate_tail_fraction(values, weights)
        else:
            measurement = estimate_weighted_mean(values, weights)
        if measurement is None:
            return Verdict(-1, f"90% of the events or more leave no energy in {', '.join(self.input_names)}")
        return add_sample_summary(measurement, weights)

    def _estimate_rejection(self, electrons: EventValues, pions: EventValues) -> Measurement:
        values, weights = electrons.select_defined_events()
        pion_values, pion_weights = pions.select_defined_events()
        uses_all_events = len(values) == sum(map(len, electrons.chunk_values))
        if uses_all_events and is_uniform(weights) and is_uniform(pion_weights):
            return estimate_pion_rejection(electrons.chunk_values, pion_values, self.efficiency)
        return estimate_weighted_rejection(values, weights, pion_values, pion_weights, self.efficiency)
