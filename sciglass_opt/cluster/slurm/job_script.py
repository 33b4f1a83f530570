"""Creation and submission of the SLURM job scripts that start Dask workers. dask-jobqueue renders the scripts."""

import re
import shlex
import sys
from pathlib import Path

from dask_jobqueue.slurm import SLURMJob

from sciglass_opt.cluster.settings import NO_MEMORY_REQUEST, ClusterSettings, SlurmJobContext
from sciglass_opt.core.console import log_message

from .queue import SlurmError, SlurmQueue
from .worker import DEADLINE_VARIABLE

KEY_FILE_NAME = "key.pem"
CERTIFICATE_FILE_NAME = "certificate.pem"
_MAX_WALLTIME_MARGIN_S = 120
"""Workers exit this long before the walltime, or after three quarters of the walltime if that is later."""
_SCHEDULER_CONNECT_TIMEOUT_S = 60
_SHELL_VARIABLE = re.compile(r"(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})")


def render_job_script(settings: ClusterSettings, job_context: SlurmJobContext) -> str:
    """Return the job script for `settings` and `job_context`, with placeholders for the address and the TLS keys."""
    job = _create_job(settings, job_context, "tls://DRIVER:PORT", job_context.log_directory / "KEYS", "1")
    return str(job.job_script())


class JobSubmitter:
    """Submits the jobs of one run. If SLURM rejects the first job's default memory request, the jobs make none."""

    def __init__(
        self, settings: ClusterSettings, job_context: SlurmJobContext, scheduler_address: str, key_directory: Path
    ) -> None:
        """Prepare jobs whose workers connect to `scheduler_address` with the TLS files in `key_directory`."""
        self._settings = settings
        self._job_context = job_context
        self._scheduler_address = scheduler_address
        self._key_directory = key_directory
        self._is_memory_optional = settings.memory is None and settings.requests_memory

    def submit_job(self, worker_name: str) -> str | None:
        """Submit a job whose worker is called `worker_name`, or whose workers are `worker_name-0`, `worker_name-1`, ….

        Returns:
            The job's ID, or None if the output of sbatch does not identify one job.

        Raises:
            SlurmError: sbatch failed.
        """
        try:
            return self._run_sbatch(worker_name)
        except SlurmError as error:
            is_memory_rejected = error.concerns_memory and not error.is_communication_error
            if not (is_memory_rejected and self._is_memory_optional):
                raise
            log_message(f"SLURM rejects the default memory request, so the jobs make none: {error}")
        self._is_memory_optional = False
        self._settings = self._settings.model_copy(update={"memory": NO_MEMORY_REQUEST})
        return self._run_sbatch(worker_name)

    def _run_sbatch(self, worker_name: str) -> str | None:
        job = _create_job(self._settings, self._job_context, self._scheduler_address, self._key_directory, worker_name)
        # SBATCH_* variables override the script's #SBATCH lines, but not the command line, so the lines are repeated.
        header_options = shlex.split(job.job_header.replace("#SBATCH ", ""), comments=True)
        escaped_directory = str(self._job_context.log_directory).replace("%", "%%")
        log_pattern = f"{escaped_directory}/%j.log"
        options = [*header_options, "--no-requeue", f"--output={log_pattern}", f"--error={log_pattern}"]
        with job.job_file() as script_path:
            job_id = SlurmQueue(self._job_context.job_name).submit_job(options, script_path)
        self._is_memory_optional = False
        return job_id


def _create_job(
    settings: ClusterSettings,
    job_context: SlurmJobContext,
    scheduler_address: str,
    key_directory: Path,
    worker_name: str,
) -> SLURMJob:
    """Return dask-jobqueue's description of one job. That library quotes nothing, so all paths are quoted here."""
    worker_options = {
        "--nworkers": settings.cores,
        "--tls-ca-file": key_directory / CERTIFICATE_FILE_NAME,
        "--tls-cert": key_directory / CERTIFICATE_FILE_NAME,
        "--tls-key": key_directory / KEY_FILE_NAME,
    }
    return SLURMJob(
        shlex.quote(scheduler_address),
        name=worker_name,
        job_name=job_context.job_name,
        queue=settings.partition,
        account=settings.account,
        cores=settings.cores,
        processes=settings.cores,
        memory=settings.memory_bytes,
        job_mem=f"{settings.memory_bytes // 2**20}M",
        walltime=settings.walltime,
        job_directives_skip=[] if settings.requests_memory else ["--mem="],
        job_extra_directives=list(settings.directives),
        job_script_prologue=_build_prologue(settings),
        python=shlex.quote(sys.executable),
        worker_command=__package__,
        protocol="tls",
        interface=settings.interface,
        local_directory='"$scratch"',
        death_timeout=_SCHEDULER_CONNECT_TIMEOUT_S,
        worker_extra_args=[f"{option} {shlex.quote(str(value))}" for option, value in worker_options.items()],
    )


def _build_prologue(settings: ClusterSettings) -> list[str]:
    """Return the lines of bash that set the workers' deadline, run `cluster.prologue` and create `$scratch`."""
    margin_s = min(_MAX_WALLTIME_MARGIN_S, settings.walltime_s // 4)
    scratch_parent = _quote_except_variables(settings.scratch) if settings.scratch else "${TMPDIR:-/tmp}"
    script_directory = shlex.quote(str(Path(sys.path[0]).absolute()))
    return [
        f"export {DEADLINE_VARIABLE}=$(($(date +%s) + {settings.walltime_s - margin_s}))",
        *settings.prologue,
        f"scratch={scratch_parent}",
        'mkdir -p "$scratch" && scratch=$(mktemp -d -p "$scratch" sciglass-opt-XXXXXXXX) || exit',
        "trap 'rm -rf \"$scratch\"' EXIT",
        # As local workers do, these workers find the modules beside the user's script.
        f'export TMPDIR="$scratch" PYTHONPATH={script_directory}"${{PYTHONPATH:+:$PYTHONPATH}}"',
    ]


def _quote_except_variables(path: str) -> str:
    """Quote `path` for bash, so that only `$NAME`, `${NAME}` and a leading `~` are expanded.

    An unset or empty variable makes the job fail.
    """
    path = re.sub(r"^~(?=/|$)", "$HOME", path)
    quoted_parts = []
    for part in _SHELL_VARIABLE.split(path):
        if _SHELL_VARIABLE.fullmatch(part):
            variable_name = part.strip("${}")
            quoted_parts.append(f'"${{{variable_name}:?}}"')
        elif part:
            quoted_parts.append(shlex.quote(part))
    return "".join(quoted_parts)
