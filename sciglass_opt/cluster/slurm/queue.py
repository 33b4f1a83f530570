"""Calls of SLURM's commands sbatch, squeue and scancel for the jobs of one campaign, and parsing of their output."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from sciglass_opt.core.redaction import redact_secrets

_COMMAND_TIMEOUT_S = 120
_MAX_ERROR_LENGTH = 1500
_ENDED_STATES = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED"),
    *("REVOKED", "TIMEOUT"),
}
_HELD_STATES = {"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
_OTHER_STATES = {
    *("COMPLETING", "CONFIGURING", "EXPEDITING", "PENDING", "REQUEUED", "REQUEUE_FED", "RESIZING", "RUNNING"),
    *("SIGNALING", "STAGE_OUT", "STOPPED", "SUSPENDED"),
}
# Clusters print banners and warnings before and after the output of squeue and sbatch.
_QUEUE_ROW = re.compile(rf"\s*(\d+) +({'|'.join(_ENDED_STATES | _HELD_STATES | _OTHER_STATES)})(?: +(.*?))?\s*")
_JOB_ID_FORMATS = (
    re.compile(r"^Submitted batch job (\d+)", re.MULTILINE),
    re.compile(r"^[ \t]*(\d+)(?:;\S+)?[ \t\r]*$", re.MULTILINE),
)
_FIRST_ERROR_TO_END = re.compile(r"^(sbatch:|.*\b(error|fatal|failed)\b)(?s:.*)", re.IGNORECASE | re.MULTILINE)
_COMMUNICATION_ERROR = re.compile(
    r"timed out|unable to contact|zero bytes|temporarily un|standby mode|connection (refused|reset)"
    r"|communication \w+ failure|unexpected (message|missing socket)|insane message|rate limit"
    r"|protocol authentication error|transport endpoint|unable to create job record",
    re.IGNORECASE,
)
_SUBMIT_LIMIT_ERROR = re.compile(r"(Max|Grp)SubmitJob")
_MEMORY_ERROR = re.compile(r"\bmem(ory)?\b|node configuration is not available", re.IGNORECASE)
_UNSATISFIABLE_REASON = re.compile(
    r"(QOS|Assoc)Max\w+Per(Job|Node)|QOSMin|MaxMemPerLimit|Partition(TimeLimit|Config)|BadConstraints"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|DependencyNeverSatisfied|ReservationDeleted"
)
_HELD_AFTER_FAILURE_REASON = re.compile(r"requeued.*held|JobHoldMaxRequeue", re.IGNORECASE)
# No command-line option overrides these SBATCH_* variables, which create a job array, block sbatch, signal the job
# early or add a second memory request. The remaining variables would hide jobs from squeue and scancel.
_IGNORED_VARIABLE = re.compile(r"SBATCH_(ARRAY_INX|WAIT|SIGNAL|MEM_PER_\w+|CLUSTERS)|(SQUEUE|SCANCEL)_\w+")


class SlurmError(Exception):
    """A SLURM command failed. The message is the end of its output."""

    @property
    def is_communication_error(self) -> bool:
        """Whether the controller's response is unknown, so that the command may have taken effect."""
        return bool(_COMMUNICATION_ERROR.search(str(self)))

    @property
    def is_submit_limit(self) -> bool:
        """Whether the user or the account has too many jobs at present."""
        return bool(_SUBMIT_LIMIT_ERROR.search(str(self)))

    @property
    def concerns_memory(self) -> bool:
        """Whether the job's memory request may be the cause."""
        return bool(_MEMORY_ERROR.search(str(self)))


