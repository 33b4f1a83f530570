"""Particle creation, the last step of the reconstruction.

Each track gives a charged particle, with the track's momentum and a pion's mass. Each neutral cluster that is large
enough gives a massless photon or neutral hadron, directed from the origin to the cluster's centre.
"""

import numpy as np

from pfa.arrays import BoolArray, IntArray
from pfa.constants import KAON_LONG_PDG, PHOTON_PDG, PION_MASS_GEV, PION_PDG
from pfa.energy.calibration import Calibration, EnergyEstimator
from pfa.event import Particles
from pfa.settings import LabelSettings

from .preparation import PreparedEvent
from .shapes import ClusterShapes


def create_particles(
    event: PreparedEvent,
    hit_cluster: IntArray,
    shapes: ClusterShapes,
    is_photon: BoolArray,
    calibration: Calibration,
    estimator: EnergyEstimator,
    cuts: LabelSettings,
) -> Particles:
    """Return the charged particles, then the photons and the neutral hadrons, each of those by descending energy.

    Args:
        event: The sorted hits and tracks. The result's indices refer to the unsorted `event.raw`.
        hit_cluster: Each hit's cluster, or −1. Cluster i belongs to track i, and the neutral clusters follow.
        shapes: The clusters' shapes.
        is_photon: Which clusters are photons. It is False for every charged cluster.
        calibration: The detector's calibration.
        estimator: The estimator of a hadron's energy.
        cuts: The minimum size of a neutral particle.
    """
    cluster_count, track_count = len(shapes.hit_count), event.track_count
    is_clustered = hit_cluster >= 0
    hadron_gev = calibration.compute_hadron_energies_gev(
        estimator,
        event.in_hcal[is_clustered],
        event.signal[is_clustered],
        event.hadron_gev[is_clustered],
        hit_cluster[is_clustered],
        cluster_count,
    )
    cluster_gev = np.where(is_photon, shapes.photon_gev, hadron_gev)

    passes_cuts = (shapes.hit_count >= cuts.min_hits) & (is_photon | (cluster_gev >= cuts.min_hadron_gev))
    neutral_clusters = track_count + np.flatnonzero(passes_cuts[track_count:])
    neutral_clusters = neutral_clusters[np.lexsort((-cluster_gev[neutral_clusters], ~is_photon[neutral_clusters]))]
    neutral_pdg = np.where(is_photon[neutral_clusters], PHOTON_PDG, KAON_LONG_PDG)
    neutral_gev = cluster_gev[neutral_clusters]
    centers_mm = shapes.center_mm[neutral_clusters]
    distances_mm = np.maximum(np.linalg.norm(centers_mm, axis=1), 1e-9)
    neutral_momenta_gev = centers_mm * (neutral_gev / distances_mm)[:, None]

    charged_pdg = PION_PDG * np.sign(event.raw.tracks.charge[event.track_order])
    charged_momenta_gev = event.raw.tracks.momentum_gev[event.track_order]
    charged_gev = np.hypot(np.linalg.norm(charged_momenta_gev, axis=1), PION_MASS_GEV)

    particle_cluster = np.append(np.arange(track_count), neutral_clusters)
    cluster_particle = np.full(cluster_count + 1, -1)  # The extra element is selected by cluster −1.
    cluster_particle[particle_cluster] = np.arange(len(particle_cluster))
    hit_particle = np.full(len(event.raw.hits.signal), -1)
    hit_particle[event.hit_order] = cluster_particle[hit_cluster]
    return Particles(
        pdg=np.append(charged_pdg, neutral_pdg).astype(int),
        energy_gev=np.append(charged_gev, neutral_gev),
        momentum_gev=np.vstack([charged_momenta_gev, neutral_momenta_gev]),
        calorimeter_gev=cluster_gev[particle_cluster],
        track=np.append(event.track_order, np.full(len(neutral_clusters), -1)),
        hit_particle=hit_particle,
    )
