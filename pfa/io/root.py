"""Conversion between NumPy columns and ROOT branches that have a variable-length list for each event."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot
from numpy.typing import NDArray

from pfa.arrays import FloatArray
from sciglass_opt.core.files import check_writable, write_atomically

Columns = Mapping[str, NDArray[Any]]
"""A table of one event, such as its hits: arrays of equal length, by name."""


@contextmanager
def create_root_file(path: Path) -> Iterator[Any]:
    """Yield a writable uproot file, which replaces `path` only if the block succeeds.

    Raises:
        UserError: `path` is not writable.
    """
    check_writable(path)
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w+b") as stream,
        uproot.recreate(stream, compression=uproot.ZSTD(1)) as file,
    ):
        yield file


def build_jagged_array(event_tables: Sequence[Columns], dtypes: Mapping[str, Any]) -> ak.Array:
    """Return an array with a list of records for each of `event_tables`. `dtypes` has the type of each column."""
    first_name = next(iter(dtypes))
    row_counts = np.array([len(table[first_name]) for table in event_tables], np.int64)
    flat_columns = {}
    for name, dtype in dtypes.items():
        # The leading empty list makes the concatenation valid for zero events.
        flat_columns[name] = np.concatenate([[], *(table[name] for table in event_tables)]).astype(dtype)
    return ak.unflatten(ak.zip(flat_columns), row_counts)


def read_event_tables(branches: Mapping[str, Any], entries: range) -> list[Columns]:
    """Return a table for each of the consecutive `entries`, with a column for each of the uproot `branches`."""
    arrays = {name: _read_jagged_branch(branch, entries) for name, branch in branches.items()}
    return [dict(zip(arrays, event_arrays, strict=True)) for event_arrays in zip(*arrays.values(), strict=True)]


def split_vectors(prefix: str, vectors: FloatArray) -> Columns:
    """Return the components of `vectors` as three columns, whose names are `prefix` followed by x, y and z."""
    return {f"{prefix}{axis}": vectors[:, index] for index, axis in enumerate("xyz")}


def stack_vectors(table: Columns, prefix: str) -> FloatArray:
    """Return the columns of `table` whose names are `prefix` followed by x, y and z, as an array of vectors."""
    return np.stack([table[f"{prefix}{axis}"] for axis in "xyz"], axis=1, dtype=np.float64)


def _read_jagged_branch(branch: Any, entries: range) -> list[NDArray[Any]]:
    lists = branch.array(entry_start=entries.start, entry_stop=entries.stop)
    event_ends = np.cumsum(ak.to_numpy(ak.num(lists)))
    # Splitting at every end also gives an empty remainder.
    return np.split(ak.to_numpy(ak.flatten(lists)), event_ends)[:-1]
