"""Execute the user's ddsim steering file, and describe its exceptions.

The `steering` entry of a job locates the file. It is the result of
`sciglass_opt.simulation.steering_file.SteeringFile.create_job_entry`.
"""

from __future__ import annotations

import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from unittest.mock import patch

from . import DIRECTORY_PREFIX

_MAX_MESSAGE_LENGTH = 1000
_MAX_LOG_RECORD_COUNT = 100


class SteeringError(Exception):
    """Raised when the steering file fails, or ddsim cannot apply it. The message is complete."""


class _RunRequested(BaseException):
    """Ends a script at its call of `SIM.run()`. It is no `Exception`, so that the script does not handle it."""


def execute_steering_file(simulation: Any, steering: dict[str, Any]) -> Any:
    """Execute the user's file, and return the configuration object that it has created or modified.

    Unlike ddsim, this uses one namespace for globals and locals, so the file's functions can use its imports.

    Args:
        simulation: ddsim's configuration object, which the file sees as `SIM`.
        steering: The `steering` entry of the job.
    """
    simulation_class = type(simulation)
    directory = Path(steering["directory"]).absolute()
    path = directory / steering["file_name"]
    _link_files(directory)
    sys.path.insert(0, str(directory))
    module_name = "__main__" if steering["is_script"] else "__steering__"
    namespace = {"SIM": simulation, "__name__": module_name, "__file__": str(path)}

    def stop_script(configured_simulation: Any) -> None:
        raise _RunRequested(configured_simulation)

    ignore_options = patch.object(simulation_class, "parseOptions", lambda *_, **__: None)
    with _isolate_script(path), ignore_options, patch.object(simulation_class, "run", stop_script):
        try:
            exec(compile(path.read_bytes(), str(path), "exec"), namespace)  # noqa: S102
        except _RunRequested as request:
            return request.args[0]
    created = [value for value in namespace.values() if isinstance(value, simulation_class) and value is not simulation]
    return created[-1] if created else simulation


@contextmanager
def convert_errors() -> Iterator[None]:
    """Raise an exception of the block, or its exit, as a `SteeringError` with ddsim's messages and the user's line."""
    handler = BufferingHandler(_MAX_LOG_RECORD_COUNT)
    handler.setLevel(logging.ERROR)
    logging.getLogger("DDSim").addHandler(handler)
    try:
        yield
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
        logged_messages = [record.getMessage() for record in handler.buffer]
        message = _describe_user_exception(error) or " ".join(logged_messages) or _describe_exception(error)
        raise SteeringError(" ".join(message.split())[:_MAX_MESSAGE_LENGTH]) from None


def _link_files(directory: Path) -> None:
    """Link the files in `directory` into the working directory, where Geant4 resolves the user's relative paths."""
    for path in Path().iterdir():
        if path.is_symlink() and path.readlink().parent.name.startswith(DIRECTORY_PREFIX):
            path.unlink()
    for path in directory.iterdir():
        if not Path(path.name).exists():
            Path(path.name).symlink_to(path)


@contextmanager
def _isolate_script(path: Path) -> Iterator[None]:
    """Hide ddsim's arguments and this package, whose name a user's module may have, and keep the working directory."""
    working_directory = Path.cwd()
    own_modules = {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] == __package__}
    try:
        with patch.object(sys, "argv", [str(path)]):
            yield
    finally:
        sys.modules.update(own_modules)
        os.chdir(working_directory)


def _describe_user_exception(error: BaseException | None) -> str:
    """Describe the first exception in the chain of `error` that passed through the user's files, or return ""."""
    while error is not None:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if DIRECTORY_PREFIX in frame.filename]
        if frames:
            return f"line {frames[-1].lineno} of {Path(frames[-1].filename).name} raised {_describe_exception(error)}"
        error = error.__context__
    return ""


def _describe_exception(error: BaseException) -> str:
    if isinstance(error, SteeringError):
        return str(error)
    description = f"{type(error).__name__}: {error}"
    if isinstance(error, (FileNotFoundError, ModuleNotFoundError)):
        description += ". If it is in the steering file's directory, list it in evaluator.depends_on"
    return description
