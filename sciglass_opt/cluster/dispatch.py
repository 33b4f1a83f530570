"""Translation of a task graph into a Dask graph, and its submission to a Dask scheduler.

A chunk is a task that simulates events. A bundle is one Dask task that runs several chunks with equal dependencies,
such as one detector, so that only one worker builds that detector's physics tables.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dask import task_spec
from distributed import Client, Future

from sciglass_opt.execution.tasks import Task

from .attempts import MAX_ATTEMPT_COUNT
from .isolation.execution import PickledResult, get_bundle_result, run_bundle, run_task
from .requests import RequestOptions, compute_task_key


@dataclass(frozen=True)
class GraphFutures:
    """The Dask futures of a submitted graph.

    Attributes:
        chunks: One future for each bundle and for the last task of each chunk, except for the final task.
        result: The future of the final task.
    """

    chunks: list[Future[PickledResult]]
    result: Future[PickledResult]

    def release_results(self) -> None:
        """Let the scheduler free the results, and cancel the unfinished tasks that no other graph contains."""
        for future in (*self.chunks, self.result):
            future.release()


def dispatch_graph(client: Client, graph: Task, options: RequestOptions, bundle_chunks: bool) -> GraphFutures:
    """Submit `graph` with `options` through `client`, behind all earlier graphs, in bundles if `bundle_chunks`."""
    builder = _DaskGraphBuilder(options, _group_chunks(graph) if bundle_chunks else {})
    result_key = graph.reduce_graph(builder.add_task)
    chunk_keys = [key for key in dict.fromkeys(builder.chunk_keys) if key != result_key]
    *chunk_futures, result_future = client.get(
        builder.dask_graph, [*chunk_keys, result_key], sync=False, retries=MAX_ATTEMPT_COUNT - 1, fifo_timeout="0s"
    )
    return GraphFutures(chunk_futures, result_future)


def _group_chunks(graph: Task) -> dict[tuple[Task, ...], list[Task]]:
    """Return the groups of two or more chunks that have the same dependencies, by those dependencies."""
    groups: defaultdict[tuple[Task, ...], list[Task]] = defaultdict(list)
    for task in graph.list_tasks():
        if task.events and task.needs:
            groups[task.needs].append(task)
    return {dependencies: chunks for dependencies, chunks in groups.items() if len(chunks) > 1}


class _DaskGraphBuilder:
    """Collects the Dask tasks of one graph in `dask_graph`, and the keys of its chunks and bundles in `chunk_keys`."""

    def __init__(self, options: RequestOptions, bundles: dict[tuple[Task, ...], list[Task]]) -> None:
        self.dask_graph: dict[str, task_spec.Task] = {}
        self.chunk_keys: list[str] = []
        self._options = options
        self._bundles = bundles
        self._bundle_keys: dict[tuple[Task, ...], str] = {}

    def add_task(self, task: Task, input_keys: list[str]) -> str:
        """Add `task`, whose dependencies have `input_keys`, and return the key of its result."""
        if task.events and task.needs in self._bundles:
            bundle_key = self._add_bundle(task.needs, input_keys)
            index = self._bundles[task.needs].index(task)
            return self._add_call(task.name, get_bundle_result, index, [bundle_key])
        key = self._add_call(task.name, run_task, self._options.build_request(task), input_keys)
        if task.continues_chunk:
            # Without a future of its own, the result of the previous step is freed as soon as it has been read.
            self.chunk_keys = [chunk_key for chunk_key in self.chunk_keys if chunk_key not in input_keys]
        if task.events or task.continues_chunk:
            self.chunk_keys.append(key)
        return key

    def _add_bundle(self, dependencies: tuple[Task, ...], input_keys: list[str]) -> str:
        """Add the bundle of the chunks with these `dependencies`, unless it exists, and return its key."""
        if dependencies not in self._bundle_keys:
            requests = tuple(self._options.build_request(chunk) for chunk in self._bundles[dependencies])
            key = self._add_call("chunks", run_bundle, requests, input_keys)
            self._bundle_keys[dependencies] = key
            self.chunk_keys.append(key)
        return self._bundle_keys[dependencies]

    def _add_call(self, name: str, function: Callable[..., Any], argument: object, input_keys: list[str]) -> str:
        """Add the call `function(argument, *inputs)`, and return its key."""
        key = compute_task_key(name, argument, input_keys)
        inputs = [task_spec.TaskRef(input_key) for input_key in input_keys]
        # A "data producer" waits on the scheduler for a free worker. Dask sends any other task to the worker that
        # holds its inputs, where it would wait behind a slow chunk.
        self.dask_graph[key] = task_spec.Task(key, function, argument, *inputs, _data_producer=True)
        return key
