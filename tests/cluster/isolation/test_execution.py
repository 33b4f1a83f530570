"""Timeouts, crashes and child processes of tasks on local Dask workers."""

import ctypes
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import joblib
import psutil
import pytest

import sciglass_opt
from sciglass_opt.cluster import ClusterSettings, TaskExecutor
from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.core.scratch import open_scratch_directory
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task

# As a daemon is, this sleep is an orphan in its own session.
START_DAEMON_COMMAND = "(setsid sleep 999 & echo $! >> {pid_path})"
pytestmark = pytest.mark.xdist_group("isolation")


@contextmanager
def open_executor(**settings):
    with ExitStack() as resources:
        yield TaskExecutor(ClusterSettings(workers=1, **settings), Cache(enabled=False), resources)


@pytest.fixture(scope="module")
def executor():
    with open_executor() as executor:
        yield executor


@pytest.fixture(scope="module")
def short_timeout_executor():
    with open_executor(task_timeout_s=1) as executor:
        yield executor


def run_user_function(executor, function):
    return executor.submit_graph(Task("function", function, runs_user_code=True)).result().value


def list_running_pids(pid_path):
    return [pid for pid in map(int, pid_path.read_text().split()) if psutil.pid_exists(pid)]


def test_timeout_kills_the_task_with_its_descendants_and_is_not_retried(short_timeout_executor, tmp_path, capsys):
    """This test precedes the others of its executor, which logs at most one slow task per minute."""
    pid_path = tmp_path / "pids"
    command = START_DAEMON_COMMAND.format(pid_path=pid_path) + f"; echo $$ $PPID >> {pid_path}; exec sleep 999"
    hanging_task = Task("function", partial(subprocess.run, ["sh", "-c", command]), runs_user_code=True)
    future = short_timeout_executor.submit_graph(Task("metrics", str, (hanging_task,)), label="trial 3")
    with pytest.raises(UserError, match=r'task "function" timed out after 1 s; raise cluster\.task_timeout_s'):
        future.result()
    assert len(pid_path.read_text().split()) == 3
    assert list_running_pids(pid_path) == []
    expected_report = 'Waiting for task "function" of trial 3, which has run for 0:00:01. It times out in 0:00:00'
    assert expected_report in capsys.readouterr().err
    assert run_user_function(short_timeout_executor, partial(int, 7)) == 7


def test_timeout_does_not_shorten_the_timeout_of_a_program(short_timeout_executor):
    def run_program():
        with open_scratch_directory() as scratch_directory:
            scratch_directory.run_command("ddsim", ["sleep", "1.3"], timeout_s=60)
        return "finished"

    assert short_timeout_executor.submit_graph(Task("ddsim", run_program)).result().value == "finished"


def test_each_chunk_of_a_bundle_has_its_own_timeout(short_timeout_executor, tmp_path):
    executor, release_path = short_timeout_executor, tmp_path / "release"

    def wait_for_release():
        while not release_path.exists():
            time.sleep(0.01)

    # Chunks are bundled only if the duration of an event is known, and the worker is busy.
    executor.submit_graph(Task("calibrate", int, events=1)).result()
    executor.submit_graph(Task("occupy", wait_for_release))
    source = Task("source", int)
    chunks = tuple(
        Task("chunk", partial(lambda *_: time.sleep(0.26), index), (source,), events=1) for index in range(5)
    )
    initial_chunk_count = executor.workload.submitted_chunk_count
    future = executor.submit_graph(Task("count", lambda *results: len(results), chunks), remaining_count=9)
    release_path.touch()
    assert executor.workload.submitted_chunk_count == initial_chunk_count + 1
    assert future.result().value == 5


def test_campaign_with_a_hanging_function_finishes_its_other_trials():
    Path("objective.py").write_text(
        "import time\ndef objective(x):\n    if x > 0.87:\n        time.sleep(1e6)\n    return x\n"
    )
    Path("campaign.toml").write_text(
        '[evaluator]\nname = "function"\nfunction = "objective.py:objective"\n'
        'vary.x = {real = [0, 1], baseline = 0.5}\nmeasure.y = "minimize"\n'
    )
    overrides = ["optimizer.name=sobol", "budget.trials=8", "verification.finalists=0", "tracking.enabled=false"]
    overrides += ["report.enabled=false", "cluster.workers=1", "cluster.task_timeout_s=1"]
    assert sciglass_opt.run("campaign.toml", "output", overrides).state == "finished"
    trials = sciglass_opt.trials("output")
    is_hanging = trials.x > 0.87
    assert set(trials.state[is_hanging]) == {"failed"}
    assert trials.reason[is_hanging].str.contains("timed out after 1 s").all()
    assert list(trials.state[~is_hanging]) == ["measured"] * 8


