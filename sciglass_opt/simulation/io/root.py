"""Open ROOT files with uproot after checking that they are complete, and append entries to their trees.

A tree stores its entries in blocks called baskets. Each object in a file, including a basket, starts with a key.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import awkward as ak
import uproot

from sciglass_opt.core.errors import UserError

_SIGNATURE = b"root"
_HEADER_BYTES = 100
_LARGE_FILE_VERSION = 1_000_000
"""From this format version on, the offsets in the file header have 8 bytes instead of 4."""
_BASKET_CLASS_NAME = b"\x07TBasket"
_BASKET_KEY_BYTES = 34 + len(_BASKET_CLASS_NAME)
"""The size of a basket's key, which always has 8-byte offsets, up to the end of its class name."""


@contextmanager
def open_root_file(path: Path) -> Iterator[Any]:
    """Yield the top-level uproot directory of `path`.

    Raises:
        UserError: The file is truncated or unreadable. Any exception in the `with` block is converted to this too.
    """
    try:
        with path.open("rb") as stream:
            _check_complete(stream, path)
            # uproot receives a stream because it would parse a colon in a file name as an object path or a URL.
            with uproot.open(stream, array_cache=None) as file:
                yield file
    except UserError:
        raise
    except Exception as error:  # noqa: BLE001 - each decompressor has its own exception types
        message = str(error).strip() or repr(error)
        cause = getattr(error, "strerror", None) or message.splitlines()[0]
        raise UserError(f"cannot read events from {path}: {cause}") from None


def extend_tree(file: Any, tree: str, branches: Mapping[str, Any]) -> None:
    """Append entries to a tree, and create the tree if it does not exist.

    Args:
        file: A writable uproot directory.
        tree: The name of the tree.
        branches: The values of each branch, by name. All have the same length, which may be 0.
    """
    if tree not in file:
        branch_types = {name: ak.type(ak.Array(values)).content for name, values in branches.items()}
        file.mktree(tree, branch_types)
    entry_count = len(next(iter(branches.values())))
    if entry_count:
        file[tree].extend(branches)


def _check_complete(stream: BinaryIO, path: Path) -> None:
    """Raise `UserError` unless `stream` is a ROOT file whose data end at the offset `fEND` in its header."""
    header = stream.read(_HEADER_BYTES)
    size = stream.seek(0, os.SEEK_END)
    if not _SIGNATURE.startswith(header[: len(_SIGNATURE)]):
        raise UserError(f"cannot read events from {path}: it is not a ROOT file")
    if size < _HEADER_BYTES:
        raise UserError(f"{path} is truncated: it has only {size} bytes; copy or write it again")
    format_version = int.from_bytes(header[4:8])
    offset_bytes = 8 if format_version >= _LARGE_FILE_VERSION else 4
    expected_size = int.from_bytes(header[12 : 12 + offset_bytes])
    if size < expected_size:
        raise UserError(f"{path} is truncated: it has {size:,} of {expected_size:,} bytes; copy or write it again")
    if _has_basket_at(stream, expected_size):
        raise UserError(
            f"{path} is truncated: the program that wrote it did not close it, so events are missing; "
            "write it again, or recover the saved events with ROOT's hadd"
        )


def _has_basket_at(stream: BinaryIO, offset: int) -> bool:
    """Return whether the key of a basket starts at `offset`. A deleted key has a negative size."""
    stream.seek(offset)
    key = stream.read(_BASKET_KEY_BYTES)
    object_size = int.from_bytes(key[:4], signed=True)
    return object_size > 0 and key.endswith(_BASKET_CLASS_NAME)
