"""Measuring one design with an evaluator, without a search and without a campaign directory.

The evaluator splits the measurement into a graph of tasks. A task that simulates events is called a chunk.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from sciglass_opt import cluster
from sciglass_opt.campaign.config.loader import CampaignSource, load
from sciglass_opt.cluster import ClusterSettings
from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.core.settings import check_names, lowercase_keys
from sciglass_opt.declarative.evaluator import DeclarativeEvaluator
from sciglass_opt.evaluation import Design, EvaluationResult, Evaluator
from sciglass_opt.evaluation.design_parsing import read_design_entries
from sciglass_opt.evaluation.evaluator import build_graph, normalize_design
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task, TaskResult

_WORKER_STARTUP_S = 4.0
"""Cached events are analysed in the calling process for up to this long, about the time that workers take to start."""


def evaluate(
    evaluator: Evaluator | CampaignSource,
    design: Design | Path | str | None = None,
    overrides: Sequence[str] = (),
    *,
    seed: int = 0,
    workers: int | None = None,
    cache: Cache | None = None,
    task_timeout_s: float | None = None,
    in_process: bool = False,
) -> EvaluationResult:
    """Check a design and, if it is valid, measure it on local worker processes.

    Args:
        evaluator: An evaluator, or a campaign as `run` takes it: a TOML file, a mapping or a `Campaign`.
        design: Values by parameter name, or a JSON file such as `winner.json`. An omitted parameter has its value in
            the reference design, which is also the default.
        overrides: `KEY=VALUE` changes to the campaign's settings.
        seed: The random seed of the events.
        workers: The maximum number of worker processes. Default: one for each core.
        cache: The cache of task results. Default: the campaign's cache, or the default cache for an evaluator.
        task_timeout_s: The time limit of each task. Default: the campaign's `cluster.task_timeout_s`.
        in_process: Whether to run all tasks in the calling process, without workers and without a time limit. A
            campaign with `cluster.kind = "in-process"` implies it.

    Returns:
        The result of the check and, for a valid design, the metrics and the cost.

    Raises:
        UserError: The campaign, a parameter's name or a parameter's value is invalid, or the user's code fails.
        InfrastructureError: A worker or the simulator fails repeatedly.
    """
    if not isinstance(evaluator, Evaluator):
        campaign = load(evaluator, overrides)
        evaluator = campaign.evaluator
        cache = cache or campaign.cache
        task_timeout_s = task_timeout_s or campaign.cluster.task_timeout_s
        in_process = in_process or campaign.cluster.kind == "in-process"
    elif overrides:
        raise UserError("overrides apply to a campaign; pass a campaign file, or construct the evaluator with them")
    design = _complete_design(evaluator, design)
    [check_result] = evaluator.check([design])
    if not check_result.valid:
        return EvaluationResult(check_result)

    cluster_table: dict[str, Any] = {"kind": "in-process" if in_process else "local", "workers": workers}
    if task_timeout_s is not None:
        cluster_table["task_timeout_s"] = task_timeout_s
    cluster_settings = ClusterSettings.parse_table(cluster_table, "evaluate")
    cache = cache or Cache()
    if cache.enabled:
        cache.open_store()
    evaluator.prepare()
    task_result = _execute_graph(build_graph(evaluator, design, seed), cluster_settings, cache)
    return EvaluationResult.from_task_result(task_result, check_result)


def _execute_graph(graph: Task, settings: ClusterSettings, cache: Cache) -> TaskResult:
    """Run `graph` without workers if the cache has all of its chunks, or else on as many workers as it can use."""
    chunk_count = sum(task.events > 0 for task in graph.list_tasks())
    if chunk_count and cache.enabled:
        cached_result = cluster.execute_from_cache(graph, cache, _WORKER_STARTUP_S)
        if cached_result:
            return cached_result
    useful_worker_count = max(chunk_count, len(graph.needs), 1)
    settings = settings.model_copy(update={"workers": min(settings.slot_count, useful_worker_count)})
    with ExitStack() as resources:
        [result] = cluster.TaskExecutor(settings, cache, resources).execute_graphs([graph], "Chunks")
    return result


def _complete_design(evaluator: Evaluator, design: Design | Path | str | None) -> Design:
    """Return `design`, read from its file if it is a path, with the reference's value for each omitted parameter."""
    location = "design"
    if isinstance(design, Path | str):
        entries = list(read_design_entries(Path(design)))
        if len(entries) != 1:
            raise UserError(f"{design} holds {len(entries)} designs, and evaluate takes one")
        [(location, design)] = entries
    values: Any = {} if design is None else design
    if isinstance(evaluator, DeclarativeEvaluator):
        return evaluator.parse_design(values, location)
    if not isinstance(values, Mapping) or any(isinstance(value, list | tuple) for value in values.values()):
        # An evaluator may accept other forms of a design, such as lists by tower family, and validates those itself.
        return cast("Design", values)

    required_names = [parameter.name for parameter in evaluator.parameters()]
    optional_names = [parameter.name for parameter in evaluator.held_parameters()]
    names_by_key = {name.lower(): name for name in (*required_names, *optional_names)}
    values_by_key = lowercase_keys(values)
    with prefix_errors(location):
        check_names("parameter", values_by_key, names_by_key)
    complete_design = dict(evaluator.reference_design() or {})
    complete_design |= {names_by_key[key]: value for key, value in values_by_key.items()}
    missing_names = [name for name in required_names if name not in complete_design]
    if missing_names:
        raise UserError(f"{location} has no {', '.join(missing_names)}, and the evaluator has no reference design")
    return normalize_design(evaluator, complete_design)
