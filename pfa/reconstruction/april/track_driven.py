"""Track-driven clustering: connects the hits that a charged particle leaves along its extrapolated helix.

A track's first hit, the seed, must lie near the helix in one of the first layers. In each later layer the track takes
the one hit that best continues its previous hit, among those in the road: a tube around the helix.
"""

import numpy as np
from numba import njit

from pfa.arrays import FloatArray, IntArray
from pfa.settings import TrackDrivenSettings

from .helix import TrackPaths
from .neighbors import SortedHits, find_search_range
from .preparation import PreparedEvent
from .pseudo_layers import LayerGeometry, get_calorimeter
from .vectors import ZERO_VECTOR, compute_dot, compute_transverse_norm, get_vector, subtract_vectors

_MIN_STEP_CELLS = 1.5
_SEARCH_RADIUS_FACTOR = 3.0
"""The search radius in a layer over the road's radius. An oblique road covers an elongated area of the layer."""


def connect_hits_to_tracks(event: PreparedEvent, settings: TrackDrivenSettings) -> IntArray:
    """Return for each hit of `event` the track that it is connected to within the limits in `settings`, or −1."""
    cell_mm = event.geometry.cell_mm
    return _follow_tracks(
        event.geometry,
        event.hits,
        event.paths,
        seed_radius_mm=float(settings.seed_mm),
        seed_layer_count=settings.seed_layers,
        road_radii_mm=np.maximum(settings.road_mm, cell_mm),
        max_steps_mm=np.maximum(settings.step_mm, _MIN_STEP_CELLS * cell_mm),
        max_layer_span=settings.layers_ahead,
    )


@njit(cache=True)
def _follow_tracks(
    geometry: LayerGeometry,
    hits: SortedHits,
    paths: TrackPaths,
    seed_radius_mm: float,
    seed_layer_count: int,
    road_radii_mm: FloatArray,
    max_steps_mm: FloatArray,
    max_layer_span: int,
) -> IntArray:
    """Return each hit's track, or −1. A hit that several tracks select goes to the one with the nearest helix."""
    hit_track = np.full(len(hits.layer), -1)
    helix_distance_mm = np.full(len(hits.layer), np.inf)
    for track, layer_count in enumerate(paths.layer_count):
        previous_layer = -1
        previous_offset_mm = ZERO_VECTOR
        for layer in range(layer_count):
            has_seed = previous_layer >= 0
            if layer - previous_layer > (max_layer_span if has_seed else seed_layer_count):
                break
            calorimeter = get_calorimeter(geometry, layer)
            crossing_mm = get_vector(paths.point_mm[track], layer)
            direction = get_vector(paths.direction[track], layer)
            road_radius_mm = road_radii_mm[calorimeter] if has_seed else seed_radius_mm
            search_radius_mm = _SEARCH_RADIUS_FACTOR * road_radius_mm

            best_hit = -1
            best_step_mm = max_steps_mm[calorimeter] if has_seed else seed_radius_mm
            start, stop = find_search_range(hits, layer, crossing_mm, search_radius_mm)
            for hit in range(start, stop):
                offset_mm = subtract_vectors(get_vector(hits.position_mm, hit), crossing_mm)
                is_in_road = compute_transverse_norm(offset_mm, direction) < road_radius_mm
                if is_in_road and compute_dot(offset_mm, offset_mm) < search_radius_mm**2:
                    step_mm = compute_transverse_norm(subtract_vectors(offset_mm, previous_offset_mm), direction)
                    if step_mm < best_step_mm:
                        best_hit, best_step_mm = hit, step_mm
            if best_hit < 0:
                continue

            previous_layer = layer
            previous_offset_mm = subtract_vectors(get_vector(hits.position_mm, best_hit), crossing_mm)
            distance_mm = compute_transverse_norm(previous_offset_mm, direction)
            if distance_mm < helix_distance_mm[best_hit]:
                hit_track[best_hit] = track
                helix_distance_mm[best_hit] = distance_mm
    return hit_track
