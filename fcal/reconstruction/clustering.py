"""GlueX's algorithm for grouping the hits of its forward calorimeter into clusters.

A hit is the energy and time of one block. The hits of an event are taken in descending energy, and a hit becomes the
seed of a new cluster if its energy exceeds what the shower profiles of the existing clusters allow in its block. Every
other hit is divided among the clusters in proportion to their expected energies there. Since the profiles depend on the
clusters' energies and centroids, the procedure is iterated until it converges.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from fcal.data.showers import IntArray
from fcal.geometry import BLOCK_CENTERS_CM, FACE_Z_CM
from sciglass_opt.evaluation import FloatArray

_MIN_SEED_GEV = 0.035
_TIME_WINDOW_NS = 15.0
_MIN_BLOCK_COUNT = 2
_CORE_RADIUS_CM = 3.696
_MIN_EXPECTED_GEV = 1e-6
_LOG_WEIGHT_OFFSET = 4.2
_MAX_ITERATION_COUNT = 30
_CONVERGENCE_TOLERANCE = 1e-3
"""The iteration stops when less than this fraction of the event's energy changes its cluster."""


class Hits(NamedTuple):
    """The hits of many events, with each hit's `event` index, `block` index, `energy_gev` and `time_ns`."""

    event: IntArray
    block: IntArray
    energy_gev: FloatArray
    time_ns: FloatArray


class ClusterHits(NamedTuple):
    """One row for each hit of each cluster, sorted by cluster.

    Attributes:
        cluster: The index of the cluster. Clusters are numbered from 0 in the order of their events.
        hit: The index of the hit in `Hits`.
        energy_gev: The part of the hit's energy that belongs to the cluster.
    """

    cluster: IntArray
    hit: IntArray
    energy_gev: FloatArray


def find_clusters(hits: Hits) -> ClusterHits:
    """Return the clusters of at least two blocks in `hits`. They do not depend on the order of the hits."""
    order = np.lexsort((hits.block, -hits.energy_gev, hits.event))
    _, event_starts = np.unique(hits.event[order], return_index=True)
    event_bounds = np.append(event_starts, len(order))
    positions_cm = BLOCK_CENTERS_CM[hits.block[order]]
    rows = _cluster_events(event_bounds, positions_cm, hits.energy_gev[order], hits.time_ns[order])
    cluster_indices, sorted_hit_indices, energies_gev = rows.T
    return ClusterHits(cluster_indices.astype(np.int64), order[sorted_hit_indices.astype(np.int64)], energies_gev)


@njit(cache=True)
def compute_centroid_weights(energy_fractions: FloatArray) -> FloatArray:
    """Return the logarithmic centroid weights of blocks that hold `energy_fractions` of their cluster's energy."""
    return np.maximum(_LOG_WEIGHT_OFFSET + np.log(np.maximum(energy_fractions, 1e-30)), 0)


@njit(cache=True)
def compute_shower_profile(
    x_cm: float, y_cm: float, centroid_cm: FloatArray, cluster_gev: float, seed_gev: float
) -> tuple[float, float]:
    """Return the energy in GeV that a cluster is expected to deposit in a block, and the maximum that it is allowed to.

    Args:
        x_cm: The x of the block's centre.
        y_cm: The y of the block's centre.
        centroid_cm: The x and y of the cluster.
        cluster_gev: The cluster's total energy.
        seed_gev: The energy of the cluster's seed hit.
    """
    phi = math.atan2(centroid_cm[1], centroid_cm[0])
    theta = math.atan(math.hypot(centroid_cm[0], centroid_cm[1]) / FACE_Z_CM)
    dx_cm = x_cm - centroid_cm[0]
    dy_cm = y_cm - centroid_cm[1]
    # u is radial, where an inclined shower is elongated, and v is tangential.
    u_cm = dx_cm * math.cos(phi) + dy_cm * math.sin(phi)
    v_cm = dy_cm * math.cos(phi) - dx_cm * math.sin(phi)
    core = math.exp(-0.5 * (u_cm**2 / (_CORE_RADIUS_CM**2 + (8 * theta) ** 4) + v_cm**2 / _CORE_RADIUS_CM**2) ** 2)
    v_tail_cm = 4.5 + 0.9 * math.log(cluster_gev + 0.05)
    u_tail_cm = v_tail_cm + (10 * theta) ** 2
    tail = math.exp(-math.hypot(u_cm / u_tail_cm, v_cm / v_tail_cm))
    expected_gev = cluster_gev * core
    allowed_gev = 2 * seed_gev * core + (0.2 + 0.5 * math.log1p(seed_gev)) * tail
    return expected_gev, allowed_gev


