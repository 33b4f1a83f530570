"""Detecting edits to the user's input files, which determine results and which workers read from their original paths.

`Evaluator.prepare` returns a table of versions, which a campaign compares when it resumes. The key prefixes here give
entries of that table a special meaning.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sciglass_opt.core.errors import SourceChangedError, UserError

SOURCE_KEY_PREFIX = "source "
"""The key prefix of a version that is the digest of one of the user's files or functions."""
REVISION = "revision "
"""The key prefix of a version that stands for a bug fix which changes a campaign's values.

A stored campaign that lacks the key, or has another value for it, measures all its trials again when it resumes.
"""
EDITABLE_KEY_PREFIX = "editable "
"""The key prefix of the digest of an evaluator's table that the user may edit between runs. Its name follows.

A stored campaign that has another digest measures all its trials again, and reuses the cached results of the user's
code whose keys the edit has not changed.
"""
_DIGEST_LENGTH = 16


@dataclass(frozen=True)
class SourceFile:
    """An input file as it was when the run began.

    Attributes:
        path: The file's path.
        digest: The start of the SHA-256 digest of its content, for cache keys.
        signature: Its size and modification time. While these are unchanged, the content is not hashed again.
    """

    path: Path
    digest: str
    signature: tuple[int, int]

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Hash the file at `path`, or raise `UserError` if it is missing or unreadable."""
        try:
            if not path.is_file():
                raise UserError(f"there is no file {path}")
            with path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
            return cls(path, digest[:_DIGEST_LENGTH], _read_signature(path))
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None

    def check_unchanged(self) -> None:
        """Check that the content still has `digest`, so that a result of an edited file is not cached under it.

        Raises:
            SourceChangedError: The content has changed.
            UserError: The file is now missing or unreadable.
        """
        if self.path.is_file() and _read_signature(self.path) == self.signature:
            return
        if self.from_path(self.path).digest != self.digest:
            raise SourceChangedError(f"{self.path} has changed since this run began")


def _read_signature(path: Path) -> tuple[int, int]:
    stat_result = path.stat()
    return stat_result.st_size, stat_result.st_mtime_ns
