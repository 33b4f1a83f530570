"""The `sciglass-opt fcal` commands, which simulate, classify and generate showers of the GlueX forward calorimeter.

The commands reach the package through `fcal`'s lazily imported names, so that `--help` imports neither torch nor numba.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TextIO

import typer

import fcal
from sciglass_opt.commands.context import get_host, load_evaluator
from sciglass_opt.commands.options import (
    ConfigOption,
    JsonOption,
    NoCacheOption,
    PlotOption,
    SeedOption,
    SetOption,
    WorkersOption,
)
from sciglass_opt.commands.output import check_image_suffix, print_metrics, save_figure
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import check_distinct_paths, check_writable, write_atomically

if TYPE_CHECKING:
    from fcal.data.showers import Float32Array
    from fcal.models.metadata import Role

app = typer.Typer(
    help="Simulate, classify and generate showers of the GlueX forward calorimeter.", no_args_is_help=True
)
program = typer.Typer()
"""The entry point that adds `fcal` to the `sciglass-opt` program."""
program.add_typer(app, name="fcal")

FileArgument = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="Showers from `fcal simulate` or the AI4EIC tutorial: a path, or hf://datasets/OWNER/NAME/PATH.",
    ),
]
ModelOption = Annotated[
    str | None, typer.Option(metavar="NAME|FILE", help="The name of a shipped model, or a weights file.")
]


@app.command("simulate")
def simulate_sample(
    context: typer.Context,
    kind: Annotated[
        Literal["gun", "omega"], typer.Argument(case_sensitive=False, help="Single photons and pions, or ω events.")
    ],
    output: Annotated[Path, typer.Option(metavar="FILE", help="The HDF5 file to write.")],
    event_count: Annotated[int, typer.Option("--events", help="The number of events to throw.")] = 10_000,
    energy: Annotated[
        str | None, typer.Option(metavar="GEV[:GEV]", help="The gun's momentum or momentum range. Default: 0.1:4.")
    ] = None,
    photons_only: Annotated[bool, typer.Option("--photons", help="Make the gun throw photons only.")] = False,
    patch_size: Annotated[int, typer.Option("--patch", metavar="N", help="Store N × N cells of each shower.")] = 11,
    seed: SeedOption = 1,
    workers: WorkersOption = None,
    no_cache: NoCacheOption = False,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Simulate and reconstruct labelled showers with Geant4."""
    if kind == "omega" and (energy or photons_only):
        raise UserError("--energy and --photons apply to `simulate gun` only, not to `simulate omega`")
    check_distinct_paths(output, config)
    source = fcal.Omega() if kind == "omega" else fcal.Gun(_parse_energy_range(energy or "0.1:4"), photons_only)
    evaluator, cache = load_evaluator(context, fcal.ClassifierTuning, config, overrides, no_cache=no_cache)
    runner = get_host(context).runner(workers, cache)
    shower_count, written_event_count = fcal.simulate(
        source, event_count, seed, output, patch_size, evaluator.simulator, runner
    )
    log_message(f"Wrote {shower_count} showers of {written_event_count} events to {output}")


@app.command("train")
def train_model(
    context: typer.Context,
    role: Annotated[
        Literal["classifier", "generator"], typer.Argument(case_sensitive=False, help="The type of model to train.")
    ],
    file: FileArgument,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The weights file to write. Default: ROLE.safetensors.")
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            help="The network: mlp, cnn, variables or energy for a classifier; "
            "autoregressive, gan or tutorial for a generator."
        ),
    ] = None,
    inputs: Annotated[str | None, typer.Option(metavar="patch|timing|all", help="A classifier's inputs.")] = None,
    energy: Annotated[
        str | None, typer.Option(metavar="GEV:GEV", help="A generator's range of photon energies. Default: 0.1:4.")
    ] = None,
    cut_gev: Annotated[
        float | None, typer.Option("--cut", metavar="GEV", help="A generator's minimum cell energy. Default: 0.01.")
    ] = None,
    epoch_count: Annotated[
        int | None, typer.Option("--epochs", help="The number of passes over the training showers.")
    ] = None,
    seed: SeedOption = 1,
    training_directory: Annotated[
        Path | None,
        typer.Option("--dir", help="The directory for the checkpoint and MLflow. Default: OUTPUT-training."),
    ] = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Train a classifier or a generator. The same command resumes an interrupted training."""
    options = {
        "model.kind": kind,
        "model.inputs": inputs,
        "model.energy_gev": list(_parse_energy_range(energy)) if energy else None,
        "model.cut_gev": cut_gev,
        "model.epochs": epoch_count,
    }
    evaluator_class = fcal.ClassifierTuning if role == "classifier" else fcal.GeneratorTuning
    evaluator, _ = load_evaluator(context, evaluator_class, config, overrides, options=options)
    output = output or _require_new_path(f"{role}.safetensors")
    check_distinct_paths(output, config)
    training_logger = get_host(context).logbook()
    training_directory = fcal.train(file, output, evaluator.model, seed, training_directory, training_logger)
    log_message(f"Wrote {output}. To view the training's metrics, run: sciglass-opt ui {training_directory}")


@app.command("classify")
def classify_showers(
    file: FileArgument,
    model: ModelOption = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The CSV file to write. Default: standard output.")
    ] = None,
) -> None:
    """Write each shower's probability of being a photon as CSV."""
    if output is None:
        _write_probabilities(sys.stdout, fcal.classify_file(file, model))
        return
    _check_output_path(output, [file], model, "classifier")
    with write_atomically(output) as temporary_path, temporary_path.open("w") as stream:
        _write_probabilities(stream, fcal.classify_file(file, model))


