import re
import subprocess
import sys

import psutil
import pytest

from sciglass_opt.core.errors import InfrastructureError
from sciglass_opt.core.scratch import open_scratch_directory


@pytest.mark.parametrize(
    ("script", "timeout_s", "message"),
    [
        ("echo the cause; exit 3", 60, "job exited with status 3. Its output ends:\nthe cause"),
        ("kill -9 $$", 60, "job was killed by signal 9"),
        ("sleep 60", 0.05, "job exceeded its timeout of 0.05 s"),
    ],
)
def test_run_command_reports_a_failure_and_its_directory_is_removed(tmp_path, script, timeout_s, message):
    with (
        pytest.raises(InfrastructureError, match=f"^{re.escape(message)}$"),
        open_scratch_directory(tmp_path) as scratch,
    ):
        scratch.run_command("job", ["sh", "-c", script], timeout_s)
    assert not list(tmp_path.iterdir())


def test_open_scratch_directory_names_a_missing_parent(tmp_path):
    with (
        pytest.raises(InfrastructureError, match=r"cannot create a scratch directory: .*missing-parent"),
        open_scratch_directory(tmp_path / "missing-parent"),
    ):
        pass


OWNER_SCRIPT = """
from pathlib import Path
from sciglass_opt.core.scratch import open_scratch_directory

with open_scratch_directory(Path.cwd()) as scratch:
    scratch.run_command("job", ["sh", "-c", "sleep 60 & touch started; wait"], timeout_s=60)
"""


def test_sigkill_of_the_owner_removes_the_directory_and_its_processes(tmp_path, wait_until, filter_running_processes):
    with subprocess.Popen([sys.executable, "-c", OWNER_SCRIPT]) as owner:
        wait_until(lambda: list(tmp_path.glob("*/started")))
        child_processes = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()
    # The cleanup script, the job's shell and its `sleep`; `touch` may not have exited yet.
    assert len(child_processes) in (3, 4)
    wait_until(lambda: not filter_running_processes(child_processes), timeout_s=10)
    assert not list(tmp_path.iterdir())
