"""Groups neutral subclusters (small groups of hits) into particles, by agglomerative clustering.

For each link between neighbouring subclusters, the network predicts the probability that both belong to one particle.
In each round, a group joins the more energetic group to which its links have the highest mean probability.
"""

import numpy as np
from numba import njit

from pfa.arrays import FloatArray, IntArray
from pfa.reconstruction.april.groups import resolve_roots

_MIN_MEAN_PROBABILITY = 0.35
_MAX_ROUND_COUNT = 10


def group_neutral_hits(
    neighbors: IntArray,
    link_probabilities: FloatArray,
    hit_subcluster: IntArray,
    hit_gev: FloatArray,
    min_hit_count: int,
    min_energy_gev: float,
) -> tuple[IntArray, int]:
    """Return the group of each hit, and the number of groups.

    Args:
        neighbors: A row of neighbouring subclusters for each subcluster of the event.
        link_probabilities: The probability of each link in `neighbors`.
        hit_subcluster: The subcluster of each hit to be grouped. The hits are all photons' or all neutral hadrons'.
        hit_gev: The energy of each of those hits.
        min_hit_count: A group with fewer hits joins its best neighbour, however low the probability.
        min_energy_gev: A group with less energy does likewise.
    """
    subcluster_count, neighbor_count = neighbors.shape
    hit_counts = np.bincount(hit_subcluster, minlength=subcluster_count)
    subcluster_gev = np.bincount(hit_subcluster, hit_gev, subcluster_count).astype(np.float64)
    link_starts = np.repeat(np.arange(subcluster_count), neighbor_count)
    link_ends = neighbors.ravel()
    is_used = (hit_counts[link_starts] > 0) & (hit_counts[link_ends] > 0)
    link_starts, link_ends = link_starts[is_used], link_ends[is_used]
    # Each link is passed in both directions.
    subcluster_group = _agglomerate_subclusters(
        link_starts=np.append(link_starts, link_ends),
        link_ends=np.append(link_ends, link_starts),
        probabilities=np.tile(link_probabilities.ravel()[is_used], 2),
        hit_counts=hit_counts,
        subcluster_gev=subcluster_gev,
        min_hit_count=min_hit_count,
        min_energy_gev=float(min_energy_gev),
    )
    groups, hit_group = np.unique(subcluster_group[hit_subcluster], return_inverse=True)
    return hit_group, len(groups)


@njit(cache=True)
def _agglomerate_subclusters(
    link_starts: IntArray,
    link_ends: IntArray,
    probabilities: FloatArray,
    hit_counts: IntArray,
    subcluster_gev: FloatArray,
    min_hit_count: int,
    min_energy_gev: float,
) -> IntArray:
    """Return each subcluster's group, which is identified by one of its subclusters."""
    subcluster_count = len(hit_counts)
    subcluster_group = np.arange(subcluster_count)
    weights = np.sqrt(subcluster_gev[link_starts] * subcluster_gev[link_ends]) + 1e-9
    for _ in range(_MAX_ROUND_COUNT):
        group_hit_counts = np.bincount(subcluster_group, hit_counts.astype(np.float64), subcluster_count)
        group_gev = np.bincount(subcluster_group, subcluster_gev, subcluster_count)
        is_too_small = (group_hit_counts < min_hit_count) | (group_gev < min_energy_gev)
        thresholds = np.where(is_too_small, -1.0, _MIN_MEAN_PROBABILITY)
        sources, targets = subcluster_group[link_starts], subcluster_group[link_ends]
        parents = _select_parent_groups(sources, targets, probabilities, weights, group_gev, thresholds)
        if np.all(parents == np.arange(subcluster_count)):
            break
        subcluster_group = resolve_roots(parents)[subcluster_group]
    return subcluster_group


@njit(cache=True)
def _select_parent_groups(
    sources: IntArray,
    targets: IntArray,
    probabilities: FloatArray,
    weights: FloatArray,
    group_gev: FloatArray,
    thresholds: FloatArray,
) -> IntArray:
    """Return the group that each group joins, or its own index if no mean probability exceeds its threshold."""
    group_count = len(group_gev)
    source_gev, target_gev = group_gev[sources], group_gev[targets]
    # The index breaks ties in energy, so that the joins form no cycle.
    links = np.flatnonzero((source_gev < target_gev) | ((source_gev == target_gev) & (sources < targets)))
    pair_keys = sources * group_count + targets
    links = links[np.argsort(pair_keys[links], kind="mergesort")]

    parents = np.arange(group_count)
    best_probabilities = thresholds.copy()
    weight_sum = weighted_probability_sum = 0.0
    for position, link in enumerate(links):
        weight_sum += weights[link]
        weighted_probability_sum += weights[link] * probabilities[link]
        is_last_link_of_pair = position + 1 == len(links) or pair_keys[links[position + 1]] != pair_keys[link]
        if is_last_link_of_pair:
            mean_probability = weighted_probability_sum / weight_sum
            if mean_probability > best_probabilities[sources[link]]:
                parents[sources[link]] = targets[link]
                best_probabilities[sources[link]] = mean_probability
            weight_sum = weighted_probability_sum = 0.0
    return parents