@app.command("generate")
def generate_showers(
    shower_count: Annotated[int, typer.Option("--events", help="The number of photons.")] = 10_000,
    energy: Annotated[
        str | None,
        typer.Option(
            metavar="GEV[:GEV]", help="The photon energy, or a range such as 1:2. Default: the model's range."
        ),
    ] = None,
    model: ModelOption = None,
    seed: SeedOption = 1,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The HDF5 file to write. Default: generated.h5.")
    ] = None,
) -> None:
    """Generate photon showers with a trained network, without Geant4."""
    output = output or _require_new_path("generated.h5")
    energy_range_gev = _parse_energy_range(energy) if energy else None
    fcal.generate_file(output, shower_count, energy_range_gev, model, seed)
    log_message(f"Wrote {shower_count} showers to {output}")


@app.command("score")
def score_subject(
    subject: Annotated[
        Literal["classifier", "generator", "omega", "detector"],
        typer.Argument(case_sensitive=False, help="A model, the ω analysis with a classifier, or the detector."),
    ],
    file: FileArgument,
    model: ModelOption = None,
    trained_on: Annotated[
        str | None, typer.Option(metavar="FILE", help="A generator's training sample, to test for copied showers.")
    ] = None,
    plot: PlotOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print performance metrics, measured on showers that the model was not trained on."""
    if trained_on and subject != "generator":
        raise UserError(f"--trained-on applies to `score generator` only, not to `score {subject}`")
    if (model or plot) and subject == "detector":
        raise UserError("--model and --plot do not apply to `score detector`")
    if plot:
        check_image_suffix(plot)
        input_files = [file, trained_on] if trained_on else [file]
        _check_output_path(plot, input_files, model, "generator" if subject == "generator" else "classifier")
    legend_label = Path(model).stem if model else f"Shipped {subject}"
    match subject:
        case "classifier":
            print_metrics(fcal.score_classifier(file, model), as_json)
            if plot:
                save_figure(fcal.draw_rejection(file, {legend_label: model}), plot)
        case "generator":
            print_metrics(fcal.score_generator(file, model, trained_on), as_json)
            if plot:
                save_figure(fcal.draw_generated(file, {legend_label: model}), plot)
        case "omega":
            print_metrics(fcal.score_omega(file, model), as_json)
            if plot:
                save_figure(fcal.draw_peaks(file, model), plot)
        case "detector":
            print_metrics(fcal.score_detector(file), as_json)


def _write_probabilities(stream: TextIO, batches: Iterable[Float32Array]) -> None:
    """Write the CSV. Its header waits for the first batch, so that an invalid input produces no output."""
    row_count = 0
    for probabilities in batches:
        if row_count == 0:
            stream.write("shower,photon_probability\n")
        rows = enumerate(probabilities.tolist(), start=row_count)
        stream.write("".join(f"{index},{probability:.7g}\n" for index, probability in rows))
        row_count += len(probabilities)


def _check_output_path(output: Path, input_files: list[str], model: str | None, role: Role) -> None:
    """Raise `UserError` unless `output` can be written without replacing an input file or the weights of `model`."""
    from fcal.models.weights import list_weights_files

    check_writable(output)
    input_paths = [fcal.open_showers(file).path for file in input_files]
    check_distinct_paths(output, *input_paths, *list_weights_files(model, role))


def _parse_energy_range(text: str) -> tuple[float, float]:
    """Return the bounds in GeV of `LOW:HIGH`, which are equal for a single number."""
    low_text, separator, high_text = text.partition(":")
    try:
        return float(low_text), float(high_text if separator else low_text)
    except ValueError:
        raise UserError(f"--energy must be a number of GeV such as 1.5, or a range such as 1:2, not {text!r}") from None


def _require_new_path(default_name: str) -> Path:
    """Return the default output `default_name`, which unlike an explicit `--output` must not exist."""
    path = Path(default_name)
    if path.exists():
        raise UserError(f"the default output {path} already exists; specify a file with --output")
    return path
