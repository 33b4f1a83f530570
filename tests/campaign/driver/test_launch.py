"""Running, extending and resuming the shared campaign: its budgets, its reproducibility and its failures."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt import InfrastructureError, run


def test_run_measures_the_trial_budget_and_simulates_no_invalid_design(campaign_file, read_chunk_log):
    status = run(campaign_file, "a", ["budget.trials=30", "evaluator.radius=0.05"])
    table = sciglass_opt.trials("a")
    assert (status.state, status.reason) == ("finished", "budget.trials is reached")
    assert (status.completed, status.failed, status.pending) == (30, 0, 0)
    assert status.invalid == len(table) - 30 > 0
    assert len(read_chunk_log()) == status.simulated_chunks == 60
    assert list(table.trial) == list(range(len(table)))
    assert (table.origin[0], status.reference.trial) == ("reference", 0)
    assert list(table.margin < 0) == list(table.state == "invalid")


def test_results_that_arrive_out_of_order_from_two_workers_change_no_trial(
    dask_campaign_file, assert_matches_fault_free_run
):
    run(dask_campaign_file, "a", ["evaluator.sleep_s=0.02"])
    assert_matches_fault_free_run("a")


def test_extension_gives_the_trials_of_a_single_run(campaign_file, assert_matches_fault_free_run):
    run(campaign_file, "a", ["budget.trials=7", "cache.enabled=false"])
    run(campaign_file, "a", ["cache.enabled=false"])
    assert_matches_fault_free_run("a")


def test_equal_campaign_reads_every_chunk_from_the_cache(campaign_file, read_chunk_log, assert_matches_fault_free_run):
    run(campaign_file, "first")
    status = run(campaign_file, "second")
    assert (status.simulated_chunks, status.cache_hits) == (0, 28)
    assert len(read_chunk_log()) == 28
    assert_matches_fault_free_run("second")


def test_resume_of_a_finished_campaign_needs_no_cache(campaign_file, read_chunk_log):
    run(campaign_file, "a")
    shutil.rmtree("cache")
    assert run(campaign_file, "a").completed == 14
    assert len(read_chunk_log()) == 28


@pytest.mark.parametrize(("event_budget", "expected_count"), [(80, 4), (79, 3), (1, 1)])
def test_event_budget_is_exceeded_only_by_the_reference(campaign_file, event_budget, expected_count):
    status = run(campaign_file, "a", [f"budget.events={event_budget}"])
    assert (status.completed, status.events, status.pending) == (expected_count, 20 * expected_count, 0)
    assert status.reason == "another design would exceed budget.events"


def test_time_budget_waits_for_the_reference_and_counts_earlier_runs(campaign_file):
    overrides = [f"budget.wall_hours={0.3 / 3600}", "evaluator.reference_sleep_s=0.4"]
    status = run(campaign_file, "a", overrides)
    assert (status.state, status.reason) == ("finished", "budget.wall_hours is reached")
    assert (status.completed, status.reference.trial) == (1, 0)
    assert run(campaign_file, "a", overrides).completed == 1


def test_failed_trials_have_no_metrics_and_are_retried_by_the_next_run(campaign_file):
    overrides = ["optimizer={name = 'sobol'}"]
    status = run(campaign_file, "a", [*overrides, "evaluator.fails_above_n=6"])
    failed = sciglass_opt.trials("a").query("state == 'failed'")
    assert status.completed == 14
    assert status.failed == len(failed) > 0
    assert failed.left.isna().all()
    assert set(failed.reason) == {"OSError: injected task failure"}

    run(campaign_file, "a", [*overrides, f"budget.trials={14 + len(failed)}"])
    table = sciglass_opt.trials("a")
    assert set(table.state[failed.index]) == {"measured"}
    assert len(table) == 14 + len(failed)


@pytest.mark.parametrize(
    ("fails_above_n", "message", "expected_failed_count"),
    [(-1, "the reference design could not be measured", 1), (0, "5 trials failed in a row. The last", 5)],
)
def test_run_stops_with_the_cause_of_repeated_failures(campaign_file, fails_above_n, message, expected_failed_count):
    overrides = [f"evaluator.fails_above_n={fails_above_n}", "optimizer.population=14", "parameters.n=[1, 9]"]
    with pytest.raises(InfrastructureError, match=f"{message}: OSError: injected task failure"):
        run(campaign_file, "a", overrides)
    status = sciglass_opt.status("a")
    assert (status.state, status.failed) == ("failed", expected_failed_count)


def test_script_without_the_main_guard_ends_with_that_advice(dask_campaign_file):
    source = f"import sciglass_opt\nsciglass_opt.run({dask_campaign_file.name!r}, 'a', ['cluster.workers=1'])"
    Path("script.py").write_text(source)
    completed = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=False)
    assert 'if __name__ == "__main__":' in completed.stderr.splitlines()[-1]
