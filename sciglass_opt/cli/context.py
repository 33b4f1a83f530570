"""The services that the program passes to each plugin's command, in Typer's `context.obj`.

A plugin may not import the packages `campaign`, `cluster` and `tracking`, so it reaches them through this object.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import override

import sciglass_opt
from sciglass_opt import campaign, tracking
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.training_logger import TrainingLogger
from sciglass_opt.evaluation import Design, EvaluationResult, Evaluator, Host
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import TaskRunner, execute_graph

_OVERRIDABLE_KEY_PREFIXES = ("evaluator.", "cache.", "cluster.task_timeout_s")
_IN_PROCESS_OVERRIDE = re.compile(r"""cluster\.kind *= *["']?in-process["']?""")


class LocalCommandContext(Host):
    """Runs a command's tasks on this machine.

    Of the `[cluster]` table that `load_evaluator` reads, only `task_timeout_s` and `kind = "in-process"` apply.
    """

    def __init__(self) -> None:
        self._task_timeout_s: float | None = None
        self._is_in_process = False

    @override
    def load_evaluator(
        self,
        name: str,
        file: Path | None,
        overrides: Sequence[str] | None,
        no_cache: bool = False,
        changes: Mapping[str, object] | None = None,
    ) -> tuple[Evaluator, Cache]:
        all_overrides = list(overrides or ())
        for assignment in all_overrides:
            _check_override(assignment)
        for key, value in (changes or {}).items():
            if value is not None:
                all_overrides.append(f"evaluator.{key}={value}")
        if no_cache:
            all_overrides.append("cache.enabled=false")
        settings = campaign.load(file or {"evaluator": {"name": name}}, all_overrides)
        if settings.evaluator.name != name:
            raise UserError(f"this command is for the {name} evaluator, not {settings.evaluator.name}")
        self._task_timeout_s = settings.cluster.task_timeout_s
        self._is_in_process = settings.cluster.kind == "in-process"
        return settings.evaluator, settings.cache

    @override
    def evaluate(
        self, evaluator: Evaluator, design: Design, *, seed: int, workers: int | None, cache: Cache
    ) -> EvaluationResult:
        return campaign.evaluate(
            evaluator,
            design,
            seed=seed,
            workers=workers,
            cache=cache,
            task_timeout_s=self._task_timeout_s,
            in_process=self._is_in_process,
        )

    @override
    def runner(self, workers: int | None, cache: Cache) -> TaskRunner:
        if self._is_in_process:
            return lambda graphs: (execute_graph(graph, cache).value for graph in graphs)
        return sciglass_opt.Workers(workers, cache)

    @override
    def logbook(self) -> TrainingLogger:
        return tracking.mlflow_logbook


def _check_override(assignment: str) -> None:
    """Raise `UserError` unless `assignment`, a `KEY=VALUE` of `--set`, has an effect outside a campaign."""
    normalized = assignment.strip().lower()
    if not (normalized.startswith(_OVERRIDABLE_KEY_PREFIXES) or _IN_PROCESS_OVERRIDE.fullmatch(normalized)):
        valid_keys = "evaluator.* and cache.*, and for cluster.task_timeout_s and cluster.kind=in-process"
        raise UserError(f"this command takes --set only for {valid_keys}, not {assignment!r}")
