"""The output of the commands `run`, `verify` and `status`: a campaign's progress and results.

The search measures many designs, and its Pareto front holds the best trade-offs among them. Verification then measures
the reference design and a few of the best designs (the finalists) again, on events that the search did not use.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import typer

from sciglass_opt.commands.output import print_json
from sciglass_opt.evaluation import Measurement

if TYPE_CHECKING:
    from sciglass_opt.campaign import CampaignStatus

_LABEL_COLUMN_WIDTH = 20


def print_status(status: CampaignStatus, as_json: bool) -> None:
    """Print `status` on standard output, as JSON if `as_json` and otherwise as text."""
    if as_json:
        print_json(status)
        return
    _print_progress(status)
    _print_search_results(status)
    _print_verification(status)


def _print_progress(status: CampaignStatus) -> None:
    state = status.state.capitalize()
    typer.echo(f"{state}: {status.reason}" if status.reason else state)
    typer.echo(
        f"Designs: {status.completed} measured, {status.invalid} invalid, {status.failed} failed, "
        f"{status.pending} pending"
    )
    typer.echo(
        f"Events: {status.events}, in {status.simulated_chunks} simulated and {status.cache_hits} cached chunks; "
        f"{status.wall_seconds / 60:.1f} minutes"
    )


def _print_search_results(status: CampaignStatus) -> None:
    if status.completed:
        typer.echo(f"\nMeasured in the search{_format_engine(status, 'measured')}:")
    if status.reference:
        _print_row("Reference", status.reference.metrics)
    for design in status.pareto:
        _print_row(f"Front, trial {design.trial}", design.metrics)
    if status.pareto:
        typer.echo("The front was selected on these events, so its metrics are optimistically biased.")


def _print_verification(status: CampaignStatus) -> None:
    if status.verified:
        heading = "Verified on fresh events" if status.fresh_events else "Measured again"
        typer.echo(f"\n{heading}{_format_engine(status, 'verified')}:")
    for finalist in status.verified:
        _print_row(finalist.label.capitalize(), finalist.metrics, finalist.rejected)
    typer.echo(status.conclusion or "No winner is named, since the campaign is not verified in its current state.")


def _format_engine(status: CampaignStatus, phase: str) -> str:
    """Return " with ENGINE", which names the simulation of the `phase` "measured" or "verified", if it is known."""
    return f" with {status.engines[phase]}" if status.engines else ""


def _print_row(label: str, metrics: Mapping[str, Measurement], note: str = "") -> None:
    cells = [f"{name} {measurement}" for name, measurement in metrics.items()]
    row = "   ".join([*cells, note]).rstrip()
    typer.echo(f"{label:<{_LABEL_COLUMN_WIDTH}}{row}")
