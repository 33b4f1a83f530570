"""The candidate tracks that a subcluster may belong to, and the network's input features for each such pair.

A subcluster is a small compact group of hits. It is compared with a track's helix, and with the point where the
track's shower starts. The constants in the features only shift and scale them to the order of 1. Trained networks
depend on the features' formulas and on their order.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from pfa.arrays import Float32Array, FloatArray, IntArray
from pfa.reconstruction.april.groups import GroupIndex, get_group_hits
from pfa.reconstruction.april.helix import TrackPaths
from pfa.reconstruction.april.neighbors import SortedHits
from pfa.reconstruction.april.shapes import ClusterShapes
from pfa.reconstruction.april.vectors import (
    compute_dot,
    compute_norm,
    compute_transverse_norm,
    get_vector,
    normalize_vector,
    set_vector,
    subtract_vectors,
)

from .features import encode_length

CANDIDATE_COUNT = 5
PAIR_FEATURE_COUNT = 16
_MIN_SHOWER_DENSITY = 6
_MOMENTUM_EXPONENT = -0.6
"""A track's squared distance is multiplied by this power of its momentum, since energetic showers are larger."""


class ShowerStarts(NamedTuple):
    """For each track, the pseudo-layer `layer` and the position `point_mm` at which its shower starts."""

    layer: IntArray
    point_mm: FloatArray


@njit(cache=True)
def find_shower_starts(hits: SortedHits, density: IntArray, hit_track: IntArray, paths: TrackPaths) -> ShowerStarts:
    """Return each track's first hit with a high density, else its last hit, else its crossing of the first layer.

    Args:
        hits: The hits, in the order of their layers.
        density: The number of other hits in the 3 × 3 × 3 cells around each hit.
        hit_track: For each hit, the track whose helix it lies on, or −1.
        paths: The tracks' crossings with the layers.
    """
    track_count = len(paths.layer_count)
    starts = ShowerStarts(np.zeros(track_count, np.int64), paths.point_mm[:, 0].copy())
    has_showered = np.zeros(track_count, np.bool_)
    for hit, track in enumerate(hit_track):
        if track >= 0 and not has_showered[track]:
            has_showered[track] = density[hit] >= _MIN_SHOWER_DENSITY
            starts.layer[track] = hits.layer[hit]
            set_vector(starts.point_mm, track, get_vector(hits.position_mm, hit))
    return starts


@njit(cache=True)
def select_candidates(
    center_mm: FloatArray,
    mean_layer: IntArray,
    main_cluster: IntArray,
    paths: TrackPaths,
    track_gev: FloatArray,
    starts: ShowerStarts,
) -> IntArray:
    """Return a row of the `CANDIDATE_COUNT` nearest tracks for each subcluster, padded with −1.

    Args:
        center_mm: Each subcluster's centre of gravity.
        mean_layer: Each subcluster's mean pseudo-layer.
        main_cluster: Each subcluster's APRIL cluster. If that is a track's cluster, the track is the first candidate.
        paths: The tracks' crossings with the layers.
        track_gev: Each track's momentum.
        starts: The start of each track's shower.
    """
    candidates = np.full((len(mean_layer), CANDIDATE_COUNT), -1)
    momentum_factors = track_gev**_MOMENTUM_EXPONENT
    costs = np.empty(CANDIDATE_COUNT)
    for subcluster, layer in enumerate(mean_layer):
        costs[:] = np.inf
        point_mm = get_vector(center_mm, subcluster)
        crossings_mm = paths.point_mm[:, layer]
        for track in range(len(track_gev)):
            if paths.layer_count[track] == 0:
                continue
            from_helix_mm = subtract_vectors(point_mm, get_vector(crossings_mm, track))
            from_start_mm = subtract_vectors(point_mm, get_vector(starts.point_mm, track))
            squared_distance = min(compute_dot(from_helix_mm, from_helix_mm), compute_dot(from_start_mm, from_start_mm))
            cost = 0.0 if track == main_cluster[subcluster] else squared_distance * momentum_factors[track]
            # Insert the track into the row, which is sorted by cost.
            slot = CANDIDATE_COUNT
            while slot > 0 and cost < costs[slot - 1]:
                slot -= 1
                if slot < CANDIDATE_COUNT - 1:
                    costs[slot + 1] = costs[slot]
                    candidates[subcluster, slot + 1] = candidates[subcluster, slot]
            if slot < CANDIDATE_COUNT:
                costs[slot] = cost
                candidates[subcluster, slot] = track
    return candidates


