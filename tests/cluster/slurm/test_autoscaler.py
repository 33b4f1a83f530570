"""The driver's management of SLURM jobs, against mock commands and on a simulated clock."""

import asyncio
import shlex
from contextlib import contextmanager

import pytest

from sciglass_opt.cluster import ClusterSettings, SlurmJobContext
from sciglass_opt.cluster.attempts import DiskFullHandler
from sciglass_opt.cluster.slurm.backend import open_slurm_workers
from sciglass_opt.cluster.slurm.clock import Clock
from sciglass_opt.cluster.workload import Workload
from sciglass_opt.core.errors import InfrastructureError, UserError

SOCKET_TIMEOUT_ERROR = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
NO_CONTROLLER_ERROR = "error: Unable to contact slurm controller (connect failure)"
INVALID_ACCOUNT_ERROR = "sbatch: error: Batch job submission failed: Invalid account"
SUBMIT_LIMIT_ERROR = """sbatch: error: QOSMaxSubmitJobPerUserLimit
sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or \
time limits)"""
MEMORY_ERROR = """sbatch: error: Memory specification can not be satisfied
sbatch: error: Batch job submission failed: Requested node configuration is not available"""


class SimulatedClock(Clock):
    """A clock that advances only by sleeping. The autoscaler's loop is suspended while the time is `end_time_s`."""

    def __init__(self):
        self.time_s = 0.0
        self.end_time_s = 0.0
        self.is_suspended = False

    def get_time(self):
        return self.time_s

    def sleep(self, duration_s):
        self.time_s += duration_s

    async def sleep_async(self, duration_s):
        self.time_s += duration_s
        while self.time_s >= self.end_time_s:
            self.is_suspended = True
            await asyncio.sleep(0.005)
        self.is_suspended = False


@pytest.fixture
def clock():
    return SimulatedClock()


@pytest.fixture
def open_autoscaler(mock_slurm, clock, wait_until):
    """Returns a context manager with a demand of one job. Its value runs the autoscaler for a simulated duration."""

    @contextmanager
    def open_with_settings(**table):
        settings = ClusterSettings.parse_table({"kind": "slurm", "scheduler_interface": "lo", **table}, "test")
        job_context = SlurmJobContext(mock_slurm.directory / "logs", "campaign")
        with open_slurm_workers(settings, job_context, lambda: 1, Workload(), DiskFullHandler(0), clock) as workers:

            def has_reached_end_time():
                workers.check_health()
                return clock.is_suspended and clock.time_s >= clock.end_time_s

            def advance_time(duration_s):
                clock.end_time_s += duration_s
                wait_until(has_reached_end_time)

            try:
                yield advance_time
            finally:
                clock.end_time_s = float("inf")

    return open_with_settings


@pytest.fixture
def run_autoscaler(mock_slurm, open_autoscaler):
    """Returns a function that runs the autoscaler for a simulated duration, and returns the jobs' states at its end."""

    def run_for_duration(duration_s=60, **table):
        with open_autoscaler(**table) as advance_time:
            advance_time(duration_s)
            return mock_slurm.list_job_states()

    return run_for_duration


def test_settings_are_passed_on_the_command_line_to_override_sbatch_variables(mock_slurm, run_autoscaler, monkeypatch):
    for name in ("ACCOUNT", "PARTITION", "QOS", "RESERVATION", "ARRAY_INX", "WAIT", "MEM_PER_CPU", "CLUSTERS"):
        monkeypatch.setenv(f"SBATCH_{name}", "other")
    run_autoscaler(account="eic", partition="batch", directives=["--qos=long # for a day", "--comment='a b'"])
    [sbatch_call] = mock_slurm.list_calls("sbatch")
    command_line = shlex.join(sbatch_call["arguments"])
    for expected_option in ("-A eic", "-p batch", "--qos=long '--comment=a b'", "-t 04:00:00", "-J campaign"):
        assert expected_option in command_line
    expected_names = {"SBATCH_ACCOUNT", "SBATCH_PARTITION", "SBATCH_QOS", "SBATCH_RESERVATION", "SLURM_CLUSTERS"}
    assert sbatch_call["variables"].keys() == expected_names
    for command in ("squeue", "scancel"):
        assert {call["variables"]["SLURM_CLUSTERS"] for call in mock_slurm.list_calls(command)} == {"other"}


@pytest.mark.parametrize(
    ("behavior", "expected_sbatch_count"),
    [
        ({"sbatch_failures": [[SOCKET_TIMEOUT_ERROR, True]]}, 1),
        ({"sbatch_failures": [[SOCKET_TIMEOUT_ERROR, True]], "squeue_failures": [[NO_CONTROLLER_ERROR, False]] * 2}, 1),
        ({"sbatch_failures": [[SOCKET_TIMEOUT_ERROR, False], [NO_CONTROLLER_ERROR, False]]}, 3),
        ({"sbatch_failures": [[SUBMIT_LIMIT_ERROR, False]]}, 2),
        ({"job_id_format": "Your job is in the queue"}, 1),
    ],
    ids=["job-exists", "squeue-fails-too", "job-does-not-exist", "submit-limit", "no-job-id"],
)
def test_transient_sbatch_error_leaves_exactly_one_job(mock_slurm, run_autoscaler, behavior, expected_sbatch_count):
    mock_slurm.configure_behavior(**behavior)
    assert run_autoscaler(110) == ["PENDING"]
    assert len(mock_slurm.list_calls("sbatch")) == expected_sbatch_count


