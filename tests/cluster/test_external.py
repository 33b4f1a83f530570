"""Campaigns on a Dask scheduler that runs independently of them."""

import subprocess
from pathlib import Path

import pytest
from distributed import LocalCluster, Security

import sciglass_opt
from sciglass_opt import InfrastructureError, UserError


@pytest.fixture
def cluster():
    """A TLS scheduler on loopback, without workers, with the `--preload` that docs/clusters.md prescribes."""
    preload = {"preload": ["sciglass_opt.cluster.tls_errors"]}
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "security": True, "silence_logs": 50}
    with LocalCluster(
        n_workers=0, threads_per_worker=2, scheduler_kwargs=dict(preload), **preload, **options
    ) as cluster:
        yield cluster


def build_overrides(address, security):
    """Write the client's TLS files of `security`, and return the overrides that connect a campaign to `address`."""
    Path("cert.pem").write_text(security.tls_client_cert)
    Path("key.pem").write_text(security.tls_client_key)
    overrides = ["cluster.kind=scheduler", f"cluster.address={address}", "report.enabled=false"]
    return [*overrides, "cluster.tls_ca_file=cert.pem", "cluster.tls_cert=cert.pem", "cluster.tls_key=key.pem"]


def start_campaign(cli, campaign_file, directory, cluster, **popen_options):
    options = [f"--set={override}" for override in build_overrides(cluster.scheduler_address, cluster.security)]
    return cli.start_process("run", campaign_file, f"--dir={directory}", *options, **popen_options)


def test_two_campaigns_share_a_scheduler_and_leave_it_running(
    cli, cluster, campaign_file, assert_matches_fault_free_run, wait_until
):
    with start_campaign(cli, campaign_file, "first", cluster), start_campaign(cli, campaign_file, "second", cluster):
        # The worker starts only when both campaigns have submitted tasks, so that they run concurrently.
        try:
            wait_until(lambda: sum(bool(client.wants_what) for client in list(cluster.scheduler.clients.values())) == 2)
        finally:
            cluster.scale(1)
    assert_matches_fault_free_run("first")
    assert_matches_fault_free_run("second")
    assert len(cluster.scheduler.workers) == 1
    wait_until(lambda: not cluster.scheduler.tasks)


def test_lost_scheduler_stops_the_campaign_and_fails_no_trial(cli, cluster, campaign_file, wait_until):
    with start_campaign(cli, campaign_file, "output", cluster, stderr=subprocess.PIPE, text=True) as driver:
        wait_until(lambda: cluster.scheduler.tasks)
        cluster.close()
        stderr_text = driver.stderr.read()
    assert driver.returncode == 1
    assert "The scheduler has no workers" in stderr_text
    assert "scheduler is lost" in stderr_text.splitlines()[-1]
    assert "Traceback" not in stderr_text
    status = sciglass_opt.status("output")
    assert status.state == "failed"
    assert status.failed == 0
    assert status.pending > 0


def test_run_reports_tls_keys_that_do_not_match_the_scheduler(cluster, campaign_file):
    overrides = build_overrides(cluster.scheduler_address, Security.temporary())
    with pytest.raises(InfrastructureError, match=r"cannot connect to the scheduler .*(?i:certificate)"):
        sciglass_opt.run(campaign_file, "output", overrides)


def test_run_requires_tls_files_for_a_tls_address(cluster, campaign_file):
    overrides = ["cluster.kind=scheduler", f"cluster.address={cluster.scheduler_address}", "report.enabled=false"]
    with pytest.raises(UserError, match=r"requires cluster\.tls_ca_file"):
        sciglass_opt.run(campaign_file, "output", overrides)
