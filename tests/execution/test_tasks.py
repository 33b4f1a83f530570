import itertools
from functools import partial

import pytest

from sciglass_opt.evaluation import Verdict
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task, execute_graph


def create_uppercase_task(text, version=1):
    """Return a cached task that depends on an uncached one."""
    text_task = Task("text", partial(str, text))
    return Task("uppercase", str.upper, (text_task,), {"version": version})


def count_cache_hits(task, cache=None):
    return execute_graph(task, cache or Cache()).cost.cache_hits


@pytest.mark.parametrize(("text", "version", "expected_hit_count"), [("a", 1, 1), ("b", 1, 0), ("a", 2, 0)])
def test_cache_key_covers_the_identity_and_the_content_of_uncached_inputs(text, version, expected_hit_count):
    assert count_cache_hits(create_uppercase_task("a")) == 0
    assert count_cache_hits(create_uppercase_task(text, version)) == expected_hit_count


def test_cache_key_covers_the_keys_of_cached_inputs():
    def compute_doubled(text):
        task = Task("double", lambda uppercase: uppercase * 2, (create_uppercase_task(text),), identity={})
        return execute_graph(task, Cache()).value

    assert [compute_doubled(text) for text in "aba"] == ["AA", "BB", "AA"]


def test_result_of_user_code_is_cached_only_within_one_scope():
    task = Task("function", int, identity={}, runs_user_code=True)
    scopes = ["", "", "first", "first", "second"]
    assert [count_cache_hits(task, Cache().with_scope(scope)) for scope in scopes] == [0, 0, 0, 1, 0]


def test_execute_graph_runs_and_counts_a_common_dependency_once():
    call_counter = itertools.count()
    common_task = Task("common", partial(next, call_counter), events=7)
    root = Task("root", max, (Task("left", abs, (common_task,)), Task("right", abs, (common_task,))))
    result = execute_graph(root, Cache())
    assert next(call_counter) == 1
    assert result.cost.events == 7
    assert root.count_events() == 7


def test_execute_graph_skips_the_tasks_that_depend_on_a_failed_check():
    check_task = Task("check", partial(Verdict, -2, "too thick"))
    simulation_task = Task("simulation", pytest.fail, (check_task,), events=10)
    result = execute_graph(Task("metrics", pytest.fail, (simulation_task,)), Cache())
    assert result.failed_check == Verdict(-2, "too thick")
    assert result.cost.events == 0


def test_execute_graph_does_not_cache_an_exception():
    with pytest.raises(ZeroDivisionError):
        execute_graph(Task("task", lambda: 1 / 0, identity={}), Cache())
    assert execute_graph(Task("task", lambda: 1, identity={}), Cache()).value == 1
