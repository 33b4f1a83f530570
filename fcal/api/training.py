"""Training a shower classifier or generator on a file.

The training directory holds the training's metrics for MLflow, and a checkpoint from which an interrupted training
resumes. The checkpoint's name includes a digest of the settings, the seed and the showers, so another training never
resumes from it.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import MofNCompleteColumn

from fcal.data.showers import Showers
from fcal.io.shower_file import ShowerSource, open_showers
from fcal.metrics.leakage import sample_training_hashes
from fcal.models.classifiers.classifier import Classifier, train_classifier
from fcal.models.generators.generator import Generator, train_generator
from fcal.models.selection import select_training_showers
from fcal.models.trainer import TrainingHooks
from fcal.models.weights import save_model
from fcal.settings import MODEL_VERSION, ClassifierSettings, ModelSettings
from sciglass_opt.core.console import create_progress_bar, log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import check_distinct_paths, check_writable
from sciglass_opt.core.training_logger import EpochCallback, TrainingLogger, open_null_logger

_LOG_LINE_COUNT = 10
"""About this many epochs of a training are printed."""
_MLFLOW_FILE_NAMES = ("mlflow-store", "mlflow.lock")


def train(
    file: ShowerSource,
    output: Path | str,
    settings: ModelSettings,
    seed: int = 1,
    folder: Path | str | None = None,
    logbook: TrainingLogger = open_null_logger,
) -> Path:
    """Train a model on a CUDA GPU if there is one, and write its weights. The same call resumes an interrupted one.

    Args:
        file: The labelled sample. 70% of its events are trained on, and another 15% give each epoch's metrics.
        output: The weights file to create or replace.
        settings: `ClassifierSettings` for a classifier, or `GeneratorSettings` for a generator.
        seed: Determines the initial weights and all other random numbers.
        folder: The training directory. The default is the stem of `output` with `-training`, beside `output`.
        logbook: Records each epoch's metrics, such as `sciglass_opt.mlflow_logbook`. The default records nothing.

    Returns:
        The training directory.

    Raises:
        UserError: `file` does not suit `settings`, `output` would replace an input, or the training diverges.
    """
    output = Path(output)
    directory = Path(folder or output.with_name(f"{output.stem}-training"))
    shower_file = open_showers(file)
    check_distinct_paths(output, shower_file.path)
    check_writable(output)
    _check_training_directory(directory, output)

    showers = shower_file.read(partial(select_training_showers, settings=settings))
    sample_identity = {
        "sample_digest": shower_file.compute_sample_digest(),
        "training_hashes": sample_training_hashes(shower_file),
    }
    parameters = settings.model_dump(mode="json") | {"seed": seed, "showers": len(showers), "version": MODEL_VERSION}
    run_name = f"{settings.kind}-{_compute_run_digest(parameters, showers)}"
    checkpoint_path = directory / f"{run_name}.checkpoint"
    check_distinct_paths(checkpoint_path, output, shower_file.path)
    directory.mkdir(parents=True, exist_ok=True)

    with (
        logbook(directory, run_name, parameters) as log_history,
        _show_progress(settings.epochs, log_history) as report_history,
    ):
        hooks = TrainingHooks(checkpoint_path, report_history)
        model: Classifier | Generator
        if isinstance(settings, ClassifierSettings):
            model = train_classifier(showers, settings, seed, hooks)
        else:
            model = train_generator(showers, settings, seed, hooks)
    save_model(output, model.network, model.metadata.model_copy(update=sample_identity))
    return directory


def _compute_run_digest(parameters: Mapping[str, Any], showers: Showers) -> str:
    digest = hashlib.sha256(json.dumps(parameters).encode())
    for column in showers.get_columns().values():
        digest.update(column.data)
    return digest.hexdigest()[:8]


@contextmanager
def _show_progress(epoch_count: int, log_history: EpochCallback) -> Iterator[EpochCallback]:
    """Yield a callback that calls `log_history`, advances a progress bar, and prints the metrics of some epochs."""
    print_interval = max(epoch_count // _LOG_LINE_COUNT, 1)
    with create_progress_bar(MofNCompleteColumn()) as progress:
        progress_task = progress.add_task("Epochs", total=epoch_count)

        def report_history(history: Sequence[Mapping[str, float]]) -> None:
            log_history(history)
            progress.update(progress_task, completed=len(history))
            if len(history) % print_interval == 0:
                metrics_text = ", ".join(f"{name} {value:.4g}" for name, value in history[-1].items())
                log_message(f"Epoch {len(history)}: {metrics_text}")

        yield report_history


def _check_training_directory(directory: Path, output: Path) -> None:
    """Raise `UserError` if `directory` is a file, or if `output` would replace it or one of MLflow's files in it."""
    resolved_directory, resolved_output = directory.resolve(), output.resolve()
    if resolved_directory.is_file():
        raise UserError(f"the training directory {directory} is a file; specify another directory")
    is_mlflow_path = any(resolved_output.is_relative_to(resolved_directory / name) for name in _MLFLOW_FILE_NAMES)
    if is_mlflow_path or resolved_directory.is_relative_to(resolved_output):
        raise UserError(f"the output {output} would replace the training's files in {directory}; specify another file")
