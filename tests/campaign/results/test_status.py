"""The status of finished campaigns, including those that earlier releases stored."""

import json

import pytest

import sciglass_opt
from sciglass_opt.storage.journal_reader import read_history


def test_status_lists_exactly_the_non_dominated_trials(campaign_file):
    sciglass_opt.run(campaign_file, "a", ["budget.trials=30", "evaluator.radius=0.05"])
    measured = sciglass_opt.trials("a").query("state == 'measured'")
    expected_numbers = [
        row.trial
        for row in measured.itertuples()
        if not ((measured.left < row.left) & (measured.right < row.right)).any()
    ]
    assert [entry.trial for entry in sciglass_opt.status("a").pareto] == expected_numbers


@pytest.mark.parametrize(
    ("format_version", "completed_count", "invalid_count", "verified_count"),
    [(1, 13, 10, 0), (2, 33, 0, 2), (3, 13, 0, 3)],
)
def test_status_counts_the_trials_of_a_stored_campaign(
    copy_stored_journal, format_version, completed_count, invalid_count, verified_count
):
    status = sciglass_opt.status(copy_stored_journal(f"journal_format_{format_version}.jsonl"))
    assert (status.completed, status.invalid, len(status.verified)) == (completed_count, invalid_count, verified_count)


def test_status_keeps_the_conclusion_of_a_stored_verification(copy_stored_journal):
    directory = copy_stored_journal("journal_format_3.jsonl")
    records = map(json.loads, (directory / "journal.jsonl").read_text().splitlines())
    [stored_verification] = [record["verification"] for record in records if record["kind"] == "verification"]
    status = sciglass_opt.status(directory)
    assert status.conclusion == stored_verification["conclusion"]
    assert status.outcome is None


def test_stored_campaign_keeps_its_screening_and_posterior(copy_stored_journal):
    history = read_history(copy_stored_journal("journal_format_3.jsonl"))
    assert len(history.screening_record.shortlist) == 225
    assert len(history.posterior_predictions) == 12
