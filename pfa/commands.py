"""The `sciglass-opt pfa` commands. Each parses its options, and calls the function of the same name in `pfa`.

Those functions are reached through the package's lazy attributes, so that `--help` imports none of them.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pfa
from sciglass_opt.commands.context import get_host, load_evaluator
from sciglass_opt.commands.options import (
    ConfigOption,
    JsonOption,
    NoCacheOption,
    OutputOption,
    PlotOption,
    SeedOption,
    SetOption,
    WorkersOption,
)
from sciglass_opt.commands.output import check_image_suffix, print_json, print_metrics, save_figure
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import check_distinct_paths, check_writable

if TYPE_CHECKING:
    from .evaluator import ParticleFlow
    from .io.events import EventFile
    from .simulation.sources import Source

_DEFAULT_MOMENTUM_GEV = 30
_PAIR_NEUTRAL_MOMENTUM_GEV = 10.0

app = typer.Typer(help="Simulate and reconstruct events with APRIL particle flow.", no_args_is_help=True)
program = typer.Typer()
program.add_typer(app, name="pfa")

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A file from `pfa simulate`, or an EDM4hep file.")]
DetectorOption = Annotated[
    str | None, typer.Option(metavar="FILE|cld", help="The description of an EDM4hep file's detector.")
]
PresetOption = Annotated[str | None, typer.Option(metavar="default|paper|rough", help="The algorithm's preset.")]


@app.command()
def simulate(
    context: typer.Context,
    output: OutputOption,
    events: Annotated[int, typer.Option(help="The number of events.")] = 100,
    ecm: Annotated[
        float | None, typer.Option(metavar="GEV", help="Simulate dijets of this total energy. Default: 91.2.")
    ] = None,
    particle: Annotated[int | None, typer.Option(metavar="PDG", help="Simulate single particles of this type.")] = None,
    pair: Annotated[
        float | None, typer.Option(metavar="CM", help="Simulate a 10 GeV K⁰L at this distance from a π⁻.")
    ] = None,
    momentum: Annotated[
        float | None,
        typer.Option(metavar="GEV", help="The momentum of a single particle, or of the pair's π⁻. Default: 30."),
    ] = None,
    prototype: Annotated[
        bool, typer.Option("--prototype", help="Simulate the hadronic calorimeter alone, as in a test beam.")
    ] = False,
    seed: SeedOption = 1,
    workers: WorkersOption = None,
    no_cache: NoCacheOption = False,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Simulate dijets, single particles or pairs of hadrons."""
    if sum(value is not None for value in (ecm, particle, pair)) > 1:
        raise UserError("--ecm, --particle and --pair are mutually exclusive")
    if momentum is not None and particle is None and pair is None:
        raise UserError("--momentum requires --particle or --pair; the energy of dijets is --ecm")
    check_distinct_paths(output, config)
    options = {"detector.kind": "prototype" if prototype else None}
    evaluator, cache = load_evaluator(context, pfa.ParticleFlow, config, overrides, no_cache=no_cache, options=options)
    source = _create_source(evaluator, ecm_gev=ecm, pdg=particle, distance_cm=pair, momentum_gev=momentum)
    pfa.simulate(source, events, seed, output, evaluator, get_host(context).runner(workers, cache))
    log_message(f"Wrote {events} events to {output}")


