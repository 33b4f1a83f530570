"""Select the hits that a built-in metric reads, by collection, time and energy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import awkward as ak
import numpy as np

from sciglass_opt.compact.events import sum_visible_energies
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import FloatArray, Verdict
from sciglass_opt.simulation.geometry import Readout

from .definition import MetricContext
from .settings import CompactMetricSettings

_LIGHT_SPEED_MM_PER_NS = 299.792458


@dataclass(frozen=True)
class TimeWindow:
    """A cut on the time of each energy deposit. Use `from_settings` to create it.

    Attributes:
        bounds_ns: The inclusive start and end of the window, or None to keep all deposits.
        subtract_time_of_flight: Whether the window starts when light from the origin would reach the hit's position.
    """

    bounds_ns: tuple[float, float] | None = None
    subtract_time_of_flight: bool = False

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings) -> Self:
        """Return the window of the metric with `settings`. It keeps all deposits if `time_window_ns` is not set."""
        if not settings.time_window_ns:
            return cls()
        *_, start_ns, end_ns = (-math.inf, *settings.time_window_ns)
        return cls((start_ns, end_ns), settings.subtract_time_of_flight)

    @property
    def extra_hit_fields(self) -> frozenset[str]:
        """The fields that `select_hits` needs. A hit's own time is only that of its earliest deposit."""
        return frozenset({"contributions"} if self.bounds_ns else ())

    def select_hits(self, hits: ak.Array) -> ak.Array:
        """Return the `hits` of each event that have a contribution in the window.

        The `contributions`, `energy_gev` and `time_ns` of a returned hit cover only the window.
        """
        if not self.bounds_ns:
            return hits
        start_ns, end_ns = self.bounds_ns
        times_ns = hits.contributions.time_ns
        if self.subtract_time_of_flight:
            distances_mm = np.sqrt(hits.x_mm**2 + hits.y_mm**2 + hits.z_mm**2)
            times_ns = times_ns - distances_mm / _LIGHT_SPEED_MM_PER_NS
        contributions = hits.contributions[(times_ns >= start_ns) & (times_ns <= end_ns)]
        columns = {name: hits[name] for name in hits.fields} | {
            "contributions": contributions,
            "energy_gev": ak.sum(ak.values_astype(contributions.energy_gev, np.float64), axis=2),
            "time_ns": ak.min(contributions.time_ns, axis=2, mask_identity=False),
        }
        return ak.zip(columns, depth_limit=2)[ak.num(contributions, axis=2) > 0]


@dataclass(frozen=True)
class HitSelection:
    """The hits that a calorimeter metric reads.

    Attributes:
        collections: The names of the hit collections.
        threshold_gev: Only hits whose energy in `time_window` is above this are used.
        time_window: The cut on the time of each deposit.
    """

    collections: tuple[str, ...]
    threshold_gev: float = 0
    time_window: TimeWindow = TimeWindow()

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the selection that `settings` declares for the detector of `context`.

        Raises:
            UserError: A collection does not exist, or `settings.collections` is empty and has no unambiguous default.
        """
        readouts = select_readouts(settings.collections, context.readouts)
        collections = tuple(dict.fromkeys(readout.collection for readout in readouts))
        # Containment sums subdetectors, so several collections of one subdetector are not ambiguous for it.
        detector_count = len({readout.detector for readout in readouts})
        is_ambiguous = len(collections) > 1 and (settings.kind != "containment" or detector_count > 1)
        if is_ambiguous and not (settings.collections or context.sum_calorimeters):
            raise UserError(
                f"the detector has {len(collections)} calorimeter hit collections, which may differ in sampling "
                f"fraction or record the same energy twice: {', '.join(collections)}. Set collections to those to sum"
            )
        return cls(collections, settings.threshold_mev / 1000, TimeWindow.from_settings(settings))

    def select_hits(self, events: ak.Array, fields: Sequence[str] = ()) -> ak.Array:
        """Return the selected hits of each of `events`, with `energy_gev` and the other `fields` as 64-bit floats."""
        collection_hits = [self.time_window.select_hits(events.hits[name]) for name in self.collections]
        hits = ak.concatenate([hits[["energy_gev", *fields]] for hits in collection_hits], axis=1)
        return ak.values_astype(hits[hits.energy_gev > self.threshold_gev], np.float64)

    def sum_energies_gev(self, events: ak.Array) -> FloatArray:
        """Return the energy of the selected hits in each of `events`."""
        return np.asarray(ak.sum(self.select_hits(events).energy_gev, axis=1))

    def compute_responses(self, events: ak.Array) -> FloatArray:
        """Return two columns for `events`: the hit energy over the available energy, and the available energy in GeV.

        Both are NaN for an event without a visible particle.
        """
        available_gev = sum_primaries_gev(events, "available_gev")
        return np.column_stack([self.sum_energies_gev(events) / available_gev, available_gev])

    def create_empty_verdict(self, input_names: Sequence[str] = ()) -> Verdict:
        """Return the invalid verdict for a sample with no energy in `input_names`, by default the collections."""
        cause = "the sample's direction and time_window_ns" if self.time_window.bounds_ns else "the sample's direction"
        return Verdict(-1, f"no event leaves energy in {', '.join(input_names or self.collections)}; check {cause}")


def sum_primaries_gev(events: ak.Array, name: str) -> FloatArray:
    """Return the sum `name` of `sum_visible_energies` for each of `events`, or NaN if it has no visible particle."""
    sums_gev = sum_visible_energies(events.primaries)[name]
    return np.where(sums_gev > 0, sums_gev, np.nan)


def select_readouts(collections: Sequence[str], readouts: Sequence[Readout]) -> list[Readout]:
    """Return those of `readouts` that write to `collections`, or those of all calorimeters if `collections` is empty.

    Raises:
        UserError: A collection does not exist, or `collections` is empty and the detector has no calorimeter.
    """
    if not collections:
        calorimeter_readouts = [readout for readout in readouts if readout.is_calorimeter]
        if not calorimeter_readouts:
            raise UserError("collections is required, since the detector has no calorimeter")
        return calorimeter_readouts
    valid_names = dict.fromkeys(readout.collection for readout in readouts)
    for name in collections:
        if name not in valid_names:
            raise UserError(f"the detector has no hit collection {name!r}; it has {', '.join(valid_names) or 'none'}")
    return [readout for readout in readouts if readout.collection in collections]
