"""Access control for the MLflow UI: its web application is served only under a secret URL path.

Listening on the loopback interface is not sufficient, since the machine's other users can connect to it. A cookie is
not used, because browsers send it to every port of the host, and so to other users' servers.

MLflow loads `create_app` through this package's `mlflow.app` entry point, which names this module.
"""

import hmac
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

SECRET_VARIABLE = "SCIGLASS_OPT_UI_SECRET"
"""The environment variable that holds the secret. A command-line argument would be visible to all users."""


def create_app() -> ASGIApp:
    """Return an application that passes requests under `/SECRET/` to MLflow, and answers all others with status 403."""
    from mlflow.server.fastapi_app import app as mlflow_app
    from starlette.responses import PlainTextResponse

    prefix = f"/{os.environ[SECRET_VARIABLE]}".encode()
    forbidden_response = PlainTextResponse("Open the complete address that `sciglass-opt ui` printed.", 403)

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await mlflow_app(scope, receive, send)
        elif hmac.compare_digest(scope["raw_path"][: len(prefix) + 1], prefix + b"/"):
            stripped_paths = {"path": scope["path"][len(prefix) :], "raw_path": scope["raw_path"][len(prefix) :]}
            await mlflow_app({**scope, **stripped_paths}, receive, send)
        else:
            await forbidden_response(scope, receive, send)

    return handle_request