def test_job_that_appears_late_is_cancelled_despite_scancel_errors(mock_slurm, open_autoscaler):
    mock_slurm.configure_behavior(scancel_failures=[[NO_CONTROLLER_ERROR, False]] * 2)
    with open_autoscaler() as advance_time:
        advance_time(1)
        (mock_slurm.directory / "jobs/1499").write_text("PENDING Priority")
        advance_time(60)
        assert mock_slurm.list_job_states() == ["CANCELLED", "PENDING"]
        # The first two calls of scancel at shutdown fail as well.
        failure_count = len(mock_slurm.list_calls("scancel")) + 2
        mock_slurm.configure_behavior(scancel_failures=[[NO_CONTROLLER_ERROR, False]] * failure_count)
    assert mock_slurm.list_job_states() == ["CANCELLED", "CANCELLED"]


@pytest.mark.parametrize(
    ("error_text", "expected_sbatch_count", "expected_duration_min"),
    [(INVALID_ACCOUNT_ERROR, 1, 0), (SUBMIT_LIMIT_ERROR, 12, 19)],
    ids=["invalid-account", "submit-limit"],
)
def test_permanent_rejection_is_reported_without_the_banner(
    mock_slurm, run_autoscaler, clock, error_text, expected_sbatch_count, expected_duration_min
):
    mock_slurm.configure_behavior(sbatch_failures=[[error_text, False]] * 20)
    with pytest.raises(UserError) as raised:
        run_autoscaler(3600, poll_interval_s=600)
    assert str(raised.value) == f"SLURM rejects the job: {error_text}"
    assert len(mock_slurm.list_calls("sbatch")) == expected_sbatch_count
    assert round(clock.time_s / 60) == expected_duration_min


def test_default_memory_request_is_dropped_if_the_cluster_rejects_it(mock_slurm, run_autoscaler):
    mock_slurm.configure_behavior(memory_error=MEMORY_ERROR)
    assert run_autoscaler() == ["PENDING"]


def test_explicit_memory_request_that_the_cluster_rejects_is_a_user_error(mock_slurm, run_autoscaler):
    mock_slurm.configure_behavior(memory_error=MEMORY_ERROR)
    with pytest.raises(UserError, match=r'(?s)Memory specification.*cluster\.memory = "none"'):
        run_autoscaler(memory="16GB")


def test_job_above_a_per_job_limit_stops_the_campaign(mock_slurm, run_autoscaler):
    mock_slurm.configure_behavior(job_states=["PENDING QOSMaxWallDurationPerJobLimit"])
    with pytest.raises(UserError, match=r"never start .* QOSMaxWallDurationPerJobLimit\. Change cluster\.walltime"):
        run_autoscaler()
    assert mock_slurm.list_job_states() == ["CANCELLED"]


@pytest.mark.parametrize("reason", ["JobHeldAdmin", "AssocGrpCPUMinutesLimit"])
def test_temporary_pending_reason_is_logged_once(mock_slurm, run_autoscaler, capsys, reason):
    mock_slurm.configure_behavior(job_states=[f"PENDING {reason}"])
    assert run_autoscaler() == ["PENDING"]
    assert capsys.readouterr().err.count(f"a job is PENDING for the reason {reason}") == 1


def test_job_held_after_a_failed_launch_is_replaced(mock_slurm, run_autoscaler):
    job_states = ["PENDING launch failed requeued held", "REQUEUE_HOLD None", "PENDING Priority"]
    mock_slurm.configure_behavior(job_states=job_states)
    assert run_autoscaler(80) == ["CANCELLED", "CANCELLED", "PENDING"]


def test_three_failed_launches_stop_the_campaign(mock_slurm, run_autoscaler):
    mock_slurm.configure_behavior(job_states=["PENDING launch failed requeued held"])
    with pytest.raises(InfrastructureError, match=r"3 consecutive SLURM jobs .*launch failed requeued held"):
        run_autoscaler(600)


def test_squeue_runs_every_30_s_while_jobs_end_and_are_replaced(mock_slurm, open_autoscaler):
    mock_slurm.configure_behavior(job_states=["CANCELLED None"])
    with open_autoscaler() as advance_time:
        advance_time(120)
        # The polls are at 10, 40, 70 and 100 s, and each finds that the latest job has ended.
        assert len(mock_slurm.list_calls("squeue")) == 4
        assert len(mock_slurm.list_calls("sbatch")) == 5
