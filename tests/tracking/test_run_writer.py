"""MLflow's runs agree with the journal and keep the user's edits, after any change to either."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from mlflow.entities import ViewType

import sciglass_opt
from sciglass_opt.evaluation import Measurement
from sciglass_opt.storage.journal_reader import read_history
from sciglass_opt.storage.records import ResumeRecord, TrialRecord
from sciglass_opt.tracking.tags import NOTE_TAG

pytestmark = pytest.mark.xdist_group("tracking")


def test_run_logs_trials_progress_and_settings(tracked_campaign_file, directory, read_mlflow_runs):
    status = sciglass_opt.run(tracked_campaign_file, directory, ["evaluator.fails_above_n=6"])
    table = sciglass_opt.trials(directory).query("state != 'invalid'").set_index("trial")
    parent, children, histories = read_mlflow_runs(directory)

    assert set(table.state) == {"measured", "failed"}
    assert len(children) == len(table)
    for child in children:
        row = table.loc[int(child.data.tags["trial"])]
        assert child.data.params == {name: str(row[name]) for name in ("x", "y", "n", "kind")}
        assert child.data.metrics == row["left":"price_error"].dropna().to_dict()
        assert child.info.status == {"measured": "FINISHED", "failed": "FAILED"}[row.state]

    hypervolumes = [point.value for point in sorted(histories["hypervolume"], key=lambda point: point.step)]
    assert hypervolumes == sorted(hypervolumes)
    assert hypervolumes[0] < hypervolumes[-1]
    assert hypervolumes[-1] == pytest.approx(status.hypervolume)
    assert parent.data.metrics["best_left"] == table.left.min()
    assert parent.data.params["optimizer.population"] == "4"
    assert "evaluator.chunk_log_path" not in parent.data.params
    assert "[reference]" in parent.data.tags[NOTE_TAG]


@pytest.mark.slow
def test_run_logs_verification_and_report_also_in_recreated_store(tracked_campaign_file, read_mlflow_runs):
    overrides = ["verification.finalists=1", "budget.trials=6", "report.enabled=true"]
    for _ in range(2):
        shutil.rmtree("a/mlflow-store", ignore_errors=True)
        status = sciglass_opt.run(tracked_campaign_file, "a", overrides)
        parent, children, _ = read_mlflow_runs("a")
        assert status.conclusion in parent.data.tags[NOTE_TAG]
        verified_values = {
            int(child.data.tags["trial"]): child.data.metrics["verified_left"]
            for child in children
            if "verified_left" in child.data.metrics
        }
        assert verified_values == {design.trial: design.metrics["left"].value for design in status.verified}
        [logged_report] = Path("a/mlflow-store/artifacts").rglob("report.html")
        assert logged_report.read_text() == Path("a/report.html").read_text()


@pytest.mark.parametrize("has_hidden_tags", [True, False], ids=["current-store", "0.7.0-store"])
def test_extension_removes_verified_values_and_keeps_user_edits(verified_campaign, has_hidden_tags):
    if not has_hidden_tags:
        verified_campaign.execute_sql("DELETE FROM tags WHERE key LIKE 'mlflow.sciglass_opt.%' OR key = 'outcome'")
    verified_campaign.write_user_edits()
    assert "verified_e_over_p" in verified_campaign.read_runs()[0].data.metrics
    (verified_campaign.directory / "report.html").unlink()
    verified_campaign.append_trial(99)
    verified_campaign.synchronize_runs()

    verified_campaign.assert_runs_match_journal()
    verified_campaign.assert_user_edits_kept()
    runs = verified_campaign.read_runs()
    assert "verified_e_over_p" not in runs[0].data.metrics
    assert runs[None].data.tags["outcome"] == "unverified"
    assert not list(verified_campaign.directory.rglob("report.html"))


@pytest.mark.parametrize("edit", ["delete_runs", "delete_experiment", "rename_experiment", "delete_tags"])
def test_ui_edit_neither_stops_tracking_nor_duplicates_runs(verified_campaign, edit):
    runs = verified_campaign.read_runs()
    experiment_id = runs[None].info.experiment_id
    client = verified_campaign.create_client()
    for run in (runs[None], runs[0]):
        if edit == "delete_runs":
            client.delete_run(run.info.run_id)
        elif edit == "delete_tags":
            client.delete_tag(run.info.run_id, "kind")
    if edit.endswith("experiment"):
        client.rename_experiment(experiment_id, "my study")
    if edit == "delete_experiment":
        client.delete_experiment(experiment_id)
    verified_campaign.append_trial(99, state="failed", metrics={}, reason="injected failure")
    verified_campaign.synchronize_runs()

    verified_campaign.assert_runs_match_journal()
    client = verified_campaign.create_client()
    experiment_ids = [experiment.experiment_id for experiment in client.search_experiments(ViewType.ALL)]
    assert len(client.search_runs(experiment_ids, run_view_type=ViewType.ALL)) == len(runs) + 1


def test_remeasurement_replaces_values_charts_and_parameters(verified_campaign):
    verified_campaign.write_user_edits()
    history = read_history(verified_campaign.directory)
    settings = history.header.settings | {"versions.sciglass": "new", "versions.source a+b.xml": "digest"}
    reference_trial, *other_trials = history.list_measured_trials()
    corrected_trial = replace(reference_trial, metrics=reference_trial.metrics | {"e_over_p": Measurement(0.81, 0.01)})
    # As many trials as before are measured again, so their count does not reveal the change.
    trial_records = [TrialRecord(time=2e9, trial=trial) for trial in (corrected_trial, *other_trials)]
    verified_campaign.append_records(ResumeRecord(time=2e9, settings=settings, remeasure=True), *trial_records)
    verified_campaign.synchronize_runs()

    verified_campaign.assert_runs_match_journal()
    verified_campaign.assert_user_edits_kept()
    parent = verified_campaign.read_runs()[None]
    assert parent.data.params["versions.sciglass"] == "new"
    client = verified_campaign.create_client()
    points = client.get_metric_history(parent.info.run_id, "latest_e_over_p")
    assert [point.value for point in points if point.step == 1] == [0.81]


def test_retried_trial_loses_failure_text_and_keeps_user_text(verified_campaign):
    verified_campaign.append_trial(99, state="failed", metrics={}, reason="injected\nfailure")
    verified_campaign.synchronize_runs()
    run = verified_campaign.read_runs()[99]
    assert run.data.tags[NOTE_TAG] == "    injected\n    failure"
    client = verified_campaign.create_client()
    client.set_tag(run.info.run_id, NOTE_TAG, f"{run.data.tags[NOTE_TAG]}\n\nAsk the admins")
    verified_campaign.append_trial(99)
    verified_campaign.synchronize_runs()
    assert verified_campaign.read_runs()[99].data.tags[NOTE_TAG] == "Ask the admins"


def test_description_saved_from_stale_editor_keeps_only_user_text(verified_campaign):
    stale_parent = verified_campaign.read_runs()[None]
    verified_campaign.append_trial(99)
    verified_campaign.synchronize_runs()
    client = verified_campaign.create_client()
    client.set_tag(stale_parent.info.run_id, NOTE_TAG, f"{stale_parent.data.tags[NOTE_TAG]}\nMy note")
    verified_campaign.synchronize_runs()
    verified_campaign.assert_runs_match_journal()
    assert verified_campaign.read_runs()[None].data.tags[NOTE_TAG].endswith("\n\nMy note")


def test_report_of_killed_run_is_removed_from_artifacts(verified_campaign):
    directory = verified_campaign.directory
    assert len(list(directory.glob("mlflow-store/**/report.html"))) == 1
    (directory / "report.html").write_text("Campaign running at 2027-01-01 00:00 UTC")
    verified_campaign.synchronize_runs()
    assert not list(directory.glob("mlflow-store/**/report.html"))
