"""Mock SLURM commands that print what real clusters print, and run no job."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

STAMPEDE_BANNER = """
-----------------------------------------------------------------
          Welcome to the Stampede3 Supercomputer
-----------------------------------------------------------------

No reservation for this job
--> Verifying valid submit host (login2)...OK
--> Verifying that quota for filesystem /home1/01234/user is at 12.5% allocated...OK
2027 MAINTENANCE is on 12 January; if a job fails to start, try again
CLUSTER: stampede3"""


class MockSlurm:
    """The state of the commands of mock_slurm.py. Each of them prints a banner before its output."""

    def __init__(self, directory):
        self.directory = directory

    def configure_behavior(self, **behavior):
        (self.directory / "behavior.json").write_text(json.dumps({"banner": STAMPEDE_BANNER, **behavior}))

    def install_command(self, name, shell_code):
        path = self.directory / name
        path.write_text(f"#!/bin/sh\n{shell_code}\n")
        path.chmod(0o755)

    def list_calls(self, command):
        calls = map(json.loads, (self.directory / "calls.jsonl").read_text().splitlines())
        return [call for call in calls if call["command"] == command]

    def list_job_states(self):
        return [path.read_text().partition(" ")[0] for path in sorted((self.directory / "jobs").iterdir())]


@pytest.fixture
def mock_slurm(tmp_path, monkeypatch):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "calls.jsonl").touch()
    mock = MockSlurm(tmp_path)
    mock.configure_behavior()
    mock_program = shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("mock_slurm.py")), str(tmp_path)])
    for command in ("sbatch", "squeue", "scancel"):
        mock.install_command(command, f'exec {mock_program} {command} "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return mock
