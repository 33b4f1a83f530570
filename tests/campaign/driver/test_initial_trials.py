"""Starting a campaign from another campaign or from a table of designs."""

from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt import UserError, run


@pytest.fixture
def source_trials(campaign_file):
    """The five measured trials besides the reference of a campaign in the directory `source`, which is not cached."""
    run(campaign_file, "source", ["budget.trials=6", "cache.enabled=false"])
    return sciglass_opt.trials("source").query("state == 'measured'")[1:]


def test_results_of_the_same_evaluator_are_copied_outside_the_budget(campaign_file, source_trials):
    status = run(campaign_file, "a", ["optimizer.start_from=source", "budget.trials=3", "seed=4"])
    measured = sciglass_opt.trials("a").query("state == 'measured'")
    assert list(measured.origin) == ["reference", *["copied"] * 5, "nsga2", "nsga2"]
    assert list(measured.left[1:6]) == list(source_trials.left)
    assert status.simulated_chunks == 3 * 2


def test_designs_of_another_evaluator_are_measured_again(campaign_file, source_trials):
    run(campaign_file, "a", ["optimizer.start_from=source", "budget.trials=6", "evaluator.chunks=3"])
    table = sciglass_opt.trials("a")[1:]
    assert set(table.origin) == {"given"}
    assert list(table.x) == list(source_trials.x)
    assert set(table.events) == {30}


def test_table_is_measured_first_without_duplicates_and_is_read_only_once(campaign_file):
    Path("designs.csv").write_text("x,y,n,kind\n0.5,0.45,3,b\n0.55,0.5,4,=a\n0.5,0.45,3,b\n0,0,0,b\n")
    run(campaign_file, "a", ["optimizer.start_from=designs.csv", "budget.trials=2"])
    Path("designs.csv").unlink()
    run(campaign_file, "a", ["optimizer.start_from=designs.csv", "budget.trials=5"])
    table = sciglass_opt.trials("a")
    assert list(table.origin) == ["reference", "given", "given", "given", "sobol", "sobol"]
    assert list(table.state[1:4]) == ["measured", "measured", "invalid"]
    assert table[["x", "y", "n", "kind"]][1:3].to_numpy().tolist() == [[0.5, 0.45, 3, "b"], [0.55, 0.5, 4, "=a"]]


def test_missing_source_is_rejected_before_the_directory_is_created(campaign_file):
    with pytest.raises(UserError, match="nowhere is neither a campaign's directory nor"):
        run(campaign_file, "a", ["optimizer.start_from=nowhere"])
    assert not Path("a").exists()
