"""`TaskExecutor`: the behaviour that all kinds of workers share, and the scheduling on local Dask workers."""

import ctypes
import fcntl
import os
import resource
import time
from concurrent.futures import wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from quadratic import QuadraticEvaluator

from sciglass_opt.cluster import ClusterSettings, TaskExecutor
from sciglass_opt.core.errors import InfrastructureError, SourceChangedError, UserError
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task

DESIGN = QuadraticEvaluator().reference_design()
NO_CACHE = Cache(enabled=False)
pytestmark = pytest.mark.xdist_group("local_executor")


@pytest.fixture(scope="module")
def local_executor():
    with pytest.MonkeyPatch.context() as patch, ExitStack() as resources:
        # Another test's plain Dask cluster leaves this variable set, and workers would take it as the user's choice.
        patch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
        yield TaskExecutor(ClusterSettings(workers=2), NO_CACHE, resources, disk_retry_delay_s=0.1)


@pytest.fixture(params=["local", "in-process"])
def executor(request):
    if request.param == "local":
        yield request.getfixturevalue("local_executor")
        return
    with ExitStack() as resources:
        yield TaskExecutor(ClusterSettings(kind="in-process"), NO_CACHE, resources, disk_retry_delay_s=0)


def create_attempt_counter(path):
    """Return a function that counts its calls in the file `path`, in any process, and returns the count."""

    def count_attempt():
        with path.open("a") as file:
            file.write(".")
            return file.tell()

    return count_attempt


def create_failing_task(error, **task_options):
    def raise_error():
        raise error

    return Task("function", raise_error, **task_options)


def test_submit_graph_gives_the_metrics_and_events_of_a_direct_call(executor):
    evaluator = QuadraticEvaluator()
    result = executor.submit_graph(build_graph(evaluator, DESIGN, 4)).result()
    assert result.value == evaluator(DESIGN, 4, NO_CACHE).metrics
    assert result.cost.events == 20


def test_execute_graphs_runs_an_equal_chunk_of_two_graphs_once(executor, tmp_path):
    evaluator = QuadraticEvaluator(chunk_log_path=tmp_path / "chunks.log", chunks=1, sleep_s=0.2)

    def build_scaling_graph(scale):
        return Task("scale", lambda events: scale * events.sum(), tuple(evaluator.tasks(DESIGN, 0)))

    single, double = executor.execute_graphs([build_scaling_graph(1), build_scaling_graph(2)], "Chunks")
    assert double.value == 2 * single.value
    assert len(evaluator.chunk_log_path.read_text().splitlines()) == 1


def test_submit_graph_counts_equal_chunks_of_one_graph_once(executor):
    chunks = tuple(Task("chunk", partial(int, 3), events=5) for _ in range(2))
    result = executor.submit_graph(Task("product", int.__mul__, chunks)).result()
    assert result.value == 9
    assert result.cost.events == 5


def test_failing_task_is_attempted_three_times(executor, tmp_path):
    count_attempt = create_attempt_counter(tmp_path / "attempts")

    def raise_key_error():
        raise KeyError(count_attempt())

    with pytest.raises(InfrastructureError, match=r"^KeyError: 3$"):
        executor.submit_graph(Task("fail", raise_key_error)).result()


def test_full_disk_does_not_use_up_attempts_and_is_logged_once(executor, tmp_path, capsys):
    count_attempt = create_attempt_counter(tmp_path / "attempts")

    def write_hits():
        attempt_count = count_attempt()
        Path("/dev/full" if attempt_count < 8 else "/dev/null").write_text("hits")
        return attempt_count

    graph = Task("double", lambda value: 2 * value, (Task("write", write_hits, events=1),))
    assert executor.submit_graph(graph).result().value == 16
    assert capsys.readouterr().err.count("A disk is full") == 1


@pytest.mark.parametrize(
    ("error", "expected_type", "expected_message"),
    [
        (SystemExit(4), UserError, "your code raised SystemExit: 4"),
        (ZeroDivisionError("x is 0"), UserError, "your code raised ZeroDivisionError: x is 0"),
        (SourceChangedError("f.py has changed"), SourceChangedError, "f.py has changed"),
        (OSError("stale file handle"), InfrastructureError, "OSError: stale file handle"),
        (MemoryError(), InfrastructureError, "MemoryError"),
    ],
    ids=["system-exit", "exception", "source-changed", "os-error", "memory-error"],
)
def test_exception_in_user_code_is_classified_by_its_type(executor, error, expected_type, expected_message):
    raised_error = executor.submit_graph(create_failing_task(error, runs_user_code=True)).exception()
    assert type(raised_error) is expected_type
    assert str(raised_error) == expected_message


def test_try_execute_graphs_returns_a_user_error_among_the_results(executor):
    graphs = [create_failing_task(UserError("invalid design")), Task("seven", partial(int, 7))]
    error, result = executor.try_execute_graphs(graphs, "Graphs")
    assert str(error) == "invalid design"
    assert result.value == 7


