"""Fixtures that the tests of several packages share.

The shared campaign searches `QuadraticEvaluator` of tests/plugin with NSGA-II. Its tasks run in the test's process, and
it writes no report. A test that needs either takes `dask_campaign_file`, or overrides `report.enabled`.
"""

import contextlib
import functools
import gc
import io
import json
import logging
import os
import shlex
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from unittest import mock

import hypothesis
import pandas as pd
import psutil
import pytest

import sciglass_opt
from sciglass_opt.cli import main
from sciglass_opt.simulation import Ddsim
from sciglass_opt.tracking import LocalStore

TESTS_DIRECTORY = Path(__file__).parent
CAMPAIGN_TEMPLATE = """\
seed = 3
[evaluator]
name = "quadratic"
chunk_log_path = "runs.log"
radius = 0.2
[optimizer]
name = "nsga2"
population = 4
[verification]
finalists = 0
[budget]
trials = 14
[report]
enabled = false
[cluster]
kind = "{cluster_kind}"
workers = 2
[tracking]
enabled = {tracking_enabled}
"""
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    """Exclude the objects of the imported libraries from garbage collection, which would scan them repeatedly."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _isolate_test(tmp_path, monkeypatch):
    """Give each test its own working directory and cache, and let its subprocesses import the test plugin."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCIGLASS_OPT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(TESTS_DIRECTORY / "plugin"))


class SubprocessCli:
    """Runs `sciglass-opt` in a new process, for tests of signals, start-up and the environment."""

    command = (sys.executable, "-m", "sciglass_opt")

    def __call__(self, *arguments, exit_code=0):
        """Run a command, assert its exit code, and return the `CompletedProcess`."""
        completed = self.run_command([str(argument) for argument in arguments])
        assert completed.returncode == exit_code, completed.stderr
        assert "Traceback" not in completed.stderr or exit_code == 1
        return completed

    def run_command(self, argv):
        return subprocess.run([*self.command, *argv], capture_output=True, text=True, check=False)

    def run_json(self, *arguments):
        """Run a command with `--json`, and return its parsed output."""
        return json.loads(self(*arguments, "--json").stdout)

    def start_process(self, *arguments, **popen_options):
        """Start a command in a new process, and return without waiting for it."""
        popen_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | popen_options
        return subprocess.Popen([*self.command, *map(str, arguments)], **popen_options)


class InProcessCli(SubprocessCli):
    """Runs `sciglass-opt` in the test's process, which saves the start-up and the imports."""

    def run_command(self, argv):
        stdout, stderr = io.StringIO(), io.StringIO()
        exit_code = 0
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(sys, "argv", ["sciglass-opt", *argv]))
            stack.enter_context(contextlib.redirect_stdout(stdout))
            stack.enter_context(contextlib.redirect_stderr(stderr))
            # Without pytest's handlers on the root logger, warnings go to standard error as they do for a user.
            stack.enter_context(mock.patch.object(logging.root, "handlers", []))
            for signal_number in (signal.SIGTERM, signal.SIGHUP):
                stack.callback(signal.signal, signal_number, signal.getsignal(signal_number))
            try:
                main()
            except SystemExit as error:
                exit_code = error.code or 0
        return subprocess.CompletedProcess(argv, exit_code, stdout.getvalue(), stderr.getvalue())


@pytest.fixture(scope="session")
def cli():
    return InProcessCli()


@pytest.fixture(scope="session")
def cli_process():
    return SubprocessCli()


def format_campaign(cluster_kind="in-process", is_tracked=False):
    """Return the shared campaign as TOML."""
    return CAMPAIGN_TEMPLATE.format(cluster_kind=cluster_kind, tracking_enabled=json.dumps(is_tracked))


def write_campaign(path, **options):
    path.write_text(format_campaign(**options))
    return path


@pytest.fixture
def campaign_file(tmp_path):
    """The shared campaign, in the test's process and without MLflow."""
    return write_campaign(tmp_path / "quadratic.toml")


@pytest.fixture
def tracked_campaign_file(tmp_path):
    """The shared campaign, in the test's process and with MLflow."""
    return write_campaign(tmp_path / "tracked.toml", is_tracked=True)


