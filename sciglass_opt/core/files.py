"""Reading the user's input files with a size limit, checking output paths, and writing files atomically."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import UserError
from .redaction import redact_secrets

_TOML_LIMIT_MB = 1
_TAIL_LENGTH = 1500


def read_bytes(path: Path, limit_mb: int) -> bytes:
    """Return the content of `path`, or raise `UserError` if it is unreadable or larger than `limit_mb` megabytes."""
    max_byte_count = limit_mb * 10**6
    try:
        with path.open("rb") as stream:
            content = stream.read(max_byte_count + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > max_byte_count:
        raise UserError(f"{path} is larger than the limit of {limit_mb} MB")
    return content


def read_text(path: Path, limit_mb: int) -> str:
    """Return the UTF-8 text in `path`, without a byte order mark.

    Raises:
        UserError: The file is unreadable, larger than `limit_mb` megabytes, or not UTF-8.
    """
    try:
        return read_bytes(path, limit_mb).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Return the TOML table in `path`, or raise `UserError` if the file is unreadable, above 1 MB or invalid."""
    try:
        return tomllib.loads(read_text(path, _TOML_LIMIT_MB))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None


def read_log_tail(log_path: Path) -> str:
    """Return the last 1,500 characters of the log at `log_path`, with credentials redacted."""
    with log_path.open("rb") as stream:
        file_size = stream.seek(0, os.SEEK_END)
        # Redact more than is returned, because a credential that is cut in two would not be recognised.
        stream.seek(max(file_size - 10 * _TAIL_LENGTH, 0))
        text = stream.read().decode(errors="replace")
    return redact_secrets(text)[-_TAIL_LENGTH:].strip()


def read_mtime_ns(path: Path) -> int | None:
    """Return the modification time of `path` in nanoseconds, or None if it does not exist."""
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None


def check_writable(path: Path) -> None:
    """Raise `UserError` if `path` cannot be written, or is an existing TOML file or campaign journal.

    A command calls this before it starts long work.
    """
    if path.is_dir():
        raise UserError(f"cannot write {path}: it is a directory")
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"cannot write {path}: its directory does not exist or is not writable")
    target = path.resolve()
    is_protected = target.suffix.lower() == ".toml" or target.name == "journal.jsonl"
    if is_protected and target.is_file():
        raise UserError(f"the output would replace {target}; specify another file")


def check_distinct_paths(output: Path, *other_paths: Path | None) -> None:
    """Raise `UserError` if `output` is one of `other_paths`, also through a link or another spelling of the path.

    The paths need not exist. None is skipped.
    """
    target = output.resolve()
    for other_path in filter(None, other_paths):
        is_hard_link = target.exists() and other_path.exists() and target.samefile(other_path)
        if is_hard_link or target == other_path.resolve():
            raise UserError(f"the output would replace {other_path}; specify another file")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for the block to write, which replaces `path` if the block succeeds.

    Even after a crash, a reader of `path` gets either the old content or the complete new content.
    """
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield temporary_path
        with temporary_path.open("rb") as stream:
            os.fsync(stream.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes_atomically(path: Path, content: bytes) -> None:
    """Replace the file at `path` with `content`, so that a reader never sees a part of it."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
