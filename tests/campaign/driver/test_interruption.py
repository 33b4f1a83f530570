"""Driver processes with Dask workers and MLflow that are killed, interrupted or started twice."""

import json
import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

import sciglass_opt
from sciglass_opt.tracking import LocalStore


@pytest.fixture
def assert_each_trial_is_recorded_once(read_measured_records, read_mlflow_runs):
    """A function that asserts that the journal and MLflow each hold `trial_count` measured trials exactly once."""

    def assert_recorded_once(directory, trial_count):
        numbers = sorted(trial["number"] for trial in read_measured_records(directory))
        assert len(numbers) == len(set(numbers)) == trial_count
        parent, children, metric_histories = read_mlflow_runs(directory)
        assert sorted(int(child.data.tags["trial"]) for child in children) == numbers
        assert {run.info.status for run in [parent, *children]} == {"FINISHED"}
        assert sorted(point.step for point in metric_histories["hypervolume"]) == list(range(1, trial_count + 1))

    return assert_recorded_once


def list_child_processes(process):
    return psutil.Process(process.pid).children(recursive=True)


@pytest.mark.parametrize("kill_count", [2, pytest.param(30, marks=pytest.mark.slow)])
def test_resume_after_sigkill_records_each_trial_once(
    cli,
    dask_campaign_file,
    read_measured_records,
    read_chunk_log,
    assert_each_trial_is_recorded_once,
    assert_matches_fault_free_run,
    wait_until,
    filter_running_processes,
    kill_count,
):
    """The kills alternate between a random time after the process starts and one after its first new result."""
    trial_count = 10 + 10 * kill_count
    command = [
        "run",
        dask_campaign_file,
        "--dir=a",
        "--set=tracking.enabled=true",
        f"--set=budget.trials={trial_count}",
    ]
    rng = random.Random(kill_count)
    for kill_index in range(kill_count):
        earlier_records = read_measured_records("a")
        with cli.start_process(*command, "--set=evaluator.sleep_s=0.1") as driver:
            if kill_index % 2:
                wait_until(lambda records=earlier_records: read_measured_records("a") != records)
                time.sleep(rng.uniform(0, 1))
            else:
                time.sleep(rng.uniform(0, 4))
            child_processes = list_child_processes(driver)
            driver.kill()
        wait_until(lambda processes=child_processes: not filter_running_processes(processes), timeout_s=10)
        assert read_measured_records("a")[: len(earlier_records)] == earlier_records
    assert cli.run_json("status", "a")["state"] == "interrupted"
    cli(*command, "--set=cluster.kind=in-process")

    assert_each_trial_is_recorded_once("a", trial_count)
    assert_matches_fault_free_run("a", trial_count)
    # A chunk writes its log line just before it is cached, and a kill may fall in between.
    repeated_chunk_count = len(read_chunk_log()) - 2 * trial_count
    assert 0 <= repeated_chunk_count <= max(kill_count // 4, 1)


@pytest.mark.slow
def test_sigkill_of_a_geant4_campaign_leaves_no_ddsim_and_repeats_no_chunk(
    cli_process,
    tmp_path,
    monkeypatch,
    create_ddsim_wrapper,
    assert_each_trial_is_recorded_once,
    wait_until,
    filter_running_processes,
):
    cli = cli_process
    start_log_path, scratch_directory = tmp_path / "starts.log", tmp_path / "scratch"
    scratch_directory.mkdir()
    log_server_start = f"grep -q steering.serve start.py && echo >> '{start_log_path}'"
    monkeypatch.setenv("SCIGLASS_OPT_DDSIM", create_ddsim_wrapper(before=log_server_start))
    cli("init", "quick", "quick.toml")
    overrides = ["budget.trials=3", "evaluator.electrons=20", "evaluator.pions=20", "optimizer.initial_trials=1"]
    overrides += ["optimizer.name=nsga2", "optimizer.population=4", "cluster.workers=2", "verification.finalists=0"]
    overrides += [f"evaluator.ddsim.scratch_dir={scratch_directory}"]
    command = ["run", "quick.toml", *(f"--set={override}" for override in overrides)]

    def count_ddsim_starts():
        return len(start_log_path.read_text()) if start_log_path.exists() else 0

    with cli.start_process(*command, "--dir=a") as driver:
        wait_until(lambda: len(list(Path("cache").rglob("output.pkl"))) >= 4)
        child_processes = list_child_processes(driver)
        assert any("ddsim" in " ".join(process.cmdline()) for process in child_processes)
        driver.kill()
    wait_until(lambda: not filter_running_processes(child_processes), timeout_s=10)
    assert not list(scratch_directory.iterdir())
    assert count_ddsim_starts() == 2
    cached_count = cli.run_json("cache", "info")["entries"]
    measured_count = cli.run_json("status", "a")["completed"]
    assert 4 <= cached_count < 9

    status = cli.run_json(*command, "--dir=a")
    assert (status["state"], status["completed"]) == ("finished", 3)
    # Each cached chunk of an unfinished trial is a cache hit, so none was simulated again.
    cache_info = cli.run_json("cache", "info")
    assert (cache_info["entries"], cache_info["hits"]) == (9, cached_count - 3 * measured_count)
    assert_each_trial_is_recorded_once("a", 3)
    assert status["reference"]["metrics"]["e_over_p"]["value"] == pytest.approx(0.867, abs=0.06)

    start_log_path.unlink()
    cached_status = cli.run_json(*command, "--dir=b", "--set=tracking.enabled=false")
    assert (cached_status["cache_hits"], count_ddsim_starts()) == (9, 0)
    assert cached_status["pareto"] == status["pareto"]
    Path("front.json").write_text(json.dumps(status["pareto"]))
    assert {check_result["valid"] for check_result in cli.run_json("check", "front.json")} == {True}


@pytest.mark.parametrize(
    ("signal_number", "send_signal"),
    [
        # A terminal signals the process group. A batch system's first signal may reach only the driver.
        pytest.param(signal.SIGINT, os.killpg, id="ctrl-c"),
        pytest.param(signal.SIGTERM, os.kill, id="sigterm", marks=pytest.mark.slow),
    ],
)
def test_running_driver_locks_its_directory_and_stops_cleanly_on_a_signal(
    cli,
    dask_campaign_file,
    read_measured_records,
    get_listening_addresses,
    read_mlflow_runs,
    wait_until,
    filter_running_processes,
    signal_number,
    send_signal,
):
    overrides = ["evaluator.sleep_s=0.2", "budget.trials=999", "tracking.enabled=true", "cluster.workers=1"]
    command = ["run", dask_campaign_file, "--dir=a", *(f"--set={override}" for override in overrides)]
    with Path("log").open("w") as log_file, cli.start_process(*command, stderr=log_file, process_group=0) as driver:
        wait_until(lambda: read_measured_records("a"))
        child_processes = list_child_processes(driver)
        try:
            assert sciglass_opt.status("a").state == "running"
            assert "another driver is running the campaign in a" in cli(*command, exit_code=2).stderr
            addresses = get_listening_addresses([psutil.Process(driver.pid), *child_processes])
            assert {address.ip for address in addresses} == {"127.0.0.1"}
            # After a signal, the driver waits only briefly for MLflow, whose start-up is slow on a busy machine.
            wait_until(LocalStore(Path("a").resolve()).page_path.exists)
        finally:
            send_signal(driver.pid, signal_number)
    wait_until(lambda: not filter_running_processes(child_processes), timeout_s=10)

    assert driver.returncode == 130
    status = sciglass_opt.status("a")
    assert (status.state, status.failed) == ("interrupted", 0)
    stderr_text = Path("log").read_text()
    assert stderr_text.endswith("The same command resumes the campaign.\n")
    assert "Traceback" not in stderr_text
    parent, children, _ = read_mlflow_runs("a")
    assert parent.info.status == "KILLED"
    assert Counter(child.info.status for child in children) == {"FINISHED": status.completed, "KILLED": status.pending}
