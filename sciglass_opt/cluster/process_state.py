"""Protection of the calling process from a task that runs in it, where a worker would use a separate process."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from weakref import WeakValueDictionary

from cloudpickle import cloudpickle

_SIGNALS = tuple(signal.Signals)
_task_classes_by_id: WeakValueDictionary[str, type] = WeakValueDictionary()
"""The classes that tasks have unpickled, by the IDs that cloudpickle gave to the originals."""


@contextmanager
def protect_process_state() -> Iterator[None]:
    """Restore the working directory and the signal handlers after the block, and keep the caller's classes intact."""
    with chdir(os.curdir), _restore_signal_handlers(), _unpickle_classes_as_copies():
        yield


@contextmanager
def _restore_signal_handlers() -> Iterator[None]:
    """Reinstall each signal handler that the block replaces. Only the main thread can install one."""
    handlers = {signal_number: signal.getsignal(signal_number) for signal_number in _SIGNALS}
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for signal_number, handler in handlers.items():
                # None stands for a handler that was installed outside Python, which cannot be reinstalled.
                if handler is not None and signal.getsignal(signal_number) != handler:
                    signal.signal(signal_number, handler)


@contextmanager
def _unpickle_classes_as_copies() -> Iterator[None]:
    """Make cloudpickle create a copy of each class of a script or notebook, as it does in another process.

    In the process that pickled such a class, cloudpickle reuses the original and overwrites its methods with unpickled
    ones. Those see a snapshot of the global variables, and would ignore every later change of the user's.
    """
    original_classes_by_id = cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
    cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID = _task_classes_by_id
    try:
        yield
    finally:
        cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID = original_classes_by_id
