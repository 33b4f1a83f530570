"""deploy/driver.sbatch, which runs a campaign's driver as a SLURM job."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

DRIVER_SCRIPT = Path(__file__).parents[3] / "deploy/driver.sbatch"


def test_driver_job_requeues_itself_despite_sbatch_signal_and_an_scontrol_error(mock_slurm, monkeypatch):
    mock_slurm.install_command(
        "sciglass-opt", "trap 'exit 130' TERM; touch started; for _ in $(seq 600); do sleep; done"
    )
    mock_slurm.install_command("scontrol", 'echo "$@" >> scontrol.log; [ "$(wc -l < scontrol.log)" -gt 2 ]')
    mock_slurm.install_command("sleep", "exec /bin/sleep 0.05")
    # The job's end is 181 s away until the driver has started, and then 180 s.
    end_time = 1_800_000_000
    mock_slurm.install_command("date", f"[ -e started ] && echo {end_time - 180} || echo {end_time - 181}")
    monkeypatch.setenv("SBATCH_SIGNAL", "TERM@10")
    monkeypatch.setenv("SLURM_JOB_ID", "1500")
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(end_time))
    assert subprocess.run(["bash", DRIVER_SCRIPT], check=False).returncode == 130
    assert Path("scontrol.log").read_text() == "update JobId=1500 Requeue=1\nrequeue 1500\n" * 2


@pytest.mark.slow
def test_driver_job_requeues_itself_at_its_walltime_and_finishes_the_campaign(
    slurm, campaign_file, assert_matches_fault_free_run, wait_until, monkeypatch
):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("SBATCH_NO_REQUEUE", "1")
    overrides = ["cluster.kind=slurm", "cluster.scheduler_interface=lo", "cluster.poll_interval_s=1"]
    overrides += ["cluster.max_jobs=2", "evaluator.sleep_s=4"]
    sbatch_command = ["sbatch", "--parsable", "--time=2", "--signal=B:USR1@60", DRIVER_SCRIPT]
    driver_arguments = [campaign_file, "--dir=output", *(f"--set={override}" for override in overrides)]
    job_id = subprocess.check_output([*sbatch_command, *driver_arguments], text=True).strip()
    wait_until(lambda: not slurm.list_jobs(), timeout_s=600)
    assert slurm.list_jobs("--states=all", f"--jobs={job_id}", fields="%T") == ["COMPLETED"]
    assert "Stopped. The same command resumes" in Path(f"slurm-{job_id}.out").read_text()
    assert_matches_fault_free_run("output")