@njit(cache=True)
def compute_pair_features(
    candidates: IntArray,
    shapes: ClusterShapes,
    mean_layer: IntArray,
    subcluster_index: GroupIndex,
    hit_track: IntArray,
    hit_cluster: IntArray,
    cluster_gev: FloatArray,
    paths: TrackPaths,
    track_gev: FloatArray,
    starts: ShowerStarts,
) -> Float32Array:
    """Return the pairs' features, with the shape (subcluster count, `CANDIDATE_COUNT`, `PAIR_FEATURE_COUNT`).

    Args:
        candidates: The result of `select_candidates`. The features of a padding slot are zero.
        shapes: The subclusters' shapes.
        mean_layer: Each subcluster's mean pseudo-layer.
        subcluster_index: The hits of each subcluster.
        hit_track: For each hit, the track whose helix it lies on, or −1.
        hit_cluster: Each hit's APRIL cluster. Cluster i belongs to track i.
        cluster_gev: The energy of each APRIL cluster.
        paths: The tracks' crossings with the layers.
        track_gev: Each track's momentum.
        starts: The start of each track's shower.
    """
    features = np.zeros((*candidates.shape, PAIR_FEATURE_COUNT), np.float32)
    for subcluster, layer in enumerate(mean_layer):
        center_mm = get_vector(shapes.center_mm, subcluster)
        axis = get_vector(shapes.axis, subcluster)
        hits = get_group_hits(subcluster_index, subcluster)
        for slot, track in enumerate(candidates[subcluster]):
            if track < 0:
                continue
            helix_hit_count = cluster_hit_count = 0
            for hit in hits:
                helix_hit_count += hit_track[hit] == track
                cluster_hit_count += hit_cluster[hit] == track
            from_helix_mm = subtract_vectors(center_mm, get_vector(paths.point_mm[track], layer))
            helix_direction = get_vector(paths.direction[track], layer)
            start_mm = get_vector(starts.point_mm, track)
            from_start_mm = subtract_vectors(center_mm, start_mm)
            start_direction = get_vector(paths.direction[track], starts.layer[track])
            start_depth_mm = compute_norm(subtract_vectors(start_mm, get_vector(paths.point_mm[track], 0)))
            values = (
                # The subcluster's position relative to the helix and to the shower's start.
                encode_length(compute_norm(from_helix_mm)),
                encode_length(compute_transverse_norm(from_helix_mm, helix_direction)),
                encode_length(compute_norm(from_start_mm)) - 1,
                encode_length(compute_transverse_norm(from_start_mm, start_direction)),
                math.asinh(compute_dot(from_start_mm, start_direction) / 60) - 1,
                compute_dot(normalize_vector(from_start_mm), start_direction),
                # The alignment of the subcluster's axis, the track and the line from the origin.
                2 * abs(compute_dot(axis, normalize_vector(from_start_mm))) - 1,
                2 * abs(compute_dot(axis, helix_direction)) - 1,
                2 * compute_dot(start_direction, normalize_vector(center_mm)) - 1,
                # The track's momentum, and the hits and energy that APRIL assigned to the track.
                math.log(track_gev[track]) - 1,
                2 * helix_hit_count / len(hits),
                2 * cluster_hit_count / len(hits),
                math.asinh((cluster_gev[track] - track_gev[track]) / math.sqrt(track_gev[track])),
                # The depth of the shower's start, the subcluster's E/p, and whether it lies beyond the helix's end.
                math.log1p(start_depth_mm / 50) - 1,
                math.log(shapes.hadron_gev[subcluster] / track_gev[track] + 1e-4) / 2 + 2,
                1.0 * (layer >= paths.layer_count[track]),
            )
            for index, value in enumerate(values):
                features[subcluster, slot, index] = value
    return features
