"""The reclustering network's input features for each subcluster, and for each link to a neighbouring subcluster.

A subcluster is a small compact group of hits. Its main cluster is the APRIL cluster with the largest part of its
energy. The constants in the formulas only shift and scale each feature to the order of 1. Trained networks depend on
the formulas and on their order.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pfa.arrays import BoolArray, Float32Array, FloatArray, IntArray
from pfa.reconstruction.april.contacts import estimate_gap_mm
from pfa.reconstruction.april.groups import GroupIndex, get_group_hits
from pfa.reconstruction.april.preparation import PreparedEvent
from pfa.reconstruction.april.pseudo_layers import LayerGeometry
from pfa.reconstruction.april.shapes import ClusterShapes
from pfa.reconstruction.april.vectors import (
    add_scaled,
    compute_dot,
    compute_norm,
    compute_transverse_norm,
    get_vector,
    normalize_vector,
    subtract_vectors,
)

SUBCLUSTER_FEATURE_COUNT = 24
LINK_FEATURE_COUNT = 12


@njit(cache=True)
def encode_length(length_mm: float) -> float:
    """Return `length_mm` on a logarithmic scale that is 0 at about 50 mm."""
    return math.log(length_mm + 4) - 4


def average_over_subclusters(
    event: PreparedEvent, hit_subcluster: IntArray, shapes: ClusterShapes, hit_values: NDArray[Any]
) -> FloatArray:
    """Return each subcluster's energy-weighted mean of `hit_values`.

    `hit_subcluster` has the subcluster of each hit of `event`, and `shapes` describes those subclusters.
    """
    weighted_sums = np.bincount(hit_subcluster, event.photon_gev * hit_values, len(shapes.hit_count))
    return np.asarray(weighted_sums / shapes.photon_gev)


def compute_subcluster_features(
    event: PreparedEvent,
    hit_subcluster: IntArray,
    shapes: ClusterShapes,
    hit_track: IntArray,
    hit_cluster: IntArray,
    cluster_shapes: ClusterShapes,
    main_cluster: IntArray,
    is_photon: BoolArray,
) -> Float32Array:
    """Return the subclusters' features, with the shape (subcluster count, `SUBCLUSTER_FEATURE_COUNT`).

    Args:
        event: The sorted hits and tracks.
        hit_subcluster: Each hit's subcluster.
        shapes: The subclusters' shapes.
        hit_track: For each hit, the track whose helix it lies on, or −1.
        hit_cluster: Each hit's APRIL cluster. Cluster i belongs to track i.
        cluster_shapes: The APRIL clusters' shapes.
        main_cluster: Each subcluster's main cluster.
        is_photon: Whether each APRIL cluster is identified as a photon.
    """

    def average_hits(hit_values: NDArray[Any]) -> FloatArray:
        return average_over_subclusters(event, hit_subcluster, shapes, hit_values)

    geometry = event.geometry
    layer_depth = _compute_relative_depths(geometry)
    outward = shapes.center_mm / np.maximum(np.linalg.norm(shapes.center_mm, axis=1, keepdims=True), 1e-9)
    calorimeter = np.rint(shapes.hcal_fraction).astype(np.int64)
    columns = [
        # Energy.
        2 * shapes.hcal_fraction - 1,
        np.log(shapes.hadron_gev + 1e-3) / 2 + 1,
        np.log(shapes.photon_gev + 1e-3) / 2 + 1,
        np.log1p(shapes.photon_gev),
        np.log(shapes.hit_count) - 1.5,
        np.log(shapes.photon_gev / shapes.hit_count + 1e-4) + 4 - shapes.hcal_fraction,
        # Depth and shape.
        2 * average_hits(layer_depth[event.hits.layer]) - 2,
        np.log(layer_depth[shapes.first_layer]) + 0.5,
        np.log(layer_depth[shapes.last_layer]) + 0.5,
        np.log1p(shapes.length_mm) - 2,
        np.log1p(shapes.width_mm) - 2,
        2 * shapes.pointing_cosine - 1,
        np.log1p(average_hits(event.density)) - 1,
        # The fractions of the energy that APRIL put on a helix, in a charged cluster and in a photon.
        2 * average_hits(hit_track >= 0),
        2 * average_hits(hit_cluster < event.track_count) - 1,
        2 * average_hits(is_photon[hit_cluster]),
        # The main cluster.
        np.log(cluster_shapes.hadron_gev[main_cluster] + 1e-2) / 2,
        np.log(layer_depth[cluster_shapes.first_layer[main_cluster]]) / 2 + 1,
        2 * cluster_shapes.hcal_fraction[main_cluster] - 1,
        np.log1p(cluster_shapes.width_mm[main_cluster]) - 3,
        # The detector: cell size and layer pitch relative to the default detector, |cos θ|, and a missing ECAL.
        np.log(geometry.cell_mm[calorimeter] / (5 + 5 * calorimeter)),
        np.log(geometry.pitch_mm[shapes.first_layer] / (7 + 19.5 * calorimeter)),
        2 * np.abs(outward[:, 2]) - 1,
        np.full(len(calorimeter), geometry.ecal_layer_count == 0),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def _compute_relative_depths(geometry: LayerGeometry) -> FloatArray:
    """Return each layer's depth in absorber, scaled to run from 0 to 1 in the ECAL and from 1 to 2 in the HCAL."""
    absorber_mm = geometry.cumulative_absorber_mm
    in_hcal = np.arange(len(absorber_mm)) >= geometry.ecal_layer_count
    total_absorber_mm = np.where(in_hcal, absorber_mm[-1], absorber_mm[geometry.ecal_layer_count - 1])
    return np.asarray(absorber_mm / total_absorber_mm + in_hcal)


