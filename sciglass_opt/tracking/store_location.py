"""Keeping the SQLite database of an MLflow store off network storage, where its locks and its cache are unreliable.

For a campaign on network storage, MLflow uses a *working copy* of the database in a local scratch directory. That copy
is saved to the campaign's directory periodically and at the end.
"""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil

from sciglass_opt.core.console import log_message
from sciglass_opt.core.files import read_mtime_ns, write_bytes_atomically
from sciglass_opt.core.scratch import open_scratch_directory

from .local_store import LocalStore

_LOCAL_FILE_SYSTEMS = {"apfs", "bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_MIN_SAVE_INTERVAL_S = 2.0
# The interval grows with the database, so that saving takes at most this fraction of the time.
_MAX_SAVE_TIME_FRACTION = 0.02


def is_on_local_file_system(directory: Path) -> bool:
    """Return whether `directory` is on a type of file system that only this machine can mount."""
    types_by_mount_point = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    directory = directory.resolve()
    for ancestor in (directory, *directory.parents):
        if ancestor in types_by_mount_point:
            return types_by_mount_point[ancestor] in _LOCAL_FILE_SYSTEMS
    return False


@contextmanager
def open_local_store(campaign_directory: Path) -> Iterator[LocalStore]:
    """Yield the store of the absolute path `campaign_directory`, with its database on a local, writable disk.

    On network storage, the store is locked and a working copy of its database is used. If the store cannot be locked,
    because it is in use or read-only, a temporary copy is used and changes to it are discarded.
    """
    original = LocalStore(campaign_directory)
    if os.access(campaign_directory, os.W_OK) and is_on_local_file_system(campaign_directory):
        yield original
        return
    with open_scratch_directory() as scratch, ExitStack() as stack:
        try:
            stack.enter_context(original.create_lock())
        except OSError:  # `filelock.Timeout` is a subclass.
            log_message(
                f"The MLflow store {original.directory} is in use or read-only, so your notes will not be saved"
            )
            store = LocalStore(scratch.path / campaign_directory.name)
            store.directory.mkdir(parents=True)
            with suppress(OSError):
                _copy_files([*original.list_database_files(), original.page_path], store.directory)
        else:
            store = LocalStore(campaign_directory, working_directory=scratch.path)
            _copy_files(original.list_database_files(), scratch.path)
            stack.enter_context(_save_periodically(store, original))
        yield store


def _copy_files(paths: Iterable[Path], directory: Path) -> None:
    for path in paths:
        shutil.copyfile(path, directory / path.name)


@contextmanager
def _save_periodically(working_copy: LocalStore, original: LocalStore) -> Iterator[None]:
    """Save the database at the end of the block, and before that whenever it has changed, in case of SIGKILL."""
    stop_event = threading.Event()

    def run_save_loop() -> None:
        saved_mtime_ns = None
        interval_s = _MIN_SAVE_INTERVAL_S
        while not stop_event.wait(interval_s):
            start_time = time.monotonic()
            mtime_ns = read_mtime_ns(working_copy.database_path)
            with suppress(OSError, sqlite3.DatabaseError):  # The next iteration retries.
                if mtime_ns != saved_mtime_ns and working_copy.is_ready:
                    _save_database(working_copy, original)
                    saved_mtime_ns = mtime_ns
            duration_s = time.monotonic() - start_time
            interval_s = max(_MIN_SAVE_INTERVAL_S, duration_s / _MAX_SAVE_TIME_FRACTION)

    thread = threading.Thread(target=run_save_loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
        if working_copy.is_ready:
            _save_database(working_copy, original)


def _save_database(working_copy: LocalStore, original: LocalStore) -> None:
    # Unlike a file copy, this rolls back an interrupted transaction and waits for a running one.
    with closing(sqlite3.connect(working_copy.database_path)) as database:
        database.execute("BEGIN IMMEDIATE")
        content = database.serialize()
    original.delete_rollback_journals()
    write_bytes_atomically(original.database_path, content)
