"""The services that the `sciglass-opt` program offers to the commands that a plugin adds to it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from sciglass_opt.core.training_logger import TrainingLogger
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import TaskRunner

from .evaluator import Evaluator
from .measurements import EvaluationResult
from .parameters import Design


class Host(Protocol):
    """The type of Typer's `context.obj` in every command. Through it, a plugin uses packages that it may not import."""

    def load_evaluator(
        self,
        name: str,
        file: Path | None,
        overrides: Sequence[str] | None,
        no_cache: bool = False,
        changes: Mapping[str, object] | None = None,
    ) -> tuple[Evaluator, Cache]:
        """Return the evaluator and the cache that a command's arguments describe.

        Args:
            name: The entry point of the evaluator.
            file: A campaign file, or None for the default settings.
            overrides: The `KEY=VALUE` arguments of `--set`.
            no_cache: Whether to disable the cache.
            changes: The values of the command's own options, by their key in the `[evaluator]` table. None stands for
                an option that was not specified.

        Raises:
            UserError: A setting is invalid, or `file` is for another evaluator.
        """

    def evaluate(
        self, evaluator: Evaluator, design: Design, *, seed: int, workers: int | None, cache: Cache
    ) -> EvaluationResult:
        """Measure `design` with `evaluator`, `seed` and `cache`, on `workers` local processes (None: one per core)."""

    def runner(self, workers: int | None, cache: Cache) -> TaskRunner:
        """Return a function that executes tasks with `cache` on `workers` local processes (None: one per core)."""

    def logbook(self) -> TrainingLogger:
        """Return the logger that records a model's training in MLflow."""
