"""Conversion of the arrays that a file's reader returns to a validated `Showers` table, for every file layout."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcal.data.patches import MAX_SHOWER_GEV, parse_patches
from fcal.data.showers import Showers
from fcal.geometry import compute_shower_positions_cm
from sciglass_opt.core.errors import UserError

Columns = dict[str, NDArray[Any]]
"""Unvalidated arrays with one row for each shower, by the name of their field in `Showers`."""
BATCH_SIZE = 8192
"""The number of entries that are read or written at a time."""
MAX_SHOWER_COUNT = 50_000_000
MAX_SHOWERS_PER_EVENT = 500
_ROW_SHAPES = {"position_cm": (3,), "track": (4,), "pions_gev": (4,)}
_INTEGER_DTYPES = {"label": np.int8, "event": np.int64}


def check_entry_count(entry_count: int) -> None:
    """Raise `UserError` if a file's `entry_count` exceeds `MAX_SHOWER_COUNT`."""
    if entry_count > MAX_SHOWER_COUNT:
        raise UserError(f"the file has {entry_count:,} entries, but the limit is {MAX_SHOWER_COUNT:,}")


def check_column_shape(name: str, shape: tuple[int, ...], shower_count: int) -> None:
    """Raise `UserError` unless `shape` is that of the column `name` for `shower_count` showers."""
    expected_shape = (shower_count, *_ROW_SHAPES.get(name, ()))
    if shape != expected_shape:
        raise UserError(f"{name} must have the shape {expected_shape}, not {shape}")


def build_omega_columns(
    first_event: int, shower_counts: NDArray[Any], shower_p4: NDArray[Any], pions_p4: NDArray[Any] | None
) -> Columns:
    """Return the columns, except the patches, of the neutral showers of consecutive ω → π⁺π⁻π⁰ events.

    Args:
        first_event: The identifier of the first event.
        shower_counts: The number of showers in each event.
        shower_p4: px, py, pz and E in GeV of each shower.
        pions_p4: The sum of the charged pions' four-momenta in each event, if the file has it.

    Raises:
        UserError: An event has too many showers, or a shower's momentum is not finite or has pz ≤ 0.
    """
    if shower_counts.max(initial=0) > MAX_SHOWERS_PER_EVENT:
        raise UserError(
            f"event {first_event + shower_counts.argmax()} has {shower_counts.max()} showers, "
            f"but the limit is {MAX_SHOWERS_PER_EVENT}"
        )
    event_indices = np.repeat(np.arange(len(shower_counts)), shower_counts)
    is_valid = np.isfinite(shower_p4).all(axis=1) & (shower_p4[:, 2] > 0)
    if not is_valid.all():
        invalid_event = first_event + event_indices[is_valid.argmin()]
        raise UserError(f"event {invalid_event} has a shower momentum that is not finite or has pz ≤ 0")
    columns: Columns = {
        "energy_gev": shower_p4[:, 3],
        "event": first_event + event_indices,
        "position_cm": compute_shower_positions_cm(shower_p4[:, :3], shower_p4[:, 3]),
    }
    if pions_p4 is not None:
        columns["pions_gev"] = pions_p4[event_indices]
    return columns


def parse_showers(raw_columns: Mapping[str, Any], first_index: int = 0) -> Showers:
    """Validate columns, convert them to the types of `Showers`, and add event identifiers if there are none.

    Args:
        raw_columns: `patches` and any other columns, by the name of their field in `Showers`.
        first_index: The index of the first shower in its file, for error messages and default identifiers.

    Raises:
        UserError: A column has an invalid shape or value.
    """
    patches = parse_patches(raw_columns["patches"], first_index)
    columns = {}
    for name, raw_column in raw_columns.items():
        if name != "patches":
            columns[name] = np.asarray(raw_column, _INTEGER_DTYPES.get(name, np.float32))
            check_column_shape(name, columns[name].shape, len(patches))
            _check_values(name, columns[name], first_index)
    if "event" not in columns:
        if "thrown_gev" in columns:
            # The tutorial's gun files have no event identifiers, but the showers of an event have one thrown energy.
            columns["event"] = columns["thrown_gev"].view(np.int32).astype(np.int64)
        else:
            columns["event"] = first_index + np.arange(len(patches), dtype=np.int64)
    return Showers(patches, **columns)


def _check_values(name: str, column: NDArray[Any], first_index: int) -> None:
    is_finite = np.isfinite(column).all(axis=tuple(range(1, column.ndim)))
    if not is_finite.all():
        raise UserError(f"shower {first_index + is_finite.argmin()} has NaN or infinity in its {name}")
    if name in ("energy_gev", "thrown_gev"):
        is_in_range = (column >= 0) & (column < MAX_SHOWER_GEV)
        if not is_in_range.all():
            row = is_in_range.argmin()
            raise UserError(
                f"shower {first_index + row} has {name} = {column[row]:g}, outside 0 to {MAX_SHOWER_GEV:g} GeV"
            )
