"""The eight rotations and reflections of a square, applied to calorimeter showers.

The core of a shower is the 7 × 7 cells around its most energetic cell, flattened to a row of 49 energies in GeV.
A symmetry is an index from 0 to 7. Of the eight images of a core, one is its canonical orientation: the one whose hits,
taken in descending energy, have the lowest cell indices. A model that only receives canonical cores is exactly
invariant under all eight symmetries.
"""

import numpy as np
from numba import njit

from .patches import resize_patches
from .showers import Float32Array, IntArray

SYMMETRY_COUNT = 8
CORE_SIZE = 7
CORE_CELL_COUNT = CORE_SIZE**2
CENTER_CELL = CORE_CELL_COUNT // 2

_cell_grid = np.arange(CORE_CELL_COUNT).reshape(CORE_SIZE, CORE_SIZE)
SOURCE_CELLS = np.array([np.rot90(grid, turns).ravel() for grid in (_cell_grid, _cell_grid.T) for turns in range(4)])
"""`SOURCE_CELLS[symmetry, cell]` is the cell that `symmetry` moves to `cell`."""
_TARGET_CELLS = np.argsort(SOURCE_CELLS, axis=1)
"""`_TARGET_CELLS[symmetry, cell]` is the cell to which `symmetry` moves `cell`."""
# The columns of a symmetry's 2 × 2 matrix are the images of the cells one step from the centre in x and in y.
_image_rows, _image_columns = np.divmod(_TARGET_CELLS[:, [CENTER_CELL + 1, CENTER_CELL + CORE_SIZE]], CORE_SIZE)
_SYMMETRY_MATRICES = np.stack([_image_columns, _image_rows], axis=1) - CORE_SIZE // 2


def extract_cores(patches: Float32Array) -> Float32Array:
    """Return the cores of `patches`, which have the shape (showers, N, N), with the shape (showers, 49)."""
    return np.ascontiguousarray(resize_patches(patches, CORE_SIZE)).reshape(len(patches), CORE_CELL_COUNT)


def canonicalize_patches(patches: Float32Array) -> Float32Array:
    """Return the cores of `patches` in their canonical orientation, with the shape (showers, 49)."""
    cores = extract_cores(patches)
    return transform_cores(cores, find_canonical_symmetries(cores))


@njit(cache=True)
def find_canonical_symmetries(cores: Float32Array) -> IntArray:
    """Return, for each of `cores`, the lowest symmetry that takes it to its canonical orientation."""
    symmetries = np.zeros(len(cores), np.int64)
    for shower in range(len(cores)):
        # Both sets are bit masks. Each hit eliminates the candidates that do not move it to the lowest cell index.
        candidates = (1 << SYMMETRY_COUNT) - 1
        visited_cells = 1 << CENTER_CELL
        while candidates & (candidates - 1):  # More than one bit is set.
            next_cell, max_gev = -1, 0.0
            for cell in range(CORE_CELL_COUNT):
                if cores[shower, cell] > max_gev and not visited_cells >> cell & 1:
                    next_cell, max_gev = cell, cores[shower, cell]
            if next_cell < 0:
                break
            visited_cells |= 1 << next_cell
            candidates = _keep_lowest_targets(candidates, next_cell)
        while not candidates >> symmetries[shower] & 1:
            symmetries[shower] += 1
    return symmetries


@njit(cache=True)
def _keep_lowest_targets(candidates: int, cell: int) -> int:
    """Return the bit mask of those symmetries in the bit mask `candidates` that move `cell` to the lowest index."""
    min_target, remaining = CORE_CELL_COUNT, 0
    for symmetry in range(SYMMETRY_COUNT):
        if candidates >> symmetry & 1:
            target = _TARGET_CELLS[symmetry, cell]
            if target < min_target:
                min_target, remaining = target, 0
            if target == min_target:
                remaining |= 1 << symmetry
    return remaining


@njit(cache=True)
def transform_cores(cores: Float32Array, symmetries: IntArray) -> Float32Array:
    """Return each of `cores` transformed by its entry in `symmetries`."""
    transformed_cores = np.empty_like(cores)
    for shower in range(len(cores)):
        for cell in range(CORE_CELL_COUNT):
            transformed_cores[shower, cell] = cores[shower, SOURCE_CELLS[symmetries[shower], cell]]
    return transformed_cores


def transform_vectors(vectors: Float32Array, symmetries: IntArray) -> Float32Array:
    """Return each of `vectors`, a row of x and y, transformed by its entry in `symmetries` as a core would be."""
    return np.asarray(np.einsum("nij,nj->ni", _SYMMETRY_MATRICES[symmetries], vectors), np.float32)
