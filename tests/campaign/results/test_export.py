"""The table of trials, and its CSV and Parquet files."""

import pandas as pd
import pytest

import sciglass_opt


@pytest.fixture
def table(campaign_file):
    """The table of the shared campaign in the directory `a`, with some invalid trials."""
    sciglass_opt.run(campaign_file, "a", ["evaluator.radius=0.05"])
    return sciglass_opt.trials("a")


def test_export_to_parquet_equals_the_table(table):
    sciglass_opt.export("a", "a.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), table)


def test_export_to_csv_escapes_formulas_but_not_negative_numbers(table):
    sciglass_opt.export("a", "a.csv")
    exported = pd.read_csv("a.csv")
    assert set(exported.kind) == {"'=a", "b"}
    assert exported.n.dtype == int
    assert table.margin.min() < 0
    assert list(exported.margin) == pytest.approx(list(table.margin))


def test_trials_reads_the_designs_and_metrics_of_format_1(copy_stored_journal):
    table = sciglass_opt.trials(copy_stored_journal("journal_format_1.jsonl"))
    assert table.towers_forward_1[0] == 10
    assert table.e_over_p[22] == pytest.approx(0.8781, abs=5e-5)


def test_trials_reads_the_predictions_and_verification_of_format_2(copy_stored_journal):
    table = sciglass_opt.trials(copy_stored_journal("journal_format_2.jsonl"))
    assert list(table.dropna(subset="verified_e_over_p").trial) == [0, 27]
    row = table.iloc[27]
    assert row.origin == "saasbo"
    assert row.verified_pion_rejection == pytest.approx(214, abs=0.5)
    assert row.predicted_e_over_p == pytest.approx(0.8708, abs=5e-5)


def test_trials_reads_the_estimates_and_replicates_of_format_3(copy_stored_journal):
    row = sciglass_opt.trials(copy_stored_journal("journal_format_3.jsonl")).iloc[11]
    assert (row.extends, row.repeats) == (5, 2)
    assert row.estimated_engine == "replay"
    assert row.estimated_e_over_p == pytest.approx(0.8971, abs=5e-5)