@app.command()
def reconstruct(
    context: typer.Context,
    file: FileArgument,
    output: OutputOption,
    detector: DetectorOption = None,
    preset: PresetOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Reconstruct the events of a file, and write their particles."""
    check_distinct_paths(output, config)
    evaluator, cache = load_evaluator(context, pfa.ParticleFlow, config, overrides, options={"april.preset": preset})
    event_file = _open_input(file, detector, evaluator, overrides)
    runner = get_host(context).runner(workers, cache)
    event_count = pfa.reconstruct(event_file, output, settings=evaluator.april, runner=runner)
    log_message(f"Wrote the particles of {event_count} events to {output}")


@app.command()
def display(
    context: typer.Context,
    file: FileArgument,
    event: Annotated[int, typer.Option(help="The event's index, from 0.")] = 0,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The .png, .pdf or .svg file to write. Default: INPUT_NAME-EVENT.png."),
    ] = None,
    detector: DetectorOption = None,
    preset: PresetOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Draw the reconstructed particles of one event."""
    output = output or Path(f"{file.stem}-{event}.png")
    check_image_suffix(output)
    evaluator, _ = load_evaluator(context, pfa.ParticleFlow, config, overrides, options={"april.preset": preset})
    event_file = _open_input(file, detector, evaluator, overrides)
    _check_image_output(output, [event_file], evaluator, config)
    save_figure(pfa.display(event_file, event, settings=evaluator.april), output)
    typer.echo(output)


@app.command()
def resolution(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Dijets from `pfa simulate`.")],
    plot: PlotOption = None,
    preset: PresetOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure each file's jet energy resolution in percent, and that with a perfect assignment of hits."""
    if plot:
        check_image_suffix(plot)
    evaluator, cache = load_evaluator(context, pfa.ParticleFlow, config, overrides, options={"april.preset": preset})
    event_files = [_open_input(file, None, evaluator, overrides) for file in files]
    if plot:
        _check_image_output(plot, event_files, evaluator, config)
    host = get_host(context)
    results = [pfa.resolution(file, evaluator.april, host.runner(workers, cache)) for file in event_files]
    if as_json:
        print_json(results if len(results) > 1 else results[0])
    else:
        for result in results:
            print_metrics(result)
    if plot:
        curves = {
            "APRIL": [(result.ecm_gev / 2, result.april) for result in results],
            "Perfect PFA": [(result.ecm_gev / 2, result.perfect) for result in results],
        }
        save_figure(pfa.plot_resolutions(curves), plot)


@app.command()
def separation(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Pairs from `pfa simulate --pair`.")],
    preset: PresetOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the efficiency and purity of a neutral hadron beside a charged pion."""
    evaluator, cache = load_evaluator(context, pfa.ParticleFlow, config, overrides, options={"april.preset": preset})
    event_file = _open_input(file, None, evaluator, overrides)
    print_metrics(pfa.separation(event_file, evaluator.april, get_host(context).runner(workers, cache)), as_json)


@app.command()
def train(
    context: typer.Context,
    output: OutputOption,
    epochs: Annotated[int, typer.Option(min=1, max=1000, help="The number of passes over the training set.")] = 6,
    fraction: Annotated[
        float, typer.Option(min=0.001, max=10, help="The size of the training set, relative to the shipped network's.")
    ] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the initial weights and of the events' order.")] = 1,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Train a network for the full reclustering, to use as `evaluator.april.sharing.model`."""
    check_distinct_paths(output, config)
    evaluator, cache = load_evaluator(context, pfa.ParticleFlow, config, overrides)
    pfa.train(output, evaluator, epochs, fraction, seed, get_host(context).runner(workers, cache))


def _create_source(
    evaluator: ParticleFlow,
    ecm_gev: float | None,
    pdg: int | None,
    distance_cm: float | None,
    momentum_gev: float | None,
) -> Source:
    """Return the source that the options of `simulate` select. None stands for an option that was not specified."""
    if momentum_gev is None:
        momentum_gev = _DEFAULT_MOMENTUM_GEV
    if pdg is not None:
        return pfa.Singles(pdg, (momentum_gev, momentum_gev))
    if distance_cm is not None:
        return pfa.Pairs(
            charged_gev=(momentum_gev, momentum_gev),
            neutral_gev=(_PAIR_NEUTRAL_MOMENTUM_GEV, _PAIR_NEUTRAL_MOMENTUM_GEV),
            distance_mm=(10 * distance_cm, 10 * distance_cm),
        )
    return pfa.Dijets(evaluator.ecm_gev if ecm_gev is None else ecm_gev, evaluator.max_cos_theta)


def _open_input(file: Path, detector: str | None, evaluator: ParticleFlow, overrides: list[str] | None) -> EventFile:
    """Open `file`. Raise `UserError` if `overrides` set a detector other than the one that the file's events have."""
    event_file = pfa.open_events(file, detector)
    simulated_detector = event_file.metadata.get("detector", {})
    overridden_keys = {override.partition("=")[0].strip().lower() for override in overrides or ()}
    for name, value in evaluator.detector.model_dump(mode="json").items():
        key = f"evaluator.detector.{name}"
        if key in overridden_keys and simulated_detector.get(name) != value:
            remedy = "set it in the --detector file" if detector else "run `pfa simulate` with it"
            raise UserError(f"--set {key}={value} cannot change the detector of the events in {file}; {remedy}")
    return event_file


def _check_image_output(path: Path, files: list[EventFile], evaluator: ParticleFlow, config: Path | None) -> None:
    """Raise `UserError` unless an image can be written to `path` without replacing one of the command's inputs."""
    check_writable(path)
    check_distinct_paths(path, config, evaluator.april.sharing.get_network_path())
    for file in files:
        check_distinct_paths(path, file.path, file.description_path)
