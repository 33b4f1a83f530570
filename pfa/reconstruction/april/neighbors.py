"""Neighbour searches among calorimeter hits.

Hits are sorted by pseudo-layer (a barrel layer with the endcap layers of the same depth), and within a pseudo-layer by
their projection on a fixed axis. Two binary searches then bound the hits of one layer that can be near a point.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from pfa.arrays import FloatArray, IntArray
from pfa.event import Hits

from .pseudo_layers import LayerGeometry, assign_pseudo_layers, get_calorimeter, get_layer_range
from .vectors import Vector, compute_dot, get_vector, subtract_vectors

_PROJECTION_AXIS = (0.36, 0.48, 0.8)
"""A unit vector that is normal to no layer, so that the hits of a layer have distinct projections."""
_DENSITY_RADIUS_CELLS = 1.5


class SortedHits(NamedTuple):
    """Hits in the order of their pseudo-layer and their projection.

    Attributes:
        position_mm: Each hit's position.
        layer: Each hit's pseudo-layer.
        projection_mm: Each hit's position along the projection axis.
        layer_offsets: The index of each pseudo-layer's first hit, followed by the number of hits.
    """

    position_mm: FloatArray
    layer: IntArray
    projection_mm: FloatArray
    layer_offsets: IntArray


def sort_hits(hits: Hits, geometry: LayerGeometry) -> tuple[IntArray, SortedHits]:
    """Sort `hits` by the pseudo-layers of `geometry`, skipping those with a non-finite value or a signal ≤ 0.

    Returns:
        Each sorted hit's index in `hits`, and the sorted hits, whose order is independent of the input order.
    """
    is_finite = np.isfinite(hits.position_mm.sum(axis=1) + hits.signal)
    valid_hits = np.flatnonzero(is_finite & (hits.signal > 0))
    position_mm = hits.position_mm[valid_hits]
    layer, _ = assign_pseudo_layers(geometry, position_mm, hits.in_hcal[valid_hits])
    x_mm, y_mm, z_mm = position_mm.T
    projection_mm = _PROJECTION_AXIS[0] * x_mm + _PROJECTION_AXIS[1] * y_mm + _PROJECTION_AXIS[2] * z_mm
    order = _compute_sort_order(layer, projection_mm, tie_breakers=(hits.signal[valid_hits], y_mm, x_mm))
    layer_offsets = np.searchsorted(layer[order], np.arange(len(geometry.back_depth_mm) + 1))
    return valid_hits[order], SortedHits(position_mm[order], layer[order], projection_mm[order], layer_offsets)


def _compute_sort_order(layer: IntArray, projection_mm: FloatArray, tie_breakers: tuple[FloatArray, ...]) -> IntArray:
    """Sort by layer, projection and `tie_breakers`. Only hits with equal projections go through the slow lexsort."""
    order = np.argsort(projection_mm)
    equals_next = np.flatnonzero(np.diff(projection_mm[order]) == 0)
    tied_positions = np.union1d(equals_next, equals_next + 1)
    tied_hits = order[tied_positions]
    order[tied_positions] = tied_hits[np.lexsort([key[tied_hits] for key in (*tie_breakers, projection_mm)])]
    # NumPy's stable sort of 16-bit integers is a radix sort.
    return order[np.argsort(layer[order].astype(np.int16), kind="stable")]


def build_kd_tree(points: FloatArray) -> KDTree:
    """Return a k-d tree of `points`, for searches across layers. It is unbalanced, since it serves few queries."""
    return KDTree(points, balanced_tree=False)


@njit(cache=True, inline="always")
def _bisect_left(values: FloatArray, start: int, stop: int, value: float) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start


@njit(cache=True, inline="always")
def find_search_range(hits: SortedHits, layer: int, point_mm: Vector, radius_mm: float) -> tuple[int, int]:
    """Return the start and stop of a range of `hits` that includes all in `layer` within `radius_mm` of `point_mm`.

    The range can also include more distant hits, so the caller must check the distance.
    """
    projection_mm = compute_dot(point_mm, _PROJECTION_AXIS)
    layer_stop = hits.layer_offsets[layer + 1]
    start = _bisect_left(hits.projection_mm, hits.layer_offsets[layer], layer_stop, projection_mm - radius_mm)
    stop = _bisect_left(hits.projection_mm, start, layer_stop, projection_mm + radius_mm)
    return start, stop


@njit(cache=True)
def compute_densities(geometry: LayerGeometry, hits: SortedHits) -> IntArray:
    """Return for each of `hits` the number of other hits of its calorimeter in the 3 × 3 × 3 cells of `geometry`."""
    density = np.zeros(len(hits.layer), np.int64)
    for hit, hit_layer in enumerate(hits.layer):
        point_mm = get_vector(hits.position_mm, hit)
        calorimeter = get_calorimeter(geometry, hit_layer)
        _, layer_stop = get_layer_range(geometry, calorimeter)
        in_plane_radius_mm = _DENSITY_RADIUS_CELLS * geometry.cell_mm[calorimeter]
        # Each pair is visited once, from its earlier hit.
        for layer in range(hit_layer, min(hit_layer + 2, layer_stop)):
            radius_mm = np.hypot(in_plane_radius_mm, geometry.back_depth_mm[layer] - geometry.back_depth_mm[hit_layer])
            start, stop = find_search_range(hits, layer, point_mm, radius_mm)
            for neighbor in range(max(start, hit + 1), stop):
                offset_mm = subtract_vectors(get_vector(hits.position_mm, neighbor), point_mm)
                if compute_dot(offset_mm, offset_mm) < radius_mm**2:
                    density[hit] += 1
                    density[neighbor] += 1
    return density
