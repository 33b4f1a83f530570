"""Select an installation of ddsim, DD4hep's simulation program, and make it run a steering script.

The installation is either the user's own, specified as a command, or the runtime that sciglass-opt installs. A steering
script is a module of the package `steering`, which ddsim's own Python interpreter executes instead of a normal
simulation. The scripts are copied to a scratch directory, so the installation does not need sciglass-opt.
"""

import json
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.core.scratch import ScratchDirectory, open_scratch_directory
from sciglass_opt.core.settings import Settings, UserPath
from sciglass_opt.simulation.physics import Physics
from sciglass_opt.simulation.runtime.environment import VERSIONS, Runtime, get_default_directory

from .plugin_bundle import PluginBundle

JOB_FILE_NAME = "job.json"
"""The file in the scratch directory from which a steering script reads its input."""
RESULT_FILE_NAME = "result.json"
"""The file in the scratch directory to which a steering script writes the result of a query."""

_STEERING_DIRECTORY = Path(__file__).with_name("steering")
# ddsim executes its steering file with separate globals and locals, in which functions cannot call each other. This
# steering file therefore only imports the real script. `SIM` is ddsim's configuration object.
_STEERING_FILE_TEMPLATE = """\
import os, sys
os.chdir({directory!a})
sys.path.insert(0, "")
from steering.{script_name} import main
main(SIM)
"""


class Ddsim(Settings):
    """How ddsim, DD4hep's simulation program, is started."""

    command: str = Field(default_factory=lambda: os.environ.get("SCIGLASS_OPT_DDSIM", ""), validate_default=True)
    """The command that starts your own ddsim. Default: `$SCIGLASS_OPT_DDSIM`, else the ddsim of the DD4hep runtime."""
    runtime_dir: UserPath = Field(default_factory=get_default_directory, validate_default=True)
    """The DD4hep runtime's directory. Default: `$SCIGLASS_OPT_RUNTIME`, else `~/.local/share/sciglass-opt/runtime`."""
    scratch_dir: UserPath | None = None
    """The directory for ddsim's temporary files. Default: the worker's `$TMPDIR`."""
    timeout_s: float = Field(default=3600, gt=0)
    """The time limit for one chunk of events. A ddsim that exceeds it is killed, and the chunk is retried."""
    idle_timeout_s: float = Field(default=300, gt=0, le=10**6)
    """The time after which a ddsim process that has received no further chunk is stopped, to free its memory."""

    @field_validator("command")
    @classmethod
    def _resolve_program_path(cls, command: str) -> str:
        """Make a relative path to the program absolute, because ddsim starts in a scratch directory."""
        argv = shlex.split(command)
        if argv and os.sep in argv[0]:
            argv[0] = str(Path(argv[0]).expanduser().absolute())
        return shlex.join(argv)

    def launcher(self, physics: Physics | None = None) -> Launcher:
        """Return the launcher of the selected ddsim. If `command` is empty, first install the runtime if necessary.

        Args:
            physics: The physics settings, which decide whether the runtime needs the high-precision neutron data.

        Raises:
            UserError: `runtime_dir` cannot be created or written to.
            InfrastructureError: The installation of the runtime fails.
        """
        if self.command:
            return Launcher(self, tuple(shlex.split(self.command)))
        runtime = Runtime(self.runtime_dir, has_neutron_data=physics is not None and physics.needs_neutron_data)
        runtime.ensure_installed()
        return Launcher(self, (*runtime.get_command_prefix(), "ddsim"))


