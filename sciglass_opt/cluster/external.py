"""The workers of `cluster.kind = "scheduler"`: those of a Dask scheduler that runs independently of the campaign."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

from distributed import Client, Security
from distributed.utils import silence_logging_cmgr

from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import InfrastructureError, UserError

from .attempts import DiskFullHandler
from .dask_workers import DaskWorkerGroup
from .settings import ClusterSettings
from .tls_errors import isolate_tls_errors
from .workers import WorkerGroup
from .workload import Workload

_CONNECT_TIMEOUT_S = 15
_COUNT_INTERVAL_S = 2
_TLS_KEYS = "cluster.tls_ca_file, cluster.tls_cert and cluster.tls_key"


@contextmanager
def open_external_workers(
    settings: ClusterSettings, workload: Workload, disk_full_handler: DiskFullHandler
) -> Iterator[WorkerGroup]:
    """Connect to the scheduler at `settings.address` for the duration of the block, and leave it running afterwards.

    Args:
        settings: The `[cluster]` table, with the address and the TLS files.
        workload: Receives the counts and durations of the submitted graphs.
        disk_full_handler: Decides whether a graph is resubmitted while a disk is full.

    Raises:
        UserError: The TLS files are missing or invalid.
        InfrastructureError: The scheduler is unreachable, or rejects the certificate.
    """
    assert settings.address is not None
    security = _create_security(settings, settings.address)
    isolate_tls_errors()
    try:
        client = Client(settings.address, security=security, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, RuntimeError) as error:
        cause = error.__cause__ or error
        raise InfrastructureError(f"cannot connect to the scheduler at {settings.address}: {cause}") from None
    # Dask would log a traceback for a lost connection, which the driver reports once.
    with silence_logging_cmgr(logging.CRITICAL), client:
        yield _ExternalWorkerGroup(client, workload, disk_full_handler)


class _ExternalWorkerGroup(DaskWorkerGroup):
    """Workers can join and leave at any time, so `check_health` asks the scheduler for the number of their threads."""

    _next_count_time = 0.0
    _has_no_workers = False

    @override
    def check_health(self) -> None:
        super().check_health()
        if time.monotonic() < self._next_count_time:
            return
        try:
            thread_count = self._client.scheduler_info(n_workers=0)["total_threads"]
        except OSError:
            # The next call finds that the connection is lost.
            return
        if thread_count == 0 and not self._has_no_workers:
            log_message("The scheduler has no workers; waiting for one to connect")
        self._has_no_workers = thread_count == 0
        self.slot_count = max(thread_count, 1)
        self._next_count_time = time.monotonic() + _COUNT_INTERVAL_S

    @override
    def count_connected_slots(self) -> int:
        return 0 if self._has_no_workers else self.slot_count


def _create_security(settings: ClusterSettings, address: str) -> Security:
    """Return the client's TLS configuration. Dask's configuration supplies each file that `settings` omits."""
    if address.startswith("tcp:"):
        return Security(require_encryption=False)
    paths = {
        "tls_ca_file": settings.tls_ca_file,
        "tls_client_cert": settings.tls_cert,
        "tls_client_key": settings.tls_key,
    }
    security = Security(require_encryption=True, **{name: str(path) for name, path in paths.items() if path})
    try:
        ssl_context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise UserError(f"cannot load {_TLS_KEYS}: {error}") from None
    if ssl_context is None:
        raise UserError(f"cluster.address {address} requires {_TLS_KEYS}")
    return security