@pytest.mark.parametrize(
    ("function", "expected_type", "expected_pattern"),
    [
        (partial(ctypes.string_at, 0), UserError, r"with signal 11 \(Segmentation fault\) in string_at at line"),
        (partial(os._exit, 3), UserError, "ended its process with exit status 3"),
        (partial(signal.raise_signal, signal.SIGKILL), InfrastructureError, "signal 9 .* out of memory"),
        (partial(signal.default_int_handler, signal.SIGINT, None), UserError, "^your code raised KeyboardInterrupt$"),
    ],
    ids=["segfault", "exit", "sigkill", "keyboard-interrupt"],
)
def test_crash_in_user_code_is_classified_by_its_cause(executor, function, expected_type, expected_pattern):
    error = executor.submit_graph(Task("function", function, runs_user_code=True)).exception()
    assert type(error) is expected_type
    assert re.search(expected_pattern, str(error))


def test_crash_outside_user_code_is_an_infrastructure_error(executor):
    with pytest.raises(InfrastructureError, match='task "ddsim" ended its process with exit status 1'):
        executor.submit_graph(Task("ddsim", partial(os._exit, 1))).result()


def test_children_of_user_code_end_with_the_task_and_an_idle_server_remains(executor, tmp_path):
    def get_server_pid(_call_index):
        if not hasattr(sys, "server_process"):
            sys.server_process = subprocess.Popen(["sleep", "999"])
        assert sys.server_process.poll() is None
        return sys.server_process.pid

    server_pid = executor.submit_graph(Task("ddsim", partial(get_server_pid, 0))).result().value
    pid_path = tmp_path / "pids"
    assert run_user_function(executor, partial(os.system, START_DAEMON_COMMAND.format(pid_path=pid_path))) == 0
    assert list_running_pids(pid_path) == []
    assert executor.submit_graph(Task("ddsim", partial(get_server_pid, 1))).result().value == server_pid


def test_user_code_without_children_reuses_its_process(executor):
    pids = {run_user_function(executor, partial(lambda _: os.getpid(), index)) for index in range(3)}
    assert len(pids) == 1


def test_multiprocessing_and_joblib_work_in_a_task(executor):
    class Square:
        def __init__(self, side_length):
            self.area = side_length**2

    def use_child_processes():
        with multiprocessing.Pool(1) as pool:
            squares = pool.map(Square, range(3))
        joblib_pids = joblib.Parallel(n_jobs=2)(joblib.delayed(os.getpid)() for _ in range(2))
        return [square.area for square in squares], joblib_pids, os.getpid()

    areas, joblib_pids, task_pid = run_user_function(executor, use_child_processes)
    assert areas == [0, 1, 4]
    assert task_pid not in joblib_pids


def test_running_task_ends_with_the_executor(tmp_path, wait_until):
    pid_path = tmp_path / "pid"

    def hang_forever():
        pid_path.write_text(str(os.getpid()))
        time.sleep(1e6)

    with open_executor() as executor:
        executor.submit_graph(Task("hang", hang_forever))
        wait_until(lambda: pid_path.exists() and pid_path.read_text())
    assert list_running_pids(pid_path) == []


def test_script_classes_reach_the_task_and_its_descendants_end_when_the_script_is_killed(tmp_path, wait_until):
    pid_path = tmp_path / "pids"
    Path("helper.py").write_text("def double_value(value):\n    return 2 * value\n")
    Path("script.py").write_text(f"""
import contextlib, dataclasses, os, time
import helper
from sciglass_opt.cluster import ClusterSettings, TaskExecutor
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task

@dataclasses.dataclass
class Point:
    x: int

def hang_forever():
    os.system({START_DAEMON_COMMAND.format(pid_path=pid_path)!r})
    time.sleep(1e6)

if __name__ == "__main__":
    with contextlib.ExitStack() as resources:
        executor = TaskExecutor(ClusterSettings(workers=1), Cache(enabled=False), resources)
        assert executor.submit_graph(Task("point", lambda: Point(helper.double_value(2)))).result().value == Point(4)
        executor.submit_graph(Task("function", hang_forever, runs_user_code=True)).result()
""")
    with subprocess.Popen([sys.executable, "script.py"]) as driver:
        wait_until(lambda: driver.poll() is not None or (pid_path.exists() and pid_path.read_text()))
        assert driver.poll() is None
        driver.kill()
    wait_until(lambda: not list_running_pids(pid_path))
