"""Building, resizing, scaling and validating patches.

A patch is the image of one calorimeter shower: the energies in GeV of N × N cells, indexed by row and column. N is odd,
and the central cell has the highest energy. An array of patches has the shape (showers, N, N).
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from sciglass_opt.core.errors import UserError

from .showers import Float32Array

DEFAULT_PATCH_SIZE = 11
MAX_SHOWER_GEV = 20.0
"""No valid shower has this energy, since the GlueX beam has at most 12 GeV."""
_VALID_PATCH_SIZES = range(3, 33, 2)
_LOG_SCALE_E0_GEV = 0.05
_LOG_SCALE_MAX_GEV = 2.0


def build_patches(
    shower_indices: NDArray[Any],
    rows: NDArray[Any],
    columns: NDArray[Any],
    energies_gev: NDArray[Any],
    shower_count: int,
    patch_size: int,
) -> Float32Array:
    """Return a patch for each shower from a list of hits. Hits outside their shower's patch are dropped.

    Args:
        shower_indices: The shower of each hit, from 0 to `shower_count` − 1.
        rows: The grid row of each hit.
        columns: The grid column of each hit.
        energies_gev: The energy of each hit.
        shower_count: The number of patches.
        patch_size: The number of rows and of columns of a patch.
    """
    order = np.lexsort((columns, rows, -energies_gev, shower_indices))
    seed_hits = order[np.searchsorted(shower_indices[order], shower_indices)]  # Of highest energy in each hit's shower.
    patch_rows = rows.astype(np.int64) - rows[seed_hits] + patch_size // 2
    patch_columns = columns.astype(np.int64) - columns[seed_hits] + patch_size // 2
    is_inside = (np.minimum(patch_rows, patch_columns) >= 0) & (np.maximum(patch_rows, patch_columns) < patch_size)
    patches = np.zeros((shower_count, patch_size, patch_size), np.float32)
    cell_indices = shower_indices[is_inside], patch_rows[is_inside], patch_columns[is_inside]
    np.add.at(patches, cell_indices, energies_gev[is_inside].astype(np.float32))
    return patches


def resize_patches(patches: Float32Array, patch_size: int) -> Float32Array:
    """Return `patches` with `patch_size` rows and columns: a view of their centre, or a copy padded with zeros."""
    margin = (patches.shape[1] - patch_size) // 2
    if margin >= 0:
        return patches[:, margin : margin + patch_size, margin : margin + patch_size]
    return np.pad(patches, ((0, 0), (-margin, -margin), (-margin, -margin)))


def log_scaled(energies_gev: Float32Array, max_gev: float = _LOG_SCALE_MAX_GEV) -> Float32Array:
    """Map `energies_gev` to [0, 1] as ln(1 + E / 50 MeV) / ln(1 + `max_gev` / 50 MeV), clipped at `max_gev`.

    This is the scale of the AI4EIC tutorial's images.
    """
    clipped_gev = np.minimum(energies_gev, max_gev)
    return np.asarray(np.log1p(clipped_gev / _LOG_SCALE_E0_GEV) / float(np.log1p(max_gev / _LOG_SCALE_E0_GEV)))


def from_log_scale(scaled_values: Float32Array, max_gev: float = _LOG_SCALE_MAX_GEV) -> Float32Array:
    """Return the energies in GeV that `log_scaled` maps to `scaled_values` with the same `max_gev`."""
    return np.asarray(_LOG_SCALE_E0_GEV * np.expm1(scaled_values * float(np.log1p(max_gev / _LOG_SCALE_E0_GEV))))


def check_patch_size(patch_size: int) -> None:
    """Raise `UserError` unless `patch_size` is odd and from 3 to 31."""
    if patch_size not in _VALID_PATCH_SIZES:
        min_size, max_size = _VALID_PATCH_SIZES[0], _VALID_PATCH_SIZES[-1]
        raise UserError(f"the patch size must be an odd number from {min_size} to {max_size}, not {patch_size}")


def check_patches_shape(shape: tuple[int, ...]) -> None:
    """Raise `UserError` unless `shape` is (showers, N, N) with a valid patch size N."""
    if len(shape) != 3 or shape[1] != shape[2]:
        raise UserError(f"patches must have the shape (showers, N, N), not {shape}")
    check_patch_size(shape[1])


def parse_patches(raw_patches: ArrayLike, first_index: int = 0) -> Float32Array:
    """Validate a user's patches, and shift each so that its central cell has its highest energy.

    Args:
        raw_patches: The cell energies in GeV. They are not modified.
        first_index: The index by which an error message refers to the first patch.

    Raises:
        UserError: The shape is invalid, a patch is empty, or an energy is negative, not finite or above 20 GeV.
    """
    try:
        patches = np.asarray(raw_patches, np.float32)
    except TypeError, ValueError:
        raise UserError("patches must be an array of numbers with the shape (showers, N, N)") from None
    check_patches_shape(patches.shape)
    cells_gev = patches.reshape(len(patches), patches.shape[1] ** 2)
    min_gev, max_gev = cells_gev.min(axis=1), cells_gev.max(axis=1)
    for is_invalid, cause in (
        (~(np.isfinite(min_gev) & np.isfinite(max_gev)), "has a cell that is NaN or infinite"),
        (min_gev < 0, "has a negative energy"),
        (max_gev > MAX_SHOWER_GEV, f"has a cell above {MAX_SHOWER_GEV:g} GeV; energies must be in GeV"),
        (max_gev == 0, "has no energy"),
    ):
        if is_invalid.any():
            raise UserError(f"shower {first_index + is_invalid.argmax()} {cause}")
    is_off_center = cells_gev[:, cells_gev.shape[1] // 2] < max_gev
    if is_off_center.any():
        patches = patches.copy()
        patches[is_off_center] = _center_patches(patches[is_off_center])
    return patches


def _center_patches(patches: Float32Array) -> Float32Array:
    """Return, from each zero-padded patch, the window of the original size that is centred on its highest energy."""
    patch_count, patch_size = patches.shape[:2]
    padded_patches = resize_patches(patches, 2 * patch_size - 1)
    windows = sliding_window_view(padded_patches, (patch_size, patch_size), axis=(1, 2))
    seed_rows, seed_columns = np.divmod(patches.reshape(patch_count, -1).argmax(axis=1), patch_size)
    return np.asarray(windows[np.arange(patch_count), seed_rows, seed_columns])
