"""Detecting a full disk. Work that fails because of one is retried until space is freed, and is no failure."""

import errno
import os
import shutil
import time
from pathlib import Path

NO_SPACE_MESSAGE = os.strerror(errno.ENOSPC)
_DISK_FULL_MESSAGES = (NO_SPACE_MESSAGE, os.strerror(errno.EDQUOT))
_MIN_FREE_BYTES = 10**5


def is_disk_full(directory: Path) -> bool:
    """Return whether the file system of `directory` has less than 100 kB free."""
    return shutil.disk_usage(directory).free < _MIN_FREE_BYTES


class DiskFullRetryPolicy:
    """Decides whether to retry one operation: for `timeout_s` seconds from its first disk-full error.

    Attributes:
        attempt_count: The number of disk-full errors so far.
    """

    def __init__(self, timeout_s: float = 3600) -> None:
        self.attempt_count = 0
        self._timeout_s = timeout_s
        self._deadline: float | None = None

    def should_retry(self, error: BaseException) -> bool:
        """Return whether `error` reports a full disk or an exceeded quota, and the timeout has not expired."""
        # The error of a subprocess has no errno, so only its text can be matched.
        if not any(message in str(error) for message in _DISK_FULL_MESSAGES):
            return False
        self.attempt_count += 1
        if self._deadline is None:
            self._deadline = time.monotonic() + self._timeout_s
        return time.monotonic() <= self._deadline
