"""Logging of a model's training as an MLflow run, in a local store of the kind that a campaign has."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sciglass_opt.core.console import log_message
from sciglass_opt.core.redaction import redact_secrets
from sciglass_opt.core.training_logger import EpochCallback

from .store_location import open_local_store
from .tags import HIDDEN_TAG_PREFIX
from .ui_links import EXPERIMENT_KIND_TAGS, UiLinks

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_EXPERIMENT_NAME = "trainings"
# It identifies a training's run even if the user has renamed the run.
_TRAINING_NAME_TAG = f"{HIDDEN_TAG_PREFIX}training"
_MAX_ERROR_LENGTH = 300


@contextmanager
def mlflow_logbook(folder: Path | str, name: str, settings: Mapping[str, Any]) -> Iterator[EpochCallback]:
    """Log a training to MLflow, where `sciglass-opt ui` shows it. An MLflow error is reported and never raised.

    Args:
        folder: The directory of the MLflow store, which is created if it is missing.
        name: The name of the training. A later training with the same name continues the same run.
        settings: The training's settings, which become the run's parameters.

    Yields:
        A function that takes the metrics of all epochs so far, and logs the new ones.
    """
    with ExitStack() as stack:
        run = None
        with _suppress_mlflow_errors():
            directory = Path(folder)
            directory.mkdir(parents=True, exist_ok=True)
            store = stack.enter_context(open_local_store(directory.resolve()))
            client = stack.enter_context(store.open_client())
            run = _TrainingRun(client, store.artifact_root_uri, name, settings)
            store.page_path.write_text(run.page_fragment)
            stack.push(run.set_final_status)
        yield run.log_epochs if run else lambda _epochs: None


@contextmanager
def _suppress_mlflow_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - no error of MLflow may stop a training
        log_message(f"Cannot log the training to MLflow: {redact_secrets(str(error))[:_MAX_ERROR_LENGTH]}")


class _TrainingRun:
    """A running MLflow run. MLflow is imported in the methods, after the store has turned off its telemetry."""

    def __init__(self, client: MlflowClient, artifact_root_uri: str, name: str, settings: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        run = _open_training_run(client, artifact_root_uri, name)
        self._client = client
        self._run_id = run.info.run_id
        self._logged_epoch_count = int(run.data.metrics.get("epoch", 0))
        self.page_fragment = UiLinks(run.info.experiment_id).format_run_link(self._run_id, "/model-metrics")
        client.log_batch(self._run_id, params=[Param(key, str(value)) for key, value in settings.items()])
        client.update_run(self._run_id, status="RUNNING")

    def log_epochs(self, epochs: Sequence[Mapping[str, float]]) -> None:
        """Log the metrics of those `epochs` that the run does not have yet."""
        from mlflow.entities import Metric as MetricPoint

        with _suppress_mlflow_errors():
            new_epochs = epochs[self._logged_epoch_count :]
            for epoch, metrics in enumerate(new_epochs, start=self._logged_epoch_count + 1):
                now_ms = round(1000 * time.time())
                values = {**metrics, "epoch": epoch}
                points = [MetricPoint(name, value, now_ms, epoch) for name, value in values.items()]
                self._client.log_batch(self._run_id, points)
                self._logged_epoch_count = epoch

    def set_final_status(self, exception_type: type[BaseException] | None, *_exception_details: object) -> None:
        """End the run. This has the signature of `__exit__`."""
        if exception_type is None:
            status = "FINISHED"
        elif issubclass(exception_type, Exception):
            status = "FAILED"
        else:
            status = "KILLED"
        with _suppress_mlflow_errors():
            self._client.set_terminated(self._run_id, status)


def _open_training_run(client: MlflowClient, artifact_root_uri: str, name: str) -> Run:
    """Return the run of the training `name`, restored if it is deleted, or else a new run."""
    from .runs import open_experiment, search_all_runs

    training_runs = [
        run for run in search_all_runs(client, "") if "epoch" in run.data.metrics or _TRAINING_NAME_TAG in run.data.tags
    ]
    matching_runs = [run for run in training_runs if run.data.tags.get(_TRAINING_NAME_TAG, run.info.run_name) == name]
    experiment_id = open_experiment(
        client, matching_runs or training_runs, _EXPERIMENT_NAME, artifact_root_uri, EXPERIMENT_KIND_TAGS
    )
    if not matching_runs:
        return client.create_run(experiment_id, tags={_TRAINING_NAME_TAG: name}, run_name=name)
    run = matching_runs[0]
    if run.info.lifecycle_stage != "active":
        client.restore_run(run.info.run_id)
    return run
