"""Finds the pairs of neighbouring clusters that cluster merging considers.

Two clusters are neighbours if their hits are adjacent, or if one lies in a cone about the other's track.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from pfa.arrays import BoolArray, FloatArray, IntArray

from .groups import GroupIndex, build_group_index, get_group_hits
from .helix import TrackPaths
from .neighbors import build_kd_tree
from .shapes import ClusterShapes
from .vectors import compute_dot, compute_transverse_norm, get_vector, normalize_vector, subtract_vectors

_VOXEL_MM = 40.0
_NEAREST_NEIGHBOR_COUNT = 10


class Contacts(NamedTuple):
    """Pairs of neighbouring clusters: the indices `first` and `second`, and the distance `gap_mm` between them."""

    first: IntArray
    second: IntArray
    gap_mm: FloatArray


def find_hit_contacts(position_mm: FloatArray, hit_cluster: IntArray, cluster_count: int) -> Contacts:
    """Return the pairs of clusters with adjacent hits, and the distance between their nearest hits.

    Each cluster is downsampled to one hit per voxel. Two such hits are adjacent if one is among the other's nearest
    neighbours.

    Args:
        position_mm: Each hit's position.
        hit_cluster: Each hit's cluster, or −1.
        cluster_count: The number of clusters.
    """
    sampled_hits = _downsample_clusters(position_mm, hit_cluster)
    if len(sampled_hits) < 2:
        return Contacts(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    points_mm = position_mm[sampled_hits]
    neighbor_count = min(_NEAREST_NEIGHBOR_COUNT, len(sampled_hits))
    distances_mm, neighbors = build_kd_tree(points_mm).query(points_mm, neighbor_count)
    return _reduce_to_contacts(
        position_mm,
        hit_cluster,
        build_group_index(hit_cluster, cluster_count),
        first_hits=np.repeat(sampled_hits, neighbor_count),
        second_hits=sampled_hits[np.ravel(neighbors)],
        distances_mm=np.ravel(distances_mm),
    )


@njit(cache=True)
def find_cone_contacts(
    shapes: ClusterShapes, paths: TrackPaths, is_candidate: BoolArray, half_angle_rad: float
) -> Contacts:
    """Return the pairs of a cluster and a track whose cone contains the cluster's centre.

    The gap of a pair is the centre's distance from the cone's axis.

    Args:
        shapes: The clusters' shapes.
        paths: The tracks' paths. A cone opens along the track, from its crossing of the first layer.
        is_candidate: Which clusters to test.
        half_angle_rad: The cones' half-angle.
    """
    clusters, tracks, gaps_mm = [], [], []
    for cluster in range(len(is_candidate)):
        if not is_candidate[cluster] or shapes.hit_count[cluster] == 0:
            continue
        for track in range(len(paths.layer_count)):
            offset_mm = subtract_vectors(get_vector(shapes.center_mm, cluster), get_vector(paths.point_mm[track], 0))
            axis = get_vector(paths.direction[track], 0)
            if paths.layer_count[track] and compute_dot(normalize_vector(offset_mm), axis) > np.cos(half_angle_rad):
                clusters.append(cluster)
                tracks.append(track)
                gaps_mm.append(compute_transverse_norm(offset_mm, axis))
    return Contacts(np.array(clusters), np.array(tracks), np.array(gaps_mm))


@njit(cache=True)
def estimate_gap_mm(position_mm: FloatArray, first_hits: IntArray, second_hits: IntArray, start_hit: int) -> float:
    """Return an upper bound on the distance between two groups of hits at `position_mm`, in linear time.

    The search goes from `start_hit`, which is one of `second_hits`, to the nearest of `first_hits`, and from there to
    the nearest of `second_hits`.
    """
    first_hit, _ = _find_nearest_hit(position_mm, first_hits, start_hit)
    _, gap_mm = _find_nearest_hit(position_mm, second_hits, first_hit)
    return gap_mm


def _downsample_clusters(position_mm: FloatArray, hit_cluster: IntArray) -> IntArray:
    """Return the first hit of each cluster in each voxel."""
    clustered_hits = np.flatnonzero(hit_cluster >= 0)
    # A key has the cluster, followed by 10 bits for each voxel coordinate.
    x, y, z = np.floor(position_mm[clustered_hits].T / _VOXEL_MM).astype(np.int64) & 1023
    keys = hit_cluster[clustered_hits] << 30 | x << 20 | y << 10 | z
    return clustered_hits[np.unique(keys, return_index=True)[1]]


@njit(cache=True)
def _reduce_to_contacts(
    position_mm: FloatArray,
    hit_cluster: IntArray,
    cluster_index: GroupIndex,
    first_hits: IntArray,
    second_hits: IntArray,
    distances_mm: FloatArray,
) -> Contacts:
    """Keep the closest pair of hits for each pair of clusters, and refine its distance with all of their hits."""
    closest_by_key: dict[int, int] = {}
    for pair in range(len(first_hits)):
        first, second = hit_cluster[first_hits[pair]], hit_cluster[second_hits[pair]]
        if first == second:
            continue
        key = min(first, second) * len(cluster_index.offsets) + max(first, second)
        if key not in closest_by_key or distances_mm[pair] < distances_mm[closest_by_key[key]]:
            closest_by_key[key] = pair
    pairs = np.array(list(closest_by_key.values()), np.int64)
    contacts = Contacts(hit_cluster[first_hits[pairs]], hit_cluster[second_hits[pairs]], np.empty(len(pairs)))
    for contact, pair in enumerate(pairs):
        first_members = get_group_hits(cluster_index, contacts.first[contact])
        second_members = get_group_hits(cluster_index, contacts.second[contact])
        contacts.gap_mm[contact] = estimate_gap_mm(position_mm, first_members, second_members, second_hits[pair])
    return contacts


@njit(cache=True, inline="always")
def _find_nearest_hit(position_mm: FloatArray, hits: IntArray, query_hit: int) -> tuple[int, float]:
    """Return the one of `hits` that is nearest to `query_hit`, and its distance in mm."""
    query_mm = get_vector(position_mm, query_hit)
    nearest_hit, min_squared_distance = -1, np.inf
    for hit in hits:
        offset_mm = subtract_vectors(get_vector(position_mm, hit), query_mm)
        squared_distance = compute_dot(offset_mm, offset_mm)
        if squared_distance < min_squared_distance:
            nearest_hit, min_squared_distance = hit, squared_distance
    return nearest_hit, np.sqrt(min_squared_distance)
