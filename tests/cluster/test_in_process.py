"""`cluster.kind = "in-process"`. test_executor.py has the behaviour that it shares with Dask workers."""

import os
import signal
import subprocess
import sys
import threading
import tomllib
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import sciglass_opt
from sciglass_opt import Cache, UserError
from sciglass_opt.cluster import ClusterSettings, TaskExecutor
from sciglass_opt.execution.tasks import Task

ERASE_LINE = "\x1b[2K"
FUNCTION_CAMPAIGN = """
[evaluator]
name = "function"
function = "objective.py:objective"
vary.x = {real = [0, 1], baseline = 0.5}
measure.y = "minimize"
[optimizer]
name = "sobol"
[budget]
trials = 3
[verification]
finalists = 0
[cluster]
kind = "in-process"
[tracking]
enabled = false
[report]
enabled = false
"""


@pytest.fixture
def executor():
    with ExitStack() as resources:
        yield TaskExecutor(ClusterSettings(kind="in-process", workers=8), Cache(enabled=False), resources)


def write_function_campaign(source):
    Path("objective.py").write_text(source)
    Path("campaign.toml").write_text(FUNCTION_CAMPAIGN)


def test_generational_campaign_has_the_trials_of_local_workers(campaign_file, load_comparable_trials):
    overrides = ["report.enabled=false", "cache.enabled=false", "verification.finalists=1"]
    local_status = sciglass_opt.run(campaign_file, "local", [*overrides, "cluster.kind=local"])
    in_process_status = sciglass_opt.run(campaign_file, "in-process", [*overrides, "cluster.kind=in-process"])
    assert in_process_status.completed == 14
    pd.testing.assert_frame_equal(load_comparable_trials("in-process"), load_comparable_trials("local"))
    assert in_process_status.verified == local_status.verified


def test_steady_state_campaign_is_reproducible(campaign_file, load_comparable_trials):
    overrides = ["cluster.kind=in-process", "cache.enabled=false", "optimizer.mode=steady-state"]
    for directory in ("first", "second"):
        sciglass_opt.run(campaign_file, directory, overrides)
    pd.testing.assert_frame_equal(load_comparable_trials("first"), load_comparable_trials("second"))


def test_submit_graph_runs_the_task_in_the_calling_thread(executor):
    future = executor.submit_graph(Task("identify", lambda: (os.getpid(), threading.get_ident())))
    assert future.result(timeout=0).value == (os.getpid(), threading.get_ident())


def test_get_free_capacity_is_one_whatever_the_workers_setting(executor):
    executor.submit_graph(Task("zero", int))
    assert executor.get_free_capacity() == 1


def test_execute_graphs_runs_no_graph_after_a_failure(executor):
    def raise_error():
        raise UserError("invalid input")

    with pytest.raises(UserError, match=r"^invalid input$"):
        executor.execute_graphs([Task("fail", raise_error), Task("touch", Path("later").touch)], "Graphs")
    assert executor.submit_graph(Task("seven", partial(int, 7))).result().value == 7
    assert not Path("later").exists()
    assert executor.has_idle_slot()


def test_execute_graphs_calls_while_waiting_between_graphs(executor):
    def raise_timeout():
        raise TimeoutError

    graphs = [Task("touch", Path(name).touch) for name in ("first", "second")]
    with pytest.raises(TimeoutError):
        executor.execute_graphs(graphs, "Graphs", raise_timeout)
    assert Path("first").exists()
    assert not Path("second").exists()


def test_keyboard_interrupt_in_a_task_reaches_the_caller(executor):
    def interrupt_task():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        executor.submit_graph(Task("function", interrupt_task, runs_user_code=True))


def test_campaign_restores_working_directory_signal_handlers_and_modules(tmp_path):
    Path("objective_helper.py").write_text("SCALE = 2\n")
    write_function_campaign(
        "import os, signal, objective_helper\n"
        "def objective(x):\n"
        "    os.chdir('..')\n"
        "    signal.signal(signal.SIGUSR1, signal.SIG_IGN)\n"
        "    return objective_helper.SCALE * x\n"
    )
    original_handler = signal.getsignal(signal.SIGUSR1)
    original_path = list(sys.path)
    assert sciglass_opt.run("campaign.toml", "output").completed == 3
    assert Path.cwd() == tmp_path
    assert signal.getsignal(signal.SIGUSR1) == original_handler
    assert sys.path == original_path
    assert not sys.modules.keys() & {"objective", "objective_helper"}


def test_campaign_leaves_the_methods_of_the_callers_class_unchanged():
    class Model:
        def predict_value(self, x):
            return 2 * x

    original_method = Model.predict_value
    campaign = tomllib.loads(FUNCTION_CAMPAIGN)
    campaign["evaluator"]["function"] = lambda x: Model().predict_value(x)
    assert sciglass_opt.run(campaign, "output").completed == 3
    assert Model.predict_value is original_method


def test_breakpoint_reads_standard_input_and_quit_interrupts_the_campaign(cli_process):
    write_function_campaign("def objective(x):\n    breakpoint()\n    return x\n")
    command = [*cli_process.command, "run", "campaign.toml", "--dir=output"]
    debugger_input = "p f'x is {x}'\ncontinue\nquit\ny\n"
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "TTY_COMPATIBLE": "1", "TERM": "xterm"}
    process = subprocess.run(
        command, input=debugger_input, env=environment, capture_output=True, text=True, check=False
    )
    assert "x is 0.5" in process.stderr
    assert ERASE_LINE not in process.stderr, "a progress bar would overwrite the prompt"
    assert process.returncode == 130
    status = sciglass_opt.status("output")
    assert (status.state, status.completed, status.failed) == ("interrupted", 1, 0)
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "cloudpickle" in imported_modules
    assert "distributed" not in imported_modules
