"""Cache the results of slow build steps, so that each runs once even if several campaigns start at the same time."""

from collections.abc import Callable
from contextlib import ExitStack, suppress

from filelock import FileLock, Timeout

from sciglass_opt.core.console import log_message
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import hash_json

_VERSION = 1
"""Part of every cache key. Increment it when a change to this package changes a cached result."""


def compute_build_key(*inputs: object) -> str:
    """Return the cache key of the build step that `inputs`, which are JSON data, determine."""
    return hash_json(["plugins", _VERSION, *inputs])


def get_or_build[T](cache: Cache, key: str, run_build: Callable[[], T]) -> T:
    """Return the value of `key` in `cache`, or else that of `run_build`. Wait if another process is building it."""
    with ExitStack() as resources:
        # If the cache is not writable, no other process can use this one's result, so no lock is needed.
        with suppress(OSError):
            if cache.enabled:
                lock = FileLock(f"{cache.open_store().location}/{key}.lock", mode=0o660)
                try:
                    resources.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    log_message("Waiting for another process that is building the same plugins")
                    resources.enter_context(lock.acquire())
        value, _ = cache.get_or_compute(key, run_build)
    return value
