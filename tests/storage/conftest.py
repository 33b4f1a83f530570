"""Fixtures for the tests of the journal."""

import pytest

from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.storage.journal_writer import open_journal
from sciglass_opt.storage.records import Header, TrialRecord


@pytest.fixture(scope="session")
def header():
    return Header(time=0, settings={"seed": 1}, parameter_names=["x"], metric_names=["m"], objectives=[])


@pytest.fixture(scope="session")
def append_trials(header):
    """A function that opens or creates the journal in a directory, appends trials, and returns the file's path."""

    def append_records(directory, trials=()):
        with open_journal(directory, header) as journal:
            for trial in trials:
                journal.append(TrialRecord(time=1, trial=trial), sync=False)
        return directory / "journal.jsonl"

    return append_records


@pytest.fixture
def pending_trials():
    """Trials 0, 1 and 2."""
    return [Trial(number, {"x": 1}, "sobol") for number in range(3)]