@njit(cache=True)
def compute_link_features(
    shapes: ClusterShapes,
    neighbors: IntArray,
    main_cluster: IntArray,
    position_mm: FloatArray,
    subcluster_index: GroupIndex,
) -> Float32Array:
    """Return the links' features, with the shape (subcluster count, neighbour count, `LINK_FEATURE_COUNT`).

    Args:
        shapes: The subclusters' shapes.
        neighbors: A row of neighbouring subclusters for each subcluster.
        main_cluster: Each subcluster's main cluster.
        position_mm: Each hit's position.
        subcluster_index: The hits of each subcluster.
    """
    features = np.zeros((*neighbors.shape, LINK_FEATURE_COUNT), np.float32)
    for subcluster in range(len(neighbors)):
        center_mm = get_vector(shapes.center_mm, subcluster)
        axis = get_vector(shapes.axis, subcluster)
        hits = get_group_hits(subcluster_index, subcluster)
        for slot, neighbor in enumerate(neighbors[subcluster]):
            link_mm = subtract_vectors(get_vector(shapes.center_mm, neighbor), center_mm)
            outward = normalize_vector(add_scaled(center_mm, link_mm, 0.5))
            neighbor_axis = get_vector(shapes.axis, neighbor)
            neighbor_hits = get_group_hits(subcluster_index, neighbor)
            values = (
                # The link between the centres, relative to the line from the origin.
                encode_length(compute_norm(link_mm)),
                encode_length(compute_transverse_norm(link_mm, outward)),
                math.asinh(compute_dot(link_mm, outward) / 30),
                compute_dot(normalize_vector(link_mm), outward),
                # The link relative to the two axes.
                encode_length(compute_transverse_norm(link_mm, axis)),
                encode_length(compute_transverse_norm(link_mm, neighbor_axis)),
                2 * abs(compute_dot(axis, neighbor_axis)) - 1,
                # The gap, a common main cluster, the ratio of energies, and the separation in layers.
                encode_length(estimate_gap_mm(position_mm, hits, neighbor_hits, neighbor_hits[0])),
                2.0 * (main_cluster[subcluster] == main_cluster[neighbor]) - 1,
                math.log(shapes.photon_gev[neighbor] / shapes.photon_gev[subcluster]) / 2,
                math.asinh((shapes.first_layer[neighbor] - shapes.last_layer[subcluster]) / 3),
                math.asinh((shapes.first_layer[subcluster] - shapes.last_layer[neighbor]) / 3),
            )
            for index, value in enumerate(values):
                features[subcluster, slot, index] = value
    return features
