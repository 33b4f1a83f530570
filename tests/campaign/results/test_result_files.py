"""The report and the winner's files agree with the journal, and the user's files beside them are never lost."""

import json
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt import UserError, reports
from sciglass_opt.campaign.results.result_files import ResultFiles
from sciglass_opt.sciglass import SciGlass
from sciglass_opt.storage.journal_reader import read_header, read_history
from sciglass_opt.storage.journal_writer import open_journal
from sciglass_opt.storage.records import ResumeRecord, StartRecord, StopRecord, TrialRecord

DIRECTORY = Path("stored")
MANIFEST_PATH = DIRECTORY / ".sciglass-opt-results.json"
START_RECORD = StartRecord(time=2e9, version="test")


class DirectoryEvaluator(SciGlass):
    """Writes a directory for the winner, as the compact evaluator does."""

    def files(self, design):
        return {"compact/main.xml": json.dumps(design), "compact/materials.xml": "lead"}


@pytest.fixture
def history(copy_stored_journal):
    """The history of a finished campaign in `DIRECTORY`, whose first finalist has won."""
    copy_stored_journal("journal_format_3.jsonl")
    with open_journal(DIRECTORY, read_header(DIRECTORY)) as journal:
        journal.append(create_verification_record(journal.history, winner_index=0))
        journal.append(StopRecord(time=2e9, state="finished", reason="test"))
    return read_history(DIRECTORY)


def create_verification_record(history, winner_index):
    record = history.verification_records[-1]
    number = record.verification.finalists[winner_index].trial
    return replace(record, verification=replace(record.verification, winner_trial=number, best_trial=number))


def create_measurement_record(history):
    return TrialRecord(time=2e9, trial=replace(history.trials[0], number=99, origin="sobol"))


def create_remeasurement_record(history):
    return ResumeRecord(time=2e9, settings=history.header.settings, remeasure=True)


@contextmanager
def open_guarded_journal():
    """Open the journal and start a run, as a driver does."""
    with open_journal(DIRECTORY, read_header(DIRECTORY)) as journal:
        journal.append_context = partial(ResultFiles(DIRECTORY, DirectoryEvaluator()).guard_append, journal.history)
        journal.append(START_RECORD)
        yield journal


def list_result_names():
    return sorted(path.name for path in DIRECTORY.iterdir() if path.name.startswith(("winner", "finalist", "report")))


@pytest.mark.parametrize(
    "name", ["report.html", "finalist.json", "winner.compact/a.xml", "mlflow-store/a", "journal.jsonl", "driver.lock"]
)
def test_first_run_rejects_directory_with_user_file(campaign_file, name):
    path = DIRECTORY / name
    path.parent.mkdir(parents=True)
    path.write_text("user content")
    with pytest.raises(UserError, match=f"holds {name.partition('/')[0]}, which a campaign would overwrite"):
        sciglass_opt.run(campaign_file, f"missing/../{DIRECTORY}")
    assert [file for file in DIRECTORY.rglob("*") if file.is_file()] == [path]
    assert path.read_text() == "user content"


@pytest.mark.parametrize(
    "create_record",
    [create_measurement_record, partial(create_verification_record, winner_index=1), create_remeasurement_record],
    ids=["measurement", "verification", "remeasurement"],
)
def test_guard_append_removes_outdated_files_before_the_record_is_written(history, create_record):
    with open_guarded_journal() as journal:
        ResultFiles(DIRECTORY, None).write_report(journal.history, b"old report")
        assert list_result_names() == ["report.html", "winner.compact", "winner.json"]
        with journal.append_context(create_record(history)):
            assert list_result_names() == []
    assert not list(DIRECTORY.glob("backup-*"))


def test_guard_append_writes_the_files_of_a_new_verification_at_once(history):
    record = create_verification_record(history, winner_index=1)
    assert record.verification.winner.design != history.verification.winner.design
    with open_guarded_journal() as journal:
        journal.append(record)
    for name in ("winner.json", "winner.compact/main.xml"):
        assert json.loads((DIRECTORY / name).read_text()) == record.verification.winner.design


