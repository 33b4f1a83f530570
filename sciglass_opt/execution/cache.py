"""The cache of task results: a joblib store on disk that many processes and campaigns share.

Each entry is a directory `DIR/v1/KEY[:2]/KEY`, where `KEY` is a hash of everything that determines the result. It holds
the compressed pickle `output.pkl`, and the file `hits`, which grows by one byte whenever the entry is read.

The store is that of `joblib.Memory`, with our own keys. The `Memory.cache` decorator is not used, because it deletes a
function's entries whenever the function's source changes, as it does after an upgrade.
"""

import logging
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import platformdirs
from pydantic import Field

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import Settings, UserPath

if TYPE_CHECKING:
    from joblib import Memory

_FORMAT_VERSION = "v1"
_PICKLE_FILE_NAME = "output.pkl"
_HITS_FILE_NAME = "hits"
_logger = logging.getLogger(__name__)


def _get_default_directory() -> Path:
    return Path(os.environ.get("SCIGLASS_OPT_CACHE") or platformdirs.user_cache_dir("sciglass-opt"))


@dataclass(frozen=True)
class CacheInfo:
    """The statistics of a cache, which `sciglass-opt cache info` prints.

    Attributes:
        dir: The cache directory.
        entries: The number of stored results.
        size_bytes: Their total size on disk.
        hits: The number of times that they were read.
    """

    dir: str
    entries: int
    size_bytes: int
    hits: int


class Cache(Settings):
    """The cache of simulated chunks and other task results."""

    dir: UserPath = Field(default_factory=_get_default_directory, validate_default=True)
    """The cache directory. Default: `$SCIGLASS_OPT_CACHE`, else `~/.cache/sciglass-opt`."""
    enabled: bool = True
    """Whether to read and write the cache."""
    shared: bool = False
    """Whether the directory's Unix group may read and write it. Anyone who can write an entry can run code as you."""
    _scope: str = ""

    @property
    def scope(self) -> str:
        """The ID of the campaign within which results of the user's code are reused. If empty, they are not cached."""
        return self._scope

    def with_scope(self, scope: str) -> Self:
        """Return a copy of this cache that has that `scope`."""
        scoped_cache = self.model_copy()
        scoped_cache._scope = scope
        return scoped_cache

    def get_or_compute[T](self, key: str, compute: Callable[[], T]) -> tuple[T, bool]:
        """Return the value stored under `key`, or else call `compute` and store its value.

        A corrupt entry is recomputed, and a failure to write is logged. Neither is an error.

        Returns:
            The value, and whether it was read from the cache.

        Raises:
            UserError: Other users can write to the cache, and `shared` is false.
        """
        if not self.enabled:
            return compute(), False
        entry_id = [key[:2], key]
        with suppress(OSError):
            backend = self.open_store().store_backend
            if backend.contains_item(entry_id):
                try:
                    return _read_entry(backend, entry_id), True
                except Exception as error:  # noqa: BLE001 - a corrupt pickle can raise anything.
                    _logger.warning("Cache entry %s is corrupt (%r) and will be recomputed", key, error)
        value = compute()
        try:
            self._write_entry(entry_id, value)
        except OSError as error:
            _logger.warning("A result could not be cached: %s", error)
        return value, False

    def get_info(self) -> CacheInfo:
        """Return the number of entries, their size and the number of hits."""
        entries = self._create_memory().store_backend.get_items()
        hits_paths = [Path(entry.path, _HITS_FILE_NAME) for entry in entries]
        hit_count = sum(path.stat().st_size for path in hits_paths if path.exists())
        size_bytes = sum(entry.size for entry in entries)
        return CacheInfo(str(self.dir), len(entries), size_bytes, hit_count)

    def prune_entries(self, max_bytes: int | None = None, unused_for: timedelta | None = None) -> None:
        """Delete the entries not read within `unused_for`, then the least recently used until `max_bytes` remain."""
        self._create_memory().reduce_size(bytes_limit=max_bytes, age_limit=unused_for)

    def open_store(self) -> Memory:
        """Create the store if it does not exist, check its permissions, and return it.

        Loading a pickle runs code, so only the owner may write to the store unless it is `shared`.

        Raises:
            UserError: Other users can write to the store, and `shared` is false.
        """
        memory = self._create_memory()
        store_directory = Path(memory.location)
        stat_result = store_directory.stat()
        if self.shared:
            if not stat_result.st_mode & stat.S_IWGRP:
                _grant_group_access([*store_directory.rglob("*"), store_directory])
        elif stat_result.st_uid != os.geteuid() or stat_result.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise UserError(
                f"other users can write to the cache in {store_directory}, and so run code as you. "
                "Set cache.dir to a directory of your own or, if you trust them, set cache.shared = true"
            )
        return memory

    def _create_memory(self) -> Memory:
        from joblib import Memory

        store_directory = self.dir / _FORMAT_VERSION
        store_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Memory(store_directory, compress=3, verbose=0)

    def _write_entry(self, entry_id: list[str], value: object) -> None:
        backend = self.open_store().store_backend
        backend.dump_item(entry_id, value, verbose=0)
        store_directory = Path(backend.location)
        entry_directory = store_directory.joinpath(*entry_id)
        if self.shared:
            pickle_path = entry_directory / _PICKLE_FILE_NAME
            _grant_group_access([store_directory, entry_directory.parent, entry_directory, pickle_path])
        else:
            # If the store was deleted a moment ago, joblib has re-created it with the umask's mode.
            store_directory.chmod(0o700)
        if not backend.contains_item(entry_id):
            # On a full disk, joblib only warns, and leaves its partial temporary file behind.
            backend.clear_item(entry_id)


def _read_entry(backend: Any, entry_id: list[str]) -> Any:
    """Unpickle an entry and record the hit."""
    entry_directory = Path(backend.location, *entry_id)
    try:
        value = backend.load_item(entry_id, verbose=0)
    except ImportError, AttributeError:
        from .moved_classes import load_with_moved_classes

        value = load_with_moved_classes(entry_directory / _PICKLE_FILE_NAME)
    _record_hit(entry_directory)
    return value


def _record_hit(entry_directory: Path) -> None:
    """Count a hit, and set the access time that pruning uses, which many file systems do not update."""
    with suppress(OSError):
        os.utime(entry_directory / _PICKLE_FILE_NAME)
        with (entry_directory / _HITS_FILE_NAME).open("ab") as hits_file:
            hits_file.write(b".")


def _grant_group_access(paths: Iterable[Path]) -> None:
    for path in paths:
        # The path may belong to another member of the group, or may just have been pruned.
        with suppress(OSError):
            path.chmod(0o2770 if path.is_dir() else 0o660)
