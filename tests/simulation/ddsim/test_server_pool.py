"""The life cycle of ddsim servers, with a shell script instead of ddsim."""

import psutil
import pytest

from sciglass_opt.core.errors import InfrastructureError
from sciglass_opt.simulation import end_warm
from sciglass_opt.simulation.ddsim.server_pool import run_server_job

WRITE_PID = "echo $$ > pid"


@pytest.fixture(autouse=True)
def _stop_servers():
    yield
    end_warm()


def run_job(ddsim, input_files=None):
    """Run a job on a server whose commands include `WRITE_PID`, and return the server's process and directory."""
    with run_server_job(ddsim.launcher(), input_files or {}, {}) as scratch:
        return psutil.Process(int((scratch.path / "pid").read_text())), scratch.path


def test_run_server_job_reuses_an_idle_server(create_fake_ddsim):
    ddsim = create_fake_ddsim(WRITE_PID)
    assert run_job(ddsim) == run_job(ddsim)


def test_run_server_job_stops_the_idle_server_of_other_settings(create_fake_ddsim):
    first_process, first_directory = run_job(create_fake_ddsim(WRITE_PID))
    run_job(create_fake_ddsim(WRITE_PID, timeout_s=99))
    assert not first_process.is_running()
    assert not first_directory.exists()


def test_run_server_job_starts_a_new_server_after_a_failure(create_fake_ddsim):
    ddsim = create_fake_ddsim(f"{WRITE_PID}; [ -e fail ] && exit 3")
    first_process, _ = run_job(ddsim)
    with pytest.raises(InfrastructureError, match="ddsim exited with status 3"):
        run_job(ddsim, {"fail": ""})
    second_process, _ = run_job(ddsim)
    assert second_process != first_process


@pytest.mark.parametrize(
    ("job_commands", "message"),
    [("exit 0", "ddsim exited with status 0"), ("kill -9 $$", "ddsim was killed by signal 9")],
    ids=["exit without output", "killed"],
)
def test_run_server_job_raises_if_the_server_ends(create_fake_ddsim, job_commands, message):
    with pytest.raises(InfrastructureError, match=message):
        run_job(create_fake_ddsim(job_commands))


def test_run_server_job_raises_at_the_timeout(create_fake_ddsim):
    with pytest.raises(InfrastructureError, match=r"ddsim exceeded its timeout of 0\.1 s"):
        run_job(create_fake_ddsim("sleep 600", timeout_s=0.1))


def test_idle_server_is_stopped_at_its_idle_timeout(create_fake_ddsim, wait_until):
    process, directory = run_job(create_fake_ddsim(WRITE_PID, idle_timeout_s=0.05))
    wait_until(lambda: not directory.exists())
    wait_until(lambda: not process.is_running())


def test_end_warm_stops_idle_servers(create_fake_ddsim):
    process, directory = run_job(create_fake_ddsim(WRITE_PID))
    end_warm()
    assert not process.is_running()
    assert not directory.exists()
