from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import fcal
from fcal.geometry import GRID_SIZE
from fcal.io.hdf5_table import write_sample
from fcal.reconstruction.clustering import Hits
from sciglass_opt.training.torch_state import use_single_thread

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


def pytest_itemcollected(item):
    """Run these tests on one xdist worker, so that the numba kernels are compiled once."""
    item.add_marker(pytest.mark.xdist_group("fcal"))


@pytest.fixture(scope="module", autouse=True)
def _limit_threads():
    """On a busy machine, the threads of torch and scikit-learn mainly wait for each other."""
    with use_single_thread(), threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def gun_file():
    return DATA_DIRECTORY / "fcal_gun_format_1.h5"


@pytest.fixture(scope="session")
def omega_file():
    return DATA_DIRECTORY / "fcal_omega_format_1.h5"


@pytest.fixture(scope="session")
def weights_file():
    """A small classifier that was trained on `gun_file`, and has no hashes of its training showers."""
    return DATA_DIRECTORY / "fcal_classifier_format_1.safetensors"


@pytest.fixture(scope="session")
def gun_showers(gun_file):
    return fcal.open_showers(gun_file).read()


@pytest.fixture(scope="session")
def omega_showers(omega_file):
    return fcal.open_showers(omega_file).read()


@pytest.fixture(scope="session")
def write_showers():
    """A function that writes showers as a sample, and returns its path."""

    def write_file(showers, path="sample.h5"):
        write_sample(Path(path), {}, [showers])
        return path

    return write_file


@pytest.fixture(scope="session")
def create_hits():
    """A function that returns the hits of one event from tuples of row, column, GeV and optionally ns."""

    def convert_cells(cells):
        rows, columns, energies_gev, times_ns = np.array([(*cell, 20)[:4] for cell in cells], float).reshape(-1, 4).T
        blocks = (rows * GRID_SIZE + columns).astype(np.int64)
        return Hits(np.zeros(len(blocks), np.int64), blocks, energies_gev, times_ns)

    return convert_cells


@pytest.fixture(scope="session")
def omega_events(omega_showers):
    """The neutral showers of each ω event, with their four-momenta."""
    neutral_showers = omega_showers.select_neutral()
    events = []
    for event in np.unique(neutral_showers.event):
        showers = neutral_showers.select_rows(neutral_showers.event == event)
        directions = showers.position_cm / np.linalg.norm(showers.position_cm, axis=1, keepdims=True)
        events.append((showers, showers.energy_gev[:, None] * np.column_stack([directions, np.ones(len(showers))])))
    return events


@pytest.fixture(scope="session")
def assert_matches_omega_file(omega_file):
    """A function that asserts that a file without labels gives the ω analysis of `omega_file`."""
    expected = fcal.score_omega(omega_file, "patch")

    def assert_same_analysis(path):
        metrics = fcal.score_omega(path, "patch")
        assert metrics.events == expected.events
        assert metrics.passing == expected.passing
        assert metrics.false_positive_rate is None
        for rule, expected_metrics in expected.rules.items():
            expected_mass_mev = expected_metrics.omega.mass_mev.value
            assert metrics.rules[rule].omega.mass_mev.value == pytest.approx(expected_mass_mev, abs=0.01)

    return assert_same_analysis
