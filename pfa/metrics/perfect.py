"""The perfect particle-flow algorithm (PFA), which assigns every hit to its true particle.

It has the same hits, tracks and calibration as the real reconstruction, so its resolution is what a detector would
achieve with no errors in pattern recognition.
"""

import numpy as np

from pfa.arrays import BoolArray, IntArray
from pfa.constants import ELECTRON_PDG, PHOTON_PDG
from pfa.energy.calibration import Calibration
from pfa.event import Event, Particles, Truth
from pfa.layout import Layout
from pfa.reconstruction.april.particles import create_particles
from pfa.reconstruction.april.preparation import PreparedEvent, prepare_event
from pfa.reconstruction.april.shapes import compute_shapes
from pfa.settings import LabelSettings

_NO_SIZE_CUTS = LabelSettings(min_hits=1, min_hadron_gev=0)


def build_perfect_particles(event: Event, truth: Truth, layout: Layout, calibration: Calibration) -> Particles:
    """Return the perfect PFA's particles for `event`, in a detector with `layout`.

    `truth` supplies the clusters and identifies the photons. Hadrons get the density estimator of `calibration`, and no
    neutral particle is discarded for its size.
    """
    prepared = prepare_event(event, layout, calibration, "density")
    hit_cluster, is_photon = label_true_clusters(prepared, truth)
    shapes = compute_shapes(prepared, hit_cluster, len(is_photon))
    return create_particles(prepared, hit_cluster, shapes, is_photon, calibration, "density", _NO_SIZE_CUTS)


def label_true_clusters(event: PreparedEvent, truth: Truth) -> tuple[IntArray, BoolArray]:
    """Return the cluster of each hit of `event` according to `truth`, and whether each cluster counts as a photon.

    Each true particle has one cluster, and cluster i belongs to track i. An electron with no track counts as a photon.
    """
    particle_cluster = np.arange(len(truth.pdg))
    particle_cluster[event.track_order] = np.arange(event.track_count)
    is_photon = np.isin(np.abs(truth.pdg), (PHOTON_PDG, ELECTRON_PDG))
    is_photon[: event.track_count] = False
    return particle_cluster[truth.hit_particle[event.hit_order]], is_photon
