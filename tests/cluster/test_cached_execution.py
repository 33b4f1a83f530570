from functools import partial

import pytest

from sciglass_opt.cluster import execute_from_cache
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task, execute_graph

CHUNK = Task("chunk", partial(int, 3), identity={"version": 1}, events=1)
GRAPH = Task("double", lambda value: 2 * value, (CHUNK,))


@pytest.mark.parametrize("graph", [GRAPH, Task("function", int, runs_user_code=True)], ids=["events", "user-code"])
def test_execute_from_cache_returns_none_if_a_task_needs_a_worker(graph):
    assert execute_from_cache(graph, Cache()) is None


def test_execute_from_cache_completes_a_graph_whose_chunks_are_cached():
    execute_graph(CHUNK, Cache())
    assert execute_from_cache(GRAPH, Cache()).value == 6


def test_execute_from_cache_returns_none_after_its_timeout():
    execute_graph(CHUNK, Cache())
    assert execute_from_cache(GRAPH, Cache(), timeout_s=-1) is None
