"""Resuming stored campaigns: changed settings are rejected, and journals of earlier releases keep their defaults."""

import json
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import sciglass_opt
from sciglass_opt import InfrastructureError, UserError, run
from sciglass_opt.campaign.config.compatibility import apply_stored_defaults
from sciglass_opt.storage.journal_reader import read_history

# The settings with which a user resumes each stored journal. None has `optimizer.name` or `optimizer.mode`, since up
# to release 0.7.0 `population` selected NSGA-II and `concurrent_batches` selected generational mode.
FORMAT_1_SETTINGS = {
    "evaluator": {"name": "sciglass", "electrons": 200, "pions": 500},
    "optimizer": {"population": 4},
    "budget": {"trials": 13},
}
FORMAT_2_SETTINGS = {
    "evaluator": {"name": "sciglass", "electrons": 300, "pions": 1500},
    "optimizer": {"initial_trials": 11, "coordinates": "pca", "concurrent_batches": 2},
    "budget": {"trials": 33},
}
FORMAT_3_AND_4_SETTINGS = {
    "evaluator": {"name": "sciglass", "electrons": 300, "pions": 600, "chunk_events": 900},
    "optimizer": {"screened_designs": 1500, "concurrent_batches": 2},
    "budget": {"trials": 13},
}
RESUME_ONLY = ["verification.finalists=0", "tracking.enabled=false", "report.enabled=false", "cluster.kind=in-process"]


def edit_stored_settings(directory, changes):
    """Replace settings in the journal's header. A value of None removes the key."""
    path = Path(directory, "journal.jsonl")
    header_line, record_lines = path.read_text().split("\n", 1)
    header = json.loads(header_line)
    header["settings"] |= changes
    for key in (key for key, value in changes.items() if value is None):
        del header["settings"][key]
    path.write_text(f"{json.dumps(header)}\n{record_lines}")


@pytest.fixture
def journal_path(campaign_file):
    """The journal of the shared campaign in the directory `a`, after one trial."""
    run(campaign_file, "a", ["budget.trials=1"])
    return Path("a/journal.jsonl")


def test_resume_names_each_changed_setting_and_leaves_the_journal_unchanged(campaign_file, journal_path):
    content = journal_path.read_bytes()
    with pytest.raises(UserError, match=r"evaluator\.chunks was 2 and is now 3; seed was 3 and is now 4\."):
        run(campaign_file, "a", ["evaluator.chunks=3", "seed=4"])
    assert journal_path.read_bytes() == content


def test_resume_rejects_a_removed_setting(campaign_file):
    run(campaign_file, "a", ["budget.trials=1", "constraints.left.min=0.3"])
    with pytest.raises(UserError, match=r"constraints\.left\.min was 0\.3 and is now not set"):
        run(campaign_file, "a")


@pytest.mark.usefixtures("journal_path")
def test_resume_accepts_a_setting_of_a_later_release_only_at_its_default(campaign_file):
    edit_stored_settings("a", {"evaluator.chunks": None})
    assert run(campaign_file, "a", ["budget.trials=2"]).completed == 2
    with pytest.raises(UserError, match=r"evaluator\.chunks was not set and is now 3"):
        run(campaign_file, "a", ["evaluator.chunks=3"])


@pytest.mark.usefixtures("journal_path")
def test_resume_rejects_another_simulator_version(campaign_file):
    edit_stored_settings("a", {"versions.geant4": "10.7"})
    with pytest.raises(UserError, match=r'versions\.geant4 was "10\.7"'):
        run(campaign_file, "a")


def test_campaign_that_failed_before_its_first_result_restarts_with_other_settings(campaign_file):
    with pytest.raises(InfrastructureError, match="the reference design could not be measured"):
        run(campaign_file, "a", ["evaluator.fails_above_n=-1"])
    status = run(campaign_file, "a", ["evaluator.chunks=3", "budget.trials=1"])
    assert (status.completed, status.events) == (1, 30)


