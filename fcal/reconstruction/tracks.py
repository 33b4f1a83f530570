"""Charged tracks with perfect resolution: thrown momenta, extrapolated through the solenoid to the calorimeter."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcal.data.showers import BoolArray, IntArray
from fcal.geometry import FIELD_END_Z_CM, FIELD_TESLA, LIGHT_SPEED_CM_PER_NS, compute_theta_deg
from fcal.kinematics import PDG_PHOTON, PDG_PROTON
from sciglass_opt.evaluation import FloatArray
from sciglass_opt.simulation.constants import GEV_PER_TESLA_CM

_TRACKER_THETA_DEG = (1, 140)
_MIN_PROTON_MOMENTUM_GEV = 0.3
_MIN_PION_MOMENTUM_GEV = 0.1
_MAX_FORWARD_THETA_DEG = 30.0
"""A track at a larger polar angle does not come near the calorimeter."""


class Tracks(NamedTuple):
    """Tracks from the target, sorted by `event` index, with their `p4` (px, py, pz and E in GeV) and `charge` in e."""

    event: IntArray
    p4: FloatArray
    charge: FloatArray


def is_trackable(pdg_codes: NDArray[np.integer], momentum_gev: FloatArray) -> BoolArray:
    """Return whether each particle is charged, within the tracker's angles, and fast enough to leave the target.

    Args:
        pdg_codes: The species, each a photon, a charged pion or a proton.
        momentum_gev: px, py and pz along the last axis.
    """
    min_momentum_gev = np.where(pdg_codes == PDG_PROTON, _MIN_PROTON_MOMENTUM_GEV, _MIN_PION_MOMENTUM_GEV)
    leaves_target = np.linalg.norm(momentum_gev, axis=-1) >= min_momentum_gev
    theta_deg = compute_theta_deg(momentum_gev)
    is_in_acceptance = (theta_deg >= _TRACKER_THETA_DEG[0]) & (theta_deg < _TRACKER_THETA_DEG[1])
    return np.asarray((pdg_codes != PDG_PHOTON) & leaves_target & is_in_acceptance)


def extrapolate_tracks(z_cm: FloatArray, p4: FloatArray, charge: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the x and y in cm, and the time in ns, at which forward tracks of `p4` and `charge` reach `z_cm`.

    A track is a helix inside the solenoid and a straight line after it. `z_cm` must lie beyond the field.
    """
    px_gev, py_gev, pz_gev, energy_gev = p4.T
    # Transverse vectors are complex numbers x + iy, so that a rotation about the beam is a multiplication.
    initial_slope = (px_gev + 1j * py_gev) / pz_gev
    rotation_rad_per_cm = -charge * GEV_PER_TESLA_CM * FIELD_TESLA / pz_gev
    rotation = np.exp(1j * rotation_rad_per_cm * FIELD_END_Z_CM)
    helix_term_cm = (rotation - 1) / (1j * rotation_rad_per_cm)
    straight_term_cm = rotation * (z_cm - FIELD_END_Z_CM)
    position_cm = initial_slope * (helix_term_cm + straight_term_cm)
    time_ns = z_cm * energy_gev / pz_gev / LIGHT_SPEED_CM_PER_NS
    return np.column_stack([position_cm.real, position_cm.imag]), time_ns


def find_nearest_tracks(events: IntArray, position_cm: FloatArray, tracks: Tracks) -> tuple[FloatArray, FloatArray]:
    """Find the track that passes nearest to each shower, at the shower's z.

    Args:
        events: The event index of each shower.
        position_cm: The x, y and z of each shower.
        tracks: The tracks of all events.

    Returns:
        A row of that track's x and y in cm, time in ns and momentum in GeV for each shower, and the distances in cm.
        A shower whose event has no forward track gets zeros and an infinite distance.
    """
    is_forward = compute_theta_deg(tracks.p4) < _MAX_FORWARD_THETA_DEG
    tracks = Tracks(tracks.event[is_forward], tracks.p4[is_forward], tracks.charge[is_forward])
    first_tracks = np.searchsorted(tracks.event, events, "left")
    track_counts = np.searchsorted(tracks.event, events, "right") - first_tracks
    nearest_tracks = np.zeros((len(events), 4))
    min_distance_cm = np.full(len(events), np.inf)
    # Each iteration compares all showers with one track of their event.
    for track_offset in range(track_counts.max(initial=0)):
        showers = np.flatnonzero(track_offset < track_counts)
        track_indices = first_tracks[showers] + track_offset
        p4 = tracks.p4[track_indices]
        track_position_cm, time_ns = extrapolate_tracks(position_cm[showers, 2], p4, tracks.charge[track_indices])
        distance_cm = np.linalg.norm(track_position_cm - position_cm[showers, :2], axis=1)
        candidates = np.column_stack([track_position_cm, time_ns, np.linalg.norm(p4[:, :3], axis=1)])
        is_nearer = distance_cm < min_distance_cm[showers]
        nearest_tracks[showers[is_nearer]] = candidates[is_nearer]
        min_distance_cm[showers[is_nearer]] = distance_cm[is_nearer]
    return nearest_tracks, min_distance_cm
