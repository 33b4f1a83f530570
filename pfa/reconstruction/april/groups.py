"""Partitions of hits or clusters into numbered groups: member lists, and union-find for merging groups."""

from typing import NamedTuple

import numpy as np
from numba import njit

from pfa.arrays import IntArray


class GroupIndex(NamedTuple):
    """The hits of each group, in compressed sparse row form: group i has `hits[offsets[i] : offsets[i + 1]]`."""

    hits: IntArray
    offsets: IntArray


def count_clusters(hit_cluster: IntArray, track_count: int) -> int:
    """Return the number of clusters, which is also the first unused cluster index.

    `hit_cluster` has each hit's cluster or −1. The first `track_count` clusters count even if they have no hits.
    """
    return max(int(hit_cluster.max(initial=-1)) + 1, track_count)


@njit(cache=True)
def build_group_index(hit_group: IntArray, group_count: int) -> GroupIndex:
    """Return the members of `group_count` groups, by a counting sort of `hit_group`: each hit's group, or −1."""
    offsets = np.cumsum(np.bincount(hit_group + 1, minlength=group_count + 1))
    hits = np.empty(len(hit_group), np.int64)
    next_position = np.append(0, offsets)
    for hit, group in enumerate(hit_group):
        hits[next_position[group + 1]] = hit
        next_position[group + 1] += 1
    return GroupIndex(hits, offsets)


@njit(cache=True, inline="always")
def get_group_hits(index: GroupIndex, group: int) -> IntArray:
    """Return the hits that `index` lists for `group`, in ascending order."""
    return index.hits[index.offsets[group] : index.offsets[group + 1]]


@njit(cache=True)
def find_connected_components(edge_starts: IntArray, edge_ends: IntArray, node_count: int) -> IntArray:
    """Return for each of `node_count` nodes the lowest node of its connected component.

    Undirected edges join `edge_starts` to `edge_ends`. SciPy's version spends more time on validation than on the
    search, for graphs of this size.
    """
    parent = np.arange(node_count)
    for edge in range(len(edge_starts)):
        roots = _find_root(parent, edge_starts[edge]), _find_root(parent, edge_ends[edge])
        parent[max(roots)] = min(roots)
    return resolve_roots(parent)


@njit(cache=True)
def resolve_roots(parent: IntArray) -> IntArray:
    """Overwrite each node's `parent` with the root of its tree, and return that array. A root is its own parent."""
    for node in range(len(parent)):
        parent[node] = _find_root(parent, node)
    return parent


@njit(cache=True)
def _find_root(parent: IntArray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]  # Path halving.
        node = parent[node]
    return node
