import json
import shutil
import sqlite3
import urllib.request
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt.campaign.results.mlflow_sync import MlflowSynchronizer
from sciglass_opt.storage.journal_reader import read_header, read_history
from sciglass_opt.storage.journal_writer import open_journal
from sciglass_opt.storage.records import TrialRecord
from sciglass_opt.tracking import LocalStore
from sciglass_opt.tracking.tags import NOTE_TAG

VERIFIED_JOURNAL = Path(__file__).parents[1] / "data/journal_format_3.jsonl"
METRIC_COLUMN_PATTERN = "^(?!predicted).*(e_over_p|pion_rejection|tower_count|glass_mass_kg)(_error)?$"


@dataclass(frozen=True)
class TrackedCampaign:
    """The directory of a barrel campaign, whose journal and local MLflow store a test edits directly."""

    directory: Path

    def create_client(self):
        """Return a client that accesses the database as the UI's server does, without the writer's lock."""
        from mlflow import MlflowClient

        return MlflowClient(LocalStore(self.directory).uri)

    def synchronize_runs(self):
        """Bring MLflow up to date with the journal, as a run or the UI does."""
        synchronizer = MlflowSynchronizer(self.directory, LocalStore(self.directory))
        synchronizer.sync_current_run()
        assert not synchronizer.has_error

    def read_runs(self):
        """Return the active runs by trial number, with the key None for the campaign's run."""
        client = self.create_client()
        runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
        runs_by_number = {int(run.data.tags["trial"]) if "trial" in run.data.tags else None: run for run in runs}
        assert len(runs_by_number) == len(runs)
        return runs_by_number

    def append_records(self, *records):
        with open_journal(self.directory, read_header(self.directory)) as journal:
            for record in records:
                journal.append(record)

    def append_trial(self, number, **changes):
        """Append a trial that, apart from `changes`, is a copy of the reference design's."""
        trial = replace(read_history(self.directory).trials[0], number=number, origin="sobol", **changes)
        self.append_records(TrialRecord(time=2e9, trial=trial))

    def execute_sql(self, statement):
        with closing(sqlite3.connect(LocalStore(self.directory).database_path)) as database, database:
            database.execute(statement)

    def write_user_edits(self):
        """Edit the name, a tag and the description of the campaign's run and of the reference design's run."""
        runs = self.read_runs()
        client = self.create_client()
        for run in (runs[None], runs[0]):
            client.update_run(run.info.run_id, name="my name")
            client.set_tag(run.info.run_id, "reviewer", "me")
            client.set_tag(run.info.run_id, NOTE_TAG, f"Before\n\n{run.data.tags.get(NOTE_TAG, '')}\n\nAfter")

    def assert_user_edits_kept(self):
        runs = self.read_runs()
        for run in (runs[None], runs[0]):
            assert run.info.run_name == "my name"
            assert run.data.tags["reviewer"] == "me"
            assert run.data.tags[NOTE_TAG].startswith("Before\n")
            assert run.data.tags[NOTE_TAG].endswith("\nAfter")

    def assert_runs_match_journal(self):
        runs = self.read_runs()
        parent = runs.pop(None)
        table = sciglass_opt.trials(self.directory).set_index("trial")
        assert runs.keys() == set(table.index[table.state.isin(["measured", "failed"])])
        metrics_table = table.filter(regex=METRIC_COLUMN_PATTERN)
        for number, run in runs.items():
            assert run.data.metrics == metrics_table.loc[number].dropna().to_dict()
            assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id

        status = sciglass_opt.status(self.directory)
        client = self.create_client()
        points = client.get_metric_history(parent.info.run_id, "hypervolume")
        assert sorted(point.step for point in points) == list(range(1, status.completed + 1))
        assert parent.data.metrics["hypervolume"] == pytest.approx(status.hypervolume)
        note = parent.data.tags[NOTE_TAG]
        assert note.count("measured designs.**") == 1
        assert f"after {status.completed} measured designs" in note
        assert note.count("Verified on fresh events") == bool(status.conclusion)
        assert note.count("- [reference]") == 1


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """A new store. Tests copy it, because creating MLflow's schema takes seconds."""
    store = LocalStore(tmp_path_factory.mktemp("empty"))
    with store.open_client():
        pass
    return store


@pytest.fixture
def directory():
    """A relative path that does not exist, with characters that have a meaning in a URI."""
    return Path("a é?%41#")


@pytest.fixture(scope="session")
def verified_campaign_template(tmp_path_factory, empty_store):
    directory = shutil.copytree(empty_store.campaign_directory, tmp_path_factory.mktemp("template") / "a")
    shutil.copy(VERIFIED_JOURNAL, directory / "journal.jsonl")
    (directory / "report.html").write_text("the report")
    TrackedCampaign(directory).synchronize_runs()
    return directory


@pytest.fixture
def verified_campaign(verified_campaign_template, tmp_path):
    """A finished and verified campaign with a report, whose store is up to date."""
    return TrackedCampaign(shutil.copytree(verified_campaign_template, tmp_path / "a"))


@pytest.fixture(scope="session")
def call_ui_api():
    """A function that posts a JSON body to an endpoint of the REST API behind a UI's address, and returns the reply."""

    def post_json(address, endpoint, body):
        root, _, _ = address.partition("#")
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{root}api/2.0/mlflow/{endpoint}", json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    return post_json


@pytest.fixture(scope="session")
def fetch_run_statuses(call_ui_api):
    """A function that returns the status of each run by name, for the experiment at a UI's address."""

    def fetch_statuses(address):
        _, _, path = address.partition("#/experiments/")
        experiment_id, _, _ = path.partition("/")
        runs = call_ui_api(address, "runs/search", {"experiment_ids": [experiment_id]})["runs"]
        return {run["info"]["run_name"]: run["info"]["status"] for run in runs}

    return fetch_statuses