@pytest.mark.parametrize("start_campaign", [sciglass_opt.run, sciglass_opt.dry_run])
@pytest.mark.parametrize(("key", "required_key"), [("population", "name"), ("concurrent_batches", "mode")])
def test_new_campaign_rejects_a_key_without_effect(campaign_file, start_campaign, key, required_key):
    with pytest.raises(UserError, match=rf"optimizer\.{key} = 8 has no effect.*optimizer\.{required_key} = "):
        start_campaign(campaign_file, "a", [f"optimizer={{{key} = 8}}"])
    assert not Path("a").exists()


@pytest.mark.parametrize("has_required_key", [False, True], ids=["old-file", "upgraded-file"])
@pytest.mark.parametrize(
    ("journal_name", "settings", "required_override", "expected_name"),
    [
        ("journal_format_1.jsonl", FORMAT_1_SETTINGS, "optimizer.name=nsga2", "nsga2"),
        ("journal_format_2.jsonl", FORMAT_2_SETTINGS, "optimizer.mode=generational", "saasbo"),
        ("journal_format_3.jsonl", FORMAT_3_AND_4_SETTINGS, "optimizer.mode=generational", "auto"),
        ("release_0.7.0/quick/journal.jsonl", FORMAT_3_AND_4_SETTINGS, "optimizer.mode=generational", "auto"),
    ],
    ids=["format-1", "format-2", "format-3", "format-4"],
)
def test_stored_campaign_resumes_with_its_own_optimizer_and_mode(
    copy_stored_journal, journal_name, settings, required_override, expected_name, has_required_key
):
    directory = copy_stored_journal(journal_name)
    table = sciglass_opt.trials(directory)
    campaign = sciglass_opt.load(settings, [*RESUME_ONLY, required_override] if has_required_key else RESUME_ONLY)
    assert apply_stored_defaults(campaign, directory).optimizer.name == expected_name

    assert run(campaign, directory).state == "finished"
    assert not read_history(directory).has_steady_state_run
    pd.testing.assert_frame_equal(sciglass_opt.trials(directory), table)


def test_format_5_campaign_extends_with_nsga2_from_a_file_with_only_population(
    campaign_file, assert_matches_fault_free_run
):
    run(campaign_file, "a", ["budget.trials=6"])
    settings = tomllib.loads(campaign_file.read_text())
    del settings["optimizer"]["name"]
    run(settings, "a")
    assert_matches_fault_free_run("a")


def test_format_5_campaign_extends_in_generations_from_a_file_with_only_concurrent_batches(campaign_file):
    old_overrides = ["optimizer={concurrent_batches = 1}"]
    run(campaign_file, "a", [*old_overrides, "optimizer.mode=generational", "budget.trials=2"])
    assert run(campaign_file, "a", [*old_overrides, "budget.trials=3"]).completed == 3
    assert not read_history(Path("a")).has_steady_state_run


def test_steady_state_campaign_rejects_concurrent_batches_without_mode(campaign_file):
    run(campaign_file, "a", ["optimizer={}", "budget.trials=2"])
    with pytest.raises(UserError, match=r"optimizer\.concurrent_batches = 2 has no effect"):
        run(campaign_file, "a", ["optimizer={concurrent_batches = 2}"])


def test_resume_of_format_1_changes_only_the_header_and_keeps_the_report(copy_stored_journal):
    directory = copy_stored_journal("journal_format_1.jsonl")
    _, *old_lines = (directory / "journal.jsonl").read_text().splitlines()
    status = run(FORMAT_1_SETTINGS, directory, RESUME_ONLY)
    assert [entry.trial for entry in status.pareto] == [22]

    header_line, *new_lines = (directory / "journal.jsonl").read_text().splitlines()
    assert json.loads(header_line)["format"] == 5
    assert new_lines[: len(old_lines)] == old_lines
    assert "The reference" in sciglass_opt.report(directory).read_text()


def test_apply_stored_defaults_restores_the_physics_of_an_earlier_release(copy_stored_journal):
    directory = copy_stored_journal("journal_format_2.jsonl")
    campaign = sciglass_opt.load(FORMAT_2_SETTINGS)
    assert campaign.evaluator.engine_name() == "Geant4 with shortcuts"
    assert apply_stored_defaults(campaign, directory).evaluator.engine_name() == "Geant4"
    with pytest.raises(UserError, match=r"evaluator\.shortcuts was false and is now true"):
        run(FORMAT_2_SETTINGS, directory, ["evaluator.shortcuts=true"])
