"""Perfect pattern recognition: assign tracker hits to the charged primary particles by the Monte Carlo truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from sciglass_opt.compact.metrics.hit_selection import TimeWindow
from sciglass_opt.compact.metrics.settings import CompactMetricSettings
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import format_unknown_name
from sciglass_opt.simulation.geometry import Readout
from sciglass_opt.simulation.io.cell_ids import decode_cell_ids

type Records = NDArray[np.void]

_HIT_FIELDS = ("x_mm", "y_mm", "z_mm", "time_ns", "primary_index")


@dataclass(frozen=True)
class Track:
    """A charged primary particle that Geant4 has simulated.

    Attributes:
        event_index: The index of its event in the chunk.
        primary_index: Its index in the event's `primaries`.
        hits: One hit for each layer that it crosses, in order of time. Each has a position, and a `collection_index`.
        steps: Its Geant4 steps up to the last of `hits`, and at least the first; see `steering/trajectories.h`.
    """

    event_index: int
    primary_index: int
    hits: Records
    steps: Records

    @property
    def true_pt_gev(self) -> float:
        """The transverse momentum at the particle's vertex."""
        return float(np.hypot(self.steps["px_gev"][0], self.steps["py_gev"][0], dtype=float))


@dataclass(frozen=True)
class PerfectTrackFinder:
    """Finds the track of each charged primary in a kinematic range.

    Attributes:
        cell_layouts: The `<id>` string of each tracker collection to use, by name.
        threshold_gev: A hit with less energy is lost.
        time_window: A hit outside it is lost.
        min_pt_gev: The minimum true transverse momentum.
        max_abs_eta: The maximum true |pseudorapidity|, or None for no limit.
    """

    cell_layouts: dict[str, str]
    threshold_gev: float
    time_window: TimeWindow
    min_pt_gev: float
    max_abs_eta: float | None

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, readouts: Sequence[Readout]) -> Self:
        """Return the finder that a metric's `settings` declare for a detector with `readouts`.

        Raises:
            UserError: The detector has no tracker, or one of `collections` is repeated or is not a tracker's.
        """
        collections = settings.collections
        layouts = {readout.collection: readout.cell_layout for readout in readouts if not readout.is_calorimeter}
        if not layouts:
            raise UserError("the metric requires a tracker, but the detector has no tracker hit collection")
        for name in collections:
            if name not in layouts:
                raise UserError(f"collections: {format_unknown_name('tracker collection', name, layouts)}")
            if collections.count(name) > 1:
                raise UserError(f"collections has {name!r} more than once; remove the duplicate")
        cell_layouts = {name: layouts[name] for name in collections or layouts}
        time_window = TimeWindow.from_settings(settings)
        return cls(cell_layouts, settings.threshold_mev / 1000, time_window, settings.min_pt_gev, settings.max_abs_eta)

    def find_tracks(self, events: ak.Array) -> list[Track]:
        """Return the tracks of `events`, which have the hit field `particle` and `trajectories`. Some may lack hits."""
        hits_by_particle = _group_by_particle(self._collect_primary_hits(events))
        tracks = []
        for particle_key, steps in _group_by_particle(events.trajectories).items():
            hits = _select_layer_hits(hits_by_particle.get(particle_key, np.empty(0, np.void)))
            last_time_ns = hits["time_ns"][-1] if len(hits) else -np.inf
            step_count = max(int(np.searchsorted(steps["time_ns"], last_time_ns)), 1)
            track = Track(*particle_key, hits, steps[:step_count])
            if self._is_in_range(track):
                tracks.append(track)
        return tracks

    def _collect_primary_hits(self, events: ak.Array) -> ak.Array:
        """Return each event's hits that a primary made itself, with their `collection_index`, `system` and `layer`."""
        collection_hits = []
        for collection_index, (name, cell_layout) in enumerate(self.cell_layouts.items()):
            hits = self.time_window.select_hits(events.hits[name])
            hits = hits[hits.is_primary & (hits.energy_gev >= self.threshold_gev)]
            flat_hits = ak.flatten(hits)
            cell_ids = np.asarray(flat_hits.cell_id)
            id_fields = decode_cell_ids(cell_ids, cell_layout)
            columns = {field: flat_hits[field] for field in _HIT_FIELDS}
            columns["collection_index"] = np.full(len(cell_ids), collection_index)
            columns["system"] = id_fields.get("system", np.zeros(len(cell_ids), np.int64))
            columns["layer"] = id_fields.get("layer", cell_ids.view(np.int64))
            collection_hits.append(ak.unflatten(ak.zip(columns), ak.num(hits)))
        return ak.concatenate(collection_hits, axis=1)

    def _is_in_range(self, track: Track) -> bool:
        if track.true_pt_gev < self.min_pt_gev:
            return False
        if self.max_abs_eta is None:
            return True
        return bool(abs(track.steps["pz_gev"][0]) <= track.true_pt_gev * np.sinh(self.max_abs_eta))


def _group_by_particle(event_records: ak.Array) -> dict[tuple[int, int], Records]:
    """Return the records of each final primary in order of time, by its event index and its `primary_index`."""
    records = np.asarray(ak.to_numpy(ak.flatten(event_records), allow_missing=False))
    event_indices = np.repeat(np.arange(len(event_records)), ak.to_numpy(ak.num(event_records)))
    row_indices: dict[tuple[int, int], list[int]] = {}
    for row_index in np.lexsort((records["time_ns"], records["primary_index"], event_indices)):
        particle_key = (int(event_indices[row_index]), int(records["primary_index"][row_index]))
        row_indices.setdefault(particle_key, []).append(row_index)
    return {particle_key: records[rows] for particle_key, rows in row_indices.items() if particle_key[1] >= 0}


def _select_layer_hits(hits: Records) -> Records:
    """Return the first of a track's `hits` in each layer, while its distance from the z axis increases.

    Overlapping modules, and sensitive actions that record each step, give consecutive hits in one layer. As
    independent measurements, they would improve the resolution with the number of Geant4's steps.
    """
    if not len(hits):
        return hits
    layer_keys = hits[["collection_index", "system", "layer"]]
    hits = hits[np.append(True, layer_keys[1:] != layer_keys[:-1])]
    is_returning = np.diff(np.hypot(hits["x_mm"], hits["y_mm"])) <= 0
    return np.asarray(hits[np.append(True, np.cumsum(is_returning) == 0)])
