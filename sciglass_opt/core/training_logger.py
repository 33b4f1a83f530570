"""The interface through which a neural network's training reports its metrics, without depending on MLflow."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

EpochCallback = Callable[[Sequence[Mapping[str, float]]], None]
"""The training calls it repeatedly, each time with the metrics of all epochs so far."""
TrainingLogger = Callable[[Path, str, Mapping[str, Any]], AbstractContextManager[EpochCallback]]
"""`logger(directory, training_name, settings)` opens a log. A name that was used before continues that log."""


def open_null_logger(
    _directory: Path, _training_name: str, _settings: Mapping[str, Any]
) -> AbstractContextManager[EpochCallback]:
    """Open a log that discards the metrics. This is the `TrainingLogger` for a training without tracking."""
    return nullcontext(lambda _epoch_metrics: None)
