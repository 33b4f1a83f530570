"""Run a user's program as a metric. It reads the events from files and prints its result as JSON.

Its command line has placeholders in braces. A sample's name stands for the files with its events, and a parameter's
name for the parameter's value.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import awkward as ak

from sciglass_opt.compact.stages.command_line import CommandLine
from sciglass_opt.compact.stages.files import write_hits_file
from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.core.files import read_text
from sciglass_opt.core.scratch import open_scratch_directory
from sciglass_opt.simulation import Ddsim

MAX_OUTPUT_SIZE_MB = 100
_STDOUT_FILE_NAME = "captured_stdout"
# This prefix separates the command's standard output from its log, and passes its arguments on unexpanded.
_REDIRECT_STDOUT_ARGV = ("sh", "-c", f'exec "$@" >{_STDOUT_FILE_NAME}', "sh")


@dataclass(frozen=True)
class ExternalCommand:
    """A command line that can be called like a user's Python function.

    Attributes:
        command_line: The command, with its placeholders unexpanded.
        ddsim: The settings that supply the scratch directory and the timeout.
    """

    command_line: CommandLine
    ddsim: Ddsim

    @classmethod
    def from_command_line(cls, text: str, directory: Path, ddsim: Ddsim) -> Self:
        """Split `text` into tokens, and hash the files that they name in `directory`. It runs with `ddsim`."""
        return cls(CommandLine.from_text(text, directory), ddsim)

    @property
    def label(self) -> str:
        """The command line, for messages."""
        return self.command_line.label

    @property
    def digest(self) -> str:
        """A hash of the command line and of the modules that its scripts import."""
        return self.command_line.digest

    def match_arguments(self, available_names: Collection[str]) -> list[str]:
        """Return those of `available_names` that are placeholders. Raise `UserError` for any other placeholder."""
        return self.command_line.match_placeholders(available_names)

    def __call__(self, arguments: Mapping[str, Any]) -> Any:
        """Run the command in a scratch directory, and return the JSON value that it prints last.

        Args:
            arguments: The value of each placeholder. An awkward array of events is passed as a ROOT file, and a list
                of paths as several arguments.

        Raises:
            UserError: The command fails, exceeds its timeout or prints no JSON.
            SourceChangedError: One of its files has been edited since the run began.
        """
        with open_scratch_directory(self.ddsim.scratch_dir) as scratch:
            substitutions = dict(arguments)
            for name, value in arguments.items():
                if isinstance(value, ak.Array):
                    substitutions[name] = scratch.path / f"{name}.root"
                    write_hits_file(value, substitutions[name])
            argv = self.command_line.expand_tokens(substitutions)
            try:
                scratch.run_command(self.label, [*_REDIRECT_STDOUT_ARGV, *argv], self.ddsim.timeout_s)
            except InfrastructureError as error:
                raise UserError(str(error)) from None
            self.command_line.check_unchanged()
            stdout_text = read_text(scratch.path / _STDOUT_FILE_NAME, MAX_OUTPUT_SIZE_MB)
        return self._parse_output(stdout_text.rstrip())

    def _parse_output(self, stdout_text: str) -> Any:
        """Parse the last line, or an indented JSON value from the last line that starts with a brace or a bracket."""
        is_indented = stdout_text.endswith(("\n}", "\n]"))
        line_starts = ("\n{", "\n[") if is_indented else ("\n",)
        start_index = max(map(stdout_text.rfind, line_starts)) + 1
        try:
            return json.loads(stdout_text[start_index:])
        except ValueError, RecursionError:
            raise UserError(f"the output of {self.label} should end with JSON, not {stdout_text[-200:]!r}") from None
