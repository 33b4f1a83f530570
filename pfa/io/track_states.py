"""Conversion of EDM4hep track states to `Tracks`.

A track state is a helix at a reference point: the offsets D0 and Z0 of its closest approach to that point, its azimuth
φ and slope tan λ there, and its signed curvature ω in 1/mm. A location code specifies where on the track it applies.
Each track refers to a range of the event's states.
"""

import numpy as np

from pfa.arrays import BoolArray, FloatArray, IntArray
from pfa.constants import GEV_PER_TESLA_MM
from pfa.event import Tracks

from .root import Columns

STATE_LEAVES = (
    "location",
    "D0",
    "Z0",
    "phi",
    "omega",
    "tanLambda",
    "referencePoint.x",
    "referencePoint.y",
    "referencePoint.z",
)
RANGE_LEAVES = ("trackStates_begin", "trackStates_end")
AT_IP, AT_FIRST_HIT, AT_LAST_HIT, AT_CALORIMETER, AT_VERTEX = 1, 2, 3, 4, 5
# The preferred states for a track's initial momentum, and for its extrapolation into the calorimeters.
_MOMENTUM_LOCATIONS = (AT_IP, AT_VERTEX, AT_FIRST_HIT)
_EXTRAPOLATION_LOCATIONS = (AT_CALORIMETER, AT_LAST_HIT, AT_FIRST_HIT, AT_VERTEX, AT_IP)
_NO_STATE = -1


def build_tracks(ranges: Columns, states: Columns, field_tesla: float) -> Tracks:
    """Return one event's tracks, in the file's order. A track with no finite state gets NaN values.

    `ranges` has the `RANGE_LEAVES` of each track, and `states` the `STATE_LEAVES` of all their states.
    `field_tesla` converts a curvature to a momentum. A state with any location code can be used: the codes only set the
    order of preference.
    """
    # The appended NaN is the state that the index _NO_STATE selects.
    location, d0, z0, phi, omega, tan_lambda, *reference_mm = (
        np.append(states[leaf], np.nan).astype(float) for leaf in STATE_LEAVES
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        pt_gev = GEV_PER_TESLA_MM * np.abs(field_tesla / omega)
        offsets_mm = np.stack([-d0 * np.sin(phi), d0 * np.cos(phi), z0], axis=1)
        points_mm = np.stack(reference_mm, axis=1) + offsets_mm
        momenta_gev = _compute_momenta_gev(pt_gev, phi, tan_lambda)
        is_at_production = np.isin(location, (AT_IP, AT_VERTEX))
        initial_phi = np.where(is_at_production, phi, _compute_perigee_phi(points_mm, phi, omega))
        initial_momenta_gev = _compute_momenta_gev(pt_gev, initial_phi, tan_lambda)
    is_valid = np.isfinite(np.hstack([momenta_gev, points_mm])).all(axis=1) & (pt_gev > 0)
    distance_mm = np.linalg.norm(points_mm, axis=1)
    first_states = _select_states(ranges, _sort_states(location, distance_mm, is_valid, _MOMENTUM_LOCATIONS))
    last_states = _select_states(ranges, _sort_states(location, distance_mm, is_valid, _EXTRAPOLATION_LOCATIONS))
    return Tracks(
        momentum_gev=initial_momenta_gev[first_states],
        charge=np.sign(omega[first_states] * field_tesla),
        last_point_mm=points_mm[last_states],
        last_momentum_gev=momenta_gev[last_states],
    )


def _compute_momenta_gev(pt_gev: FloatArray, phi: FloatArray, tan_lambda: FloatArray) -> FloatArray:
    return np.asarray(pt_gev[:, None] * np.stack([np.cos(phi), np.sin(phi), tan_lambda], axis=1))


def _compute_perigee_phi(points_mm: FloatArray, phi: FloatArray, omega: FloatArray) -> FloatArray:
    """Return the azimuth of each helix's direction at its closest approach to the z axis.

    The helix's centre is (x + sin φ / ω, y − cos φ / ω), and the direction there is perpendicular to that vector.
    """
    return np.asarray(np.arctan2(np.sin(phi) + omega * points_mm[:, 0], np.cos(phi) - omega * points_mm[:, 1]))


def _sort_states(
    location: FloatArray, distance_mm: FloatArray, is_valid: BoolArray, preferred_locations: tuple[int, ...]
) -> IntArray:
    """Return the indices of the valid states: by `preferred_locations`, then all others, each the innermost first."""
    rank = np.full(len(location), len(preferred_locations))
    for index, code in enumerate(preferred_locations):
        rank[location == code] = index
    order = np.lexsort((distance_mm, rank))
    return np.asarray(order[is_valid[order]])


def _select_states(ranges: Columns, sorted_states: IntArray) -> IntArray:
    """Return for each track the first of `sorted_states` that lies in its range, or `_NO_STATE`."""
    selected = []
    for begin, end in zip(*(ranges[leaf] for leaf in RANGE_LEAVES), strict=True):
        candidates = sorted_states[(sorted_states >= begin) & (sorted_states < end)]
        selected.append(candidates[0] if len(candidates) else _NO_STATE)
    return np.array(selected, np.int64)
