"""Fixtures for the tests of campaigns."""

import shutil
from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


@pytest.fixture
def read_chunk_log():
    """A function that returns one line for each chunk that the shared campaign's evaluator has computed."""
    return lambda: Path("runs.log").read_text().splitlines()


@pytest.fixture
def copy_stored_journal():
    """A function that copies a journal from tests/data into a new campaign directory, and returns that directory."""

    def copy_journal(relative_path):
        directory = Path("stored")
        directory.mkdir()
        shutil.copy(DATA_DIRECTORY / relative_path, directory / "journal.jsonl")
        return directory

    return copy_journal


@pytest.fixture
def copy_case():
    """A function that copies the files of tests/data/cases/NAME to the working directory, and returns the TOML file."""

    def copy_files(name):
        shutil.copytree(DATA_DIRECTORY / "cases" / name, ".", dirs_exist_ok=True)
        return next(Path().glob("*.toml"))

    return copy_files
