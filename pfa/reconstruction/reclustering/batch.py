"""Converts subcluster graphs to the tensors that the reclustering network reads.

The network predicts a row of fractions for each subcluster (a small group of hits): the parts of its energy that belong
to each of its candidate tracks, to photons and to neutral hadrons.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from pfa.arrays import IntArray

from .candidates import CANDIDATE_COUNT
from .graph import SubclusterGraph

# The columns of a row of fractions that follow those of the candidate tracks.
PHOTON_COLUMN = CANDIDATE_COUNT
HADRON_COLUMN = CANDIDATE_COUNT + 1
FRACTION_COUNT = CANDIDATE_COUNT + 2


class GraphBatch(NamedTuple):
    """The disjoint union of one or more graphs. All indices refer to the batch's subclusters and tracks.

    Attributes:
        subcluster_features: The features of each subcluster.
        link_features: The features of each element of `neighbors`.
        pair_features: The features of each element of `candidates`.
        center_mm: Each subcluster's centre of gravity.
        hadron_gev: Each subcluster's energy on the hadron scale.
        track_gev: Each track's momentum, followed by that of one padding track.
        neighbors: A row of neighbouring subclusters for each subcluster.
        main_cluster: Each subcluster's APRIL cluster, as an index below the number of subclusters.
        candidates: A row of candidate tracks for each subcluster, padded with the padding track.
        neighbor_fraction_index: For each subcluster, neighbour and column, the index in the flattened fractions of the
            neighbour's fraction for the same track or neutral type. It is one past the end if there is none.
    """

    subcluster_features: Tensor
    link_features: Tensor
    pair_features: Tensor
    center_mm: Tensor
    hadron_gev: Tensor
    track_gev: Tensor
    neighbors: Tensor
    main_cluster: Tensor
    candidates: Tensor
    neighbor_fraction_index: Tensor


def collate_graphs(graphs: Sequence[SubclusterGraph]) -> GraphBatch:
    """Return `graphs` as one batch of tensors."""
    padding_track = sum(len(graph.track_gev) for graph in graphs)
    neighbor_blocks, cluster_blocks, candidate_blocks = [], [], []
    subcluster_offset = track_offset = 0
    for graph in graphs:
        neighbor_blocks.append(graph.neighbors + subcluster_offset)
        cluster_blocks.append(graph.main_cluster + subcluster_offset)
        candidate_blocks.append(np.where(graph.candidates < 0, padding_track, graph.candidates + track_offset))
        subcluster_offset += graph.subcluster_count
        track_offset += len(graph.track_gev)
    neighbors = np.concatenate(neighbor_blocks)
    candidates = np.concatenate(candidate_blocks)
    return GraphBatch(
        subcluster_features=concatenate_floats([graph.subcluster_features for graph in graphs]),
        link_features=concatenate_floats([graph.link_features for graph in graphs]),
        pair_features=concatenate_floats([graph.pair_features for graph in graphs]),
        center_mm=concatenate_floats([graph.shapes.center_mm for graph in graphs]),
        hadron_gev=concatenate_floats([graph.shapes.hadron_gev for graph in graphs]),
        track_gev=concatenate_floats([*(graph.track_gev for graph in graphs), np.ones(1)]),
        neighbors=torch.from_numpy(neighbors),
        main_cluster=torch.from_numpy(np.concatenate(cluster_blocks)),
        candidates=torch.from_numpy(candidates),
        neighbor_fraction_index=torch.from_numpy(_index_neighbor_fractions(candidates, neighbors)),
    )


def concatenate_floats(arrays: Sequence[NDArray[Any]]) -> Tensor:
    """Return `arrays` as one float32 tensor, concatenated along their first axis."""
    return torch.from_numpy(np.concatenate(arrays, dtype=np.float32))


@njit(cache=True)
def _index_neighbor_fractions(candidates: IntArray, neighbors: IntArray) -> IntArray:
    index = np.full((*neighbors.shape, FRACTION_COUNT), len(candidates) * FRACTION_COUNT)
    for subcluster in range(len(neighbors)):
        for slot in range(neighbors.shape[1]):
            neighbor = neighbors[subcluster, slot]
            for column in range(CANDIDATE_COUNT):
                # In descending order, so that the first match remains if the padding track matches several times.
                for neighbor_column in range(CANDIDATE_COUNT - 1, -1, -1):
                    if candidates[subcluster, column] == candidates[neighbor, neighbor_column]:
                        index[subcluster, slot, column] = neighbor * FRACTION_COUNT + neighbor_column
            for column in range(CANDIDATE_COUNT, FRACTION_COUNT):
                index[subcluster, slot, column] = neighbor * FRACTION_COUNT + column
    return index
