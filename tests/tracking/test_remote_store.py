"""Campaigns that log to the shared MLflow server of deploy/mlflow-server.sh."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from mlflow import MlflowClient, MlflowException

import sciglass_opt
from sciglass_opt.campaign.results.mlflow_sync import MlflowSynchronizer
from sciglass_opt.tracking import RemoteStore

SERVER_SCRIPT = Path(__file__).parents[2] / "deploy/mlflow-server.sh"
VERIFIED_JOURNAL = Path(__file__).parents[1] / "data/journal_format_3.jsonl"
PASSWORD = "hunter2-hunter2"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def uri(port):
    return f"http://admin:{PASSWORD}@127.0.0.1:{port}"


@pytest.fixture
def run_server(port, wait_until, monkeypatch):
    """A context manager that runs the server on `port`, with its data in the directory `server`."""
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    environment = os.environ | {"MLFLOW_AUTH_ADMIN_PASSWORD": PASSWORD}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def accepts_connections():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    @contextmanager
    def run_server_process():
        with subprocess.Popen([SERVER_SCRIPT, "server", str(port)], env=environment) as process:
            try:
                wait_until(accepts_connections)
                yield
            finally:
                process.terminate()
        wait_until(lambda: not accepts_connections())

    return run_server_process


def fetch_finished_trials(uri):
    """Return a list for each campaign on the server, with the sorted numbers of its finished trials."""
    client = MlflowClient(uri)
    campaigns = []
    for experiment in client.search_experiments():
        if experiment.name != "Default":
            runs = client.search_runs([experiment.experiment_id], "tags.kind = 'trial' and status = 'FINISHED'")
            campaigns.append(sorted(int(run.data.tags["trial"]) for run in runs))
    return campaigns


def test_run_finishes_without_server_and_logs_no_password(
    tracked_campaign_file, uri, assert_matches_fault_free_run, capfd
):
    sciglass_opt.run(tracked_campaign_file, "a", [f"tracking.uri={uri}"])
    stderr_text = capfd.readouterr().err
    assert_matches_fault_free_run("a")
    assert "MLflow cannot be kept up to date" in stderr_text
    assert "the next `run` catches up" in stderr_text
    assert PASSWORD not in stderr_text


@pytest.mark.slow
def test_restarted_server_gets_each_trial_once_and_stores_no_password(
    cli_process,
    tracked_campaign_file,
    run_server,
    port,
    uri,
    read_measured_records,
    assert_matches_fault_free_run,
    wait_until,
):
    command = ["run", tracked_campaign_file, f"--set=tracking.uri={uri}", "--set=cluster.kind=local"]
    command += ["--set=report.enabled=true"]
    with run_server():
        driver = cli_process.start_process(
            *command, "--dir=a", "--set=budget.trials=300", "--set=evaluator.sleep_s=0.2"
        )
        wait_until(lambda: any(fetch_finished_trials(uri)))
    with driver:
        count_at_restart = len(read_measured_records("a")) + 10
        wait_until(lambda: len(read_measured_records("a")) > count_at_restart)
        with run_server():
            wait_until(lambda: len(fetch_finished_trials(uri)[0]) > count_at_restart)
            assert driver.poll() is None
    assert_matches_fault_free_run("a", 300)

    with run_server():
        cli_process(*command, "--dir=a", "--set=budget.trials=300")
        cli_process(*command, "--dir=other/a", "--set=budget.trials=1")
        measured_numbers = sorted(trial["number"] for trial in read_measured_records("a"))
        assert sorted(fetch_finished_trials(uri)) == [[0], measured_numbers]
        client = MlflowClient(uri)
        # The first campaign has experiment 1, since 0 is MLflow's default experiment.
        [parent] = client.search_runs(["1"], "tags.kind = 'campaign'")
        steps = [point.step for point in client.get_metric_history(parent.info.run_id, "hypervolume")]
        assert sorted(steps) == list(range(1, 301))
        with pytest.raises(MlflowException, match="401"):
            fetch_finished_trials(f"http://127.0.0.1:{port}")
    stored_paths = [path for directory in ("a", "server") for path in Path(directory).rglob("*") if path.is_file()]
    assert {"journal.jsonl", "report.html", "mlflow.db", "settings.json"} <= {path.name for path in stored_paths}
    assert [path for path in stored_paths if PASSWORD.encode() in path.read_bytes()] == []


@pytest.mark.slow
def test_renamed_and_deleted_experiment_is_continued_without_outdated_report(run_server, uri, monkeypatch):
    def synchronize_campaign():
        synchronizer = MlflowSynchronizer(Path("a").resolve(), RemoteStore(uri))
        synchronizer.sync_current_run()
        assert not synchronizer.has_error

    # `RemoteStore.open_client` sets environment variables, which must not reach other tests.
    monkeypatch.setattr(os, "environ", dict(os.environ))
    Path("a").mkdir()
    shutil.copy(VERIFIED_JOURNAL, "a/journal.jsonl")
    Path("a/report.html").write_text("the report")
    with run_server():
        synchronize_campaign()
        expected_trials = fetch_finished_trials(uri)
        assert len(list(Path("server").rglob("report.html"))) == 1
        client = MlflowClient(uri)
        client.rename_experiment("1", "my study")
        client.delete_experiment("1")
        Path("a/report.html").unlink()
        synchronize_campaign()
        assert fetch_finished_trials(uri) == expected_trials
        assert client.get_experiment("1").name == "my study"
    assert not list(Path("server").rglob("report.html"))
