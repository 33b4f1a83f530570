"""Campaigns on a real SLURM cluster."""

import asyncio
import os
import re
import signal
import socket
import ssl
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from distributed import Security
from distributed.comm import connect

import sciglass_opt
from sciglass_opt import Cache, InfrastructureError, UserError
from sciglass_opt.cluster import ClusterSettings, SlurmJobContext, TaskExecutor
from sciglass_opt.execution.tasks import Task

SLURM_OVERRIDES = [
    "cluster.kind=slurm", "cluster.scheduler_interface=lo", "cluster.max_jobs=2", "cluster.poll_interval_s=0.2",
    "report.enabled=false",
]  # fmt: skip
pytestmark = pytest.mark.xdist_group("slurm")


def build_set_options(*overrides):
    return [f"--set={override}" for override in (*SLURM_OVERRIDES, *overrides)]


def read_job_logs(campaign_directory):
    return "".join(log_path.read_text() for log_path in Path(campaign_directory, "slurm").glob("*.log"))


def can_connect(address, security):
    async def open_and_close():
        connection = await connect(address, timeout=0.5, **security.get_connection_args("client"))
        await connection.close()

    try:
        asyncio.run(open_and_close())
    except OSError:
        return False
    return True


def read_without_certificate(address):
    """Connect with TLS but without a client certificate, and return the first bytes or the TLS alert."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection(address, timeout=20)) as connection:
        try:
            return connection.recv(99)
        except ssl.SSLError as error:
            return error.reason


def assert_scheduler_requires_keys(campaign_directory):
    [address] = set(re.findall(r"Registered to: +(\S+)", read_job_logs(campaign_directory)))
    [key_path] = Path(campaign_directory).glob("slurm/*/key.pem")
    assert stat.S_IMODE(key_path.stat().st_mode) == 0o600
    assert stat.S_IMODE(key_path.parent.stat().st_mode) == 0o700
    certificate = str(key_path.with_name("certificate.pem"))
    campaign_keys = Security(tls_ca_file=certificate, tls_client_cert=certificate, tls_client_key=str(key_path))
    other_keys = Security.temporary()
    other_keys.tls_ca_file = certificate
    assert can_connect(address, campaign_keys)
    assert not can_connect(address, other_keys)
    assert not can_connect(address.replace("tls:", "tcp:"), Security())


def list_job_pids(job_id):
    _header, *rows = subprocess.check_output(["scontrol", "listpids", job_id], text=True).splitlines()
    return [int(row.split()[0]) for row in rows]


def test_geant4_campaign_measures_the_reference_and_leaves_no_job_or_file(cli, slurm, tmp_path, wait_until):
    # Both paths contain characters that a shell or sbatch would interpret.
    directory, scratch_directory = "it's 100%j", tmp_path / "a scratch; false"
    cli("init", "slurm", "slurm.toml")
    overrides = ["budget.trials=1", "evaluator.electrons=20", "evaluator.pions=20", "optimizer.coordinates=raw"]
    overrides += ["verification.finalists=0", "tracking.enabled=false"]
    overrides += ["cluster.cores=1", "cluster.max_jobs=1", f"cluster.scratch={scratch_directory}"]
    with ThreadPoolExecutor(1) as executor:
        scratch_files = executor.submit(wait_until, lambda: list(scratch_directory.glob("*/*/start.py")))
        cli("run", "slurm.toml", "--dir", directory, *build_set_options(*overrides))
    assert scratch_files.result(), "ddsim ran in cluster.scratch"

    status = sciglass_opt.status(directory)
    assert (status.state, status.completed, status.simulated_chunks) == ("finished", 1, 3)
    assert status.reference.metrics["e_over_p"].value == pytest.approx(0.867, abs=0.06)
    assert slurm.list_jobs() == []
    assert list(scratch_directory.iterdir()) == []
    assert list(Path(directory).rglob("*.pem")) == []


def test_scheduler_and_workers_accept_only_the_keys_of_their_campaign(
    cli, slurm, campaign_file, get_listening_addresses, wait_until
):
    directory = "output"
    options = build_set_options("cluster.cores=2", "cluster.max_jobs=1", "evaluator.reference_sleep_s=999")
    with cli.start_process("run", campaign_file, "--dir", directory, *options) as driver, ExitStack() as stack:
        stack.callback(driver.terminate)
        wait_until(lambda: read_job_logs(directory).count("Registered to") == 2)
        assert_scheduler_requires_keys(directory)

        [job_id] = slurm.list_jobs()
        addresses = set()
        for pid in [driver.pid, *list_job_pids(job_id)]:
            with suppress(psutil.NoSuchProcess):
                addresses |= get_listening_addresses([psutil.Process(pid)])
        assert [address.ip for address in addresses] == ["127.0.0.1"] * 5, "the scheduler, two workers, two nannies"
        for address in addresses:
            assert read_without_certificate(address) in (b"", "TLSV13_ALERT_CERTIFICATE_REQUIRED")
    assert slurm.list_jobs() == []


@pytest.mark.parametrize(
    ("signal_number", "cleanup_timeout_s"), [(signal.SIGINT, 0), (signal.SIGKILL, 10)], ids=["sigint", "sigkill"]
)
def test_signalled_driver_leaves_no_job_and_no_key(
    cli, slurm, campaign_file, wait_until, signal_number, cleanup_timeout_s
):
    options = build_set_options("cluster.directives=--begin=now+1hour")
    with cli.start_process("run", campaign_file, "--dir=output", *options, process_group=0) as driver:
        wait_until(lambda: len(slurm.list_jobs()) == 2)
        os.killpg(driver.pid, signal_number)
    wait_until(lambda: not slurm.list_jobs(), timeout_s=cleanup_timeout_s)
    wait_until(lambda: not list(Path("output").rglob("*.pem")), timeout_s=cleanup_timeout_s)
    assert sciglass_opt.status("output").state == "interrupted"


@pytest.mark.parametrize(
    ("override", "expected_pattern"),
    [
        ("cluster.partition=nowhere", r"(?i)rejects the job: .*invalid partition"),
        # SLURM reports PartitionConfig until its scheduler has examined the job.
        ("cluster.walltime=9-00:00:00", r"Partition(Config|TimeLimit)\. Change cluster\.walltime"),
    ],
    ids=["partition", "walltime"],
)
def test_job_that_slurm_will_not_run_is_a_user_error(slurm, campaign_file, override, expected_pattern):
    with pytest.raises(UserError, match=expected_pattern):
        sciglass_opt.run(campaign_file, "output", [*SLURM_OVERRIDES, override])
    assert slurm.list_jobs() == []


def test_settings_override_exported_sbatch_variables(slurm, tmp_path, wait_until, monkeypatch):
    variables = {"ACCOUNT": "other", "PARTITION": "nowhere", "TIMELIMIT": "5", "JOB_NAME": "other", "WAIT": "1"}
    variables |= {"ARRAY_INX": "1-3", "MEM_PER_NODE": "300M", "CONSTRAINT": "absent", "REQUEUE": "1"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    directives = ("--begin=now+1hour --mem-per-cpu=700M", "--constraint=''")
    settings = ClusterSettings(
        kind="slurm", scheduler_interface="lo", account="eic", partition="main", max_jobs=1, directives=directives
    )
    with ExitStack() as resources:
        executor = TaskExecutor(settings, Cache(), resources, SlurmJobContext(tmp_path / "slurm", "campaign"))
        executor.submit_graph(Task("zero", int))
        jobs = wait_until(lambda: executor.check_workers() or slurm.list_jobs(fields="%a %P %l %m %K %j"))
    assert jobs == ["eic main 4:00:00 700M N/A campaign"]


@pytest.mark.parametrize(
    ("last_command", "expected_failure"),
    [("exit 3", "ended as FAILED"), ("sleep 99", "ran for 0.3 s with no worker")],
    ids=["exit", "hang"],
)
def test_failed_starts_stop_the_campaign_with_the_redacted_job_log(
    slurm, campaign_file, last_command, expected_failure
):
    prologue = f"set -x; export MY_TOKEN=hunter2hunter2; echo no such module; {last_command}"
    overrides = [f"cluster.prologue={prologue}", "cluster.start_timeout_s=0.3", "cluster.max_jobs=3"]
    with pytest.raises(InfrastructureError, match=rf"(?s){expected_failure}.*slurm/\d+\.log, ends:.*no such module"):
        sciglass_opt.run(campaign_file, "output", [*SLURM_OVERRIDES, *overrides])
    assert slurm.list_jobs() == []
    assert "no such module" in sciglass_opt.status("output").reason
    assert "hunter2" not in Path("output/journal.jsonl").read_text()


@pytest.mark.slow
def test_cancelled_jobs_are_replaced(
    cli, slurm, campaign_file, read_measured_records, assert_matches_fault_free_run, wait_until
):
    options = build_set_options("evaluator.sleep_s=0.15")
    with cli.start_process("run", campaign_file, "--dir=output", *options) as driver:
        for trial_count in (2, 7):
            wait_until(lambda trial_count=trial_count: len(read_measured_records("output")) >= trial_count)
            assert len(slurm.list_jobs("--states=PD,R")) <= 2
            subprocess.run(["scancel", "--me"], check=True)
    assert driver.returncode == 0
    assert slurm.list_jobs() == []
    assert len(slurm.list_final_states("output")) >= 5
    assert_matches_fault_free_run("output")


@pytest.mark.slow
def test_workers_retire_before_the_walltime_and_interrupt_no_task(slurm, campaign_file, assert_matches_fault_free_run):
    overrides = ["cluster.walltime=00:01:00", "cluster.cores=2", "cluster.max_jobs=1", "evaluator.sleep_s=3"]
    sciglass_opt.run(campaign_file, "output", [*SLURM_OVERRIDES, *overrides, "evaluator.chunk_log_path=chunks.log"])
    assert_matches_fault_free_run("output")
    assert set(slurm.list_final_states("output")) - {"CANCELLED"} == {"COMPLETED"}
    assert "walltime is near" in read_job_logs("output")
    assert "exceeded the job's walltime" not in read_job_logs("output")
    assert len(Path("chunks.log").read_text().splitlines()) == 28


@pytest.mark.slow
@pytest.mark.usefixtures("slurm")
def test_task_longer_than_the_walltime_fails_and_names_the_setting(campaign_file):
    overrides = ["cluster.walltime=00:01:00", "cluster.max_jobs=1", "evaluator.reference_sleep_s=999"]
    with pytest.raises(InfrastructureError, match=r"(?s)4 workers were lost.*raise cluster\.walltime"):
        sciglass_opt.run(campaign_file, "output", [*SLURM_OVERRIDES, *overrides, "budget.trials=1"])


@pytest.mark.slow
@pytest.mark.usefixtures("slurm")
def test_faulty_node_fails_no_trial(campaign_file, assert_matches_fault_free_run):
    overrides = ["cluster.prologue=mkdir first_job && export INJECT_TASK_FAILURE=1", "cluster.max_jobs=3"]
    sciglass_opt.run(campaign_file, "output", [*SLURM_OVERRIDES, *overrides, "evaluator.sleep_s=0.5"])
    assert "injected task failure" in read_job_logs("output")
    assert_matches_fault_free_run("output")


@pytest.mark.slow
def test_jobs_scale_up_to_max_jobs_and_down_to_min_jobs(cli, slurm, campaign_file, read_measured_records, wait_until):
    overrides = ["cluster.max_jobs=3", "cluster.min_jobs=2", "cluster.idle_s=1", "budget.trials=5"]
    overrides += ["evaluator.reference_sleep_s=999", "evaluator.sleep_s=0.4"]
    with cli.start_process("run", campaign_file, "--dir=output", *build_set_options(*overrides)) as driver:
        try:
            wait_until(lambda: len(slurm.list_jobs()) == 3)
            wait_until(lambda: len(read_measured_records("output")) == 4 and len(slurm.list_jobs()) == 2)
            # The idle job remains for longer than idle_s.
            time.sleep(2)
            assert len(slurm.list_jobs()) == 2
        finally:
            driver.terminate()
    assert driver.returncode == 130
    assert slurm.list_jobs() == []
    assert len(slurm.list_final_states("output")) == 3