@dataclass(frozen=True)
class QueueEntry:
    """One job in the output of squeue.

    Attributes:
        state: SLURM's job state, such as "PENDING".
        reason: SLURM's reason for that state, such as "Priority".
    """

    state: str
    reason: str = ""

    @property
    def has_ended(self) -> bool:
        """Whether the job is in a final state."""
        return self.state in _ENDED_STATES

    @property
    def is_completing(self) -> bool:
        """Whether SLURM is terminating the job's processes."""
        return self.state == "COMPLETING"

    @property
    def is_unsatisfiable(self) -> bool:
        """Whether the job is pending for a reason that no wait resolves, such as a limit per job."""
        return self.state == "PENDING" and bool(_UNSATISFIABLE_REASON.match(self.reason))

    @property
    def is_held_after_failure(self) -> bool:
        """Whether SLURM itself holds the job, as it does when a node fails to launch it."""
        is_requeued_held = self.state == "PENDING" and bool(_HELD_AFTER_FAILURE_REASON.search(self.reason))
        return is_requeued_held or self.state in _HELD_STATES


@dataclass(frozen=True)
class SlurmQueue:
    """The jobs of this user that are named `job_name`. Each method raises `SlurmError` if its command fails."""

    job_name: str

    @property
    def _filter_options(self) -> list[str]:
        return [f"--user={os.getuid()}", f"--name={self.job_name}"]

    def submit_job(self, options: Sequence[str], script_path: str) -> str | None:
        """Run sbatch with `options` on `script_path`. Return the job's ID, or None if it prints no single ID."""
        output = _run_command(_build_command("sbatch", *options, "--parsable", script_path))
        for job_id_format in _JOB_ID_FORMATS:
            job_ids: set[str] = set(job_id_format.findall(output))
            if len(job_ids) == 1:
                return job_ids.pop()
        return None

    def fetch_entries(self) -> dict[str, QueueEntry]:
        """Run squeue, and return the jobs by their IDs, including those that ended recently."""
        options = [*self._filter_options, "--all", "--states=all", "--noheader", "--format=%A %T %r"]
        output = _run_command(_build_command("squeue", *options))
        entries = {}
        for line in output.splitlines():
            match = _QUEUE_ROW.fullmatch(line)
            if match:
                job_id, state, reason = match.groups(default="")
                entries[job_id] = QueueEntry(state, reason)
        return entries

    @property
    def cancel_command(self) -> list[str]:
        """The command line that cancels all of these jobs."""
        return _build_command("scancel", *self._filter_options)

    def cancel_jobs(self, *job_ids: str) -> None:
        """Run scancel on `job_ids`, or on all jobs if there are none."""
        _run_command([*self.cancel_command, *job_ids])


def _build_command(*argv: str) -> list[str]:
    """Return `argv` behind an `env` that removes the variables which would interfere with it."""
    environment_options = [f"--unset={name}" for name in os.environ if _IGNORED_VARIABLE.fullmatch(name)]
    # All three commands read SLURM_CLUSTERS, so squeue and scancel see the cluster that has the jobs.
    if os.environ.get("SBATCH_CLUSTERS"):
        environment_options.append(f"SLURM_CLUSTERS={os.environ['SBATCH_CLUSTERS']}")
    return ["env", *environment_options, *argv]


def _run_command(command: list[str]) -> str:
    """Return the standard output of `command`, or raise `SlurmError`. Ctrl-C does not interrupt the command."""
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_TIMEOUT_S,
            process_group=0,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"the command timed out after {_COMMAND_TIMEOUT_S} s") from None
    except OSError as error:
        raise SlurmError(str(error)) from None
    if result.returncode:
        raise SlurmError(redact_secrets(_select_error_text(result))[-_MAX_ERROR_LENGTH:])
    return result.stdout


def _select_error_text(result: subprocess.CompletedProcess[str]) -> str:
    """Return the output from its first error on, so that the text of a banner does not classify the error."""
    matches = [_FIRST_ERROR_TO_END.search(output) for output in (result.stdout, result.stderr)]
    error_text = "\n".join(match[0].strip() for match in matches if match)
    return error_text or f"{result.stdout}\n{result.stderr}".strip() or f"exit status {result.returncode}"
