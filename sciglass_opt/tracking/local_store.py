"""The MLflow store in a campaign's directory, which one process at a time may write to. It has these files:

- `mlflow.lock`: the writer's lock.
- `mlflow-store/mlflow.db`: the SQLite database.
- `mlflow-store/artifacts/`: the files that are attached to runs.
- `mlflow-store/origin.json`: the directory and the MLflow version for which the database was prepared.
- `mlflow-store/page`: the URL fragment of the campaign's run in the UI.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from sciglass_opt.core.console import log_message
from sciglass_opt.core.files import write_bytes_atomically

from .database import copy_rows, is_readable, is_usable, relocate_artifacts
from .environment import set_mlflow_environment_defaults
from .metadata import CampaignMetadata

if TYPE_CHECKING:
    from mlflow import MlflowClient


@dataclass(frozen=True)
class LocalStore:
    """The paths of a store, and write access to it. Creating this object creates no file.

    Attributes:
        campaign_directory: The absolute path of the directory of the campaign or the model training.
        working_directory: A directory on a local disk with a copy of the database, which is used instead of the
            original. It is set if `campaign_directory` is on network storage.
    """

    campaign_directory: Path
    working_directory: Path | None = None

    @property
    def directory(self) -> Path:
        """The store's directory."""
        return self.campaign_directory / "mlflow-store"

    @property
    def database_path(self) -> Path:
        """The SQLite file that is in use."""
        return (self.working_directory or self.directory) / "mlflow.db"

    @property
    def page_path(self) -> Path:
        """The file that holds the URL fragment at which the UI opens."""
        return self.directory / "page"

    @property
    def uri(self) -> str:
        """MLflow's tracking URI for the database."""
        return _format_sqlite_uri(self.database_path)

    @property
    def artifact_root_uri(self) -> str:
        """The URI of the directory of artifacts."""
        return (self.directory / "artifacts").as_uri()

    @property
    def is_ready(self) -> bool:
        """Whether a writer has prepared the database for this directory and for the installed version of MLflow.

        The database depends on both, through its absolute paths and its schema.
        """
        is_prepared = self._origin_path.exists() and self._origin_path.read_text() == self._format_origin()
        return is_prepared and is_readable(self.database_path)

    @property
    def _origin_path(self) -> Path:
        return self.directory / "origin.json"

    def _format_origin(self) -> str:
        return json.dumps({"folder": str(self.directory), "mlflow": version("mlflow")})

    def create_lock(self) -> FileLock:
        """Return the writer's lock, not yet acquired. Acquiring it raises `filelock.Timeout` at once if it is taken."""
        return FileLock((self.working_directory or self.campaign_directory) / "mlflow.lock", blocking=False)

    def list_database_files(self) -> list[Path]:
        """Return the existing paths among the database and SQLite's rollback journals for it."""
        return list(self.database_path.parent.glob(f"{self.database_path.name}*"))

    def delete_rollback_journals(self) -> None:
        """Delete SQLite's rollback journals, which would corrupt a database that replaces the present one."""
        for path in self.database_path.parent.glob(f"{self.database_path.name}-*"):
            path.unlink()

    def format_experiment_name(self, campaign: CampaignMetadata) -> str:
        """Return the name of a new MLflow experiment for `campaign`."""
        return campaign.name

    @contextmanager
    def open_client(self) -> Iterator[MlflowClient]:
        """Lock and prepare the store, and yield the only client that may write to it.

        A missing database is created, a moved one is relocated, and a corrupt one or one of another schema is rebuilt.

        Raises:
            filelock.Timeout: Another writer has the lock.
        """
        with self.create_lock():
            set_mlflow_environment_defaults()
            from mlflow import MlflowClient
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

            self.directory.mkdir(exist_ok=True)
            if not is_usable(self.database_path):
                self._rebuild_database()
            relocate_artifacts(self.database_path, self.artifact_root_uri)
            write_bytes_atomically(self._origin_path, self._format_origin().encode())
            engine = SqlAlchemyStore(self.uri, self.artifact_root_uri).engine
            try:
                yield MlflowClient(self.uri)
            finally:
                # MLflow would keep its connections until the process ends, even to a file that has been deleted.
                engine.dispose()

    def _rebuild_database(self) -> None:
        """Atomically replace the database by one of the installed schema, with all rows that can still be read."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        self._origin_path.unlink(missing_ok=True)
        new_path = self.database_path.with_name("mlflow-new.db")
        for incomplete_path in new_path.parent.glob(f"{new_path.name}*"):
            incomplete_path.unlink()
        SqlAlchemyStore(_format_sqlite_uri(new_path), self.artifact_root_uri).engine.dispose()
        if self.database_path.exists():
            backup_directory = tempfile.mkdtemp(prefix=f"{self.directory.name}.old-", dir=self.campaign_directory)
            shutil.copy(self.database_path, backup_directory)
            copy_rows(self.database_path, new_path)
            log_message(
                "Rebuilt the MLflow database, which was corrupt or of another MLflow version. "
                f"The previous file is in {backup_directory}"
            )
        self.delete_rollback_journals()
        new_path.replace(self.database_path)


def _format_sqlite_uri(database_path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database_path)).render_as_string()
