"""One reconstruction stage: check its command before a campaign starts, and run it on the file of one chunk."""

import os
import shlex
import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sciglass_opt.compact.geometry.documents import DdsimFiles
from sciglass_opt.core.errors import InfrastructureError, ProcessKilledError, UserError
from sciglass_opt.core.scratch import ScratchDirectory, open_scratch_directory
from sciglass_opt.evaluation import Design
from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.execution.tasks import hash_json
from sciglass_opt.simulation.chunks import Chunk
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.geometry import MAIN_FILE_NAME

from .command_line import PLACEHOLDER_PATTERN, CommandLine, split_token
from .files import count_file_events, read_stage_file
from .settings import StageSettings

_PLACEHOLDER_NAMES = ("input", "output", "compact", "seed", "event_count", "directory")
_SCRIPT_SUFFIXES = (".py", ".sh", ".C", ".cxx")

type InputWriter = Callable[[Path], Path]
"""A function that writes a stage's input file to the directory that it receives, and returns the file's path."""


@dataclass(frozen=True)
class Stage:
    """A stage whose files have been hashed. It is picklable, so a task can carry it to a worker.

    Attributes:
        name: The name of its table in the campaign file.
        settings: That table.
        command: The wrapper, followed by the command.
        parameter_names: The parameters that `command` has placeholders for.
        dependency_files: The files of `settings.depends_on`.
        launcher: The ddsim installation, which supplies the scratch directory and the environment for `in_runtime`.
    """

    name: str
    settings: StageSettings
    command: CommandLine
    parameter_names: Sequence[str]
    dependency_files: Sequence[SourceFile]
    launcher: Launcher

    @classmethod
    def from_settings(
        cls, name: str, settings: StageSettings, directory: Path, parameter_names: Collection[str], launcher: Launcher
    ) -> Self:
        """Return the stage `name`, with its files hashed.

        Args:
            name: The name of the stage's table.
            settings: That table.
            directory: Where relative paths start.
            parameter_names: The parameters that may be placeholders.
            launcher: The ddsim installation.

        Raises:
            UserError: A placeholder is unknown or ambiguous, or a program, a script or a dependency does not exist.
        """
        command = CommandLine.from_text(f"{settings.wrapper} {settings.command}".strip(), directory)
        placeholders = command.match_placeholders({*_PLACEHOLDER_NAMES, *parameter_names})
        used_names = [parameter_name for parameter_name in parameter_names if parameter_name in placeholders]
        for parameter_name in used_names:
            if parameter_name in _PLACEHOLDER_NAMES:
                raise UserError(f"{{{parameter_name}}} is both a placeholder and a parameter; rename the parameter")
        _check_scripts_exist(command, shlex.split(settings.command)[1:], directory)
        if settings.in_runtime:
            launcher.get_command_prefix()  # It raises UserError if the user's own ddsim command has none.
        else:
            _check_program_exists(command)
        dependency_files = [SourceFile.from_path(directory / Path(path).expanduser()) for path in settings.depends_on]
        return cls(name, settings, command, used_names, dependency_files, launcher)

    @property
    def digest(self) -> str:
        """A hash of the stage's settings and of the contents of its files."""
        source_files = (*self.command.files_by_token.values(), *self.dependency_files)
        file_digests = [source_file.digest for source_file in source_files]
        versions = self.launcher.versions() if self.settings.in_runtime else {}
        return hash_json([self.settings.model_dump(exclude_defaults=True), self.command.digest, file_digests, versions])

    def process_chunk(self, design: Design, chunk: Chunk[Any], files: DdsimFiles, write_input: InputWriter) -> bytes:
        """Run the command in a scratch directory, and return the content of its output file.

        Args:
            design: The values of `parameter_names`.
            chunk: The chunk, which supplies the seed and the number of events.
            files: The compact files of the design.
            write_input: Writes the input file.

        Raises:
            InfrastructureError: The command was killed by a signal.
            UserError: It fails otherwise, exceeds its timeout, or writes no complete output file.
            SourceChangedError: One of its files has been edited since the run began.
        """
        with open_scratch_directory(self.launcher.settings.scratch_dir) as scratch:
            output_path = scratch.path / f"output{self.settings.output_suffix}"
            seed, _ = chunk.create_random_state()
            values = {
                **design,
                "input": write_input(scratch.path),
                "output": output_path,
                "compact": _write_compact_files(files, scratch.path / "compact"),
                "seed": seed,
                "event_count": chunk.event_count,
                "directory": scratch.path,
            }
            argv = self.command.expand_tokens(values)
            prefix = self.launcher.get_command_prefix() if self.settings.in_runtime else ()
            try:
                scratch.run_command(self._label, [*prefix, *argv], self.settings.timeout_s)
                self._check_output(scratch, output_path, chunk.event_count)
            except ProcessKilledError:
                raise
            except InfrastructureError as error:
                raise UserError(str(error)) from None
            finally:
                self._check_unchanged()
            return read_stage_file(output_path, self._label)

    @property
    def _label(self) -> str:
        return f"the stage {self.name}"

    def _check_unchanged(self) -> None:
        self.command.check_unchanged()
        for source_file in self.dependency_files:
            source_file.check_unchanged()

    def _check_output(self, scratch: ScratchDirectory, path: Path, expected_count: int) -> None:
        """Raise an error with the log in `scratch` unless `path` is a complete file with `expected_count` events."""
        if not path.is_file():
            raise scratch.create_error(f"{self._label} exited without writing the file {{output}} ({path.name})")
        try:
            event_count = count_file_events(path)
        except UserError as error:
            raise scratch.create_error(f"{self._label} wrote no valid ROOT file (see output_suffix): {error}") from None
        if event_count not in (None, expected_count) and not self.settings.filters_events:
            raise scratch.create_error(
                f"{self._label} wrote {event_count} of {expected_count} events; if that is intended, set "
                f"evaluator.stages.{self.name}.filters_events = true"
            )


def _write_compact_files(files: DdsimFiles, directory: Path) -> Path:
    """Write `files` to the new `directory`, and return the path of the top-level file."""
    directory.mkdir()
    for name, text in files.items():
        (directory / name).write_text(text, encoding="utf-8")
    return directory / MAIN_FILE_NAME


def _check_program_exists(command: CommandLine) -> None:
    program = command.argv[0]
    if program in command.files_by_token:
        path = command.files_by_token[program].path
        if not os.access(path, os.X_OK):
            raise UserError(f"{path} is not executable; run `chmod +x` on it, or put its interpreter before it")
    elif not (PLACEHOLDER_PATTERN.search(program) or shutil.which(program)):
        raise UserError(
            f"there is no program {program}; specify its path, a wrapper that provides it, or in_runtime = true"
        )


def _check_scripts_exist(command: CommandLine, arguments: Sequence[str], directory: Path) -> None:
    """Reject the relative path of a missing script. An absolute one may exist only inside a container."""
    for token in arguments:
        _, file_name, _ = split_token(token)
        is_script = file_name.endswith(_SCRIPT_SUFFIXES) and not any(map(file_name.__contains__, " {="))
        is_found = token in command.files_by_token or Path(file_name).is_absolute() or shutil.which(file_name)
        if is_script and not is_found:
            raise UserError(f"there is no file {directory / file_name}")
