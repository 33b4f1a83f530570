"""Extrapolation of tracks through the calorimeters, as helices with no energy loss.

A pseudo-layer is a barrel layer together with the endcap layers of the same depth.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from pfa.arrays import FloatArray, IntArray
from pfa.constants import GEV_PER_TESLA_MM

from .pseudo_layers import LayerGeometry, compute_depth_mm, get_calorimeter
from .vectors import Vector, compute_norm, get_vector, normalize_vector, set_vector

_DEPTH_TOLERANCE_MM = 0.2
_MAX_STEP_COUNT = 2000
_MAX_PATH_TO_FIRST_LAYER_MM = 50_000.0
_MAX_PATH_BETWEEN_LAYERS_MM = 1500.0


class TrackPaths(NamedTuple):
    """The crossings of tracks with the pseudo-layers. Layers that a track does not reach repeat its last crossing.

    Attributes:
        point_mm: The crossing points, with the shape (track count, layer count, 3).
        direction: The unit tangents at those points.
        layer_count: The number of layers that each track reaches; 0 if it never reaches the calorimeters.
    """

    point_mm: FloatArray
    direction: FloatArray
    layer_count: IntArray


@njit(cache=True)
def propagate_helix(
    point_mm: Vector, direction: Vector, turn_rad_per_mm: float, path_mm: float
) -> tuple[Vector, Vector]:
    """Return the point and the direction after `path_mm` along a helix about the z axis.

    The helix starts at `point_mm` along the unit vector `direction`, and turns anticlockwise by `turn_rad_per_mm`.
    """
    half_turn_rad = turn_rad_per_mm * path_mm / 2
    cosine, sine = math.cos(half_turn_rad), math.sin(half_turn_rad)
    chord_mm = path_mm * (sine / half_turn_rad if half_turn_rad else 1.0)
    # The chord is parallel to the tangent at half of the turn.
    chord_x = direction[0] * cosine - direction[1] * sine
    chord_y = direction[0] * sine + direction[1] * cosine
    end_mm = point_mm[0] + chord_mm * chord_x, point_mm[1] + chord_mm * chord_y, point_mm[2] + path_mm * direction[2]
    end_direction = chord_x * cosine - chord_y * sine, chord_x * sine + chord_y * cosine, direction[2]
    return end_mm, end_direction


@njit(cache=True)
def extrapolate_tracks(
    geometry: LayerGeometry, points_mm: FloatArray, momenta_gev: FloatArray, charges: FloatArray
) -> TrackPaths:
    """Return the paths through `geometry` of tracks that start at `points_mm` with `momenta_gev` and `charges`."""
    layer_count = len(geometry.back_depth_mm)
    shape = (len(charges), layer_count, 3)
    paths = TrackPaths(np.zeros(shape), np.zeros(shape), np.zeros(len(charges), np.int64))
    for track, charge in enumerate(charges):
        point_mm = get_vector(points_mm, track)
        momentum_gev = get_vector(momenta_gev, track)
        direction = normalize_vector(momentum_gev)
        turn_rad_per_mm = -charge * GEV_PER_TESLA_MM * geometry.field_tesla / compute_norm(momentum_gev)
        for layer in range(layer_count):
            has_reached_previous_layer = paths.layer_count[track] == layer
            if has_reached_previous_layer:
                is_reached, next_point_mm, next_direction = _propagate_to_layer(
                    geometry, layer, point_mm, direction, turn_rad_per_mm
                )
                if is_reached:
                    point_mm, direction = next_point_mm, next_direction
                    paths.layer_count[track] = layer + 1
            set_vector(paths.point_mm[track], layer, point_mm)
            set_vector(paths.direction[track], layer, direction)
    return paths


@njit(cache=True)
def _propagate_to_layer(
    geometry: LayerGeometry, layer: int, point_mm: Vector, direction: Vector, turn_rad_per_mm: float
) -> tuple[bool, Vector, Vector]:
    """Return whether the helix reaches the middle of `layer`, and its point and direction there."""
    calorimeter = get_calorimeter(geometry, layer)
    target_depth_mm = geometry.back_depth_mm[layer] - geometry.pitch_mm[layer] / 2
    remaining_path_mm = _MAX_PATH_BETWEEN_LAYERS_MM if layer else _MAX_PATH_TO_FIRST_LAYER_MM
    for _ in range(_MAX_STEP_COUNT):
        # A step as long as the remaining depth cannot overshoot the layer.
        step_mm = target_depth_mm - compute_depth_mm(geometry, calorimeter, point_mm)
        if step_mm < _DEPTH_TOLERANCE_MM:
            return True, point_mm, direction
        remaining_path_mm -= step_mm
        if remaining_path_mm < 0:
            break
        point_mm, direction = propagate_helix(point_mm, direction, turn_rad_per_mm, step_mm)
    return False, point_mm, direction