@njit(cache=True)
def _cluster_events(
    event_bounds: IntArray, positions_cm: FloatArray, energies_gev: FloatArray, times_ns: FloatArray
) -> FloatArray:
    """Return rows of cluster index, hit index and energy, for hits that are sorted by event and descending energy."""
    rows = [(0.0, 0.0, 0.0)][:0]  # An empty list whose item type numba can infer.
    cluster_count = 0
    for event in range(len(event_bounds) - 1):
        start, stop = event_bounds[event], event_bounds[event + 1]
        assigned_gev = _cluster_event(positions_cm[start:stop], energies_gev[start:stop], times_ns[start:stop])
        for cluster_hits_gev in assigned_gev:
            if np.count_nonzero(cluster_hits_gev) >= _MIN_BLOCK_COUNT:
                for hit in np.flatnonzero(cluster_hits_gev):
                    rows.append((float(cluster_count), float(start + hit), cluster_hits_gev[hit]))
                cluster_count += 1
    return np.array(rows).reshape(-1, 3) if rows else np.empty((0, 3))


@njit(cache=True)
def _cluster_event(positions_cm: FloatArray, energies_gev: FloatArray, times_ns: FloatArray) -> FloatArray:
    """Return the matrix whose entry [i, j] is the energy of hit j in the cluster that hit i seeds, if it seeds one.

    The hits must be sorted by descending energy.
    """
    hit_count = len(energies_gev)
    candidate_count = np.count_nonzero(energies_gev > _MIN_SEED_GEV)
    assigned_gev = np.zeros((candidate_count, hit_count))
    for _ in range(_MAX_ITERATION_COUNT):
        expected_gev = np.zeros_like(assigned_gev)
        allowed_gev = np.zeros(hit_count)
        is_seed = np.zeros(hit_count, np.bool_)
        for seed in range(candidate_count):
            seed_gev = energies_gev[seed]
            if seed_gev <= allowed_gev[seed]:
                continue
            is_seed[seed] = True
            cluster_gev = assigned_gev[seed].sum()
            centroid_cm = positions_cm[seed]
            if cluster_gev > 0:
                weights = compute_centroid_weights(assigned_gev[seed] / cluster_gev)
                centroid_cm = (weights.reshape(-1, 1) * positions_cm).sum(axis=0) / weights.sum()
            cluster_gev = max(cluster_gev, seed_gev)
            for hit in range(hit_count):
                if abs(times_ns[hit] - times_ns[seed]) < _TIME_WINDOW_NS:
                    x_cm, y_cm = positions_cm[hit]
                    mean_gev, max_gev = compute_shower_profile(x_cm, y_cm, centroid_cm, cluster_gev, seed_gev)
                    if mean_gev > _MIN_EXPECTED_GEV:
                        expected_gev[seed, hit] = mean_gev
                    allowed_gev[hit] += max_gev

        previous_gev = assigned_gev
        fractions = expected_gev / np.maximum(expected_gev.sum(axis=0), 1e-30)
        assigned_gev = fractions * energies_gev * ~is_seed
        for seed in range(candidate_count):  # A seed hit belongs to its own cluster only.
            if is_seed[seed]:
                assigned_gev[seed, seed] = energies_gev[seed]
        if np.abs(assigned_gev - previous_gev).sum() < _CONVERGENCE_TOLERANCE * energies_gev.sum():
            break
    return assigned_gev
