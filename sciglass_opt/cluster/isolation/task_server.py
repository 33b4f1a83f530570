"""The main loop of a task process: a child process that runs the tasks of one Dask worker, one at a time.

For each task it receives the pickled task with the number of its inputs, and then each pickled input. It replies with
one or more `TaskStarted` messages and one `TaskFinished` message.
"""

import faulthandler
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from sciglass_opt.cluster.attempts import TaskAttempt
from sciglass_opt.core.redaction import redact_secrets
from sciglass_opt.core.scratch import timeout_listeners
from sciglass_opt.declarative.user_pickling import enable_multiprocessing

from .descendants import reap_children
from .messages import TaskFinished, TaskStarted


def serve_tasks(request_fd: int, control_fd: int) -> None:
    """Answer the requests on `request_fd` until its end of file. The traceback of a crash goes to `control_fd`."""
    faulthandler.enable(control_fd, all_threads=False, c_stack=False)
    enable_multiprocessing()
    connection = Connection(request_fd)
    send_lock = threading.Lock()
    # A task that calls os.fork() can return to this function in the child as well, which must send no message.
    server_pid = os.getpid()

    def send_message(message: TaskStarted | TaskFinished) -> None:
        if os.getpid() == server_pid:
            with send_lock:
                connection.send(message)

    timeout_listeners.append(lambda timeout_s: send_message(TaskStarted(timeout_s)))
    with connection, suppress(EOFError, ConnectionError):
        while os.getpid() == server_pid:
            send_message(_run_next_task(connection, send_message))


def _run_next_task(connection: Connection, send_message: Callable[[TaskStarted], None]) -> TaskFinished:
    payload, input_count = connection.recv()
    attempt = TaskAttempt(payload, [connection.recv_bytes() for _ in range(input_count)])
    traceback_text = ""
    outcome: bytes | Exception
    try:
        outcome = attempt.run_task(on_start=lambda: send_message(TaskStarted()))
    except BaseException as error:  # noqa: BLE001 - KeyboardInterrupt and SystemExit also fail only the task.
        outcome = attempt.convert_error(error)
        traceback_text = redact_secrets(traceback.format_exc())
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    return TaskFinished(outcome, traceback_text, has_children=reap_children())
