"""A Dask scheduler in this process that accepts connections only from peers with its TLS keys.

A scheduler runs any code that it receives, and a machine's other users can reach even its loopback interface. So every
connection uses mutual TLS, with keys that are created for one run, and no process serves HTTP.
"""

import logging
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, override

import dask.config
from distributed import Client, LocalCluster, Scheduler, Worker

from .tls_errors import isolate_tls_errors

_MAX_OPEN_FILE_COUNT = 2**16
_DASK_CONFIG = {
    "distributed.scheduler.http.routes": [],
    # A task is sent to a worker only when that worker is free.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.scheduler.work-stealing": False,
    # Only the dashboard uses these measurements, and they cost each idle worker a few percent of a core.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.profile.enabled": False,
    # Dask's default makes glibc return the pages of each freed array to the kernel, so that the next array causes page
    # faults. That slows the workers, and every process that the caller starts later.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class TlsWorker(Worker):
    """A Dask worker with no HTTP server, and so no port without TLS. It has no memory limit either."""

    def __init__(self, *args: Any, **options: Any) -> None:
        isolate_tls_errors()
        dask.config.set(_DASK_CONFIG)
        # Dask's default limit is an equal fraction of the machine's memory, above which it pauses a healthy worker.
        options.update(dashboard=False, memory_limit=0)
        super().__init__(*args, **options)

    @override
    def start_http_server(self, *_args: Any, **_options: Any) -> None:
        """Do nothing, since Dask would open the server's port without TLS."""


@contextmanager
def open_tls_client(host: str, worker_count: int = 0, **cluster_options: Any) -> Iterator[tuple[Client, Scheduler]]:
    """Run a scheduler with new TLS keys for the duration of the block.

    Args:
        host: The IP address on which the scheduler listens.
        worker_count: The number of single-threaded workers to start on this machine.
        cluster_options: Further arguments of `distributed.LocalCluster`.

    Yields:
        A client that is connected to the scheduler, and the scheduler.

    Raises:
        RuntimeError: The scheduler or a worker did not start.
    """
    isolate_tls_errors()
    _raise_open_file_limit()
    with (
        dask.config.set(_DASK_CONFIG),
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            host=host,
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            # A task's error reaches the caller, which reports it once.
            silence_logs=logging.CRITICAL,
            **cluster_options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.loop.add_callback(cluster.scheduler.http_server.stop)
        yield client, cluster.scheduler


def _raise_open_file_limit() -> None:
    """Raise the soft limit, which is usually 1024, since the scheduler has several sockets for each worker."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    required_limit = min(hard_limit, _MAX_OPEN_FILE_COUNT)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, required_limit), hard_limit))
