"""Writing a campaign's journal: an append-only file with one JSON record on each line.

The only writer is the driver, the process that runs the campaign. It holds a file lock in the campaign's directory,
which the operating system releases when the process ends. A plain file is used since SQLite is not safe on NFS.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from io import FileIO
from pathlib import Path

from filelock import FileLock, Timeout

from sciglass_opt.core.console import log_message
from sciglass_opt.core.disk import DiskFullRetryPolicy
from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.core.files import write_bytes_atomically

from .history import History
from .journal_reader import JOURNAL_FILE_NAME, JournalReader
from .record_json import decode_record, encode_record
from .records import FORMAT_VERSION, Header, Record

DRIVER_LOCK_FILE_NAME = "driver.lock"
# `has_driver` holds the lock briefly, so a driver does not give up at its first attempt to acquire it.
_DRIVER_LOCK_TIMEOUT_S = 2
_PROBE_LOCK_TIMEOUT_S = 0.1
_DISK_FULL_RETRY_DELAY_S = 1


class Journal:
    """A journal that is open for appending, as `open_journal` yields it. `append` is thread-safe.

    Attributes:
        history: The state of the campaign after all records in the file.
        stop_event: Once it is set, `append` raises on a full disk and does not wait for free space.
        append_context: Returns a context manager for a record, which is entered around the append. It keeps the
            files that are derived from the journal consistent with it.
    """

    def __init__(self, file: FileIO, history: History) -> None:
        self.history = history
        self.stop_event = threading.Event()
        self.append_context: Callable[[Record], AbstractContextManager[object]] = lambda _record: nullcontext()
        self._file = file
        self._append_lock = threading.Lock()
        self._file_size = file.seek(0, os.SEEK_END)
        self._synced_size = self._file_size
        # The lines since the last successful `fsync`. After a failed write, they are here but not in the file.
        self._unsynced_lines = bytearray()

    def append(self, record: Record, sync: bool = True) -> None:
        """Add `record` to the file and to `history`. The line is written completely or not at all.

        On a full disk, the write is retried for up to an hour.

        Args:
            record: The record to add.
            sync: Whether to call `fsync`, after which this line and all earlier ones survive a power failure.

        Raises:
            ValidationError: `record` has a value that could not be read back. Nothing is written.
            OSError: The write failed.
            InfrastructureError: Another process has appended to the file.
        """
        line = encode_record(record)
        decoded_record = decode_record(line)
        with self._append_lock, self.append_context(decoded_record):
            self._write_line_with_retries(line, sync)
            self.history.add_record(decoded_record)

    def _write_line_with_retries(self, line: bytes, sync: bool) -> None:
        retry_policy = DiskFullRetryPolicy()
        while True:
            try:
                self._write_line(line, sync)
                return
            except OSError as error:
                if self.stop_event.is_set() or not retry_policy.should_retry(error):
                    raise
                if retry_policy.attempt_count == 1:
                    log_message(f"The disk of {self._file.name} is full; waiting up to an hour for free space")
                self.stop_event.wait(_DISK_FULL_RETRY_DELAY_S)

    def _write_line(self, line: bytes, sync: bool) -> None:
        """Append `line`. After an error, truncate the file to its synced size; the next call restores the lost lines.

        NFS reports a full disk only at `fsync`, and may by then have lost any line since the previous `fsync`.
        """
        if self._file.seek(0, os.SEEK_END) > self._file_size:
            raise InfrastructureError(
                f"another driver writes to {self._file.name}: its file system does not enforce locks across machines"
            )
        truncated_lines = bytes(self._unsynced_lines[self._file_size - self._synced_size :])
        remaining_bytes = truncated_lines + line
        try:
            while remaining_bytes:
                written_count = self._file.write(remaining_bytes)
                remaining_bytes = remaining_bytes[written_count:]
            if sync:
                os.fsync(self._file.fileno())
        except OSError:
            self._file.truncate(self._synced_size)
            self._file_size = self._synced_size
            raise
        self._unsynced_lines += line
        self._file_size = self._synced_size + len(self._unsynced_lines)
        if sync:
            self._synced_size = self._file_size
            self._unsynced_lines.clear()


@contextmanager
def open_journal(
    campaign_directory: Path, header: Header, should_resume: Callable[[History], bool] = lambda _history: True
) -> Iterator[Journal]:
    """Lock a campaign's directory, and yield its journal.

    An existing journal loses a truncated last line, and its format number is raised to that of this release.

    Args:
        campaign_directory: The directory, which is created if it does not exist.
        header: The first record, if a new journal is started.
        should_resume: Called with the contents of an existing journal. If it returns False, a new journal replaces it.

    Raises:
        UserError: Another driver holds the lock, or the existing journal is corrupt.
    """
    campaign_directory.mkdir(parents=True, exist_ok=True)
    try:
        acquired_lock = FileLock(campaign_directory / DRIVER_LOCK_FILE_NAME).acquire(_DRIVER_LOCK_TIMEOUT_S)
    except Timeout:
        raise UserError(f"another driver is running the campaign in {campaign_directory}") from None
    with acquired_lock:
        path = campaign_directory / JOURNAL_FILE_NAME
        reader = JournalReader(campaign_directory)
        history = reader.read_to_end()
        if history is None or not should_resume(history):
            history = History(header)
            _replace_journal(path, header, record_lines=b"")
        else:
            os.truncate(path, reader.valid_byte_count)
            if history.header.format_version < FORMAT_VERSION:
                history.header = replace(history.header, format_version=FORMAT_VERSION)
                _, _, record_lines = path.read_bytes().partition(b"\n")
                _replace_journal(path, history.header, record_lines)
        with FileIO(path, "a") as file:
            yield Journal(file, history)


def has_driver(campaign_directory: Path) -> bool:
    """Return whether a driver holds the lock of `campaign_directory`. False if a read-only directory hides that."""
    lock_path = campaign_directory / DRIVER_LOCK_FILE_NAME
    if not lock_path.exists():
        return False
    with suppress(OSError):
        try:
            with FileLock(lock_path, timeout=_PROBE_LOCK_TIMEOUT_S):
                pass
        except Timeout:
            return True
    return False


def _replace_journal(path: Path, header: Header, record_lines: bytes) -> None:
    """Replace the file atomically, and sync its directory so that the new file survives a power failure."""
    write_bytes_atomically(path, encode_record(header) + record_lines)
    directory_descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory_descriptor)
    finally:
        os.close(directory_descriptor)
