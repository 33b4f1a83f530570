"""The graph that is the reclustering network's input.

Its nodes are subclusters: small compact groups of hits. Each node has links to its nearest subclusters, and is paired
with the candidate tracks that it may belong to. No feature contains an azimuth, an absolute position or the event's
total energy.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from pfa.arrays import Float32Array, FloatArray, IntArray
from pfa.reconstruction.april.groups import (
    GroupIndex,
    build_group_index,
    count_clusters,
    find_connected_components,
    get_group_hits,
)
from pfa.reconstruction.april.neighbors import build_kd_tree
from pfa.reconstruction.april.preparation import PreparedEvent
from pfa.reconstruction.april.shapes import ClusterShapes, compute_shapes, identify_photons
from pfa.settings import April

from .candidates import compute_pair_features, find_shower_starts, select_candidates
from .features import average_over_subclusters, compute_link_features, compute_subcluster_features
from .subclusters import split_into_subclusters

NEIGHBOR_COUNT = 10
_RADIAL_SCALE = 0.45
"""The neighbour search scales distances along the line from the origin by this factor, since showers are elongated."""


@dataclass(frozen=True)
class SubclusterGraph:
    """The subclusters of one event.

    Attributes:
        hit_subcluster: Each hit's subcluster.
        shapes: The subclusters' shapes.
        main_cluster: For each subcluster, the APRIL cluster with the largest part of its energy, renumbered from 0.
        track_gev: Each track's momentum.
        neighbors: A row of `NEIGHBOR_COUNT` subclusters for each subcluster, padded with its own index.
        candidates: A row of candidate tracks for each subcluster, padded with −1.
        subcluster_features: The features of each subcluster.
        link_features: The features of each element of `neighbors`.
        pair_features: The features of each element of `candidates`.
    """

    hit_subcluster: IntArray
    shapes: ClusterShapes
    main_cluster: IntArray
    track_gev: FloatArray
    neighbors: IntArray
    candidates: IntArray
    subcluster_features: Float32Array
    link_features: Float32Array
    pair_features: Float32Array

    @property
    def subcluster_count(self) -> int:
        """The number of subclusters."""
        return len(self.neighbors)


def build_graph(event: PreparedEvent, hit_track: IntArray, hit_cluster: IntArray, settings: April) -> SubclusterGraph:
    """Split the hits of an event into subclusters, and return their graph.

    Args:
        event: An event with at least one hit.
        hit_track: For each hit, the track whose helix it lies on, or −1.
        hit_cluster: Each hit's APRIL cluster, or −1. Cluster i belongs to track i.
        settings: The cuts that identify APRIL clusters as photons.
    """
    hit_subcluster, subcluster_count = split_into_subclusters(event, hit_track)
    shapes = compute_shapes(event, hit_subcluster, subcluster_count)
    subcluster_index = build_group_index(hit_subcluster, subcluster_count)
    neighbors = _find_neighbors(shapes.center_mm, event.geometry.front_faces_mm.min())

    # The unclustered hits of each subcluster form a neutral cluster of their own.
    first_unused_cluster = count_clusters(hit_cluster, event.track_count)
    hit_cluster = np.where(hit_cluster < 0, first_unused_cluster + hit_subcluster, hit_cluster)
    cluster_shapes = compute_shapes(event, hit_cluster, int(hit_cluster.max()) + 1)
    is_photon = identify_photons(event, cluster_shapes, settings)
    main_cluster = _find_main_clusters(subcluster_index, hit_cluster, event.photon_gev)

    mean_layer = np.rint(average_over_subclusters(event, hit_subcluster, shapes, event.hits.layer)).astype(np.int64)
    starts = find_shower_starts(event.hits, event.density, hit_track, event.paths)
    candidates = select_candidates(shapes.center_mm, mean_layer, main_cluster, event.paths, event.track_gev, starts)
    return SubclusterGraph(
        hit_subcluster=hit_subcluster,
        shapes=shapes,
        main_cluster=np.unique(main_cluster, return_inverse=True)[1],
        track_gev=event.track_gev,
        neighbors=neighbors,
        candidates=candidates,
        subcluster_features=compute_subcluster_features(
            event, hit_subcluster, shapes, hit_track, hit_cluster, cluster_shapes, main_cluster, is_photon
        ),
        link_features=compute_link_features(shapes, neighbors, main_cluster, event.hits.position_mm, subcluster_index),
        pair_features=compute_pair_features(
            candidates,
            shapes,
            mean_layer,
            subcluster_index,
            hit_track,
            hit_cluster,
            cluster_shapes.hadron_gev,
            event.paths,
            event.track_gev,
            starts,
        ),
    )


def label_regions(graph: SubclusterGraph, max_link_mm: float) -> IntArray:
    """Return each subcluster's region: its connected component in `graph`, using only links below `max_link_mm`.

    A region is identified by the lowest index of its subclusters.
    """
    center_mm = graph.shapes.center_mm
    links_mm = center_mm.take(graph.neighbors, axis=0) - center_mm[:, None]
    is_short = np.einsum("ijk,ijk->ij", links_mm, links_mm) < max_link_mm**2
    link_starts = np.repeat(np.arange(graph.subcluster_count), is_short.sum(axis=1))
    return find_connected_components(link_starts, graph.neighbors[is_short], graph.subcluster_count)


def _find_neighbors(center_mm: FloatArray, front_distance_mm: float) -> IntArray:
    """Search in four dimensions: a centre's projection on a sphere of `front_distance_mm`, and its scaled radius."""
    radius_mm = np.maximum(np.linalg.norm(center_mm, axis=1, keepdims=True), 1e-9)
    points = np.hstack([center_mm * front_distance_mm / radius_mm, _RADIAL_SCALE * radius_mm])
    # The nearest point, of rank 1, is the query point itself. A missing neighbour has the index len(points).
    _, neighbors = build_kd_tree(points).query(points, range(2, NEIGHBOR_COUNT + 2))
    return np.where(neighbors < len(points), neighbors, np.arange(len(points))[:, None])


@njit(cache=True)
def _find_main_clusters(subcluster_index: GroupIndex, hit_cluster: IntArray, hit_gev: FloatArray) -> IntArray:
    """Return for each subcluster the cluster with the largest part of its energy."""
    main_cluster = np.empty(len(subcluster_index.offsets) - 1, np.int64)
    overlap_gev = np.zeros(hit_cluster.max() + 1)
    for subcluster in range(len(main_cluster)):
        hits = get_group_hits(subcluster_index, subcluster)
        max_overlap_gev = -1.0
        for hit in hits:
            cluster = hit_cluster[hit]
            overlap_gev[cluster] += hit_gev[hit]
            if overlap_gev[cluster] > max_overlap_gev:
                main_cluster[subcluster] = cluster
                max_overlap_gev = overlap_gev[cluster]
        for hit in hits:
            overlap_gev[hit_cluster[hit]] = 0
    return main_cluster
