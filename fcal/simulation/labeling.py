"""From the simulated light of a chunk of events to reconstructed showers with their true labels.

The thrown particles supply the charged tracks. A shower's parent is the thrown particle that contributed the most light
to it, and determines the shower's label and thrown energy.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fcal.data.showers import BoolArray, IntArray, Label, Showers
from fcal.kinematics import PDG_PHOTON, PDG_PI_PLUS, build_p4
from fcal.reconstruction.pipeline import ReconstructionResult, reconstruct_showers
from fcal.reconstruction.tracks import Tracks, is_trackable
from sciglass_opt.evaluation import FloatArray
from sciglass_opt.simulation.sources.guns import get_mass_gev

from .light import LightDeposits, Records
from .readout import simulate_readout

_MIN_TRACK_LENGTH_CM = 50.0
"""A particle that decays or interacts before this distance leaves no track."""
_OMEGA_TRACK_COUNT = 3
_MIN_OMEGA_NEUTRAL_COUNT = 2


def build_labeled_showers(light: LightDeposits, patch_size: int) -> Showers:
    """Return all showers of the events in `light`, with images of `patch_size` × `patch_size` cells.

    An event has the same identifier in every sample that contains it.
    """
    particles = light.particles
    p4 = _build_thrown_p4(particles)
    readout = simulate_readout(light)
    result = reconstruct_showers(readout.hits, _build_tracks(particles, p4), patch_size)
    parents = _find_parents(result, readout.particle_fractions, particles)
    showers = replace(
        result.showers,
        label=_assign_labels(result, parents, particles["pdg"][parents] == PDG_PHOTON),
        thrown_gev=p4[parents, 3].astype(np.float32),
        event=result.showers.require_column("event") + light.seed,
    )
    return showers.select_rows(result.is_above_threshold)


def build_omega_showers(light: LightDeposits, patch_size: int) -> Showers:
    """Return the showers of those ω events in `light` that have three tracks and at least two neutral showers.

    They are as `build_labeled_showers` returns them for `patch_size`, and also have the column `pions_gev`.
    """
    showers = build_labeled_showers(light, patch_size)
    events = showers.require_column("event") - light.seed
    particles = light.particles
    p4 = _build_thrown_p4(particles)
    event_count = particles["event"][-1] + 1
    track_counts = np.bincount(_build_tracks(particles, p4).event, minlength=event_count)
    neutral_counts = np.bincount(events[showers.label != Label.TRACK_MATCHED], minlength=event_count)
    is_selected = (track_counts == _OMEGA_TRACK_COUNT) & (neutral_counts >= _MIN_OMEGA_NEUTRAL_COUNT)
    pions_p4 = p4[abs(particles["pdg"]) == PDG_PI_PLUS].reshape(event_count, 2, 4).sum(axis=1)
    showers = replace(showers, pions_gev=pions_p4[events].astype(np.float32))
    return showers.select_rows(is_selected[events])


def _build_thrown_p4(particles: Records) -> FloatArray:
    masses_gev = np.array([get_mass_gev(pdg) for pdg in particles["pdg"].tolist()])
    return build_p4(particles["momentum_gev"], masses_gev)


def _build_tracks(particles: Records, p4: FloatArray) -> Tracks:
    has_track = is_trackable(particles["pdg"], particles["momentum_gev"])
    has_track &= particles["flight_cm"] > _MIN_TRACK_LENGTH_CM
    charges = np.sign(particles["pdg"][has_track]).astype(np.float64)
    return Tracks(particles["event"][has_track].astype(np.int64), p4[has_track], charges)


def _find_parents(result: ReconstructionResult, particle_fractions: FloatArray, particles: Records) -> IntArray:
    """Return the index in `particles` of each shower's parent."""
    clusters, hit_indices, assigned_gev = result.cluster_hits
    particle_gev = np.zeros((len(result.showers), particle_fractions.shape[1]))
    np.add.at(particle_gev, clusters, assigned_gev[:, None] * particle_fractions[hit_indices])
    first_particles = np.searchsorted(particles["event"], result.showers.require_column("event"))
    return np.asarray(first_particles + particle_gev.argmax(axis=1))


def _assign_labels(result: ReconstructionResult, parents: IntArray, has_photon_parent: BoolArray) -> NDArray[np.int8]:
    """Return the labels. Of the showers of one photon, only the most energetic is labelled as a photon."""
    order = np.lexsort((-result.showers.require_column("energy_gev"), parents))
    _, first_rows = np.unique(parents[order], return_index=True)
    is_leading = np.zeros(len(parents), np.bool_)
    is_leading[order[first_rows]] = True
    conditions = [result.is_track_matched, ~has_photon_parent, is_leading]
    labels = [Label.TRACK_MATCHED, Label.SPLIT_OFF, Label.PHOTON]
    return np.select(conditions, labels, Label.UNDEFINED).astype(np.int8)
