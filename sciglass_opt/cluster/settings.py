"""The `[cluster]` table of a campaign file, which selects where tasks run.

The driver is the process that proposes designs and records results. A worker is a process that runs one task at a time.
"""

import math
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from sciglass_opt.core.settings import Lowercase, Settings, UserPath

NO_MEMORY_REQUEST = "none"
DEFAULT_TASK_TIMEOUT_S = 10800
_DEFAULT_MAX_JOB_COUNT = 10
_DEFAULT_MEMORY_PER_CORE_BYTES = 2 * 2**30
_MIN_MEMORY_BYTES = 10**8
_MIN_WALLTIME_S = 60
_KEYS_BY_KIND = {
    "slurm": {
        "partition", "account", "cores", "memory", "walltime", "min_jobs", "max_jobs", "prologue", "directives",
        "interface", "scheduler_interface", "scratch", "start_timeout_s", "idle_s", "poll_interval_s",
    },
    "scheduler": {"address", "tls_ca_file", "tls_cert", "tls_key"},
}  # fmt: skip
_RESERVED_SBATCH_OPTION = re.compile(
    r"(?:^|\s)(-[tcJoeaMWQ]|--(?:time|cpus-per-task|job-name|output|error|array|clusters?"
    r"|wait|wrap|quiet|test-only)(?![\w-]))"
)
_MEMORY_OPTION = re.compile(r"(?:^|\s)--mem(?:-per-[cg]pu)?(?![\w-])")
_MEMORY_FORMAT = re.compile(r"(\d{1,7}(?:\.\d+)?) *([MGT])(?:I?B)?")
_BYTES_PER_UNIT = {"M": 2**20, "G": 2**30, "T": 2**40}
_WALLTIME_FORMAT = re.compile(r"(?:(\d{1,3})-)?(\d{1,4}):([0-5]?\d):([0-5]?\d)")
_ADDRESS_FORMAT = re.compile(r"(?:(tcp|tls)://)?([\w.-]+|\[[\da-f:]+\]):(\d{1,5})/?")
_LOOPBACK_HOSTS = ("127.0.0.1", "[::1]", "localhost")


def _convert_to_text(raw_value: object) -> str:
    """An account is often a number, and TOML parses an unquoted 04:00:00 as a time of day."""
    return str(raw_value).strip()


def _split_lines(raw_value: object) -> object:
    return raw_value.strip().splitlines() if isinstance(raw_value, str) else raw_value


_Text = Annotated[str, BeforeValidator(_convert_to_text)]
_Lines = Annotated[tuple[str, ...], BeforeValidator(_split_lines)]


@dataclass(frozen=True)
class SlurmJobContext:
    """The values that tie SLURM jobs to one campaign.

    Attributes:
        log_directory: The absolute path of the directory for the jobs' logs and TLS keys.
        job_name: The name of all jobs. It is equal in every run of one campaign, and differs between campaigns.
    """

    log_directory: Path
    job_name: str


