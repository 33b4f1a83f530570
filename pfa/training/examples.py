"""Training examples for the reclustering network: the input graph of a simulated event, with the true assignment.

The graph's nodes are subclusters, which are small groups of hits. The targets come from the true particle of each hit.
They contain no true particle energy, so the network learns to assign hits and cannot learn to correct energies.
"""

from dataclasses import dataclass, replace

import numpy as np

from pfa.arrays import Float32Array, IntArray
from pfa.event import Event, Truth
from pfa.metrics.perfect import label_true_clusters
from pfa.reconstruction.pipeline import Reconstruction
from pfa.reconstruction.reclustering.graph import SubclusterGraph, build_graph, label_regions


@dataclass(frozen=True)
class TrainingExample:
    """One event's input and targets.

    Attributes:
        graph: The network's input, with half-precision features and no per-hit data, to save memory.
        fractions: For each subcluster, the true fractions of its energy that belong to each candidate track, to
            photons and to neutral hadrons. The remainder belongs to tracks that are not candidates.
        link_probabilities: For each link, the probability that energy sampled at its two ends has the same particle.
        neutral_gev: The energy of each subcluster's hits that belong to neutral particles.
        region: Each subcluster's region, within which the reclustering conserves the neutral energy.
    """

    graph: SubclusterGraph
    fractions: Float32Array
    link_probabilities: Float32Array
    neutral_gev: Float32Array
    region: IntArray


def build_training_example(event: Event, truth: Truth, reconstruction: Reconstruction) -> TrainingExample:
    """Return the example for `event`, which must have a hit, from its `truth` and its clusters in `reconstruction`."""
    prepared, hit_track, hit_cluster = reconstruction.cluster_hits(event)
    graph = build_graph(prepared, hit_track, hit_cluster, reconstruction.settings)
    hit_particle, is_photon = label_true_clusters(prepared, truth)
    particle_count = len(is_photon)
    is_neutral = np.arange(particle_count) >= prepared.track_count

    particle_fractions = np.zeros((graph.subcluster_count, particle_count), np.float32)
    np.add.at(particle_fractions, (graph.hit_subcluster, hit_particle), prepared.hadron_gev)
    particle_fractions /= np.maximum(particle_fractions.sum(axis=1, keepdims=True), 1e-9)
    track_fractions = np.take_along_axis(particle_fractions, graph.candidates, axis=1) * (graph.candidates >= 0)
    photon_fraction = particle_fractions @ is_photon
    hadron_fraction = particle_fractions @ (is_neutral & ~is_photon)

    hit_gev = np.where(is_photon[hit_particle], prepared.photon_gev, prepared.hadron_gev)
    neutral_gev = np.bincount(graph.hit_subcluster, is_neutral[hit_particle] * hit_gev)
    return TrainingExample(
        graph=_compress_graph(graph),
        fractions=np.column_stack([track_fractions, photon_fraction, hadron_fraction]).astype(np.float32),
        link_probabilities=np.einsum("ip,ikp->ik", particle_fractions, particle_fractions[graph.neighbors]),
        neutral_gev=neutral_gev.astype(np.float32),
        region=label_regions(graph, reconstruction.settings.sharing.region_mm),
    )


def _compress_graph(graph: SubclusterGraph) -> SubclusterGraph:
    feature_names = ("subcluster_features", "link_features", "pair_features")
    half_precision_features = {name: getattr(graph, name).astype(np.float16) for name in feature_names}
    return replace(graph, hit_subcluster=graph.hit_subcluster[:0], **half_precision_features)
