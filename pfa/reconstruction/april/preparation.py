"""Event preparation, the first step of the reconstruction.

Hits and tracks are sorted by their values, so that no later step depends on their order in the input. Each hit gets a
pseudo-layer (one layer index for barrel and endcaps) and an energy, and each track is extrapolated to those layers.
"""

from dataclasses import dataclass

import numpy as np

from pfa.arrays import BoolArray, FloatArray, IntArray
from pfa.energy.calibration import Calibration, EnergyEstimator
from pfa.event import Event, Tracks
from pfa.layout import Layout
from sciglass_opt.core.errors import UserError

from .helix import TrackPaths, extrapolate_tracks
from .neighbors import SortedHits, compute_densities, sort_hits
from .pseudo_layers import LayerGeometry, build_layer_geometry

MAX_HIT_COUNT = 1_000_000
MAX_TRACK_COUNT = 5_000


@dataclass(frozen=True)
class PreparedEvent:
    """The valid hits and tracks of an event, in sorted order.

    Attributes:
        raw: The input event.
        hit_order: Each hit's index in `raw.hits`.
        track_order: Each track's index in `raw.tracks`.
        geometry: The detector's pseudo-layers.
        hits: The hits' positions and pseudo-layers.
        in_hcal: Whether each hit is in the hadronic calorimeter.
        signal: Each hit's uncalibrated signal.
        density: The number of other hits in the 3 × 3 × 3 cells around each hit.
        photon_gev: Each hit's energy if it belongs to a photon.
        hadron_gev: Each hit's energy if it belongs to a hadron.
        paths: The crossings of each track with the pseudo-layers.
        track_gev: The magnitude of each track's momentum at the calorimeters.
    """

    raw: Event
    hit_order: IntArray
    track_order: IntArray
    geometry: LayerGeometry
    hits: SortedHits
    in_hcal: BoolArray
    signal: FloatArray
    density: IntArray
    photon_gev: FloatArray
    hadron_gev: FloatArray
    paths: TrackPaths
    track_gev: FloatArray

    @property
    def track_count(self) -> int:
        """The number of valid tracks."""
        return len(self.track_order)


def prepare_event(event: Event, layout: Layout, calibration: Calibration, estimator: EnergyEstimator) -> PreparedEvent:
    """Sort `event`, extrapolate its tracks through `layout`, and apply the `estimator` of `calibration` to its hits.

    Raises:
        UserError: The event exceeds `MAX_HIT_COUNT` or `MAX_TRACK_COUNT`.
    """
    _check_count("hits", len(event.hits.signal), MAX_HIT_COUNT)
    _check_count("tracks", len(event.tracks.charge), MAX_TRACK_COUNT)
    geometry = build_layer_geometry(layout)

    hit_order, hits = sort_hits(event.hits, geometry)
    in_hcal = event.hits.in_hcal[hit_order]
    signal = event.hits.signal[hit_order]
    density = compute_densities(geometry, hits)
    photon_gev, hadron_gev = calibration.compute_hit_energies_gev(estimator, in_hcal, signal, density)

    tracks = event.tracks
    track_order = sort_tracks(tracks)
    momenta_gev = tracks.last_momentum_gev[track_order]
    return PreparedEvent(
        raw=event,
        hit_order=hit_order,
        track_order=track_order,
        geometry=geometry,
        hits=hits,
        in_hcal=in_hcal,
        signal=signal,
        density=density,
        photon_gev=photon_gev,
        hadron_gev=hadron_gev,
        paths=extrapolate_tracks(geometry, tracks.last_point_mm[track_order], momenta_gev, tracks.charge[track_order]),
        track_gev=np.linalg.norm(momenta_gev, axis=1),
    )


def sort_tracks(tracks: Tracks) -> IntArray:
    """Return the indices that sort `tracks` by value, skipping those with a non-finite value or zero momentum."""
    order = np.lexsort((tracks.charge, *tracks.last_point_mm.T, *tracks.last_momentum_gev.T, *tracks.momentum_gev.T))
    magnitudes_gev = np.linalg.norm([tracks.momentum_gev, tracks.last_momentum_gev], axis=2)
    is_finite = np.isfinite(magnitudes_gev.sum(axis=0) + tracks.last_point_mm.sum(axis=1))
    is_valid = is_finite & (magnitudes_gev > 0).all(axis=0)
    return np.asarray(order[is_valid[order]])


def _check_count(noun: str, count: int, max_count: int) -> None:
    if count > max_count:
        raise UserError(f"an event has {count:,} {noun}, and the limit is {max_count:,}")
