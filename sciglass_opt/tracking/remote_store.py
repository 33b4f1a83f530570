"""An MLflow server that several campaigns and users write to, as selected by the setting `tracking.uri`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, ClassVar

from .environment import set_mlflow_environment_defaults
from .metadata import CampaignMetadata

if TYPE_CHECKING:
    from mlflow import MlflowClient

_REQUEST_TIMEOUT_S = 30


@dataclass(frozen=True)
class RemoteStore:
    """Write access to the MLflow server at `uri`."""

    uri: str
    artifact_root_uri: ClassVar[None] = None
    """The server chooses the location of artifacts."""

    def format_experiment_name(self, campaign: CampaignMetadata) -> str:
        """Return the name of a new experiment for `campaign`, with its creation time, since names are not unique."""
        creation_time = datetime.fromtimestamp(campaign.creation_time, UTC).replace(tzinfo=None)
        return f"{campaign.name}, {creation_time.isoformat(' ', 'milliseconds')} UTC"

    @contextmanager
    def open_client(self) -> Iterator[MlflowClient]:
        """Yield a client that does not retry requests. This sets MLflow's variables in the process's environment."""
        set_mlflow_environment_defaults()
        # MLflow would retry for minutes, and create a run twice if only the server's response was lost.
        os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", str(_REQUEST_TIMEOUT_S))
        from mlflow import MlflowClient

        yield MlflowClient(self.uri)
