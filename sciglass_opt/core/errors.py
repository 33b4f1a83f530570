"""The exceptions that the command line reports with a message instead of a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """Invalid input from the user, such as a setting, a file or a function. A retry cannot succeed."""


class SourceChangedError(UserError):
    """One of the user's input files was edited during a run. It stops the campaign, and is not the design's fault."""


class InfrastructureError(RuntimeError):
    """A worker, a subprocess or a file system failed. It is not the design's fault, and is never scored or cached."""


class ProcessKilledError(InfrastructureError):
    """A signal ended a subprocess, as it does when a node runs out of memory or a batch job ends."""


@contextmanager
def prefix_errors(key: str) -> Iterator[None]:
    """Put `key`, usually that of a setting, before the message of a `UserError` that the block raises."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{key}: {error}") from None
