"""The commands for the DD4hep runtime: the installation of DD4hep and Geant4 that provides the simulator ddsim."""

import os
import shlex
from typing import Annotated

import typer

from sciglass_opt import simulation
from sciglass_opt.commands.options import JsonOption
from sciglass_opt.commands.output import print_json
from sciglass_opt.core.errors import UserError

app = typer.Typer()
_ACTIVE_COMMAND_VARIABLE = "SCIGLASS_OPT_EXEC_COMMAND"
"""The environment variable in which `exec` records its command, so that a nested `exec` can detect a recursion."""


@app.command("setup")
def install_runtime() -> None:
    """Install the DD4hep runtime now, rather than on first use, and print its versions."""
    for package_name, version in simulation.setup().items():
        typer.echo(f"{package_name} {version}")


@app.command("doctor")
def run_diagnostics(as_json: JsonOption = False) -> None:
    """Test the cache, the scratch directory and ddsim. Exit with status 1 if a test fails."""
    diagnostics = simulation.doctor()
    if as_json:
        print_json(diagnostics)
    else:
        for diagnostic in diagnostics:
            result = "ok" if diagnostic.ok else "FAILED"
            typer.echo(f"{result:<7}{diagnostic.subject:<12}{diagnostic.detail}")
    if not all(diagnostic.ok for diagnostic in diagnostics):
        raise typer.Exit(1)


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute_command(command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")]) -> None:
    """Run a command in the environment of ddsim, for example: exec -- ddsim --help."""
    ddsim = simulation.Ddsim()
    if ddsim.command:
        _check_recursion(command, ddsim.command)
        os.environ[_ACTIVE_COMMAND_VARIABLE] = shlex.join(command)
    argv = [*ddsim.launcher().get_command_prefix(), *command]
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        raise UserError(f"cannot start {argv[0]}: {error.strerror}") from None


def _check_recursion(command: list[str], ddsim_command: str) -> None:
    """Raise `UserError` if the user's `ddsim_command` is a wrapper that has passed `command` back to `exec`."""
    outer_command = os.environ.get(_ACTIVE_COMMAND_VARIABLE)
    # The wrapper may have put further arguments before the command.
    if outer_command and f" {shlex.join(command)}".endswith(f" {outer_command}"):
        raise UserError(
            f"SCIGLASS_OPT_DDSIM is `{ddsim_command}`, which calls `sciglass-opt exec`, which runs that command "
            "again. Unset SCIGLASS_OPT_DDSIM to use the built-in runtime, or set it to your own ddsim"
        )
