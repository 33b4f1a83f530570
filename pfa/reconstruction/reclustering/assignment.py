"""The entry point of the full reclustering, and the rounding of the network's prediction to clusters of hits.

The network predicts which fractions of each subcluster (a small group of hits) belong to tracks, to photons and to
neutral hadrons, but a hit must belong to exactly one particle. The rounding conserves the predicted neutral energy of
each region, a set of neighbouring subclusters: the hits with the highest neutral fractions become neutral until they
contain that energy. The energy of an ambiguous subcluster is therefore neither counted twice nor lost.
"""

import numpy as np
from numba import njit

from pfa.arrays import BoolArray, FloatArray, IntArray
from pfa.reconstruction.april.preparation import PreparedEvent
from pfa.settings import April, ReclusteringSettings

from .batch import HADRON_COLUMN, PHOTON_COLUMN
from .candidates import CANDIDATE_COUNT
from .graph import SubclusterGraph, build_graph, label_regions
from .grouping import group_neutral_hits
from .model import run_network


def recluster_hits(
    event: PreparedEvent, hit_track: IntArray, hit_cluster: IntArray, settings: April
) -> tuple[IntArray, BoolArray]:
    """Replace APRIL's clusters by those that the network predicts.

    Args:
        event: The sorted hits and tracks.
        hit_track: For each hit, the track whose helix it lies on, or −1.
        hit_cluster: Each hit's APRIL cluster, or −1. Cluster i belongs to track i.
        settings: The network's path, the rounding's parameters and the minimum size of a neutral particle.

    Returns:
        Each hit's new cluster, and whether each cluster is a photon. Cluster i still belongs to track i; the photons
        follow, and then the neutral hadrons.

    Raises:
        UserError: The network file cannot be loaded.
    """
    if not len(hit_cluster):
        return hit_cluster, np.zeros(event.track_count, np.bool_)
    graph = build_graph(event, hit_track, hit_cluster, settings)
    logits, link_probabilities = run_network(graph, settings.sharing.get_network_path())
    best_slot = logits[:, :CANDIDATE_COUNT].argmax(axis=1)
    best_track = graph.candidates[np.arange(graph.subcluster_count), best_slot][graph.hit_subcluster]
    in_photon, in_hadron = _select_neutral_hits(event, graph, logits, best_track, settings.sharing)

    def group_hits(is_selected: BoolArray, hit_gev: FloatArray, min_energy_gev: float) -> tuple[IntArray, int]:
        return group_neutral_hits(
            graph.neighbors,
            link_probabilities,
            graph.hit_subcluster[is_selected],
            hit_gev[is_selected],
            settings.labels.min_hits,
            min_energy_gev,
        )

    photon_groups, photon_count = group_hits(in_photon, event.photon_gev, 0)
    hadron_groups, hadron_count = group_hits(in_hadron, event.hadron_gev, settings.labels.min_hadron_gev)
    new_hit_cluster = best_track.copy()
    new_hit_cluster[in_photon] = event.track_count + photon_groups
    new_hit_cluster[in_hadron] = event.track_count + photon_count + hadron_groups
    return new_hit_cluster, np.repeat([False, True, False], [event.track_count, photon_count, hadron_count])


def _select_neutral_hits(
    event: PreparedEvent,
    graph: SubclusterGraph,
    logits: FloatArray,
    best_track: IntArray,
    settings: ReclusteringSettings,
) -> tuple[BoolArray, BoolArray]:
    """Return which hits belong to photons, and which to neutral hadrons. The others belong to their `best_track`."""
    _, photon_fraction, hadron_fraction = _compute_type_fractions(logits, settings)[graph.hit_subcluster].T
    hit_region = label_regions(graph, settings.region_mm)[graph.hit_subcluster]
    # Within a subcluster, the hits that are furthest from its track become neutral first.
    helix_distance_mm = np.zeros(len(best_track))
    if event.track_count:
        crossings_mm = event.paths.point_mm[best_track, event.hits.layer]
        helix_distance_mm = np.linalg.norm(event.hits.position_mm - crossings_mm, axis=1)

    photon_order = np.lexsort((-helix_distance_mm, -photon_fraction))
    in_photon = _fill_region_quotas(photon_order, hit_region, event.photon_gev, photon_fraction)

    conditional_hadron_fraction = hadron_fraction / np.maximum(1 - photon_fraction, 1e-9)
    hadron_order = np.lexsort((-helix_distance_mm, -conditional_hadron_fraction))
    hadron_order = hadron_order[~in_photon[hadron_order]]
    in_hadron = _fill_region_quotas(hadron_order, hit_region, event.hadron_gev, hadron_fraction)
    in_hadron |= ~in_photon & (best_track < 0)
    return in_photon, in_hadron


def _compute_type_fractions(logits: FloatArray, settings: ReclusteringSettings) -> FloatArray:
    """Return each subcluster's charged, photon and neutral-hadron fractions, after the bias and the sharpening."""
    charged_logits = np.logaddexp.reduce(logits[:, :CANDIDATE_COUNT], axis=1)
    hadron_logits = logits[:, HADRON_COLUMN] + np.log(settings.neutral_odds)
    type_logits = np.column_stack([charged_logits, logits[:, PHOTON_COLUMN], hadron_logits])
    weights = np.exp(settings.sharpness * (type_logits - type_logits.max(axis=1, keepdims=True)))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


@njit(cache=True)
def _fill_region_quotas(
    ordered_hits: IntArray, hit_region: IntArray, hit_gev: FloatArray, hit_fraction: FloatArray
) -> BoolArray:
    """Select from `ordered_hits` until each region has its quota: the sum of `hit_gev * hit_fraction` over its hits."""
    remaining_gev = np.bincount(hit_region, hit_gev * hit_fraction)
    is_selected = np.zeros(len(hit_region), np.bool_)
    for hit in ordered_hits:
        is_selected[hit] = remaining_gev[hit_region[hit]] > hit_gev[hit] / 2
        remaining_gev[hit_region[hit]] -= hit_gev[hit]
    return is_selected
