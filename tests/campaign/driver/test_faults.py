"""Faults of files, disks and ddsim, after each of which a campaign has the results of a run without faults."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import sciglass_opt
from sciglass_opt import run


def test_resume_repeats_the_trial_of_a_truncated_journal_line(
    campaign_file, read_measured_records, assert_matches_fault_free_run
):
    run(campaign_file, "a", ["budget.trials=6"])
    journal_path = Path("a/journal.jsonl")
    journal_path.write_bytes(journal_path.read_bytes().rpartition(b'"state":"measured"')[0])
    assert len(read_measured_records("a")) == 5
    run(campaign_file, "a")
    assert_matches_fault_free_run("a")


def test_run_recomputes_truncated_cache_entries(campaign_file, assert_matches_fault_free_run):
    run(campaign_file, "a")
    entry_paths = list(Path("cache").rglob("output.pkl"))[:8]
    for kept_eighths, path in enumerate(entry_paths):
        path.write_bytes(path.read_bytes()[: path.stat().st_size * kept_eighths // 8])
    assert run(campaign_file, "b").simulated_chunks == 8
    assert_matches_fault_free_run("b")


def test_failure_is_recorded_without_credentials(campaign_file, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2hunter2")
    monkeypatch.setenv("INJECTED_FAILURE_SUFFIX", ": hunter2hunter2")
    with pytest.raises(sciglass_opt.InfrastructureError, match=r"injected task failure: \*\*\*"):
        run(campaign_file, "a", ["evaluator.fails_above_n=-1"])
    assert "hunter2" not in Path("a/journal.jsonl").read_text()


@pytest.mark.slow
def test_run_survives_repeated_deletion_of_the_cache(
    cli, dask_campaign_file, assert_matches_fault_free_run, wait_until
):
    def delete_cache_and_poll():
        shutil.rmtree("cache", ignore_errors=True)
        return driver.poll() is not None

    with cli.start_process("run", dask_campaign_file, "--dir=a", "--set=evaluator.sleep_s=0.02") as driver:
        wait_until(delete_cache_and_poll)
    assert_matches_fault_free_run("a")


@pytest.mark.slow
def test_run_waits_for_free_space_on_a_full_disk(
    cli, dask_campaign_file, read_measured_records, assert_matches_fault_free_run, wait_until
):
    """The campaign, MLflow's store and the cache are on a small file system that only the driver's processes see."""
    namespace_shell = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    Path("disk").mkdir()
    mount_command = "mount -t tmpfs -o size=16m tmpfs disk"
    if subprocess.run([*namespace_shell, mount_command], check=False).returncode:
        pytest.skip("needs user namespaces")
    overrides = ["cache.dir=disk/cache", "evaluator.sleep_s=0.1", "budget.trials=30"]
    overrides += ["tracking.enabled=true", "report.enabled=true"]
    options = [f"--set={override}" for override in overrides]
    run_command = shlex.join([*cli.command, "run", str(dask_campaign_file), "--dir=disk/a", *options])
    script = f"{mount_command} && {run_command} && cp -r disk/a a"
    with Path("log").open("w") as log_file, subprocess.Popen([*namespace_shell, script], stderr=log_file) as shell:
        disk = Path(f"/proc/{shell.pid}/root{Path.cwd()}/disk")
        wait_until(lambda: read_measured_records(disk / "a"))
        with pytest.raises(OSError, match="No space left"):
            (disk / "filler").write_bytes(bytes(20 * 2**20))
        wait_until(lambda: "is full; waiting" in Path("log").read_text())
        assert len(read_measured_records(disk / "a")) < 30
        (disk / "filler").unlink()
    assert shell.returncode == 0
    assert_matches_fault_free_run("a", 30)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault_command", "fault_count"),
    [
        pytest.param("(sleep 3; pkill -KILL -P $$) &", 1, id="killed"),
        pytest.param("sleep 999", 1, id="hung"),
        pytest.param("echo No space left on device; exit 1", 7, id="disk-full"),
    ],
)
def test_run_retries_a_faulty_ddsim(
    monkeypatch, create_ddsim_wrapper, tmp_path, load_comparable_trials, fault_command, fault_count
):
    """The first `fault_count` ddsim processes fail, and the next simulates both chunks. A full disk uses no attempt.

    There is one worker, since the running ddsim of a second worker might or might not get the retry.
    """
    # Each ddsim server creates the next of the directories start1, start2, …
    fault_script = f"""
        grep -q serve start.py && for start in {{1..99}}; do mkdir '{tmp_path}'/start$start 2>/dev/null && break; done
        if [ -n "$start" ] && ((start <= {fault_count})); then
            {fault_command}
        fi
    """
    settings = {
        "evaluator": {"name": "sciglass", "electrons": 20, "pions": 20, "e_over_p_momentum_gev": 1},
        "budget": {"trials": 1},
        "tracking": {"enabled": False},
        "report": {"enabled": False},
        "cluster": {"workers": 1},
    }
    run(settings, "fault-free", ["cache.enabled=false"])
    monkeypatch.setenv("SCIGLASS_OPT_DDSIM", create_ddsim_wrapper(before=fault_script))
    status = run(settings, "faulty", ["evaluator.ddsim.timeout_s=45"])
    assert len(list(Path().glob("start*"))) == fault_count + 1
    assert (status.completed, status.failed) == (1, 0)
    assert sciglass_opt.Cache().get_info().entries == 2
    pd.testing.assert_frame_equal(load_comparable_trials("faulty"), load_comparable_trials("fault-free"))
