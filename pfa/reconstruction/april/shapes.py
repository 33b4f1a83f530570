"""The energies and shapes of clusters of hits, and photon identification from those shapes."""

from typing import NamedTuple

import numpy as np
from numba import njit

from pfa.arrays import BoolArray, FloatArray, IntArray
from pfa.settings import April

from .neighbors import SortedHits
from .preparation import PreparedEvent
from .vectors import Vector, compute_dot, get_vector, normalize_vector, set_vector, subtract_vectors

_POWER_ITERATION_COUNT = 12
_MIN_VARIANCE_MM2 = 1e-6


class ClusterShapes(NamedTuple):
    """The properties of each cluster. Means are weighted by photon-scale energy; an empty cluster has zeros.

    Attributes:
        hit_count: The number of hits.
        hadron_gev: The energy if the cluster is a hadron.
        photon_gev: The energy if the cluster is a photon.
        hcal_fraction: The fraction of `photon_gev` in the hadronic calorimeter.
        first_layer: The innermost pseudo-layer with a hit.
        last_layer: The outermost pseudo-layer with a hit.
        center_mm: The centre of gravity.
        axis: The principal axis, as a unit vector that points away from the origin.
        length_mm: The RMS of the hits' positions along the axis.
        width_mm: The RMS of the hits' distances from the axis.
        pointing_cosine: The cosine of the angle between the axis and the line from the origin to the centre.
    """

    hit_count: IntArray
    hadron_gev: FloatArray
    photon_gev: FloatArray
    hcal_fraction: FloatArray
    first_layer: IntArray
    last_layer: IntArray
    center_mm: FloatArray
    axis: FloatArray
    length_mm: FloatArray
    width_mm: FloatArray
    pointing_cosine: FloatArray


def compute_shapes(event: PreparedEvent, hit_cluster: IntArray, cluster_count: int) -> ClusterShapes:
    """Return the shapes of `cluster_count` clusters. `hit_cluster` has the cluster of each hit of `event`, or −1."""
    return _compute_shapes(event.hits, event.in_hcal, event.hadron_gev, event.photon_gev, hit_cluster, cluster_count)


def identify_photons(event: PreparedEvent, shapes: ClusterShapes, settings: April) -> BoolArray:
    """Return which clusters of `event`, with their `shapes`, pass the photon cuts in `settings`.

    A photon has no track, starts early in the electromagnetic calorimeter, deposits its energy there, and points at
    the origin. The last cut is skipped for a fragment, which has too few hits to define an axis.
    """
    geometry, cuts = event.geometry, settings.labels
    is_neutral = np.arange(len(shapes.hit_count)) >= event.track_count
    starts_in_ecal = shapes.first_layer < geometry.ecal_layer_count
    starts_early = geometry.cumulative_absorber_mm[shapes.first_layer] <= cuts.photon_start_mm
    is_contained = shapes.hcal_fraction < cuts.photon_hcal_share
    points_at_origin = shapes.pointing_cosine > np.cos(cuts.photon_angle_rad)
    is_fragment = shapes.hit_count < settings.merging.fragment_hits
    return np.asarray(is_neutral & starts_in_ecal & starts_early & is_contained & (points_at_origin | is_fragment))


@njit(cache=True)
def _compute_shapes(
    hits: SortedHits,
    in_hcal: BoolArray,
    hadron_gev: FloatArray,
    photon_gev: FloatArray,
    hit_cluster: IntArray,
    cluster_count: int,
) -> ClusterShapes:
    shapes = _allocate_shapes(cluster_count)
    for hit, cluster in enumerate(hit_cluster):
        if cluster < 0:
            continue
        # The hits are sorted by layer.
        if shapes.hit_count[cluster] == 0:
            shapes.first_layer[cluster] = hits.layer[hit]
        shapes.last_layer[cluster] = hits.layer[hit]
        shapes.hit_count[cluster] += 1
        shapes.hadron_gev[cluster] += hadron_gev[hit]
        shapes.photon_gev[cluster] += photon_gev[hit]
        shapes.hcal_fraction[cluster] += photon_gev[hit] * in_hcal[hit]
        for i in range(3):
            shapes.center_mm[cluster, i] += photon_gev[hit] * hits.position_mm[hit, i]
    inverse_energy = 1 / np.maximum(shapes.photon_gev, 1e-30)
    shapes.hcal_fraction[:] *= inverse_energy
    shapes.center_mm[:] *= inverse_energy.reshape(-1, 1)

    covariance = np.zeros((cluster_count, 3, 3))
    for hit, cluster in enumerate(hit_cluster):
        if cluster < 0:
            continue
        offset_mm = subtract_vectors(get_vector(hits.position_mm, hit), get_vector(shapes.center_mm, cluster))
        weight = photon_gev[hit] * inverse_energy[cluster]
        for i in range(3):
            for j in range(3):
                covariance[cluster, i, j] += weight * offset_mm[i] * offset_mm[j]

    for cluster in range(cluster_count):
        if shapes.hit_count[cluster] == 0:
            continue
        outward = normalize_vector(get_vector(shapes.center_mm, cluster))
        axis, axial_variance = _compute_principal_axis(covariance[cluster], outward)
        total_variance = covariance[cluster, 0, 0] + covariance[cluster, 1, 1] + covariance[cluster, 2, 2]
        set_vector(shapes.axis, cluster, axis)
        shapes.pointing_cosine[cluster] = compute_dot(axis, outward)
        shapes.length_mm[cluster] = np.sqrt(axial_variance)
        shapes.width_mm[cluster] = np.sqrt(max(total_variance - axial_variance, 0.0))
    return shapes


@njit(cache=True)
def _allocate_shapes(cluster_count: int) -> ClusterShapes:
    return ClusterShapes(
        hit_count=np.zeros(cluster_count, np.int64),
        hadron_gev=np.zeros(cluster_count),
        photon_gev=np.zeros(cluster_count),
        hcal_fraction=np.zeros(cluster_count),
        first_layer=np.zeros(cluster_count, np.int64),
        last_layer=np.zeros(cluster_count, np.int64),
        center_mm=np.zeros((cluster_count, 3)),
        axis=np.zeros((cluster_count, 3)),
        length_mm=np.zeros(cluster_count),
        width_mm=np.zeros(cluster_count),
        pointing_cosine=np.zeros(cluster_count),
    )


@njit(cache=True)
def _compute_principal_axis(covariance: FloatArray, initial_axis: Vector) -> tuple[Vector, float]:
    """Return the axis and its variance by power iteration. A spherical or point-like cluster keeps `initial_axis`."""
    axis, variance = initial_axis, 0.0
    for _ in range(_POWER_ITERATION_COUNT):
        product = (
            compute_dot(get_vector(covariance, 0), axis),
            compute_dot(get_vector(covariance, 1), axis),
            compute_dot(get_vector(covariance, 2), axis),
        )
        variance = compute_dot(product, axis)
        if variance < _MIN_VARIANCE_MM2:
            return axis, 0.0
        axis = normalize_vector(product)
    return axis, variance
