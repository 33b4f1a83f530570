import shutil
from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt.tracking import LocalStore

pytestmark = pytest.mark.xdist_group("tracking")


def log_training(directory, name, epoch_count):
    with sciglass_opt.mlflow_logbook(directory, name, {"width": 8}) as log_epochs:
        log_epochs([{"loss": 1 / epoch} for epoch in range(1, epoch_count + 1)])


def test_training_runs_survive_move_rename_and_deletion(directory, empty_store):
    shutil.copytree(empty_store.campaign_directory, directory)
    log_training(directory, "one", 2)
    log_training(directory, "two", 1)
    with LocalStore(directory.resolve()).open_client() as client:
        experiment_id = client.get_experiment_by_name("trainings").experiment_id
        [run] = client.search_runs([experiment_id], "run_name = 'two'")
        client.update_run(run.info.run_id, name="best")
        client.rename_experiment(experiment_id, "my trainings")
        client.delete_experiment(experiment_id)
    new_directory = directory.rename("moved")
    log_training(new_directory, "three", 1)
    log_training(new_directory, "two", 3)

    with LocalStore(new_directory.resolve()).open_client() as client:
        runs = client.search_runs([experiment_id])
        epoch_counts = [(run.info.run_name, len(client.get_metric_history(run.info.run_id, "loss"))) for run in runs]
    assert sorted(epoch_counts) == [("best", 3), ("one", 2), ("three", 1)]


@pytest.mark.slow
def test_ui_shows_moved_training_directory(fetch_run_statuses):
    log_training("first", "my model", 1)
    Path("first").rename("second")
    with sciglass_opt.ui("second") as address:
        assert fetch_run_statuses(address) == {"my model": "FINISHED"}
