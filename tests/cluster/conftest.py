"""A real, single-node SLURM cluster for the tests of this directory."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

SLURM_SCRIPT = Path(__file__).parents[2] / "deploy/slurm.sh"


class SlurmCluster:
    def list_jobs(self, *squeue_options, fields="%A"):
        """Return a line with the squeue `fields` of each job, by default of each active job."""
        command = ["squeue", "--noheader", f"--format={fields}", *squeue_options]
        return subprocess.check_output(command, text=True).splitlines()

    def list_final_states(self, campaign_directory):
        """Return the state of each job that has a log in `campaign_directory`."""
        job_ids = ",".join(log_path.stem for log_path in Path(campaign_directory, "slurm").glob("*.log"))
        return self.list_jobs("--states=all", f"--jobs={job_ids}", fields="%T")


@pytest.fixture(scope="session")
def slurm_conf_path():
    if not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("requires Debian's slurm-wlm and munge")
    with tempfile.TemporaryDirectory() as state_directory:
        export_command = subprocess.check_output([SLURM_SCRIPT, "start", state_directory], text=True)
        yield export_command.strip().removeprefix("export SLURM_CONF=")
        subprocess.run([SLURM_SCRIPT, "stop", state_directory], check=True)


@pytest.fixture
def slurm(slurm_conf_path, monkeypatch):
    """The session's SLURM cluster, whose queue is empty at the start of each test."""
    monkeypatch.setenv("SLURM_CONF", slurm_conf_path)
    yield SlurmCluster()
    subprocess.run(["scancel", "--me"], check=True)
