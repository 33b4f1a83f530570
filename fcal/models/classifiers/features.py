"""The input features of each classifier of photons against split-offs.

A shower's patch is its image of cell energies, and its core is the central 7 × 7 cells of the patch. The numbers in the
formulas only shift and scale each feature to the order of 1. Trained weights depend on them and on the features' order.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fcal.data.patches import DEFAULT_PATCH_SIZE, log_scaled, resize_patches
from fcal.data.shape_features import ShapeFeatures, compute_shape_features
from fcal.data.showers import Float32Array, IntArray, Showers
from fcal.data.symmetry import (
    CENTER_CELL,
    CORE_CELL_COUNT,
    CORE_SIZE,
    extract_cores,
    find_canonical_symmetries,
    transform_cores,
    transform_vectors,
)
from fcal.geometry import FACE_Z_CM, FIDUCIAL_THETA_DEG, LIGHT_SPEED_CM_PER_NS
from fcal.settings import InputSet

_FeatureColumns = list[NDArray[np.floating]]

_CELL_FEATURE_COUNT = 2 * CORE_CELL_COUNT
MLP_FEATURE_COUNTS: dict[InputSet, int] = {
    "patch": _CELL_FEATURE_COUNT + 12,
    "timing": _CELL_FEATURE_COUNT + 18,
    "all": _CELL_FEATURE_COUNT + 28,
}
BARSOTTI_SHEPHERD_FEATURE_COUNT = 8
_MISSING_TRACK_DISTANCE_CM = 300.0
_MAX_TRACK_DELAY_NS = 20
_FIDUCIAL_RADII_CM = FACE_Z_CM * np.tan(np.radians(FIDUCIAL_THETA_DEG))
_WALL_RADIUS_CM = 120
_HOLE_HALF_WIDTH_CM = 6


def compute_mlp_features(showers: Showers, input_set: InputSet) -> Float32Array:
    """Return a row of `MLP_FEATURE_COUNTS[input_set]` features for each of `showers`.

    Each core is rotated or reflected to its canonical orientation, and so are the shower's position and track.
    The features are therefore invariant under the symmetries of the square grid.

    Raises:
        UserError: `showers` lack a column that `input_set` requires.
    """
    cores = extract_cores(showers.patches)
    symmetries = find_canonical_symmetries(cores)
    cores = transform_cores(cores, symmetries)
    shapes = compute_shape_features(cores.reshape(-1, CORE_SIZE, CORE_SIZE))
    columns = _list_shape_columns(showers, shapes)
    if input_set != "patch":
        columns += _list_timing_columns(showers, shapes, symmetries)
    if input_set == "all":
        columns += _list_track_columns(showers, symmetries)
        columns += _list_edge_columns(showers, symmetries)
    features = np.zeros((len(cores), _CELL_FEATURE_COUNT + len(columns)), np.float32)
    _fill_cell_features(cores, features)
    features[:, _CELL_FEATURE_COUNT:] = np.array(columns, np.float32).T
    return features


def compute_cnn_features(showers: Showers) -> Float32Array:
    """Return the log-scaled patches of `showers` as images with the shape (showers, 1, 11, 11)."""
    return log_scaled(resize_patches(showers.patches, DEFAULT_PATCH_SIZE))[:, None]


def compute_energy_features(showers: Showers) -> Float32Array:
    """Return the logarithm of the patch sum of each of `showers`, with the shape (showers, 1)."""
    return np.asarray(np.log(showers.sum_patches_gev())[:, None])


def compute_barsotti_shepherd_features(showers: Showers) -> Float32Array:
    """Return the eight variables of Barsotti and Shepherd, JINST 15 (2020) P05021, for each of `showers`.

    Raises:
        UserError: `showers` lack positions, times or tracks.
    """
    shapes = compute_shape_features(showers.patches)
    track_offset_cm, delay_after_track_ns = _compute_track_offsets(showers)
    _, (track_x, track_y) = _split_length_and_direction(track_offset_cm)
    variance_along = shapes.compute_variance_along(track_x, track_y)
    variance_across = shapes.compute_variance_along(-track_y, track_x)
    asymmetry = abs(variance_along - variance_across) / np.maximum(variance_along + variance_across, 1e-9)
    path_length_cm = np.linalg.norm(showers.require_column("position_cm"), axis=1)
    speed_cm_per_ns = path_length_cm / np.maximum(showers.require_column("time_ns"), 1)
    columns = [shapes.occupancy, shapes.e9_e25, shapes.e1_e9, variance_along, variance_across, asymmetry]
    columns += [speed_cm_per_ns, delay_after_track_ns]
    return np.stack(columns, axis=1, dtype=np.float32)


@njit(cache=True)
def _fill_cell_features(cores: Float32Array, features: Float32Array) -> None:
    """Write two features for each hit cell: its energy, and its energy relative to the central cell's."""
    for shower in range(len(cores)):
        for cell in range(CORE_CELL_COUNT):
            cell_gev = cores[shower, cell]
            if cell_gev > 0:
                features[shower, cell] = np.log1p(cell_gev / np.float32(0.015)) / 2
                features[shower, CORE_CELL_COUNT + cell] = 2 * np.sqrt(cell_gev / cores[shower, CENTER_CELL])


