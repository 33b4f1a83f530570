"""The environment variables that turn off MLflow's telemetry and its informational log messages."""

import os

MLFLOW_ENVIRONMENT_DEFAULTS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_LOGGING_LEVEL": "WARNING"}


def set_mlflow_environment_defaults() -> None:
    """Set each of the variables unless the user has set it. MLflow reads them on import, so call this before that."""
    for name, value in MLFLOW_ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
