"""A parametric model of ILD's tracker: it selects the charged particles in its acceptance and smears their momenta.

The tracker also defines the visible particles, to which the truth attributes calorimeter hits. A tracked particle is
visible and represents all of its descendants. An untracked particle that ends in the tracker, such as a K⁰S, is
replaced by its daughters. At a kink, where a charged particle decays into another, the track follows the daughter.
"""

from typing import NamedTuple

import numpy as np

from pfa.arrays import BoolArray, FloatArray, IntArray, RecordArray
from pfa.event import Tracks
from sciglass_opt.simulation.steps import compute_momenta_gev

from .detector import Detector

_MIN_PT_GEV = 0.1
_MAX_COS_THETA = 0.99
_MIN_TRACK_LENGTH_MM = 300.0
_ANGULAR_RESOLUTION_RAD = 1e-4
_REFERENCE_FIELD_TESLA = 3.5


class TrackerOutput(NamedTuple):
    """The tracks and the visible particles of an event.

    Attributes:
        tracks: The smeared tracks.
        visible_rows: The rows of the visible particles. The tracked ones come first, in the order of `tracks`.
        visible_index: For each row of the particles, the index in `visible_rows` of the particle that represents it.
    """

    tracks: Tracks
    visible_rows: IntArray
    visible_index: IntArray


def simulate_tracker(particles: RecordArray, detector: Detector, rng: np.random.Generator) -> TrackerOutput:
    """Return the tracks that `detector` finds among Geant4's `particles`, smeared with random numbers from `rng`."""
    momenta_gev = compute_momenta_gev(particles)
    ends_in_tracker = _is_in_tracker(particles["end_mm"], detector)
    is_trackable = _is_trackable(particles, momenta_gev, detector)
    representative, last_segment = _trace_ancestry(particles, is_trackable, ends_in_tracker)

    represents_itself = representative == np.arange(len(particles))
    tracked_rows = np.flatnonzero(represents_itself & is_trackable)
    untracked_rows = np.flatnonzero(represents_itself & ~is_trackable & ~ends_in_tracker)
    visible_rows = np.concatenate([tracked_rows, untracked_rows])
    # A particle that was replaced by its daughters can have hits of its own, so it is listed last.
    visible_rows = np.concatenate([visible_rows, np.setdiff1d(representative, visible_rows)])
    index_by_row = np.empty(len(particles), np.int64)
    index_by_row[visible_rows] = np.arange(len(visible_rows))

    segment_rows = last_segment[tracked_rows]
    first_momenta_gev = _smear_momenta(momenta_gev[tracked_rows], detector, rng)
    last_momenta_gev = _smear_momenta(momenta_gev[segment_rows], detector, rng)
    has_no_kink = segment_rows == tracked_rows
    last_momenta_gev[has_no_kink] = first_momenta_gev[has_no_kink]
    tracks = Tracks(
        momentum_gev=first_momenta_gev,
        charge=particles["charge"][tracked_rows],
        last_point_mm=particles["start_mm"][segment_rows],
        last_momentum_gev=last_momenta_gev,
    )
    return TrackerOutput(tracks, visible_rows, index_by_row[representative])


def _trace_ancestry(
    particles: RecordArray, is_trackable: BoolArray, ends_in_tracker: BoolArray
) -> tuple[IntArray, IntArray]:
    """Return for each row the row that represents it, and the row of the last segment of its track after any kinks."""
    representative = np.arange(len(particles))
    last_segment = representative.copy()
    for row, parent in enumerate(particles["parent"].astype(np.int64).tolist()):
        if parent < 0:
            continue
        is_parent_replaced = ends_in_tracker[parent] and representative[parent] == parent and not is_trackable[parent]
        if is_parent_replaced:
            continue
        representative[row] = representative[parent]
        starts_at_parent_end = np.array_equal(particles["start_mm"][row], particles["end_mm"][parent])
        has_parent_charge = particles["charge"][row] == particles["charge"][parent]
        is_kink = is_trackable[row] and starts_at_parent_end and has_parent_charge
        if is_kink and last_segment[representative[row]] == parent:
            last_segment[representative[row]] = row
    return representative, last_segment


def _is_in_tracker(points_mm: FloatArray, detector: Detector, margin_mm: float = 0) -> BoolArray:
    radius_mm, half_length_mm = detector.tracker_region_mm
    is_within_radius = np.hypot(points_mm[:, 0], points_mm[:, 1]) < radius_mm - margin_mm
    return np.asarray(is_within_radius & (np.abs(points_mm[:, 2]) < half_length_mm - margin_mm))


def _is_trackable(particles: RecordArray, momenta_gev: FloatArray, detector: Detector) -> BoolArray:
    is_charged = np.abs(particles["charge"]) == 1
    if detector.kind == "prototype":
        return np.asarray(is_charged & (particles["parent"] < 0))
    pt_gev = np.hypot(momenta_gev[:, 0], momenta_gev[:, 1])
    in_acceptance = (pt_gev > _MIN_PT_GEV) & (np.abs(particles["direction"][:, 2]) < _MAX_COS_THETA)
    is_long_enough = np.linalg.norm(particles["end_mm"] - particles["start_mm"], axis=1) > _MIN_TRACK_LENGTH_MM
    starts_inside = _is_in_tracker(particles["start_mm"], detector, margin_mm=_MIN_TRACK_LENGTH_MM)
    return np.asarray(is_charged & in_acceptance & is_long_enough & starts_inside)


def _smear_momenta(momenta_gev: FloatArray, detector: Detector, rng: np.random.Generator) -> FloatArray:
    """Apply σ(1/pT) = 2·10⁻⁵ ⊕ 10⁻³/(pT sin θ) per GeV, scaled from 3.5 T. A test beam's momentum is exact."""
    if detector.kind == "prototype":
        return momenta_gev
    p_gev = np.linalg.norm(momenta_gev, axis=1)
    pt_gev = np.hypot(momenta_gev[:, 0], momenta_gev[:, 1])
    relative_error = np.hypot(2e-5 * pt_gev, 1e-3 * p_gev / pt_gev) * _REFERENCE_FIELD_TESLA / detector.field_tesla
    deflected_gev = momenta_gev + _ANGULAR_RESOLUTION_RAD * p_gev[:, None] * rng.standard_normal(momenta_gev.shape)
    curvature_factors = 1 + relative_error * rng.standard_normal(len(pt_gev))
    return np.asarray(deflected_gev / curvature_factors[:, None])
