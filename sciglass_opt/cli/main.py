"""The entry point of `sciglass-opt`: it assembles the commands, and converts errors to a message and an exit code."""

import signal
import sys
from importlib.metadata import entry_points, version
from typing import Annotated, NoReturn

import typer

from sciglass_opt.core.errors import InfrastructureError, UserError

from . import cache, campaigns, runtime
from .context import LocalCommandContext

_EXIT_CODE_INFRASTRUCTURE_ERROR = 1
_EXIT_CODE_INVALID_INPUT = 2
_INVALID_PATH_ERRORS = (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError)


def main() -> None:
    """Run the command in `sys.argv`. Exit with 2 for invalid input, 1 for an infrastructure error, 130 on Ctrl-C."""
    # A cancelled batch job or a closed terminal stops a campaign as Ctrl-C does, unless nohup ignores the signal.
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, signal.default_int_handler)
    try:
        app = build_app()
        app(prog_name="sciglass-opt", obj=LocalCommandContext())
    except UserError as error:
        _exit_with_error(str(error), _EXIT_CODE_INVALID_INPUT)
    except _INVALID_PATH_ERRORS as error:
        _exit_with_error(f"cannot use {error.filename}: {error.strerror}", _EXIT_CODE_INVALID_INPUT)
    except (InfrastructureError, OSError) as error:
        _exit_with_error(str(error), _EXIT_CODE_INFRASTRUCTURE_ERROR)


def build_app() -> typer.Typer:
    """Return the application with the built-in commands, and those of the `sciglass_opt.commands` entry points."""
    app = typer.Typer(
        callback=_declare_global_options, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    app.add_typer(campaigns.app)
    for entry_point in entry_points(group="sciglass_opt.commands"):
        app.add_typer(entry_point.load())
    app.add_typer(runtime.app)
    app.add_typer(cache.app, name="cache")
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(version("sciglass-opt"))
        raise typer.Exit


def _declare_global_options(
    _version: Annotated[
        bool, typer.Option("--version", help="Print the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Optimise detector designs with DD4hep and Geant4."""


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    sys.exit(exit_code)
