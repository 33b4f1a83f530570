"""Reading journals that are growing, truncated, corrupt or of another format."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt import UserError
from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.storage.journal_reader import JournalReader, read_history

FINITE_FLOATS = st.floats(allow_nan=False, allow_infinity=False)
TRIALS = st.builds(
    Trial,
    number=st.integers(0, 4),
    design=st.fixed_dictionaries({"x": FINITE_FLOATS | st.integers(-99, 99) | st.text()}),
    origin=st.just("sobol"),
    state=st.sampled_from(["pending", "measured", "invalid", "failed"]),
    reason=st.text(),
    metrics=st.fixed_dictionaries({"m": st.builds(Measurement, FINITE_FLOATS, FINITE_FLOATS)}),
)


@given(trials=st.lists(TRIALS, max_size=6), later_trial=TRIALS, kept_fraction=st.floats(0, 1))
def test_journal_truncated_at_any_byte_keeps_complete_lines_and_accepts_more(
    append_trials, trials, later_trial, kept_fraction
):
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        path = append_trials(directory, trials)
        kept_bytes = path.read_bytes()[: int(kept_fraction * path.stat().st_size)]
        path.write_bytes(kept_bytes)
        append_trials(directory, [later_trial])
        stored_trials = read_history(directory).trials

    complete_trial_count = max(kept_bytes.count(b"\n") - 1, 0)
    expected = {trial.number: trial for trial in [*trials[:complete_trial_count], later_trial]}
    assert stored_trials == expected
    for number, trial in expected.items():
        assert type(stored_trials[number].design["x"]) is type(trial.design["x"])


@given(trials=st.lists(TRIALS, max_size=6), visible_fractions=st.lists(st.floats(0, 1), max_size=4))
def test_read_new_records_yields_each_line_of_a_growing_file_once(append_trials, trials, visible_fractions):
    with tempfile.TemporaryDirectory() as directory_name:
        path = append_trials(Path(directory_name), trials)
        content = path.read_bytes()
        reader = JournalReader(path.parent)
        records = []
        for fraction in [*sorted(visible_fractions), 1]:
            path.write_bytes(content[: int(fraction * len(content))])
            records += reader.read_new_records()
    assert [record.trial for record in records] == trials


def test_corrupt_line_before_the_last_is_rejected_and_left_unchanged(tmp_path, append_trials, pending_trials):
    path = append_trials(tmp_path, pending_trials)
    corrupt_text = path.read_text().replace('"number":1', '"number":?')
    path.write_text(corrupt_text)
    with pytest.raises(UserError, match=r"line 3 of .*journal\.jsonl is corrupt"):
        append_trials(tmp_path)
    assert path.read_text() == corrupt_text


def test_read_history_skips_a_corrupt_last_line(tmp_path, append_trials, pending_trials):
    path = append_trials(tmp_path, pending_trials)
    path.write_text(path.read_text().replace('"number":2', '"number":?'))
    assert read_history(tmp_path).list_trials() == pending_trials[:2]


def test_read_history_accepts_crlf_and_blank_lines(tmp_path, append_trials, pending_trials):
    path = append_trials(tmp_path, pending_trials)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_history(tmp_path).list_trials() == pending_trials


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ('"format":5', '"format":6', "has format 6, and this version reads up to format 5; upgrade sciglass-opt"),
        ("format", "x", "does not start with the header of a campaign's journal"),
    ],
)
def test_header_of_another_format_is_rejected(tmp_path, append_trials, old_text, new_text, message):
    path = append_trials(tmp_path)
    path.write_text(path.read_text().replace(old_text, new_text))
    with pytest.raises(UserError, match=message):
        append_trials(tmp_path)