def _list_shape_columns(showers: Showers, shapes: ShapeFeatures) -> _FeatureColumns:
    outside_core_gev = np.maximum(showers.sum_patches_gev() - shapes.total_gev, 0)
    return [
        np.log(shapes.total_gev),
        shapes.total_gev / 2 - 1,
        shapes.occupancy / 3 - 2,
        np.log1p(outside_core_gev / 0.02),
        4 * shapes.e1_e9 - 3,
        10 * (1 - shapes.e9_e25),
        4 * shapes.mean_x,
        4 * shapes.mean_y,
        np.log(shapes.width + 0.1) * 3 + 1,
        3 * shapes.variance_x - 1,
        5 * shapes.covariance_xy,
        3 * shapes.variance_y - 1,
    ]


def _list_timing_columns(showers: Showers, shapes: ShapeFeatures, symmetries: IntArray) -> _FeatureColumns:
    """Return the features of the position, and of the delay relative to a photon from the target."""
    position_cm = showers.require_column("position_cm")
    radius_cm, radial_direction = _split_length_and_direction(transform_vectors(position_cm[:, :2], symmetries))
    # Without the clipping, a network would learn from a gun sample that no photon lies outside the gun's angles.
    clipped_radius_cm = np.clip(radius_cm, *_FIDUCIAL_RADII_CM)
    scaled_x, scaled_y = radial_direction * clipped_radius_cm / 60
    delay_ns = showers.require_column("time_ns") - np.linalg.norm(position_cm, axis=1) / LIGHT_SPEED_CM_PER_NS
    return [
        clipped_radius_cm / 30 - 2,
        scaled_x,
        scaled_y,
        np.log(clipped_radius_cm) - 4,
        2 * np.arcsinh(2 * delay_ns),
        np.clip(delay_ns * np.sqrt(shapes.occupancy), -3, 3),
    ]


def _list_track_columns(showers: Showers, symmetries: IntArray) -> _FeatureColumns:
    """Return the features of the nearest track: its distance, direction, momentum, time and radius."""
    track_x_cm, track_y_cm, _, track_momentum_gev = showers.require_column("track").T
    offset_cm, delay_ns = _compute_track_offsets(showers)
    distance_cm, (direction_x, direction_y) = _split_length_and_direction(transform_vectors(offset_cm, symmetries))
    return [
        1.5 * np.log(distance_cm + 1) - 6,
        40 / (distance_cm + 5) - 1,
        direction_x,
        direction_y,
        np.log(track_momentum_gev + 0.1),
        np.arcsinh(delay_ns - np.minimum(distance_cm, 100) / LIGHT_SPEED_CM_PER_NS),
        np.arcsinh(delay_ns),
        np.minimum(np.hypot(track_x_cm, track_y_cm), 200) / 50 - 1.5,
    ]


def _list_edge_columns(showers: Showers, symmetries: IntArray) -> _FeatureColumns:
    """Return the proximity to the outer edge of the wall and to the beam hole."""
    transverse_position_cm = showers.require_column("position_cm")[:, :2]
    radius_cm, _ = _split_length_and_direction(transform_vectors(transverse_position_cm, symmetries))
    outer_distance_cm = _WALL_RADIUS_CM - radius_cm
    hole_distance_cm = abs(transverse_position_cm).max(axis=1) - _HOLE_HALF_WIDTH_CM
    return [3 * np.exp(-np.maximum(distance_cm, 0) / 5) for distance_cm in (outer_distance_cm, hole_distance_cm)]


def _compute_track_offsets(showers: Showers) -> tuple[Float32Array, Float32Array]:
    """Return the x and y in cm from each shower to its nearest track, and the shower's delay in ns after that track.

    A shower without a track gets a long radial offset and no delay.
    """
    track = showers.require_column("track")
    track_position_cm, track_time_ns, track_momentum_gev = track[:, :2], track[:, 2], track[:, 3]
    position_cm = showers.require_column("position_cm")[:, :2]
    has_track = track_momentum_gev > 0
    _, radial_direction = _split_length_and_direction(position_cm)
    missing_track_offset_cm = _MISSING_TRACK_DISTANCE_CM * radial_direction.T
    offset_cm = np.where(has_track[:, None], track_position_cm - position_cm, missing_track_offset_cm)
    delay_ns = np.clip(showers.require_column("time_ns") - track_time_ns, -_MAX_TRACK_DELAY_NS, _MAX_TRACK_DELAY_NS)
    return offset_cm, delay_ns * has_track


def _split_length_and_direction(vectors: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return the lengths of `vectors` of the shape (n, 2), and their unit vectors with the shape (2, n)."""
    lengths = np.hypot(*vectors.T)
    return lengths, vectors.T / np.maximum(lengths, 1e-9)
