"""The workers of `cluster.kind = "local"`: Dask worker processes on this machine, with a scheduler in this process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Nanny

from sciglass_opt.core.errors import InfrastructureError
from sciglass_opt.core.scratch import open_scratch_directory

from .attempts import DiskFullHandler
from .dask_workers import DaskWorkerGroup
from .tls import TlsWorker, open_tls_client
from .workers import WorkerGroup
from .workload import Workload


class _TlsNanny(Nanny):
    """A nanny, which is Dask's monitor of one worker process, whose worker is a `TlsWorker`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options.update(worker_class=TlsWorker)
        super().__init__(*args, **options)


@contextmanager
def open_local_workers(
    worker_count: int, workload: Workload, disk_full_handler: DiskFullHandler
) -> Iterator[WorkerGroup]:
    """Start worker processes, which end with the block or with this process.

    Args:
        worker_count: The number of processes, each of which runs one task at a time.
        workload: Receives the counts and durations of the submitted graphs.
        disk_full_handler: Decides whether a graph is resubmitted while a disk is full.

    Raises:
        InfrastructureError: The workers did not start.
    """
    with open_scratch_directory() as scratch_directory, ExitStack() as resources:
        cluster_options: dict[str, Any] = {
            "worker_class": _TlsNanny,
            "memory_limit": 0,
            # Workers import modules from this directory, and all users of the machine share Dask's default one.
            "local_directory": str(scratch_directory.path),
            # Ctrl-C reaches every process of the terminal, but only this process may stop the workers.
            "preload": "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)",
        }
        try:
            client, _ = resources.enter_context(open_tls_client("127.0.0.1", worker_count, **cluster_options))
        except RuntimeError as error:
            raise InfrastructureError(
                f"the Dask workers did not start ({error}). They import the running script, which must therefore keep "
                'its calls under `if __name__ == "__main__":`'
            ) from None
        yield DaskWorkerGroup(client, workload, disk_full_handler, worker_count)
