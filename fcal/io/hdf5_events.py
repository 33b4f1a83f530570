"""The reader of the AI4EIC tutorial's HDF5 layout for ω → π⁺π⁻π⁰ events, which has one group for each event.

A group `event_NUMBER` holds its neutral showers' cell energies (`shower_patches`) and four-momenta (`shower_p4`), and
the four-momenta of its charged pions (`piPlus_p4`, `piMinus_p4`).
"""

from collections.abc import Iterator
from itertools import batched
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from fcal.data.patches import check_patch_size
from sciglass_opt.core.errors import UserError

from .columns import MAX_SHOWERS_PER_EVENT, Columns, build_omega_columns

GROUP_PREFIX = "event_"
_DATASET_NAMES = ("shower_patches", "shower_p4", "piPlus_p4", "piMinus_p4")
_EVENTS_PER_BATCH = 1024


class _Event(NamedTuple):
    patches: NDArray[Any]
    shower_p4: NDArray[Any]
    pions_p4: NDArray[Any]


def read_event_groups(file: h5py.File) -> Iterator[Columns]:
    """Yield the showers of `file` in batches of events. Raise `UserError` for a missing or misshapen dataset."""
    group_names = [name for name in file if name.startswith(GROUP_PREFIX)]
    group_names.sort(key=lambda name: (len(name), name))  # Numerical order, also without leading zeros.
    for batch_index, batch_names in enumerate(batched(group_names, _EVENTS_PER_BATCH, strict=False)):
        events = [_read_event(file[name]) for name in batch_names]
        shower_counts = np.array([len(event.patches) for event in events])
        if not shower_counts.any():
            continue
        patches = np.concatenate([event.patches for event in events if len(event.patches)])
        shower_p4 = np.concatenate([event.shower_p4.reshape(-1, 4) for event in events])
        pions_p4 = np.array([event.pions_p4 for event in events])
        first_event = batch_index * _EVENTS_PER_BATCH
        yield {"patches": patches} | build_omega_columns(first_event, shower_counts, shower_p4, pions_p4)


def _read_event(group: h5py.Group) -> _Event:
    """Check the shapes of the datasets of `group`, and only then read them."""
    try:
        datasets = [group[name] for name in _DATASET_NAMES]
    except KeyError:
        missing_name = next(name for name in _DATASET_NAMES if name not in group)
        raise UserError(f"{group.name[1:]} has no {missing_name}; it has {', '.join(group) or 'nothing'}") from None
    shower_count, patch_size = len(datasets[0]), datasets[0].shape[-1]
    if shower_count > MAX_SHOWERS_PER_EVENT:
        raise UserError(f"{group.name[1:]} has {shower_count} showers, but the limit is {MAX_SHOWERS_PER_EVENT}")
    expected_shapes = (shower_count, patch_size, patch_size), (shower_count, 4), (4,), (4,)
    for dataset, expected_shape in zip(datasets, expected_shapes, strict=True):
        # An event without showers may have empty datasets of any shape.
        if dataset.shape != expected_shape and (dataset.size or expected_shape[0]):
            raise UserError(f"{dataset.name[1:]} must have the shape {expected_shape}, not {dataset.shape}")
    if shower_count:
        check_patch_size(patch_size)
    patches, shower_p4, pi_plus_p4, pi_minus_p4 = (dataset[()] for dataset in datasets)
    return _Event(patches, shower_p4, pi_plus_p4 + pi_minus_p4)
