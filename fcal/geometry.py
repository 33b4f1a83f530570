"""Dimensions of the GlueX forward calorimeter (FCAL), a round wall of lead-glass blocks on a square grid.

The target is at the origin, and the beam runs along z. The block with the index `row * GRID_SIZE + column` has its y
from its row and its x from its column.
"""

import numpy as np

from sciglass_opt.evaluation import FloatArray

GRID_SIZE = 59
"""The number of rows, and of columns."""
BLOCK_PITCH_CM = 4.0157
BLOCK_WIDTH_CM = 4.003
BLOCK_LENGTH_CM = 45.0
FACE_Z_CM = 560.0
"""The z of the blocks' front face."""
BACK_Z_CM = FACE_Z_CM + BLOCK_LENGTH_CM
"""The z of the blocks' back face, where the light is detected."""
FIELD_TESLA = 2.0
FIELD_END_Z_CM = 310.0
"""The solenoid's field is uniform up to this z, and zero beyond it."""
FIDUCIAL_THETA_DEG = (2.0, 10.6)
"""The polar angles between which a shower is clear of the beam hole and of the outer edge."""
LIGHT_SPEED_CM_PER_NS = 29.9792458
LIGHT_SPEED_IN_GLASS_CM_PER_NS = 15.0
_RADIATION_LENGTH_CM = 3.1
_CRITICAL_ENERGY_GEV = 0.035
_WALL_RADIUS_BLOCKS = 30
_HOLE_HALF_WIDTH_BLOCKS = 1

_row_offsets, _column_offsets = np.array(np.divmod(np.arange(GRID_SIZE**2), GRID_SIZE)) - GRID_SIZE // 2
_is_inside_wall = _row_offsets**2 + _column_offsets**2 < _WALL_RADIUS_BLOCKS**2
_is_outside_hole = np.maximum(abs(_row_offsets), abs(_column_offsets)) > _HOLE_HALF_WIDTH_BLOCKS
BLOCK_CENTERS_CM = BLOCK_PITCH_CM * np.column_stack([_column_offsets, _row_offsets])
"""x and y of each grid position, by block index."""
IS_BLOCK_ACTIVE = _is_inside_wall & _is_outside_hole
"""Whether a grid position holds a block, by block index."""


def compute_shower_depth_cm(energy_gev: FloatArray | float) -> FloatArray:
    """Return the path length in the glass at which the shower of a photon of `energy_gev` has its maximum."""
    scaled_energy = np.maximum(energy_gev, _CRITICAL_ENERGY_GEV) / _CRITICAL_ENERGY_GEV
    return np.asarray(_RADIATION_LENGTH_CM * (1 + np.log(scaled_energy)))


def compute_shower_positions_cm(directions: FloatArray, energy_gev: FloatArray) -> FloatArray:
    """Return x, y and z of the shower maxima of photons that leave the target with `energy_gev` along `directions`."""
    unit_vectors = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    path_length_cm = FACE_Z_CM / unit_vectors[:, 2] + compute_shower_depth_cm(energy_gev)
    return np.asarray(unit_vectors * path_length_cm[:, None])


def compute_theta_deg(vectors: FloatArray) -> FloatArray:
    """Return the polar angles to the beam of `vectors`, whose last axis starts with x, y and z."""
    transverse = np.hypot(vectors[..., 0], vectors[..., 1])
    return np.asarray(np.degrees(np.arctan2(transverse, vectors[..., 2])))
