"""Clustering of the hits that the linking step left in no cluster (the paper's nearby-hits merging).

In each of two rounds, an unlinked hit joins the cluster of the nearest clustered hit, if that is near enough. The
density-based algorithm DBSCAN then forms new neutral clusters from the remaining hits.
"""

import numpy as np

from pfa.arrays import FloatArray, IntArray
from pfa.settings import UnlinkedHitSettings

from .groups import count_clusters, find_connected_components
from .neighbors import build_kd_tree


def cluster_unlinked_hits(
    position_mm: FloatArray, hit_cluster: IntArray, track_count: int, settings: UnlinkedHitSettings
) -> IntArray:
    """Return each hit's cluster after both rounds, or −1 for a hit that is still in none.

    Args:
        position_mm: Each hit's position.
        hit_cluster: Each hit's cluster, or −1 for an unlinked hit. It is not modified.
        track_count: The number of tracks. Cluster indices below it are reserved for the tracks.
        settings: The distances of each round.
    """
    hit_cluster = hit_cluster.copy()
    tree = None
    for join_mm, eps_mm in zip(settings.join_mm, settings.eps_mm, strict=True):
        if tree is None:
            tree_hits = np.flatnonzero(hit_cluster >= 0)
            tree = build_kd_tree(position_mm[tree_hits])
        unlinked_hits = np.flatnonzero(hit_cluster < 0)
        distance_mm, nearest = tree.query(position_mm[unlinked_hits], distance_upper_bound=join_mm)
        is_near = np.isfinite(distance_mm)
        nearest_hits = tree_hits[np.asarray(nearest)[is_near]]
        hit_cluster[unlinked_hits[is_near]] = hit_cluster[nearest_hits]

        remaining_hits = unlinked_hits[~is_near]
        if len(remaining_hits) < settings.min_hits:
            continue
        labels = run_dbscan(position_mm[remaining_hits], eps_mm, settings.min_hits)
        is_labeled = labels >= 0
        if is_labeled.any():
            hit_cluster[remaining_hits[is_labeled]] = count_clusters(hit_cluster, track_count) + labels[is_labeled]
            tree = None  # The next round must also search the new clusters.
    return hit_cluster


def run_dbscan(points_mm: FloatArray, eps_mm: float, min_point_count: int) -> IntArray:
    """Return the DBSCAN cluster of each of `points_mm`, or −1 for noise.

    A core point has at least `min_point_count` points, itself included, within `eps_mm`. scikit-learn gives the same
    labels, but its input validation would take a sixth of an event's reconstruction time.
    """
    point_count = len(points_mm)
    pairs = build_kd_tree(points_mm).query_pairs(eps_mm, output_type="ndarray")
    points, neighbors = np.vstack([pairs, pairs[:, ::-1]]).T
    is_core = np.bincount(points, minlength=point_count) + 1 >= min_point_count
    noise_label = point_count
    labels = np.full(point_count, noise_label)
    if is_core.any():
        has_core_neighbor = is_core[neighbors]
        is_core_pair = is_core[points] & has_core_neighbor
        components = find_connected_components(points[is_core_pair], neighbors[is_core_pair], point_count)
        labels[is_core] = np.unique(components[is_core], return_inverse=True)[1]
        # A border point takes the lowest label among its core neighbours.
        np.minimum.at(labels, points[has_core_neighbor], labels[neighbors[has_core_neighbor]])
    return np.where(labels == noise_label, -1, labels)
