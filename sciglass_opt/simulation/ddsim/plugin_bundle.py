"""The user's DD4hep plugin libraries, in a form that a task carries to a worker, and their installation there.

A bundle contains the libraries themselves, so a worker needs neither a compiler nor the driver's cache. Each process
writes them to a scratch directory of its own. DD4hep finds plugins through the `.components` files in the directories
of `LD_LIBRARY_PATH`.
"""

import atexit
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from sciglass_opt.core.scratch import open_scratch_directory
from sciglass_opt.execution.source_files import SourceFile

type PluginFiles = Mapping[str, bytes | str | SourceFile]
"""By file name: the file's content, the name of the file that it is a link to, or a file that is too large to copy."""

# Runs the command "$@" with the directory "$0" first on the library search path.
_SEARCH_SCRIPT = 'LD_LIBRARY_PATH="$0${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" exec "$@"'

_installed_directories: dict[tuple[str, Path | None], Path] = {}
"""The directory of each bundle that this process has installed, by its digest and the parent directory."""
_install_lock = threading.Lock()
_scratch_directories = ExitStack()
atexit.register(_scratch_directories.close)


@dataclass(frozen=True)
class PluginBundle:
    """The result of building `evaluator.plugins`.

    Attributes:
        digest: A hash of the sources and of the built libraries that the user has supplied. It depends on no path.
        variables: The names and values of the environment variables that the plugins' settings define.
        files: The libraries, and their `.components` file.
        declared_names: The factories that the sources declare, including those that were not built.
    """

    digest: str
    variables: tuple[tuple[str, str], ...]
    files: PluginFiles = field(compare=False, repr=False)
    declared_names: tuple[str, ...] = field(compare=False, repr=False)

    def get_command_prefix(self, scratch_parent: Path | None) -> list[str]:
        """Return the arguments that make a command find the plugins. They are valid only while this process runs.

        Args:
            scratch_parent: The directory in which the libraries get a scratch directory. Default: `$TMPDIR`.

        Raises:
            UserError: A library that was too large to copy is missing on this machine, or has changed.
        """
        for content in self.files.values():
            if isinstance(content, SourceFile):
                content.check_unchanged()
        with _install_lock:
            directory = _installed_directories.get((self.digest, scratch_parent))
            if directory is None or not all((directory / name).exists() for name in self.files):
                directory = _scratch_directories.enter_context(open_scratch_directory(scratch_parent)).path
                write_plugin_files(self.files, directory)
                _installed_directories[self.digest, scratch_parent] = directory
        assignments = [f"{name}={value}" for name, value in self.variables]
        return ["env", *assignments, *get_search_command(directory)]


def write_plugin_files(files: PluginFiles, directory: Path) -> None:
    """Create each of `files` in `directory`, as a regular file or as a symbolic link."""
    for name, content in files.items():
        if isinstance(content, bytes):
            (directory / name).write_bytes(content)
        else:
            (directory / name).symlink_to(content.path if isinstance(content, SourceFile) else content)


def get_search_command(directory: Path) -> list[str]:
    """Return the arguments to prepend to a command, so that it finds the libraries and plugins in `directory`."""
    return ["sh", "-c", _SEARCH_SCRIPT, str(directory)]
