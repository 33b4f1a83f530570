"""The built-in metric `photon_yield`: the mean number of detected optical photons per event."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import awkward as ak
import numpy as np

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import FloatArray, Measurement
from sciglass_opt.evaluation.statistics import count_effective_events, estimate_weighted_mean
from sciglass_opt.execution.tasks import Task

from .definition import MetricContext, MetricInputs
from .event_values import EventValues, add_sample_summary, create_metric_task
from .hit_selection import TimeWindow, select_readouts
from .settings import CompactMetricSettings

OPTICAL_PHOTON_PDG = -22
"""Geant4's code for an optical photon, which the PDG's scheme does not distinguish from other photons."""


@dataclass(frozen=True)
class PhotonYield:
    """Counts the optical photons that sensitive actions have recorded. Hits of other particles do not count.

    Attributes:
        sample_name: The sample on which it is measured.
        tracker_collections: The collections in which each photon is one hit.
        calorimeter_collections: The collections in which each photon is one contribution to a hit.
        time_window: The cut on the photons' arrival time.
    """

    sample_name: str
    tracker_collections: tuple[str, ...]
    calorimeter_collections: tuple[str, ...]
    time_window: TimeWindow

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the metric that `settings` declares for the detector of `context`.

        Raises:
            UserError: A collection does not exist, or `settings.collections` is empty and the detector has several.
        """
        all_collections = list(dict.fromkeys(readout.collection for readout in context.readouts))
        if not settings.collections and len(all_collections) > 1:
            raise UserError(f"collections is required; set it to the photosensors' among {', '.join(all_collections)}")
        readouts = select_readouts(settings.collections or all_collections, context.readouts)
        calorimeter_collections = {readout.collection for readout in readouts if readout.is_calorimeter}
        tracker_collections = {readout.collection for readout in readouts} - calorimeter_collections
        return cls(
            context.get_sample_name(settings),
            tuple(sorted(tracker_collections)),
            tuple(sorted(calorimeter_collections)),
            TimeWindow.from_settings(settings),
        )

    @property
    def extra_hit_fields(self) -> Mapping[str, frozenset[str]]:
        """The fields that identify the particle of a hit or of a contribution, by the name of the sample."""
        fields = set(self.time_window.extra_hit_fields)
        if self.tracker_collections:
            fields.add("particle")
        if self.calorimeter_collections:
            fields.add("contributions")
        return {self.sample_name: frozenset(fields)}

    def create_task(self, inputs: MetricInputs) -> Task:
        """Return the task that computes the metric's `Measurement` from `inputs`."""
        samples = [inputs.samples[self.sample_name]]
        return create_metric_task("photon_yield", samples, self.count_photons, estimate_photon_yield)

    def count_photons(self, events: ak.Array) -> FloatArray:
        """Return the number of detected optical photons in each of `events`."""
        counts = np.zeros(len(events))
        for name in (*self.tracker_collections, *self.calorimeter_collections):
            hits = self.time_window.select_hits(events.hits[name])
            pdg_codes = hits.pdg if name in self.tracker_collections else ak.flatten(hits.contributions.pdg, axis=2)
            counts += ak.to_numpy(ak.sum(pdg_codes == OPTICAL_PHOTON_PDG, axis=1))
        return counts


def estimate_photon_yield(photon_counts: EventValues) -> Measurement:
    """Return the mean of `photon_counts` with its standard error.

    Without any photon, as below the Cherenkov threshold, the error is that of a sample with one photon instead of 0.
    """
    counts, weights = photon_counts.select_defined_events()
    if counts.any():
        return add_sample_summary(estimate_weighted_mean(counts, weights), weights)
    return add_sample_summary(Measurement(0, 1 / count_effective_events(weights)), weights)
