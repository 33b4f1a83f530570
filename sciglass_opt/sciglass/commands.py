"""The commands `check`, `geometry` and `evaluate`, which act on designs of the SciGlass barrel without a campaign."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sciglass_opt import sciglass
from sciglass_opt.commands.context import get_host, load_evaluator
from sciglass_opt.commands.options import (
    ConfigOption,
    EvaluationSeedOption,
    JsonOption,
    NoCacheOption,
    SetOption,
    WorkersOption,
)
from sciglass_opt.commands.output import check_image_suffix, print_json, print_result, save_figure
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import check_distinct_paths, check_writable

# The commands reach these classes through the lazy package `sciglass`, so that `--help` does not import the evaluator.
if TYPE_CHECKING:
    from .design import BarrelDesign
    from .evaluator import SciGlass

app = typer.Typer()
DesignArgument = Annotated[
    str, typer.Argument(metavar="DESIGN", help="A JSON file, or `reference` for the reference design.")
]


@app.command("check")
def check_designs(
    context: typer.Context,
    design_argument: DesignArgument,
    tgeo: Annotated[bool, typer.Option("--tgeo", help="Also run the overlap check of ROOT's TGeo.")] = False,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check whether a barrel design, or each design in a list, is valid."""
    evaluator, _ = load_evaluator(context, sciglass.SciGlass, config, overrides)
    designs = _load_designs(evaluator, design_argument)
    rows: list[dict[str, Any]] = [
        {"valid": result.valid, "reason": result.reason, "z_span_cm": result.z_span_cm, "margin_cm": result.margin}
        for result in evaluator.check(designs)
    ]
    if tgeo:
        _add_tgeo_overlaps(rows, evaluator, designs)
    if as_json:
        print_json(rows)
    elif rows:
        typer.echo("\n".join(map(_format_check_row, rows)))


@app.command("geometry")
def write_geometry(
    context: typer.Context,
    design_argument: DesignArgument,
    xml_path: Annotated[
        Path | None, typer.Option("--xml", metavar="FILE", help="Write compact XML for an unmodified DD4hep.")
    ] = None,
    epic_path: Annotated[
        Path | None, typer.Option("--epic", metavar="FILE", help="Write the <family> elements of ePIC's geometry.")
    ] = None,
    plot_path: Annotated[
        Path | None, typer.Option("--plot", metavar="FILE", help="Write a side view to a .png, .pdf or .svg file.")
    ] = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Write the geometry of a barrel design to files."""
    output_paths = [path for path in (xml_path, epic_path, plot_path) if path]
    if not output_paths:
        raise UserError("at least one of --xml, --epic and --plot is required")
    if plot_path:
        check_image_suffix(plot_path)
    for index, output_path in enumerate(output_paths):
        check_writable(output_path)
        check_distinct_paths(output_path, _get_design_path(design_argument), config, *output_paths[:index])

    evaluator, _ = load_evaluator(context, sciglass.SciGlass, config, overrides)
    design = _load_single_design(evaluator, design_argument)
    if xml_path:
        xml_path.write_text(evaluator.compact_xml(design), encoding="utf-8")
    if epic_path:
        epic_path.write_text(sciglass.epic_families(evaluator.barrel, design), encoding="utf-8")
    if plot_path:
        save_figure(evaluator.draw(design), plot_path)
    [check_result] = evaluator.check([design])
    if not check_result.valid:
        typer.echo(f"warning: the design is invalid: {check_result.reason}", err=True)


@app.command("evaluate")
def evaluate_design(
    context: typer.Context,
    design_argument: DesignArgument,
    electrons: Annotated[int | None, typer.Option(help="The number of events in each electron sample.")] = None,
    pions: Annotated[int | None, typer.Option(help="The number of events in the pion sample.")] = None,
    seed: EvaluationSeedOption = 0,
    engine: Annotated[
        str | None, typer.Option(metavar="geant4|replay", help="What simulates the events. Default: geant4.")
    ] = None,
    full_physics: Annotated[
        bool, typer.Option("--in-full", help="Run Geant4 without its faster settings, as verification does.")
    ] = False,
    workers: WorkersOption = None,
    no_cache: NoCacheOption = False,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the metrics of a barrel design."""
    if full_physics and engine and engine.lower() != "geant4":
        raise UserError(f"--in-full runs Geant4, so it cannot be combined with --engine {engine}")
    options = {"electrons": electrons, "pions": pions, "engine": engine}
    evaluator, cache = load_evaluator(context, sciglass.SciGlass, config, overrides, no_cache=no_cache, options=options)
    if full_physics:
        evaluator = evaluator.in_full()
    design = _load_single_design(evaluator, design_argument)
    result = get_host(context).evaluate(evaluator, design.flat(), seed=seed, workers=workers, cache=cache)
    print_result(result, evaluator.engine_name(), seed, as_json)


def _get_design_path(design_argument: str) -> Path | None:
    """Return the file that the argument DESIGN names, or None if it names the reference design."""
    return None if design_argument.lower() == "reference" else Path(design_argument)


def _load_designs(evaluator: SciGlass, design_argument: str) -> list[BarrelDesign]:
    design_path = _get_design_path(design_argument)
    return [evaluator.reference] if design_path is None else sciglass.read_designs(design_path)


def _load_single_design(evaluator: SciGlass, design_argument: str) -> BarrelDesign:
    designs = _load_designs(evaluator, design_argument)
    if len(designs) != 1:
        raise UserError(f"{design_argument} contains {len(designs)} designs, but this command requires exactly one")
    return designs[0]


def _add_tgeo_overlaps(rows: Sequence[dict[str, Any]], evaluator: SciGlass, designs: Sequence[BarrelDesign]) -> None:
    """Add the overlap count to each row, or None if the design cannot be built. An overlap makes a design invalid."""
    for row in rows:
        row["tgeo_overlaps"] = None
    buildable_indices = [index for index, row in enumerate(rows) if row["z_span_cm"] is not None]
    overlap_lists = evaluator.overlaps([designs[index] for index in buildable_indices])
    for index, overlaps in zip(buildable_indices, overlap_lists, strict=True):
        row = rows[index]
        row["tgeo_overlaps"] = len(overlaps)
        if overlaps and row["valid"]:
            row.update(valid=False, reason=str(overlaps[0]))


def _format_check_row(row: dict[str, Any]) -> str:
    parts = ["valid" if row["valid"] else f"invalid: {row['reason']}"]
    if row["z_span_cm"] is not None:
        parts.append(f"z span {row['z_span_cm']:.1f} cm")
    if row.get("tgeo_overlaps") is not None:
        parts.append(f"TGeo finds {row['tgeo_overlaps']} overlaps")
    return "; ".join(parts)
