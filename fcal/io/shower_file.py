"""A file of calorimeter showers in any supported HDF5 or ROOT layout, which is read in validated batches."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py

from fcal.data.patches import DEFAULT_PATCH_SIZE, check_patch_size
from fcal.data.showers import Showers
from sciglass_opt.core.errors import UserError

from .columns import Columns, parse_showers
from .hdf5 import HDF5_SIGNATURE, open_hdf5
from .hdf5_events import GROUP_PREFIX, read_event_groups
from .hdf5_table import read_table
from .hub import resolve_local_path

ShowerSelector = Callable[[Showers], Showers]
"""A function that returns the showers to keep of a batch."""
_ROOT_SIGNATURE = b"root"
_DIGEST_SHOWER_COUNT = 16
_MAX_LISTED_NAME_COUNT = 20


@dataclass(frozen=True)
class ShowerFile:
    """The result of `open_showers`. Its methods raise `UserError` if the file is invalid or has no showers.

    Attributes:
        path: The absolute path of the local file.
        patch_size: The size of the patches (shower images) that are built from a ROOT file's hits.
    """

    path: Path
    patch_size: int

    def read(self, select_showers: ShowerSelector = lambda showers: showers) -> Showers:
        """Return all showers, or those that `select_showers` returns for each batch."""
        return Showers.concatenate_tables([select_showers(batch) for batch in self.read_batches()])

    def read_batches(self) -> Iterator[Showers]:
        """Yield the showers in the file's order, some thousands at a time."""
        shower_count = 0
        try:
            for columns in self._read_columns():
                if len(columns["patches"]):
                    yield parse_showers(columns, shower_count)
                    shower_count += len(columns["patches"])
        except UserError as error:
            prefix = "" if str(self.path) in str(error) else f"{self.path}: "
            raise UserError(f"{prefix}{error}") from None
        except (OSError, ValueError, TypeError, KeyError, AttributeError, RuntimeError) as error:
            raise UserError(f"cannot read showers from {self.path}: {str(error).splitlines()[0]}") from None
        if not shower_count:
            raise UserError(f"{self.path} holds no showers")

    def read_first_batch(self) -> Showers:
        """Return the first showers, which have the same columns as all others."""
        return next(self.read_batches())

    def compute_sample_digest(self) -> str:
        """Return a digest of the first 16 showers, by which a model identifies the sample that it was trained on.

        A copy in another layout has the same digest, and so does a longer sample of the same seed.
        """
        max_cell_gev = self.read_first_batch().patches[:_DIGEST_SHOWER_COUNT].max(axis=(1, 2))
        return hashlib.sha256(max_cell_gev.tobytes()).hexdigest()[:16]

    def _read_columns(self) -> Iterator[Columns]:
        if _is_root_file(self.path):
            # uproot and awkward are slow to import, and HDF5 files do not require them.
            from sciglass_opt.simulation.io.root import open_root_file

            from .root_trees import read_tree

            with open_root_file(self.path) as file:
                yield from read_tree(file, self.patch_size)
            return
        with open_hdf5(self.path) as file:
            if "patches" in file:
                yield from read_table(file)
            elif any(name.startswith(GROUP_PREFIX) for name in file):
                yield from read_event_groups(file)
            else:
                names = ", ".join(list(file)[:_MAX_LISTED_NAME_COUNT]) or "nothing"
                raise UserError(f"the file has neither `patches` nor groups named {GROUP_PREFIX}…; it has {names}")


ShowerSource = ShowerFile | Path | str
"""An open shower file, a path, or a URL of the form `hf://datasets/OWNER/NAME/PATH`."""


def open_showers(source: ShowerSource, patch_size: int = DEFAULT_PATCH_SIZE) -> ShowerFile:
    """Open a sample of this package, or a file in one of the AI4EIC tutorial's layouts.

    Args:
        source: A path, or `hf://datasets/OWNER/NAME/PATH` on the Hugging Face hub. A `ShowerFile` is returned as is.
        patch_size: The size of the patches that are built from a ROOT file's hits.

    Raises:
        UserError: The file cannot be read or is neither HDF5 nor ROOT, or `patch_size` is invalid.
    """
    if isinstance(source, ShowerFile):
        return source
    check_patch_size(patch_size)
    path = resolve_local_path(source).absolute()
    try:
        is_hdf5 = _has_signature(path, HDF5_SIGNATURE) or h5py.is_hdf5(path)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if not (is_hdf5 or _is_root_file(path)):
        raise UserError(f"{path} is neither an HDF5 nor a ROOT file")
    return ShowerFile(path, patch_size)


def _is_root_file(path: Path) -> bool:
    return _has_signature(path, _ROOT_SIGNATURE)


def _has_signature(path: Path, signature: bytes) -> bool:
    """Return whether `path` starts with `signature`, or is truncated within it."""
    with path.open("rb") as stream:
        return signature.startswith(stream.read(len(signature)))
