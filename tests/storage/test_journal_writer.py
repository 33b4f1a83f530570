"""Appending to a journal on a full disk, and the lock of its driver."""

import errno
import os
import resource

import pytest

from sciglass_opt import InfrastructureError
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.storage.journal_reader import JournalReader, read_history
from sciglass_opt.storage.journal_writer import has_driver, open_journal
from sciglass_opt.storage.records import TrialRecord


def test_append_leaves_no_partial_line_after_a_failed_write(tmp_path, header, append_trials, pending_trials):
    first, second, third = pending_trials
    path = append_trials(tmp_path, [first])
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    with open_journal(tmp_path, header) as journal:
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 20, hard_limit))
        try:
            with pytest.raises(OSError, match="too large"):
                journal.append(TrialRecord(time=1, trial=second))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
        journal.append(TrialRecord(time=1, trial=third))
    assert read_history(tmp_path).list_trials() == [first, third]


def test_append_rewrites_the_lines_that_a_failed_sync_lost(tmp_path, monkeypatch, header, pending_trials):
    """NFS accepts every write, and reports a full disk only at `fsync`."""
    first, second, _ = pending_trials
    real_fsync = os.fsync

    def fail_fsync_once(descriptor):
        monkeypatch.setattr(os, "fsync", real_fsync)
        os.ftruncate(descriptor, header_size + 9)
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    with open_journal(tmp_path, header) as journal:
        header_size = (tmp_path / "journal.jsonl").stat().st_size
        journal.append(TrialRecord(time=1, trial=first), sync=False)
        monkeypatch.setattr(os, "fsync", fail_fsync_once)
        journal.append(TrialRecord(time=1, trial=second))
    assert [record.trial for record in JournalReader(tmp_path).read_new_records()] == [first, second]


def test_append_raises_after_another_driver_has_appended(tmp_path, header, append_trials, pending_trials):
    first, second, _ = pending_trials
    with open_journal(tmp_path, header) as journal:
        # Without the lock file a second driver can start, as on a file system where each node has its own locks.
        (tmp_path / "driver.lock").unlink()
        append_trials(tmp_path, [first])
        with pytest.raises(InfrastructureError, match="another driver writes to"):
            journal.append(TrialRecord(time=1, trial=second))
    assert read_history(tmp_path).list_trials() == [first]


def test_append_rejects_a_record_that_could_not_be_read(tmp_path, append_trials):
    with pytest.raises(ValueError, match="origin"):
        append_trials(tmp_path, [Trial(0, {"x": 1}, origin=None)])
    assert len((tmp_path / "journal.jsonl").read_text().splitlines()) == 1


def test_has_driver_is_true_only_while_the_journal_is_open(tmp_path, header):
    assert not has_driver(tmp_path)
    with open_journal(tmp_path, header):
        assert has_driver(tmp_path)
    assert not has_driver(tmp_path)
