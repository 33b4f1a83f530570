"""The `sciglass-opt compact` commands, which check, export or measure one design of the user's own DD4hep detector.

Each reads the `[evaluator]` table of a campaign file, and none starts a campaign.
"""

import subprocess
from pathlib import Path
from typing import Annotated

import typer

from sciglass_opt import compact
from sciglass_opt.commands.context import get_host, load_evaluator
from sciglass_opt.commands.options import EvaluationSeedOption, JsonOption, NoCacheOption, SetOption, WorkersOption
from sciglass_opt.commands.output import print_result
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Design, Verdict
from sciglass_opt.evaluation.design_parsing import read_design_entries

# The entry point is `program`, whose commands are added to the top level of `sciglass-opt`.
program = typer.Typer()
app = typer.Typer(help="Check, export or measure one design of your own DD4hep detector.", no_args_is_help=True)
program.add_typer(app, name="compact")

CampaignFileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The campaign file.")]
DesignOption = Annotated[
    Path | None,
    typer.Option(
        "--design", metavar="FILE", help="Parameter values as JSON, such as winner.json. Default: the reference design."
    ),
]


@app.command("check")
def check_design(
    context: typer.Context, file: CampaignFileArgument, design_path: DesignOption = None, overrides: SetOption = None
) -> None:
    """List what each parameter sets, the hit collections and the overlaps, and print whether the design is valid."""
    evaluator, cache = load_evaluator(context, compact.Compact, file, overrides)
    design = _read_design(evaluator, design_path)
    evaluator.prepare()
    typer.echo(evaluator.describe_detector())

    [check_result] = evaluator.check([design])
    tasks = evaluator.remarks(max_overlap_count=None)
    if check_result.valid:
        tasks.append(evaluator.create_geometry_task(design))
    run_tasks = get_host(context).runner(1, cache)
    for value in list(run_tasks(tasks)):
        if isinstance(value, str):
            typer.echo(value)
        elif isinstance(value, Verdict):
            check_result = value
    typer.echo("valid" if check_result.valid else f"invalid: {check_result.reason}")


@app.command("geometry")
def write_geometry(
    context: typer.Context,
    file: CampaignFileArgument,
    output_directory: Annotated[Path, typer.Option("--output", metavar="DIR", help="The directory to create.")],
    design_path: DesignOption = None,
    overrides: SetOption = None,
) -> None:
    """Write the compact file of a design and its includes, for use with stock DD4hep."""
    if output_directory.exists():
        raise UserError(f"--output: {output_directory} already exists; specify a new directory")
    evaluator, _ = load_evaluator(context, compact.Compact, file, overrides)
    texts = evaluator.files(_read_design(evaluator, design_path))
    output_directory.mkdir(parents=True)
    for name, text in texts.items():
        (output_directory / Path(name).name).write_text(text, encoding="utf-8")


@app.command("evaluate")
def evaluate_design(
    context: typer.Context,
    file: CampaignFileArgument,
    design_path: DesignOption = None,
    seed: EvaluationSeedOption = 0,
    workers: WorkersOption = None,
    no_cache: NoCacheOption = False,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate a design, and print its metrics with their standard errors."""
    evaluator, cache = load_evaluator(context, compact.Compact, file, overrides, no_cache=no_cache)
    design = _read_design(evaluator, design_path)
    result = get_host(context).evaluate(evaluator, design, seed=seed, workers=workers, cache=cache)
    print_result(result, evaluator.engine_name(), seed, as_json)


@app.command("exec")
def execute_command(
    context: typer.Context,
    file: CampaignFileArgument,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    overrides: SetOption = None,
) -> None:
    """Run a command in the environment of the campaign's ddsim, with its plugins."""
    evaluator, _ = load_evaluator(context, compact.Compact, file, overrides)
    # This process must outlive the command, since it owns the directory of the plugins.
    argv = [*evaluator.get_command_prefix(), *command]
    try:
        exit_code = subprocess.call(argv)
    except OSError as error:
        raise UserError(f"cannot start {argv[0]}: {error.strerror}") from None
    raise typer.Exit(exit_code)


def _read_design(evaluator: compact.Compact, path: Path | None) -> Design:
    """Return the only design in the file `path`, or the reference design if `path` is None."""
    if path is None:
        return evaluator.reference_design()
    entries = list(read_design_entries(path))
    if len(entries) != 1:
        raise UserError(f"--design: {path} contains {len(entries)} designs, but this command takes exactly one")
    [(source_label, raw_design)] = entries
    return evaluator.parse_design(raw_design, source_label)
