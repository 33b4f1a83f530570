"""Checks and repairs of the SQLite database of a local MLflow store.

A campaign's runs can be rebuilt from its journal. The user's notes and the runs of model trainings exist only in this
database, so it is repaired and never discarded.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from .tags import CHARTED_COUNT_TAG

_ARTIFACT_COLUMNS = {"experiments": "artifact_location", "runs": "artifact_uri", "logged_models": "artifact_location"}
_ARTIFACT_ROOT_SUFFIX = "/mlflow-store/artifacts"
_INVALID_FILE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_LOCK_TIMEOUT_S = 20
_READABILITY_TIMEOUT_S = 5


def is_readable(path: Path) -> bool:
    """Return whether the database at `path` has a readable table of runs. A locked database counts as readable."""
    try:
        with _connect_database(path, _READABILITY_TIMEOUT_S) as database:
            database.execute("SELECT count(*) FROM runs")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return True


def is_usable(path: Path) -> bool:
    """Return whether the database at `path` exists, is not corrupt, and has the installed MLflow's schema.

    Raises:
        sqlite3.DatabaseError: That cannot be determined, for example because the file is locked.
    """
    from mlflow.store.db.utils import _get_latest_schema_revision

    if not path.exists():
        return False
    try:
        with _connect_database(path) as database:
            revisions = database.execute("SELECT version_num FROM alembic_version").fetchall()
            check_result = database.execute("PRAGMA quick_check(1)").fetchall()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in _INVALID_FILE_CODES:
            raise
        return False
    return revisions == [(_get_latest_schema_revision(),)] and check_result == [("ok",)]


def copy_rows(source_path: Path, target_path: Path) -> None:
    """Copy every readable row of `source_path` to the new database `target_path`, in the columns that both have.

    This replaces MLflow's own migration, which cannot read a newer schema or a corrupt file.
    """
    with _connect_database(source_path) as source, _connect_database(target_path) as target, target:
        table_query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'"
        for (table,) in target.execute(table_query).fetchall():
            with suppress(sqlite3.DatabaseError):  # The rows before a corrupt page stay inserted.
                _copy_table(source, target, table)
        # Where rows were lost, the journal supplies the runs and the chart points again.
        target.execute("DELETE FROM runs WHERE run_uuid NOT IN (SELECT run_uuid FROM tags)")
        target.execute("DELETE FROM runs WHERE experiment_id NOT IN (SELECT experiment_id FROM experiments)")
        target.execute("DELETE FROM tags WHERE key = ?", (CHARTED_COUNT_TAG,))


def relocate_artifacts(path: Path, artifact_root_uri: str) -> None:
    """Point the absolute artifact URIs in the database at `path` to `artifact_root_uri`, after a move or a copy."""

    def relocate_uri(uri: str | None) -> str | None:
        if uri is None or not uri.startswith("file:") or _ARTIFACT_ROOT_SUFFIX not in uri:
            return uri
        _, _, relative_part = uri.rpartition(_ARTIFACT_ROOT_SUFFIX)
        return artifact_root_uri + relative_part

    with _connect_database(path) as database, database:
        database.create_function("relocate", 1, relocate_uri)
        for table, column in _ARTIFACT_COLUMNS.items():
            database.execute(f"UPDATE {table} SET {column} = relocate({column}) WHERE {column} != relocate({column})")


def _connect_database(path: Path, timeout_s: float = _LOCK_TIMEOUT_S) -> closing[sqlite3.Connection]:
    """Open an existing database. A missing one is an error, and is not created."""
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=timeout_s))


def _copy_table(source: sqlite3.Connection, target: sqlite3.Connection, table: str) -> None:
    column_names = _read_column_names(source, table) & _read_column_names(target, table)
    columns = ", ".join(f'"{name}"' for name in column_names)
    placeholders = ", ".join("?" * len(column_names))
    rows = source.execute(f'SELECT {columns} FROM "{table}"')
    target.executemany(f'INSERT OR REPLACE INTO "{table}" ({columns}) VALUES ({placeholders})', rows)


def _read_column_names(database: sqlite3.Connection, table: str) -> set[str]:
    return {name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", (table,))}
