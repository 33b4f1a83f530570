"""Metrics from the files of a reconstruction stage, which uproot writes here."""

import statistics
from pathlib import Path

import numpy as np
import pytest
import uproot

from sciglass_opt import UserError
from sciglass_opt.compact.metrics.user_inputs import ChunkList, StageReader
from sciglass_opt.compact.metrics.user_measurements import UserMeasurer

EVENT_READER = StageReader("reco", ".root", passes_paths=False)
PATH_READER = StageReader("reco", ".txt", passes_paths=True)


def create_file(is_rntuple=False, **trees):
    with uproot.recreate("stage.root") as file:
        for name, energies_gev in trees.items():
            create_tree = file.mkrntuple if is_rntuple else file.mktree
            create_tree(name, {"energy": np.array(energies_gev, dtype=float)})
    return Path("stage.root").read_bytes()


@pytest.mark.parametrize("is_rntuple", [False, True])
def test_function_receives_weighted_events_of_all_chunks(measure_chunks, is_rntuple):
    chunks = [create_file(is_rntuple, events=energies, runs=[0]) for energies in ([1, 2], [4])]
    metrics = measure_chunks(lambda events: events.energy, EVENT_READER, chunks, 3, weights=[1, 1, 8])
    assert metrics["mine"].value == pytest.approx(3.5)


@pytest.mark.parametrize(
    ("reader", "message"),
    [
        (EVENT_READER, "output of the stage reco: it has the trees clusters, tracks; select one"),
        (StageReader("reco", ".root", False, "track"), "unknown tree 'track'; did you mean 'tracks'"),
        (StageReader("reco", ".root", False, "tracks", ["Energy"]), "unknown branch 'Energy'; did you mean 'energy'"),
    ],
)
def test_read_sample_rejects_unknown_tree_or_branch(reader, message):
    with pytest.raises(UserError, match=message):
        reader.read_sample([create_file(clusters=[1], tracks=[1])], 1)


def test_command_receives_path_of_each_chunk(measure_chunks):
    assert measure_chunks("cat {events}", PATH_READER, [b"[1,", b"2,", b"6]"], 3)["mine"].value == 3


def test_function_receives_paths_that_are_removed_afterwards(measure_chunks):
    def sum_files(events):
        Path("paths").write_text("\n".join(events))
        return sum(float(Path(path).read_text()) for path in events), 0.1

    assert measure_chunks(sum_files, PATH_READER, [b"1", b"2"], 20)["mine"].value == 3
    assert not any(Path(path).exists() for path in Path("paths").read_text().splitlines())


def test_count_of_filtered_events_gets_error_from_resampled_chunks(measure_chunks):
    """Resampling the entries instead would keep their number, and give an error of 0."""
    counts = [3, 9, 4, 8, 6, 0]
    chunks = [create_file(events=[1] * count) for count in counts]
    measurement = measure_chunks(lambda events: len(events) / 60, EVENT_READER, chunks, 60)["mine"]
    assert measurement.value == 0.5
    assert measurement.error == pytest.approx(statistics.stdev(counts) / 10 / np.sqrt(6), rel=0.3)


def test_error_from_resampled_chunks_matches_scatter_over_seeds():
    measurer = UserMeasurer(["mean"], "mean()", lambda samples: np.mean(samples["events"].chunks))
    samples = np.random.default_rng(0).normal(size=(200, 5))
    measurements = [measurer.measure_samples({"events": ChunkList(chunks)}, {})["mean"] for chunks in samples]
    rms_error = np.sqrt(np.mean([measurement.error**2 for measurement in measurements]))
    assert rms_error == pytest.approx(np.std([measurement.value for measurement in measurements]), rel=0.15)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (None, "at least 5 chunks, and a sample has 2; return an error"),
        ([1, 2], "which a stage's files do not contain"),
    ],
)
def test_measure_chunks_rejects_number_from_files_if_its_error_is_unknown(measure_chunks, weights, message):
    with pytest.raises(UserError, match=message):
        measure_chunks("echo 1", PATH_READER, [b"", b""], 2, weights)
