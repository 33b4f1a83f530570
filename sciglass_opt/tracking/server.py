"""The server of the MLflow UI for a local store. It listens on the loopback interface, under a secret URL path."""

import os
import secrets
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.scratch import open_scratch_directory

from .environment import MLFLOW_ENVIRONMENT_DEFAULTS
from .gate import SECRET_VARIABLE
from .local_store import LocalStore

_HOST = "127.0.0.1"
_START_TIMEOUT_S = 120
_POLL_INTERVAL_S = 0.2
_DISABLED_FEATURES = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}


@contextmanager
def serve_ui(store: LocalStore, port: int) -> Iterator[str]:
    """Run an MLflow server in a subprocess until the block ends.

    Args:
        store: The store to serve, which a writer must have prepared.
        port: The TCP port, or 0 for any free one.

    Yields:
        The server's address, including the secret.

    Raises:
        UserError: The port cannot be used.
        InfrastructureError: The server exits, or does not accept connections within 120 s.
    """
    port = _resolve_port(port)
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"),
        *("--backend-store-uri", store.uri, "--default-artifact-root", store.artifact_root_uri, "--no-serve-artifacts"),
        # This entry point is `gate.create_app`, which checks the secret.
        *("--app-name", "sciglass-opt"),
    ]
    secret = secrets.token_hex(16)
    environment = MLFLOW_ENVIRONMENT_DEFAULTS | os.environ | _DISABLED_FEATURES | {SECRET_VARIABLE: secret}
    with open_scratch_directory() as scratch:
        server = scratch.start_process(command, environment)
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not _accepts_connections(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise scratch.create_error(f"the MLflow server did not start on port {port}")
            time.sleep(_POLL_INTERVAL_S)
        yield f"http://{_HOST}:{port}/{secret}/"


def _resolve_port(port: int) -> int:
    """Return `port` if it is free, or any free port for 0."""
    try:
        with socket.create_server((_HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise UserError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None


def _accepts_connections(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((_HOST, port)) == 0