@pytest.fixture
def dask_campaign_file(tmp_path):
    """The shared campaign on two local Dask workers, without MLflow. It is for concurrency, timeouts and crashes."""
    return write_campaign(tmp_path / "dask.toml", cluster_kind="local")


@pytest.fixture(scope="session")
def wait_until():
    """A function that polls `condition` until it returns a true value, and returns that value."""

    def poll_condition(condition, timeout_s=90):
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            assert time.monotonic() < deadline, f"the condition is still false after {timeout_s} s"
            time.sleep(0.02)
        return value

    return poll_condition


@pytest.fixture(scope="session")
def filter_running_processes():
    """A function that returns those of its `psutil` processes that have not exited."""

    def is_running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return lambda processes: list(filter(is_running, processes))


@pytest.fixture(scope="session")
def get_listening_addresses():
    """A function that returns the set of socket addresses on which its `psutil` processes listen."""

    def collect_addresses(processes):
        connections = [connection for process in processes for connection in process.net_connections()]
        return {connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN}

    return collect_addresses


@pytest.fixture(scope="session")
def load_comparable_trials():
    """A function that returns a campaign's table without the columns that may differ between equal campaigns."""
    return lambda directory: sciglass_opt.trials(directory).drop(columns=["cache_hits", "worker_seconds"])


@pytest.fixture(scope="session")
def read_measured_records():
    """A function that returns the JSON object of each measured trial in a journal, including any duplicates."""

    def read_records(directory):
        journal_path = Path(directory, "journal.jsonl")
        complete_lines = journal_path.read_text().split("\n")[:-1] if journal_path.exists() else []
        trials = [json.loads(line).get("trial", {}) for line in complete_lines]
        return [trial for trial in trials if trial.get("state") == "measured"]

    return read_records


@pytest.fixture(scope="session")
def assert_matches_fault_free_run(tmp_path_factory, load_comparable_trials, read_measured_records):
    """A function that asserts that the shared campaign has finished with the trials of a run that met no fault."""

    @functools.cache
    def run_without_faults(trial_count):
        directory = tmp_path_factory.mktemp("fault-free")
        overrides = [f"evaluator.chunk_log_path={directory}/runs.log", "cache.enabled=false"]
        sciglass_opt.run(tomllib.loads(format_campaign()), directory, [*overrides, f"budget.trials={trial_count}"])
        return load_comparable_trials(directory)

    def assert_matches(directory, trial_count=14):
        status = sciglass_opt.status(directory)
        assert (status.state, status.completed, status.failed, status.pending) == ("finished", trial_count, 0, 0)
        assert len(read_measured_records(directory)) == trial_count
        pd.testing.assert_frame_equal(load_comparable_trials(directory), run_without_faults(trial_count))

    return assert_matches


@pytest.fixture
def create_ddsim_wrapper(tmp_path):
    """A function that returns the command of a user's own ddsim: the shell lines `before`, then the real ddsim."""

    def write_wrapper(before=""):
        script_path = tmp_path / "my wrapper"
        real_command = shlex.join(Ddsim().launcher().get_command_prefix())
        script_path.write_text(f'#!/bin/bash\n{before}\n{real_command} "$@"\n')
        script_path.chmod(0o755)
        return shlex.join([os.fspath(script_path), "ddsim"])

    return write_wrapper


@pytest.fixture(scope="session")
def epic_check_results():
    """Barrel designs with the result of TGeo's overlap check on ePIC's own geometry."""
    records = []
    for name in ("sciglass_verdicts.json", "sciglass_verdicts_lengths.json"):
        records += json.loads((TESTS_DIRECTORY / "data" / name).read_text())
    return records


@pytest.fixture(scope="session")
def read_mlflow_runs():
    """A function that returns a campaign's parent run, its child runs, and the history of each metric of the parent."""

    def read_runs(directory):
        store = LocalStore(Path(directory).resolve())
        assert store.is_ready
        with store.open_client() as client:
            runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
            [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
            children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
            assert len(children) == len(runs) - 1
            histories = {name: client.get_metric_history(parent.info.run_id, name) for name in parent.data.metrics}
        return parent, children, histories

    return read_runs
