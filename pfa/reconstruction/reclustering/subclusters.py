"""Splits an event's hits into subclusters: compact groups that rarely mix the hits of two particles.

A subcluster is either a segment of a track's hits before its shower, or the hits in an ellipsoid around a seed hit.
The ellipsoids are small in a shower's core and large in its halo, according to the seed's density: the number of
other hits in the 3 × 3 × 3 cells around it.
"""

import numpy as np
from numba import njit

from pfa.arrays import FloatArray, IntArray
from pfa.reconstruction.april.neighbors import SortedHits, find_search_range
from pfa.reconstruction.april.preparation import PreparedEvent
from pfa.reconstruction.april.pseudo_layers import LayerGeometry, get_calorimeter, get_layer_range
from pfa.reconstruction.april.vectors import compute_dot, get_vector, normalize_vector, subtract_vectors

# A hit's sparsity is 0 in a shower's core, 2 if the hit is isolated, and 1 otherwise.
_MIN_CORE_DENSITY = 8
_MAX_ISOLATED_DENSITY = 1
# The ellipsoids' semi-axes across and along the line from the origin, by calorimeter (ECAL, HCAL) and seed sparsity.
_TRANSVERSE_RADII_MM = np.array([[14.0, 22.0, 50.0], [40.0, 60.0, 110.0]])
_LONGITUDINAL_RADII_MM = np.array([[32.0, 40.0, 60.0], [70.0, 90.0, 120.0]])
_MIN_TRANSVERSE_RADIUS_CELLS = 1.5
_MAX_SEGMENT_DENSITY = 4
_SEGMENT_LAYER_COUNT = 10


def split_into_subclusters(event: PreparedEvent, hit_track: IntArray) -> tuple[IntArray, int]:
    """Return the subcluster of each hit of `event`, and the number of subclusters.

    `hit_track` has, for each hit, the track whose helix it lies on, or −1.
    """
    hit_subcluster, segment_count = _label_track_segments(event, hit_track)
    sparsity = (event.density < _MIN_CORE_DENSITY).astype(np.int64) + (event.density <= _MAX_ISOLATED_DENSITY)
    # Seeds are ordered by ascending sparsity, and then by descending priority.
    priority = (event.density + 1) * np.sqrt(event.photon_gev)
    seeds = np.argsort(-priority, kind="stable")
    seeds = seeds[np.argsort(sparsity[seeds], kind="stable")]
    min_radii_mm = _MIN_TRANSVERSE_RADIUS_CELLS * event.geometry.cell_mm[:, None]
    subcluster_count = _cover_with_ellipsoids(
        event.geometry,
        event.hits,
        seeds,
        sparsity,
        np.maximum(_TRANSVERSE_RADII_MM, min_radii_mm),
        _LONGITUDINAL_RADII_MM,
        hit_subcluster,
        segment_count,
    )
    return hit_subcluster, subcluster_count


def _label_track_segments(event: PreparedEvent, hit_track: IntArray) -> tuple[IntArray, int]:
    """Return each hit's track segment, or −1, and the number of segments."""
    in_segment = (hit_track >= 0) & (event.density <= _MAX_SEGMENT_DENSITY)
    layer_block = event.hits.layer[in_segment] // _SEGMENT_LAYER_COUNT
    keys = hit_track[in_segment] * 2**10 + 2 * layer_block + event.in_hcal[in_segment]
    hit_segment = np.full(len(hit_track), -1)
    unique_keys, hit_segment[in_segment] = np.unique(keys, return_inverse=True)
    return hit_segment, len(unique_keys)


@njit(cache=True)
def _cover_with_ellipsoids(
    geometry: LayerGeometry,
    hits: SortedHits,
    seeds: IntArray,
    sparsity: IntArray,
    transverse_radii_mm: FloatArray,
    longitudinal_radii_mm: FloatArray,
    hit_subcluster: IntArray,
    subcluster_count: int,
) -> int:
    """Fill in `hit_subcluster` where it is −1, and return the new number of subclusters.

    Each of `seeds` that is still unassigned starts an ellipsoid. That takes the unassigned hits inside it, and those
    assigned hits that are at least as sparse as the seed and relatively nearer to it than to their present seed.
    """
    # The squared distance from each hit's seed, in units of the ellipsoid's semi-axes. Track segments keep their hits.
    min_squared_distance = np.where(hit_subcluster >= 0, 0.0, 1.0)
    for seed in seeds:
        if hit_subcluster[seed] >= 0:
            continue
        seed_layer = hits.layer[seed]
        seed_mm = get_vector(hits.position_mm, seed)
        outward = normalize_vector(seed_mm)
        calorimeter = get_calorimeter(geometry, seed_layer)
        transverse_radius_mm = transverse_radii_mm[calorimeter, sparsity[seed]]
        longitudinal_radius_mm = longitudinal_radii_mm[calorimeter, sparsity[seed]]
        layer_start, layer_stop = get_layer_range(geometry, calorimeter)
        for layer in range(layer_start, layer_stop):
            if abs(geometry.back_depth_mm[layer] - geometry.back_depth_mm[seed_layer]) >= longitudinal_radius_mm:
                continue
            start, stop = find_search_range(hits, layer, seed_mm, max(transverse_radius_mm, longitudinal_radius_mm))
            for hit in range(start, stop):
                offset_mm = subtract_vectors(get_vector(hits.position_mm, hit), seed_mm)
                longitudinal_mm = compute_dot(offset_mm, outward)
                transverse_term = (compute_dot(offset_mm, offset_mm) - longitudinal_mm**2) / transverse_radius_mm**2
                squared_distance = transverse_term + (longitudinal_mm / longitudinal_radius_mm) ** 2
                is_nearer = squared_distance < min_squared_distance[hit]
                if is_nearer and (hit_subcluster[hit] < 0 or sparsity[hit] >= sparsity[seed]):
                    hit_subcluster[hit] = subcluster_count
                    min_squared_distance[hit] = squared_distance
        subcluster_count += 1
    return subcluster_count