class ClusterSettings(Settings):
    """Where the tasks run. Keys for another `kind` are ignored."""

    kind: Annotated[Literal["local", "slurm", "scheduler", "in-process"], Lowercase] = "local"
    """Workers on this machine (`local`), in `slurm` jobs or of a running Dask `scheduler`; or none (`in-process`)."""
    workers: int | None = Field(default=None, ge=1, le=1024)
    """Local: the number of worker processes, each of which runs one task at a time. Default: one for each core."""
    task_timeout_s: float = Field(default=DEFAULT_TASK_TIMEOUT_S, gt=0)
    """The run time after which a task, such as a call of your function or a chunk, is killed and its trial fails."""
    partition: _Text | None = None
    """SLURM: the partition, or a comma-separated list of partitions. Default: the cluster's default partition."""
    account: _Text | None = None
    """SLURM: the account to charge. Default: your default account."""
    cores: int = Field(default=1, ge=1, le=512)
    """SLURM: the number of cores of one job, which runs a worker on each core."""
    memory: _Text | None = None
    """SLURM: a job's memory, as `"16GB"` or `"none"`. A `--mem…` directive replaces it. Default: 2 GiB per core."""
    walltime: _Text = "04:00:00"
    """SLURM: the time limit of one job, as `HH:MM:SS` or `D-HH:MM:SS`. A job that ends is replaced."""
    min_jobs: int = Field(default=1, ge=0, le=10**4)
    """SLURM: the number of jobs that are kept even while there are no tasks."""
    max_jobs: int | None = Field(default=None, ge=1, le=10**4)
    """SLURM: the maximum number of simultaneous jobs. Default: enough for `workers` if that is set, otherwise 10."""
    prologue: _Lines = ()
    """SLURM: lines of bash that a job runs before it starts its workers, such as `"module load gcc"`."""
    directives: _Lines = ()
    """SLURM: further options for sbatch, such as `"--qos=long"`."""
    interface: _Text | None = None
    """SLURM: the compute nodes' network interface. Default: the interface with a route to the driver."""
    scheduler_interface: _Text | None = None
    """SLURM: the driver's network interface. Default: `interface`, otherwise that of the driver's host name."""
    scratch: _Text | None = None
    """SLURM: a directory on the node's local disk. Variables such as `$USER` are expanded. Default: `$TMPDIR`."""
    start_timeout_s: float = Field(default=300, gt=0)
    """SLURM: how long a job may run without a connected worker. Time in the queue does not count."""
    idle_s: float = Field(default=300, ge=0)
    """SLURM: how long the jobs in excess of `min_jobs` are kept while there are no tasks for them."""
    poll_interval_s: float = Field(default=30, gt=0)
    """SLURM: the time between two calls of `squeue`. A job that has ended is replaced after the next call."""
    address: _Text | None = None
    """Scheduler: its address, such as `"tls://node7:8786"`. Plain `tcp://` is accepted only on loopback."""
    tls_ca_file: UserPath | None = None
    """Scheduler: the certificate that signed the scheduler's certificate. Default: from Dask's configuration."""
    tls_cert: UserPath | None = None
    """Scheduler: the driver's certificate. Default: from Dask's configuration."""
    tls_key: UserPath | None = None
    """Scheduler: the driver's private key. Default: from Dask's configuration."""

    @property
    def slot_count(self) -> int:
        """The maximum number of tasks that can run at once, unless the workers belong to an external scheduler."""
        if self.kind == "in-process":
            return 1
        if self.kind == "slurm":
            return self.max_job_count * self.cores
        if self.workers:
            return self.workers
        from dask.system import CPU_COUNT

        return CPU_COUNT

    @property
    def max_job_count(self) -> int:
        """The value of `max_jobs`, or its default."""
        if self.max_jobs:
            return self.max_jobs
        return math.ceil(self.workers / self.cores) if self.workers else _DEFAULT_MAX_JOB_COUNT

    @property
    def memory_bytes(self) -> int:
        """The memory of one job: the value of `memory`, or the default if that is unset or "none"."""
        return _parse_memory_bytes(self.memory or "") or self.cores * _DEFAULT_MEMORY_PER_CORE_BYTES

    @property
    def requests_memory(self) -> bool:
        """Whether the job script gets a `--mem` of `memory_bytes`. sbatch rejects a second memory option."""
        has_memory_directive = any(_MEMORY_OPTION.search(directive) for directive in self.directives)
        return self.memory != NO_MEMORY_REQUEST and not has_memory_directive

    @property
    def walltime_s(self) -> int:
        """The value of `walltime` in seconds."""
        return _parse_walltime_s(self.walltime)

    @field_validator("partition", "account", "interface", "scheduler_interface")
    @classmethod
    def _validate_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w.,:+@/-]*", name):
            raise ValueError(f"must be one name, without spaces or quotes, not {name!r}")
        return name

    @field_validator("memory")
    @classmethod
    def _validate_memory(cls, memory: str | None) -> str | None:
        if memory is None:
            return None
        if memory.lower() == NO_MEMORY_REQUEST:
            return NO_MEMORY_REQUEST
        if _parse_memory_bytes(memory) < _MIN_MEMORY_BYTES:
            raise ValueError(f'must be at least 100 MB, with a unit as in "16GB", or "none", not {memory!r}')
        return memory

    @field_validator("walltime")
    @classmethod
    def _validate_walltime(cls, walltime: str) -> str:
        if _parse_walltime_s(walltime) < _MIN_WALLTIME_S:
            raise ValueError(f'must be "HH:MM:SS" or "D-HH:MM:SS", and at least one minute, not {walltime!r}')
        return walltime

    @field_validator("directives")
    @classmethod
    def _validate_directives(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        directives = tuple(line.strip().removeprefix("#SBATCH").strip() for line in lines if line.strip())
        for directive in directives:
            _check_directive(directive)
        return directives

    @field_validator("address")
    @classmethod
    def _validate_address(cls, address: str | None) -> str | None:
        if address is None:
            return None
        match = _ADDRESS_FORMAT.fullmatch(address.lower())
        if match is None:
            raise ValueError(f'must have the form "tls://node7:8786", not {address!r}')
        protocol, host, port = match.groups(default="tls")
        if protocol == "tcp" and host not in _LOOPBACK_HOSTS:
            raise ValueError(
                f"anyone who can reach {address} can run code on its workers and in this driver. "
                "Start the scheduler with TLS keys, and use tls://"
            )
        return f"{protocol}://{host}:{port}"

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if "kind" not in self.model_fields_set:
            for kind, keys in _KEYS_BY_KIND.items():
                specified_keys = sorted(self.model_fields_set & keys)
                if specified_keys:
                    raise ValueError(f'{specified_keys[0]} requires kind = "{kind}"; kind = "local" ignores it')
        if self.kind == "scheduler" and not self.address:
            raise ValueError('kind = "scheduler" requires address')
        if self.kind == "slurm" and self.min_jobs > self.max_job_count:
            raise ValueError(f"min_jobs ({self.min_jobs}) must not exceed max_jobs ({self.max_job_count})")
        return self


def _check_directive(directive: str) -> None:
    """Raise `ValueError` unless `directive` is one line of sbatch options that the user may set."""
    if not (directive.startswith("-") and directive.isprintable()):
        raise ValueError(f'each directive must be one line such as "--qos=long", not {directive!r}')
    try:
        shlex.split(directive, comments=True)
    except ValueError:
        raise ValueError(f"{directive!r} has an unclosed quote or a trailing backslash") from None
    reserved_option = _RESERVED_SBATCH_OPTION.search(directive)
    if reserved_option:
        raise ValueError(
            f"{reserved_option[1]} is not allowed: the driver submits single jobs, and sets their time, cores and logs"
        )


def _parse_memory_bytes(memory: str) -> int:
    """Return the size of `memory`, or 0 if its format is invalid. As in SLURM, 1G and 1GB both mean 1024 MiB."""
    match = _MEMORY_FORMAT.fullmatch(memory.upper())
    if match is None:
        return 0
    amount, unit = match.groups()
    return round(float(amount) * _BYTES_PER_UNIT[unit])


def _parse_walltime_s(walltime: str) -> int:
    """Return the duration of `walltime`, or 0 if its format is invalid.

    SLURM's shorter formats count as invalid: it reads 2:00 as two minutes, where many users mean two hours.
    """
    match = _WALLTIME_FORMAT.fullmatch(walltime)
    if match is None:
        return 0
    days, hours, minutes, seconds = map(int, match.groups(default="0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