@pytest.mark.parametrize("has_manifest", [True, False], ids=["current", "0.7.0"])
@pytest.mark.parametrize(
    ("has_new_winner", "expected_names"), [(True, ["winner.json"]), (False, ["winner.compact", "winner.json"])]
)
def test_update_design_files_without_evaluator_keeps_only_files_of_the_current_winner(
    history, has_manifest, has_new_winner, expected_names
):
    ResultFiles(DIRECTORY, DirectoryEvaluator()).update_design_files(history)
    if not has_manifest:
        MANIFEST_PATH.unlink()
    if has_new_winner:
        history.add_record(START_RECORD)
        history.add_record(create_verification_record(history, winner_index=1))
    assert ResultFiles(DIRECTORY, None).update_design_files(history) == expected_names
    assert list_result_names() == expected_names
    assert json.loads((DIRECTORY / "winner.json").read_text()) == history.verification.winner.design


def test_manifest_keeps_its_stored_keys(history):
    ResultFiles(DIRECTORY, None).update_design_files(history)
    manifest = json.loads(MANIFEST_PATH.read_text())
    assert json.loads(manifest["leader"]) == ["winner", history.verification.winner.design]
    assert list(manifest["entries"]) == ["winner.json"]


def test_outdated_files_with_user_changes_are_moved_to_a_backup(history):
    user_files = {"winner.notes": "notes", "winner.compact/materials.xml": "tungsten", "report.html": "my report"}
    with open_guarded_journal() as journal:
        for name, text in user_files.items():
            (DIRECTORY / name).write_text(text)
        journal.append(create_measurement_record(history))
    ResultFiles(DIRECTORY, None).write_report(history, b"new report")
    assert list_result_names() == ["report.html", "winner.notes"]
    assert [path.read_text() for path in DIRECTORY.glob("backup-*/winner.compact/materials.xml")] == ["tungsten"]
    assert [path.read_text() for path in DIRECTORY.glob("backup-*/report.html")] == ["my report"]


def test_report_is_rendered_again_if_a_run_outdates_it(history, monkeypatch):
    def render_during_extension(report_data):
        if report_data.verification:
            with open_guarded_journal() as journal:
                journal.append(create_measurement_record(history))
        measured_count = sum(trial.state == "measured" for trial in report_data.trials)
        return f"{report_data.state}, {measured_count} measured"

    monkeypatch.setattr(reports, "render_html", render_during_extension)
    assert sciglass_opt.report(DIRECTORY).read_text() == "interrupted, 14 measured"
    assert list_result_names() == ["report.html"]


@pytest.mark.slow
def test_sigkill_during_extension_leaves_no_outdated_result(cli, tracked_campaign_file, wait_until, read_mlflow_runs):
    overrides = ["verification.finalists=1", "budget.trials=10"]
    assert sciglass_opt.run(tracked_campaign_file, DIRECTORY, [*overrides, "report.enabled=true"]).winner
    assert list_result_names() == ["report.html", "winner.json", "winner.txt"]

    overrides += ["budget.trials=999", "evaluator.sleep_s=0.2", "cluster.kind=local"]
    options = [f"--set={override}" for override in overrides]
    with cli.start_process("run", tracked_campaign_file, f"--dir={DIRECTORY}", *options) as driver:
        try:
            wait_until(lambda: sciglass_opt.status(DIRECTORY).completed > 10)
            assert list_result_names() == []
            wait_until(lambda: not list(DIRECTORY.rglob("report.html")))
            assert "Campaign running at " in sciglass_opt.report(DIRECTORY).read_text()
            wait_until(lambda: list(DIRECTORY.glob("mlflow-store/**/report.html")))
        finally:
            driver.kill()
    wait_until(lambda: not list(DIRECTORY.rglob("report.html")))

    def read_final_runs():
        try:
            return read_mlflow_runs(DIRECTORY)
        except TimeoutError:  # The MLflow synchronizer still holds the store's lock.
            return None

    parent, children, _ = wait_until(read_final_runs)
    assert parent.info.status == "KILLED"
    assert sum(child.info.status == "FINISHED" for child in children) == sciglass_opt.status(DIRECTORY).completed
    assert not [name for child in children for name in child.data.metrics if name.startswith("verified_")]
