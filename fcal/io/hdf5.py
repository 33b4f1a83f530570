"""Opening an HDF5 file for reading, also while this process has it open elsewhere."""

from pathlib import Path

import h5py

from sciglass_opt.core.errors import UserError

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
"""The first bytes of an HDF5 file."""
_MAX_SUPERBLOCK_BYTES = 100
_LOCKING_MODES = (None, False, True, "best-effort")
"""HDF5 opens a file that this process already has open only in the same locking mode, so each mode is tried. The
default, None, comes first so that the caller can still open the file afterwards. False also suits file systems that
have no locks."""


def open_hdf5(path: Path) -> h5py.File:
    """Return `path` opened read-only. Raise `UserError` if it is truncated, and `OSError` for any other failure."""
    errors = []
    for locking in _LOCKING_MODES:
        try:
            return h5py.File(path, locking=locking)
        except OSError as error:
            errors.append(error)
    byte_count = path.stat().st_size
    if byte_count < _MAX_SUPERBLOCK_BYTES or any("truncated file" in str(error) for error in errors):
        raise UserError(f"{path} is truncated: it has only {byte_count:,} bytes; copy or write it again")
    raise errors[0]
