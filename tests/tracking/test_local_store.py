import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import sciglass_opt

pytestmark = pytest.mark.xdist_group("tracking")


@pytest.mark.parametrize("has_other_schema", [False, True])
def test_moved_or_rebuilt_store_keeps_user_edits(verified_campaign, has_other_schema):
    verified_campaign.write_user_edits()
    if has_other_schema:
        verified_campaign.execute_sql("UPDATE alembic_version SET version_num = 'future'")
        verified_campaign.execute_sql("ALTER TABLE runs ADD COLUMN future_column TEXT")
    new_directory = verified_campaign.directory.rename(Path("b é%41").resolve())
    (new_directory / "report.html").write_text("the new report")
    moved_campaign = replace(verified_campaign, directory=new_directory)
    moved_campaign.synchronize_runs()

    moved_campaign.assert_runs_match_journal()
    moved_campaign.assert_user_edits_kept()
    assert [path.read_text() for path in new_directory.glob("mlflow-store/**/report.html")] == ["the new report"]
    assert len(list(new_directory.glob("mlflow-store.old-*/mlflow.db"))) == has_other_schema
    assert not verified_campaign.directory.exists()


@pytest.mark.slow
def test_run_continues_and_recovers_after_store_is_blocked_deleted_corrupt_or_moved(
    tracked_campaign_file, read_mlflow_runs, capfd
):
    def run_campaign(directory, trial_count):
        status = sciglass_opt.run(tracked_campaign_file, directory, [f"budget.trials={trial_count}"])
        assert status.completed == trial_count

    def assert_run_restores_store(directory):
        run_campaign(directory, 4)
        _, children, _ = read_mlflow_runs(directory)
        assert len(children) == 4

    run_campaign("a", 3)
    lock_path = Path("a/mlflow.lock")
    lock_path.unlink()
    lock_path.mkdir()
    run_campaign("a", 4)
    assert "MLflow cannot be kept up to date" in capfd.readouterr().err
    lock_path.rmdir()
    assert_run_restores_store("a")

    shutil.rmtree("a/mlflow-store")
    assert_run_restores_store("a")

    Path("a/mlflow-store/mlflow.db").write_bytes(b"junk" * 999)
    assert_run_restores_store("a")

    Path("a").rename("b")
    assert_run_restores_store("b")
    assert not Path("a").exists()
    # The second is the backup of the corrupt file.
    assert len(list(Path("b").glob("mlflow-store*/mlflow.db"))) == 2