@pytest.mark.parametrize("error_type", [SourceChangedError, InfrastructureError])
def test_try_execute_graphs_raises_an_error_that_is_not_due_to_the_design(executor, error_type):
    with pytest.raises(error_type, match=r"^fatal$"):
        executor.try_execute_graphs([create_failing_task(error_type("fatal"))], "Graphs")


def test_worker_reuses_the_memory_of_freed_arrays(local_executor):
    array_shape = (3, 2**17)

    def count_page_faults():
        initial_count = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(100):
            np.ones(array_shape)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - initial_count

    pages_per_array = np.ones(array_shape).nbytes // resource.getpagesize()
    assert local_executor.submit_graph(Task("arrays", count_page_faults)).result().value < 10 * pages_per_array


def test_no_task_waits_behind_a_slow_task_with_the_same_input(local_executor, tmp_path):
    release_path = tmp_path / "release"

    def wait_for_release(_input):
        while not release_path.exists():
            time.sleep(0.02)

    source = Task("source", int)
    slow_future = local_executor.submit_graph(Task("slow", wait_for_release, (source,)))
    try:
        futures = [local_executor.submit_graph(Task("fast", partial(max, index), (source,))) for index in range(20)]
        assert [future.result(timeout=60).value for future in futures] == list(range(20))
    finally:
        release_path.touch()
    slow_future.result()


def test_no_task_waits_for_an_input_on_a_worker_whose_task_holds_the_gil(local_executor, tmp_path, wait_until):
    """One worker is kept busy while the other computes `source` and starts the task that holds the GIL."""

    def wait_for_lock(name, *_inputs):
        with (tmp_path / name).open() as lock_file:
            (tmp_path / f"{name}.started").touch()
            ctypes.PyDLL(None).flock(lock_file.fileno(), fcntl.LOCK_SH)

    source = Task("source", partial(int, 5))
    with Path("busy").open("w") as busy_lock, Path("slow").open("w") as slow_lock:
        futures = []
        for lock_file, dependencies in ((busy_lock, ()), (slow_lock, (source,))):
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            task = Task("lock", partial(wait_for_lock, lock_file.name), dependencies)
            futures.append(local_executor.submit_graph(task))
            wait_until(Path(f"{lock_file.name}.started").exists)
        busy_lock.close()
        assert local_executor.submit_graph(Task("fast", partial(max, 1), (source,))).result(timeout=60).value == 5
    wait(futures)


def test_submit_graph_bundles_chunks_only_while_all_workers_are_busy(local_executor):
    def get_pid(*_arguments):
        time.sleep(0.1)
        return os.getpid()

    def submit_worker_count(graph_index):
        source = Task("source", partial(int, graph_index))
        chunks = tuple(Task("chunk", partial(get_pid, index), (source,), events=1) for index in range(4))
        return local_executor.submit_graph(Task("count", lambda *pids: len(set(pids)), chunks), remaining_count=9)

    assert submit_worker_count(0).result().value == 2
    _, *later_futures = [submit_worker_count(graph_index) for graph_index in range(1, 4)]
    assert [future.result().value for future in later_futures] == [1, 1]
    assert [future.result().cost.events for future in later_futures] == [4, 4]


def test_failed_graph_frees_the_worker_of_its_other_task(local_executor, tmp_path, wait_until):
    """The scheduler counts the worker of a cancelled task as free, so the next task would wait behind that one."""
    pid_path = tmp_path / "pid"

    def hang_forever():
        pid_path.write_text(str(os.getpid()))
        time.sleep(1e6)

    def fail_during_hang():
        while not (pid_path.exists() and pid_path.read_text()):
            time.sleep(0.01)
        raise UserError("invalid design")

    chunks = (Task("hang", hang_forever, events=1), Task("fail", fail_during_hang, events=1))
    later_graphs = [Task("later", partial(int, index)) for index in range(4)]
    error, *results = local_executor.try_execute_graphs([Task("metrics", max, chunks), *later_graphs], "Graphs")
    assert str(error) == "invalid design"
    assert [result.value for result in results] == [0, 1, 2, 3]
    wait_until(lambda: not psutil.pid_exists(int(pid_path.read_text())))
    assert local_executor.has_idle_slot()


@pytest.mark.slow
def test_task_that_kills_its_worker_fails_after_four_workers_and_the_executor_continues(local_executor):
    def kill_worker():
        supervisor = psutil.Process().parent()
        supervisor.parent().kill()
        time.sleep(1e6)

    with pytest.raises(InfrastructureError, match="4 workers were lost"):
        local_executor.submit_graph(Task("kill", kill_worker)).result()
    assert local_executor.submit_graph(Task("zero", int)).result().value == 0
