"""Scaling of the number of SLURM jobs to the number of tasks, with replacement of the jobs that end or fail to start.

Dask's adaptive scaling never reads SLURM's queue. It replaces no job that has ended, and cannot distinguish a pending
job from one that failed to start.

Each job has an ID, which SLURM assigns, and a label such as "job3", which is known before its submission. The job's
Dask workers are named after the label: "job3", or "job3-0", "job3-1", and so on.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from distributed import Scheduler
from distributed.scheduler import WorkerState

from sciglass_opt.cluster.settings import ClusterSettings, SlurmJobContext
from sciglass_opt.core.backoff import Backoff
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.core.files import read_log_tail

from .clock import Clock
from .queue import QueueEntry, SlurmError, SlurmQueue

_LOOP_INTERVAL_S = 0.25
_FIRST_POLL_DELAY_S = 10
_LISTING_TIMEOUT_S = 60
"""How long squeue may omit a new job, since some clusters cache its output."""
_PENDING_REPORT_DELAY_S = 20
_INITIAL_BACKOFF_S = 1
_MAX_BACKOFF_S = 300
_MAX_FAILED_START_COUNT = 3
_MAX_BACKOFF_COUNT = 12
"""About 20 minutes of backoff, in which a cluster that has run the jobs before can recover."""
_MAX_REJECTION_COUNT = 12
_EXTERNALLY_ENDED_STATES = ("CANCELLED", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
_ORDINARY_PENDING_REASONS = ("", "None", "Priority", "Resources")


@dataclass
class _Job:
    """A submitted job that may still run tasks."""

    job_id: str
    submit_time: float
    has_connected: bool = False
    disconnected_since: float | None = None
    """The time of the first poll that found the job running without a connected worker."""
    workers: list[WorkerState] = field(default_factory=list)


class SlurmAutoscaler:
    """Submits, monitors and cancels the jobs of one run. `run_scaling_loop` runs on the Dask scheduler's event loop.

    Attributes:
        is_stopping: Set it to end `run_scaling_loop`.
    """

    def __init__(
        self,
        settings: ClusterSettings,
        job_context: SlurmJobContext,
        scheduler: Scheduler,
        submit_job: Callable[[str], str | None],
        get_demand: Callable[[], int],
        clock: Clock,
    ) -> None:
        """Create an autoscaler without submitting a job.

        Args:
            settings: The `[cluster]` table.
            job_context: The jobs' name and log directory.
            scheduler: The Dask scheduler to which the jobs' workers connect.
            submit_job: Submits a job under a label. Returns its ID or None, or raises `SlurmError`.
            get_demand: Returns the number of tasks that the campaign could run at once.
            clock: The source of time for polls, timeouts and backoff.
        """
        self.is_stopping = False
        self._settings = settings
        self._log_directory = job_context.log_directory
        self._queue = SlurmQueue(job_context.job_name)
        self._scheduler = scheduler
        self._run_sbatch = submit_job
        self._get_demand = get_demand
        self._clock = clock
        self._jobs_by_label: dict[str, _Job] = {}
        # It also holds the jobs that have ended, whose logs an error message may quote.
        self._job_ids_by_label: dict[str, str] = {}
        # The job for which sbatch gave no ID. No other job is submitted until squeue shows whether this one exists.
        self._unconfirmed_label: str | None = None
        self._has_any_job_connected = False
        self._submission_count = 0
        self._failed_start_count = 0
        self._rejection_count = 0
        self._backoff = Backoff(_INITIAL_BACKOFF_S, _MAX_BACKOFF_S)
        self._backoff_until = -math.inf
        self._last_fully_used_time = clock.get_time()
        self._logged_messages: set[str] = set()

    @property
    def connected_worker_count(self) -> int:
        """The number of workers, of all jobs, that are connected to the scheduler."""
        return len(self._scheduler.workers)

    async def run_scaling_loop(self) -> None:
        """Keep the number of jobs at the demand, between `min_jobs` and `max_jobs`, until `is_stopping` is set.

        Raises:
            UserError: SLURM rejects the jobs, or will never start them.
            InfrastructureError: Several consecutive jobs have failed to start.
        """
        poll_interval_s = self._settings.poll_interval_s
        next_poll_time = self._clock.get_time() + min(_FIRST_POLL_DELAY_S, poll_interval_s)
        while not self.is_stopping:
            self._update_workers()
            if self._clock.get_time() > next_poll_time:
                await self._poll_queue()
                next_poll_time = self._clock.get_time() + poll_interval_s
            await self._scale_jobs()
            await self._clock.sleep_async(_LOOP_INTERVAL_S)

    def get_log_tail(self, worker_name: str) -> str:
        """Return a sentence, for an error message, that quotes the end of the log of the job of `worker_name`."""
        job_id = self._job_ids_by_label.get(_get_job_label(worker_name), "")
        log_path = self._log_directory / f"{job_id}.log"
        try:
            return f"The log of job {job_id}, {log_path}, ends:\n{read_log_tail(log_path)}"
        except OSError:
            return f"Job {job_id} wrote no log to {self._log_directory}, which must be writable on the compute nodes."

    def _update_workers(self) -> None:
        """Assign the connected workers to their jobs. The first connection of a job ends the backoff."""
        workers_by_label = defaultdict(list)
        for worker in self._scheduler.workers.values():
            workers_by_label[_get_job_label(str(worker.name))].append(worker)
        for label, job in self._jobs_by_label.items():
            job.workers = workers_by_label[label]
            if not job.workers:
                continue
            if not job.has_connected:
                self._has_any_job_connected = True
                self._failed_start_count = 0
                self._backoff.reset_failures()
                self._backoff_until = -math.inf
            job.has_connected = True
            job.disconnected_since = None

    async def _scale_jobs(self) -> None:
        """Submit the missing jobs, or release the surplus ones once they have been surplus for `idle_s`."""
        settings = self._settings
        demanded_job_count = math.ceil(self._get_demand() / settings.cores)
        target_job_count = min(max(demanded_job_count, settings.min_jobs), settings.max_job_count)
        surplus_job_count = len(self._jobs_by_label) - target_job_count
        if surplus_job_count <= 0:
            self._last_fully_used_time = self._clock.get_time()
        elif self._clock.get_time() > self._last_fully_used_time + settings.idle_s:
            await self._release_jobs(surplus_job_count)
        while len(self._jobs_by_label) < target_job_count and self._can_submit():
            await self._submit_job()

    def _can_submit(self) -> bool:
        return not (self.is_stopping or self._unconfirmed_label or self._is_backing_off())

    async def _submit_job(self) -> None:
        self._submission_count += 1
        label = f"job{self._submission_count}"
        try:
            job_id = await asyncio.to_thread(self._run_sbatch, label)
        except SlurmError as error:
            if error.is_communication_error:
                self._unconfirmed_label = label
                self._start_backoff(f"sbatch got no response, and will be run again unless the job exists: {error}")
            else:
                self._handle_rejection(error)
            return
        if job_id is None:
            self._unconfirmed_label = label
            self._start_backoff("sbatch printed no job ID, and will be run again unless the job exists")
        else:
            self._add_job(label, job_id)

    def _add_job(self, label: str, job_id: str) -> None:
        self._jobs_by_label[label] = _Job(job_id, self._clock.get_time())
        self._job_ids_by_label[label] = job_id
        self._rejection_count = 0

    def _handle_rejection(self, error: SlurmError) -> None:
        """Back off. Raise `UserError` if the first job is invalid, or if there has been no job for 20 minutes."""
        if not self._jobs_by_label:
            self._rejection_count += 1
        is_first_job_invalid = not self._job_ids_by_label and not error.is_submit_limit
        if is_first_job_invalid or self._rejection_count >= _MAX_REJECTION_COUNT:
            message = f"SLURM rejects the job: {error}"
            if error.concerns_memory:
                message += '\nIf the cluster accepts no memory request, set cluster.memory = "none".'
            raise UserError(message) from None
        self._start_backoff(f"SLURM rejects a job, which will be submitted again: {error}")

    async def _poll_queue(self) -> None:
        """Run squeue, check the state of each job, and cancel the active jobs that are no longer managed."""
        try:
            entries = await asyncio.to_thread(self._queue.fetch_entries)
        except SlurmError as error:
            self._log_once(f"squeue failed, and will be run again: {error}")
            return
        self._confirm_submission(entries)
        self._update_workers()
        for label, job in list(self._jobs_by_label.items()):
            if job.job_id in entries:
                self._check_job(label, entries[job.job_id])
            elif not (job.workers or self._is_awaiting_listing(job)):
                self._check_job(label, QueueEntry("COMPLETED"))
        # An unmanaged job was removed just now, survived a failed scancel, or comes from an sbatch with a late effect.
        managed_ids = {job.job_id for job in self._jobs_by_label.values()}
        active_ids = {job_id for job_id, entry in entries.items() if not (entry.has_ended or entry.is_completing)}
        await self._cancel_jobs(sorted(active_ids - managed_ids))

    def _confirm_submission(self, entries: Mapping[str, QueueEntry]) -> None:
        """Give the unconfirmed job the ID of the newest unknown job in `entries`, if there is one."""
        if self._unconfirmed_label is None:
            return
        active_ids = {job_id for job_id, entry in entries.items() if not entry.has_ended}
        unknown_ids = active_ids - set(self._job_ids_by_label.values())
        if unknown_ids:
            self._add_job(self._unconfirmed_label, max(unknown_ids, key=int))
        self._unconfirmed_label = None

    def _is_awaiting_listing(self, job: _Job) -> bool:
        """Return whether `job` is so new that its absence from the output of squeue does not mean it has ended."""
        has_started = job.has_connected or (self._log_directory / f"{job.job_id}.log").exists()
        return not has_started and self._clock.get_time() < job.submit_time + _LISTING_TIMEOUT_S

    def _check_job(self, label: str, entry: QueueEntry) -> None:
        """Remove the job if it will run no more tasks, so that it is cancelled and replaced, or report its wait."""
        job = self._jobs_by_label[label]
        if entry.has_ended or (entry.is_completing and job.has_connected):
            del self._jobs_by_label[label]
            if not job.has_connected and entry.state not in _EXTERNALLY_ENDED_STATES:
                self._handle_failed_start(label, f"ended as {entry.state} before a worker connected")
        elif entry.is_held_after_failure:
            del self._jobs_by_label[label]
            self._handle_failed_start(label, f'was held for the reason "{entry.reason}"')
        elif entry.is_unsatisfiable and not self.connected_worker_count:
            raise UserError(
                f"SLURM will never start the jobs, for the reason {entry.reason}. Change cluster.walltime, cores, "
                "memory, partition, account or directives to values that the cluster allows"
            )
        elif entry.state != "RUNNING" and not entry.is_completing:
            self._report_pending_job(job, entry)
        elif not job.workers:
            self._check_start_timeout(label)

    def _report_pending_job(self, job: _Job, entry: QueueEntry) -> None:
        """Log an unusual reason for a wait at once, and an ordinary one if the campaign has had no worker for long."""
        has_waited_long = self._clock.get_time() > job.submit_time + _PENDING_REPORT_DELAY_S
        if entry.reason not in _ORDINARY_PENDING_REASONS or (has_waited_long and not self.connected_worker_count):
            self._log_once(f"Waiting for SLURM: a job is {entry.state} for the reason {entry.reason}")

    def _check_start_timeout(self, label: str) -> None:
        """Remove a running job that has had no connected worker for `start_timeout_s`."""
        job = self._jobs_by_label[label]
        now = self._clock.get_time()
        if job.disconnected_since is None:
            job.disconnected_since = now
        timeout_s = self._settings.start_timeout_s
        if now > job.disconnected_since + timeout_s:
            del self._jobs_by_label[label]
            failure = f"ran for {timeout_s:g} s with no worker connected to {self._scheduler.address}"
            self._handle_failed_start(label, failure)

    def _handle_failed_start(self, label: str, failure: str) -> None:
        """Back off, or raise `InfrastructureError`. `failure` completes a sentence that starts with "The job"."""
        self._start_backoff(f"A SLURM job {failure}. Its log is in {self._log_directory}")
        self._failed_start_count += 1
        if self._failed_start_count < _MAX_FAILED_START_COUNT or self.connected_worker_count:
            return
        # Once a job has connected, the settings are valid, and the cluster may only need time to recover.
        if self._has_any_job_connected and self._backoff.failure_count < _MAX_BACKOFF_COUNT:
            return
        raise InfrastructureError(
            f"{self._failed_start_count} consecutive SLURM jobs failed to start. The last job {failure}. If the nodes "
            f"cannot reach the driver, set cluster.scheduler_interface. {self.get_log_tail(label)}"
        )

    def _is_backing_off(self) -> bool:
        return self._clock.get_time() <= self._backoff_until

    def _start_backoff(self, message: str) -> None:
        """Log `message`, and suspend submissions for twice as long as before. Simultaneous failures count as one."""
        if not self._is_backing_off():
            self._backoff_until = self._clock.get_time() + self._backoff.record_failure()
        self._log_once(message)

    def _log_once(self, message: str) -> None:
        if message not in self._logged_messages:
            log_message(message)
        self._logged_messages.add(message)

    async def _release_jobs(self, max_job_count: int) -> None:
        """Cancel up to `max_job_count` jobs that have no task, starting with those that have the fewest workers."""
        idle_labels = [
            label for label, job in self._jobs_by_label.items() if not any(worker.processing for worker in job.workers)
        ]
        idle_labels.sort(key=lambda label: len(self._jobs_by_label[label].workers))
        released_jobs = [self._jobs_by_label.pop(label) for label in idle_labels[:max_job_count]]
        worker_addresses = [worker.address for job in released_jobs for worker in job.workers]
        if worker_addresses:
            await self._scheduler.retire_workers(worker_addresses, close_workers=True)
        await self._cancel_jobs([job.job_id for job in released_jobs])

    async def _cancel_jobs(self, job_ids: list[str]) -> None:
        """Run scancel once for all of `job_ids`. If it fails, the next poll repeats it."""
        if job_ids:
            with suppress(SlurmError):
                await asyncio.to_thread(self._queue.cancel_jobs, *job_ids)


def _get_job_label(worker_name: str) -> str:
    return worker_name.partition("-")[0]
