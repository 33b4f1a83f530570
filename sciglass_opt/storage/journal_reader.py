"""Reading a campaign's journal: a file with one JSON record on each line, of which the first is the header.

A reader takes no lock, so the campaign's driver process may be appending to the file at the same time.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sciglass_opt.core.errors import UserError

from .history import History
from .record_json import decode_record
from .records import FORMAT_VERSION, Header, Record

JOURNAL_FILE_NAME = "journal.jsonl"


class JournalReader:
    """Reads a journal incrementally, and accumulates its records in `history`.

    Attributes:
        history: The state after all lines that were read. None until the header is read.
        valid_byte_count: The total length of those lines, which is the offset of the next read.
    """

    def __init__(self, campaign_directory: Path) -> None:
        self._path = campaign_directory / JOURNAL_FILE_NAME
        self.history: History | None = None
        self.valid_byte_count = 0
        self._line_count = 0

    def read_new_records(self) -> Iterator[Record]:
        """Add the lines since the previous call to `history`, and yield their records, except for the header.

        An incomplete or unreadable last line is skipped: it is still being written, or a crash has truncated it.

        Raises:
            UserError: The header is invalid, or a line before the last is corrupt, which no crash can cause.
        """
        if not self._path.is_file():
            return
        # On NFS, the lines that another machine has appended are visible only after the file is opened again.
        with self._path.open("rb") as file:
            file.seek(self.valid_byte_count)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                record = None
                if self.history is None:
                    self.history = History(_decode_header(line, self._path))
                elif line.strip():
                    try:
                        record = decode_record(line)
                    except ValidationError:
                        is_last_line = not file.read(1)
                        if is_last_line:
                            return
                        raise UserError(
                            f"line {self._line_count + 1} of {self._path} is corrupt; restore or delete that line"
                        ) from None
                self.valid_byte_count += len(line)
                self._line_count += 1
                if record:
                    self.history.add_record(record)
                    yield record

    def read_to_end(self) -> History | None:
        """Read all new lines as `read_new_records` does, and return `history`, which is None without a journal."""
        for _ in self.read_new_records():
            pass
        return self.history


def read_header(campaign_directory: Path) -> Header | None:
    """Return the first record of the journal in `campaign_directory`, or None if there is no complete first line.

    Raises:
        UserError: The line is not a header, or has a newer format than this release reads.
    """
    path = campaign_directory / JOURNAL_FILE_NAME
    if not path.is_file():
        return None
    with path.open("rb") as file:
        line = file.readline()
    return _decode_header(line, path) if line.endswith(b"\n") else None


def read_history(campaign_directory: Path) -> History:
    """Return the state of the campaign in `campaign_directory`. Raise `UserError` if it has no valid journal."""
    history = JournalReader(campaign_directory).read_to_end()
    if history is None:
        raise UserError(f"there is no campaign in {campaign_directory}")
    return history


def _decode_header(line: bytes, journal_path: Path) -> Header:
    try:
        format_version = json.loads(line)["format"]
        if format_version in range(1, FORMAT_VERSION + 1):
            return TypeAdapter(Header).validate_json(line)
    except ValueError, KeyError, TypeError:
        raise UserError(f"{journal_path} does not start with the header of a campaign's journal") from None
    raise UserError(
        f"{journal_path} has format {format_version}, and this version reads up to format {FORMAT_VERSION}; "
        "upgrade sciglass-opt"
    )
