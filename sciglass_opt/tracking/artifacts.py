"""The files that are attached to a campaign's MLflow run: its settings, and a copy of its report while one exists."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from sciglass_opt.core.files import read_mtime_ns

from .metadata import CampaignMetadata

# It differs from every modification time, and from the None of a missing file.
_NOT_YET_CHECKED = -1


class CampaignArtifacts:
    """The artifacts of one run. Construction logs `settings.json` and the report.

    Args:
        client: The client of the store that holds the run.
        artifact_uri: The location of the run's artifacts.
        campaign: Gives the settings and the report's path.
    """

    def __init__(self, client: MlflowClient, artifact_uri: str, campaign: CampaignMetadata) -> None:
        # The client's own methods cache a run's artifact URI, which changes when the store is moved.
        self._repository = get_artifact_repository(artifact_uri, tracking_uri=client.tracking_uri)
        self._report_path = campaign.report_path
        self._logged_mtime_ns: int | None = _NOT_YET_CHECKED
        with tempfile.TemporaryDirectory() as temporary_directory:
            settings_path = Path(temporary_directory, "settings.json")
            settings_path.write_text(json.dumps(dict(campaign.settings), indent=2))
            self._repository.log_artifact(str(settings_path))
        self.update_report()

    def update_report(self) -> None:
        """Log the report if it has changed, or delete its copy if it has been removed."""
        mtime_ns = read_mtime_ns(self._report_path)
        if mtime_ns == self._logged_mtime_ns:
            return
        with suppress(FileNotFoundError):  # If the report has just been removed, the next call deletes its copy.
            if mtime_ns is None:
                self.delete_report()
            else:
                self._repository.log_artifact(str(self._report_path))
            self._logged_mtime_ns = mtime_ns

    def delete_report(self) -> None:
        """Delete the copy of the report, if there is one."""
        if any(artifact.path == self._report_path.name for artifact in self._repository.list_artifacts(None)):
            self._repository.delete_artifacts(self._report_path.name)
