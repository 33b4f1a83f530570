"""Start-up and shutdown of Dask workers in SLURM jobs. No job outlives the driver, the process that runs the campaign.

The Dask scheduler runs in the driver. The jobs read its TLS keys from a private directory on shared storage.
"""

import shutil
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import override

from distributed import Client
from distributed.utils import get_ip_interface

from sciglass_opt.cluster.attempts import DiskFullHandler
from sciglass_opt.cluster.dask_workers import DaskWorkerGroup, start_coroutine
from sciglass_opt.cluster.settings import ClusterSettings, SlurmJobContext
from sciglass_opt.cluster.tls import open_tls_client
from sciglass_opt.cluster.workers import WorkerGroup
from sciglass_opt.cluster.workload import Workload
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.scratch import open_scratch_directory

from .autoscaler import SlurmAutoscaler
from .clock import Clock
from .job_script import CERTIFICATE_FILE_NAME, KEY_FILE_NAME, JobSubmitter
from .queue import SlurmError, SlurmQueue

_AUTOSCALER_STOP_TIMEOUT_S = 30
_CANCEL_DELAYS_S = (0.2, 0.8, 4, 10, 15)
"""The waits between a call of scancel and the call of squeue that checks its effect."""
_KEY_DIRECTORY_PATTERN = "sciglass-opt-" + "[0-9a-f]" * 32


@contextmanager
def open_slurm_workers(
    settings: ClusterSettings,
    job_context: SlurmJobContext,
    get_demand: Callable[[], int],
    workload: Workload,
    disk_full_handler: DiskFullHandler,
    clock: Clock | None = None,
) -> Iterator[WorkerGroup]:
    """Keep SLURM jobs with workers for the duration of the block, and cancel them all at its end.

    Args:
        settings: The `[cluster]` table.
        job_context: The jobs' name and log directory.
        get_demand: Returns the number of tasks that the campaign could run at once.
        workload: Receives the counts and durations of the submitted graphs.
        disk_full_handler: Decides whether a graph is resubmitted while a disk is full.
        clock: The source of time for polls, timeouts and backoff. Default: real time.

    Raises:
        UserError: sbatch is not installed, or the driver's network interface cannot be determined.
    """
    if not shutil.which("sbatch"):
        raise UserError('cluster.kind is "slurm", but sbatch is not on PATH; run the campaign on a login node')
    clock = clock or Clock()
    host = _get_scheduler_host(settings)
    queue = SlurmQueue(job_context.job_name)
    log_directory = job_context.log_directory
    _clean_up_previous_run(queue, log_directory)
    log_directory.mkdir(mode=0o700, exist_ok=True)

    with (
        # The cleanup command runs even if this process is killed.
        open_scratch_directory(log_directory, cleanup_command=queue.cancel_command) as key_directory,
        open_tls_client(host) as (client, scheduler),
    ):
        _write_private_file(key_directory.path / KEY_FILE_NAME, client.security.tls_worker_key)
        _write_private_file(key_directory.path / CERTIFICATE_FILE_NAME, client.security.tls_worker_cert)
        submitter = JobSubmitter(settings, job_context, scheduler.address, key_directory.path)
        autoscaler = SlurmAutoscaler(settings, job_context, scheduler, submitter.submit_job, get_demand, clock)
        log_message(
            f"Submitting up to {settings.max_job_count} SLURM jobs named {queue.job_name}, with logs in {log_directory}"
        )
        workers = _SlurmWorkerGroup(client, workload, disk_full_handler, autoscaler)
        try:
            yield workers
        finally:
            workers.stop_scaling()
            _cancel_all_jobs(queue, clock)


class _SlurmWorkerGroup(DaskWorkerGroup):
    """Runs the autoscaler on the scheduler's event loop, from its creation until `stop_scaling`."""

    def __init__(
        self, client: Client, workload: Workload, disk_full_handler: DiskFullHandler, autoscaler: SlurmAutoscaler
    ) -> None:
        super().__init__(client, workload, disk_full_handler)
        self._autoscaler = autoscaler
        self._scaling_future = start_coroutine(client, autoscaler.run_scaling_loop())

    @override
    def check_health(self) -> None:
        super().check_health()
        if self._scaling_future.done():
            # This raises the error that ended the loop.
            self._scaling_future.result()
        # Pending jobs do not count: a design that is proposed for one would be outdated when the job starts.
        self.slot_count = max(self._autoscaler.connected_worker_count, 1)

    @override
    def count_connected_slots(self) -> int:
        return self._autoscaler.connected_worker_count

    @override
    def describe_lost_worker(self, worker_name: str) -> str:
        return self._autoscaler.get_log_tail(worker_name)

    def stop_scaling(self) -> None:
        """Stop the autoscaler, and wait for a running sbatch, whose job would otherwise escape cancellation."""
        self._autoscaler.is_stopping = True
        wait([self._scaling_future], _AUTOSCALER_STOP_TIMEOUT_S)


def _get_scheduler_host(settings: ClusterSettings) -> str:
    """Return the one IP address on which the scheduler listens. By default, Dask would listen on all."""
    interface = settings.scheduler_interface or settings.interface
    try:
        return str(get_ip_interface(interface)) if interface else socket.gethostbyname(socket.gethostname())
    except (ValueError, OSError) as error:
        raise UserError(f"set cluster.scheduler_interface to the driver's network interface: {error}") from None


def _clean_up_previous_run(queue: SlurmQueue, log_directory: Path) -> None:
    """Cancel the jobs and delete the TLS keys that remain if an earlier driver's node went down."""
    # If scancel fails, the autoscaler's first poll cancels the jobs.
    with suppress(SlurmError):
        queue.cancel_jobs()
    for stale_directory in log_directory.glob(_KEY_DIRECTORY_PATTERN):
        shutil.rmtree(stale_directory, ignore_errors=True)


def _write_private_file(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)


def _cancel_all_jobs(queue: SlurmQueue, clock: Clock) -> None:
    """Cancel the campaign's jobs, repeat that while any remains, and wait at most 30 s for their end."""
    needs_cancellation = True
    for delay_s in _CANCEL_DELAYS_S:
        if needs_cancellation:
            with suppress(SlurmError):
                queue.cancel_jobs()
        clock.sleep(delay_s)
        with suppress(SlurmError):
            active_states = {entry.state for entry in queue.fetch_entries().values() if not entry.has_ended}
            if not active_states:
                return
            needs_cancellation = active_states != {"COMPLETING"}
    log_message(
        f"SLURM has not yet ended all jobs named {queue.job_name}; `scancel --me --name={queue.job_name}` cancels them"
    )