@dataclass(frozen=True)
class Launcher:
    """A ddsim installation that is ready to start. It is picklable, so a task can carry it to a worker.

    Attributes:
        settings: The settings from which the launcher was created.
        plain_command: The arguments that start ddsim, without the plugins.
        plugins: The user's plugin libraries, if there are any.
    """

    settings: Ddsim
    plain_command: tuple[str, ...]
    plugins: PluginBundle | None = None

    @property
    def command(self) -> tuple[str, ...]:
        """The arguments that start ddsim with the plugins. Like `get_command_prefix`, a task reads it on its worker."""
        return (*self.get_command_prefix(), self.plain_command[-1]) if self.plugins else self.plain_command

    def versions(self) -> dict[str, str]:
        """Return the versions of DD4hep and Geant4, under the keys `dd4hep` and `geant4`.

        Raises:
            UserError: The user's own ddsim, which is queried once per process, does not run.
        """
        if self.settings.command:
            return _query_installation(self.settings)["versions"]
        return dict(VERSIONS)

    def get_environment(self) -> dict[str, str]:
        """Return the variables for `${NAME}` in a compact file: this process's, and those that ddsim's command adds."""
        if not self.settings.command:
            runtime_prefix = self.plain_command[-2]
            return dict(os.environ) | {"DD4hepINSTALL": runtime_prefix}
        ddsim_environment = _query_installation(self.settings)["environment"]
        environment = ddsim_environment | dict(os.environ)
        # conda's DD4hep package, for one, sets the variable to a directory that lacks DD4hep's XML files.
        if "DD4hepINSTALL" in ddsim_environment and not Path(environment["DD4hepINSTALL"], "DDDetectors").is_dir():
            environment["DD4hepINSTALL"] = ddsim_environment["DD4hepINSTALL"]
        return environment

    def get_command_prefix(self) -> tuple[str, ...]:
        """Return the arguments to prepend to another command to run it in ddsim's environment, with the plugins.

        The plugins are installed for the calling process, so a task must call this on its worker.

        Raises:
            UserError: The last argument of the user's command is not `ddsim`.
        """
        if Path(self.plain_command[-1]).name != "ddsim":
            raise UserError(
                f"cannot run other programs through the ddsim command `{self.settings.command}`: it must end in ddsim"
            )
        plugin_prefix = self.plugins.get_command_prefix(self.settings.scratch_dir) if self.plugins else []
        return (*self.plain_command[:-1], *plugin_prefix)

    @contextmanager
    def stage_script(self, script_name: str) -> Iterator[tuple[ScratchDirectory, list[str]]]:
        """Yield a scratch directory with the steering scripts, and the command that makes ddsim run `script_name`."""
        with open_scratch_directory(self.settings.scratch_dir) as scratch:
            ignore_bytecode = shutil.ignore_patterns("__pycache__")
            shutil.copytree(_STEERING_DIRECTORY, scratch.path / "steering", ignore=ignore_bytecode)
            # After a crash, the log must end with the error message and not with a debugger's stack trace.
            (scratch.path / ".rootrc").write_text("Root.Stacktrace: no\n", encoding="utf-8")
            steering_file = scratch.path / "start.py"
            steering_code = _STEERING_FILE_TEMPLATE.format(directory=str(scratch.path), script_name=script_name)
            steering_file.write_text(steering_code, encoding="utf-8")
            yield scratch, [*self.command, "--steeringFile", str(steering_file)]

    def run_query(self, script_name: str, job: Mapping[str, Any]) -> Any:
        """Run the steering script `script_name` on the input `job` in a new ddsim, and return its JSON result.

        Raises:
            InfrastructureError: ddsim fails, exceeds its timeout, or writes no result.
        """
        with self.stage_script(script_name) as (scratch, command):
            (scratch.path / JOB_FILE_NAME).write_text(json.dumps(job), encoding="utf-8")
            scratch.run_command("ddsim", command, self.settings.timeout_s)
            result_path = scratch.path / RESULT_FILE_NAME
            if not result_path.exists():
                raise scratch.create_error(f"ddsim exited without writing {RESULT_FILE_NAME}")
            return json.loads(result_path.read_text())


@cache
def _query_installation(settings: Ddsim) -> dict[str, dict[str, str]]:
    """Return the `versions` and the `environment` of a user's ddsim. Raise `UserError` if it does not run."""
    try:
        return dict(settings.launcher().run_query("versions", {}))
    except InfrastructureError as error:
        raise UserError(f"the ddsim command `{settings.command}` does not work: {error}") from None
