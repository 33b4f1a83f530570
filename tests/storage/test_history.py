"""The state of a campaign that follows from its records."""

from dataclasses import replace

from sciglass_opt.evaluation import Measurement
from sciglass_opt.storage.history import History
from sciglass_opt.storage.records import PosteriorRecord, StartRecord, StopRecord, TrialRecord


def build_history(header, records):
    history = History(header)
    for record in records:
        history.add_record(record)
    return history


def test_wall_time_excludes_the_time_between_runs(header, pending_trials):
    killed_run = [StartRecord(time=100, version="1"), TrialRecord(time=130, trial=pending_trials[0])]
    finished_run = [StartRecord(time=500, version="1"), StopRecord(time=512, state="finished", reason="")]
    assert build_history(header, [*killed_run, *finished_run]).wall_time_s == 42


def test_search_start_record_ignores_a_run_without_trials(header, pending_trials):
    search_start = StartRecord(time=1, version="1", is_steady_state=True)
    records = [search_start, TrialRecord(time=2, trial=pending_trials[0]), StartRecord(time=3, version="1")]
    assert build_history(header, records).search_start_record == search_start


def test_posterior_predictions_are_outdated_by_a_further_measurement(header, pending_trials):
    first, second, _ = (TrialRecord(time=1, trial=replace(trial, state="measured")) for trial in pending_trials)
    predictions = {0: {"m": Measurement(1.0, 0.1)}}
    history = build_history(header, [first, PosteriorRecord(time=1, measured_count=1, predictions=predictions)])
    assert history.posterior_predictions == predictions
    history.add_record(second)
    assert history.posterior_predictions == {}
