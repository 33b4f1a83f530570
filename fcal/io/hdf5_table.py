"""The reader and writer of HDF5 files that have one dataset for each column and one row for each shower.

This is the layout of the AI4EIC tutorial's particle-gun files. The samples that this package writes add further
datasets, and the attributes `format` and `origin`.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fcal.data.patches import check_patches_shape
from fcal.data.showers import Label, Showers
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import write_atomically

from .columns import BATCH_SIZE, Columns, check_column_shape, check_entry_count

_FORMAT_PREFIX = "sciglass-opt fcal sample "
_FORMAT = f"{_FORMAT_PREFIX}1"
_DATASET_NAMES = {
    "patches": "patches",
    "label": "label",
    "energy_gev": "showerE",
    "thrown_gev": "thrownE",
    "event": "event",
    "position_cm": "position_cm",
    "time_ns": "time_ns",
    "track": "track",
    "pions_gev": "pions_gev",
    "is_track_matched": "track_matched",
}
"""The dataset of each field of `Showers`. The tutorial's labels have no value for a track-matched shower, so such a
shower is stored with the label `UNDEFINED` and a flag in the last dataset."""
_STORED_LABELS = (Label.UNDEFINED, Label.SPLIT_OFF, Label.PHOTON)
_ROWS_PER_HDF5_CHUNK = 1024


def check_hdf5_suffix(path: Path) -> None:
    """Raise `UserError` if the name of the output file `path` suggests a ROOT file."""
    if path.suffix.lower() == ".root":
        raise UserError(f"showers are written as HDF5, so the name {path.name} must end in .h5, not {path.suffix}")


def write_sample(path: Path, origin: Mapping[str, Any], batches: Iterable[Showers]) -> tuple[int, int]:
    """Write showers atomically, one batch at a time.

    Args:
        path: The file to create or replace.
        origin: How the showers were produced. It is stored as JSON.
        batches: At least one table with labels and event identifiers. No event may span two tables.

    Returns:
        The number of showers, and the number of events that have a shower.
    """
    shower_count = event_count = 0
    with write_atomically(path) as temporary_path, h5py.File(temporary_path, "w") as file:
        file.attrs.update(format=_FORMAT, origin=json.dumps(origin))
        for showers in batches:
            labels = showers.require_column("label")
            columns = showers.get_columns()
            columns["label"] = np.maximum(labels, np.int8(Label.UNDEFINED))
            columns["is_track_matched"] = labels == Label.TRACK_MATCHED
            for name, column in columns.items():
                _append_rows(file, _DATASET_NAMES[name], column)
            shower_count += len(showers)
            event_count += len(np.unique(showers.require_column("event")))
    return shower_count, event_count


def read_table(file: h5py.File) -> Iterator[Columns]:
    """Yield the showers of `file` in batches. Raise `UserError` for a later format, or an invalid shape or label."""
    file_format = file.attrs.get("format", _FORMAT)
    if file_format != _FORMAT and str(file_format).startswith(_FORMAT_PREFIX):
        raise UserError(f"the format {file_format!r} requires a later version of sciglass-opt")
    check_patches_shape(file["patches"].shape)
    shower_count = len(file["patches"])
    check_entry_count(shower_count)
    datasets = {name: file[dataset_name] for name, dataset_name in _DATASET_NAMES.items() if dataset_name in file}
    for name, dataset in datasets.items():
        if name != "patches":
            check_column_shape(_DATASET_NAMES[name], dataset.shape, shower_count)
    for start in range(0, shower_count, BATCH_SIZE):
        columns = {name: dataset[start : start + BATCH_SIZE] for name, dataset in datasets.items()}
        is_track_matched = columns.pop("is_track_matched", False)
        if "label" in columns:
            _check_labels(columns["label"], start)
            columns["label"] = np.where(is_track_matched, Label.TRACK_MATCHED, columns["label"].astype(np.int8))
        yield columns


def _check_labels(labels: NDArray[Any], first_index: int) -> None:
    is_valid = np.isin(labels, _STORED_LABELS)
    if not is_valid.all():
        row = is_valid.argmin()
        raise UserError(f"shower {first_index + row} has label = {labels[row]}, but a label must be 1, 0 or -1")


def _append_rows(file: h5py.File, dataset_name: str, rows: NDArray[Any]) -> None:
    row_shape = rows.shape[1:]
    if dataset_name not in file:
        file.create_dataset(
            dataset_name,
            shape=(0, *row_shape),
            dtype=rows.dtype,
            maxshape=(None, *row_shape),
            chunks=(_ROWS_PER_HDF5_CHUNK, *row_shape),
            compression="gzip",
            compression_opts=1,
        )
    dataset = file[dataset_name]
    start = len(dataset)
    dataset.resize(start + len(rows), axis=0)
    dataset[start:] = rows
