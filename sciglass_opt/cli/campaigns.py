"""The commands that create, run and inspect campaigns.

A campaign is one optimisation of a detector design. A TOML file (FILE) defines it, and a directory (DIR) holds its
results. The docstring of each command is its `--help` text.
"""

import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from sciglass_opt import campaign
from sciglass_opt.commands.options import JsonOption, SetOption
from sciglass_opt.commands.output import print_json
from sciglass_opt.core.errors import UserError

from .status_output import print_status

app = typer.Typer()
_FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The campaign file.")]
_DirectoryArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's directory.")]
_DIRECTORY_OPTION = typer.Option("--dir", metavar="DIR", help="The directory for the campaign's results.")


@app.command("init")
def write_template(
    template: Annotated[str | None, typer.Argument(metavar="[TEMPLATE]", help="The name of a template.")] = None,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The campaign file to create.")] = None,
) -> None:
    """Write a commented campaign file from a template. Without arguments, list the templates."""
    if template is None:
        for name, summary in campaign.list_templates().items():
            typer.echo(f"{name:<16} {summary}")
        return
    if file is None:
        raise UserError("FILE is required if TEMPLATE is specified: init TEMPLATE FILE")
    written_paths = campaign.init(template, file)
    typer.echo(f"Wrote {', '.join(map(str, written_paths))}", err=True)


@app.command("run")
def run_campaign(
    file: _FileArgument,
    directory: Annotated[Path | None, _DIRECTORY_OPTION] = None,
    overrides: SetOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print the SLURM job script and the estimated CPU hours.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Start a campaign, or resume or extend the one in DIR. It ends by verifying its best designs."""
    if dry_run:
        cost_estimate = campaign.dry_run(file, directory, overrides or ())
        if as_json:
            print_json(cost_estimate)
        else:
            typer.echo(cost_estimate)
        return
    if directory is None:
        raise UserError("--dir is required unless --dry-run is specified")
    with _report_interruption():
        print_status(campaign.run(file, directory, overrides or ()), as_json)


@app.command("verify")
def verify_campaign(
    file: _FileArgument,
    directory: Annotated[Path, _DIRECTORY_OPTION],
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the best designs of the campaign in DIR again on new events, without continuing the search."""
    with _report_interruption():
        print_status(campaign.verify(file, directory, overrides or ()), as_json)


@app.command("region")
def estimate_region(file: _FileArgument, overrides: SetOption = None, as_json: JsonOption = False) -> None:
    """Estimate the region of a campaign's valid designs, by MCMC and PCA."""
    region = campaign.region(file, overrides or ())
    if as_json:
        print_json(region)
        return
    typer.echo(region.summary())
    standard_deviations = " ".join(f"{sigma:.3f}" for sigma in region.sigmas)
    typer.echo(f"Standard deviations, as fractions of the parameter ranges: {standard_deviations}")


@app.command("report")
def write_report(directory: _DirectoryArgument) -> None:
    """Write DIR/report.html and the winner's files. The campaign may still be running."""
    typer.echo(campaign.report(directory))


@app.command("status")
def print_campaign_status(directory: _DirectoryArgument, as_json: JsonOption = False) -> None:
    """Print a campaign's progress, its Pareto front and the result of its verification."""
    print_status(campaign.status(directory), as_json)


@app.command("export")
def export_trials(
    directory: _DirectoryArgument,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The .csv or .parquet file to write.")],
) -> None:
    """Write a table with one row for each trial."""
    campaign.export(directory, output)


@app.command("ui")
def serve_ui(
    directory: _DirectoryArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on loopback. 0 selects a free port.")] = 0,
) -> None:
    """Open the MLflow UI for the directory of a campaign or of a model's training."""
    with campaign.ui(directory, port, browse=sys.stdout.isatty()) as url:
        typer.echo(url)
        bound_port = urlsplit(url).port or port
        tunnel_command = f"ssh -N -L {bound_port}:127.0.0.1:{bound_port} {socket.gethostname()}"
        typer.echo(f"Keep this URL secret. To open it on another machine, first run there: {tunnel_command}", err=True)
        typer.echo("Ctrl-C stops the server.", err=True)
        threading.Event().wait()


@contextmanager
def _report_interruption() -> Iterator[None]:
    """Tell the user how to resume if Ctrl-C, SIGTERM or SIGHUP interrupts the block."""
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command resumes the campaign.", err=True)
        raise
