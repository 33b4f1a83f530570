import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pfa.simulation.grpc import compute_pad_fractions, generate_avalanches
from pfa.simulation.simulated_event import CROSSING_DTYPE


def generate_charges_pc(crossing_count, spacing_mm, path_mm):
    crossings = np.zeros(crossing_count, CROSSING_DTYPE)
    crossings["position_mm"][:, 0] = spacing_mm * np.arange(crossing_count)
    crossings["amount"] = path_mm
    _, charges_pc = generate_avalanches(crossings, np.random.default_rng(0))
    return charges_pc


@pytest.mark.parametrize(("path_mm", "expected_factor"), [(0.3, 1), (4.8, 4**0.65)])
def test_generate_avalanches_scales_the_charge_with_paths_longer_than_the_gap(path_mm, expected_factor):
    charges_pc = generate_charges_pc(20_000, spacing_mm=1, path_mm=path_mm)
    assert charges_pc.mean() == pytest.approx(2.295 * 2.422 * expected_factor, rel=0.02)


def test_generate_avalanches_keeps_one_of_several_nearby_crossings():
    assert len(generate_charges_pc(30, spacing_mm=0.01, path_mm=1.2)) == 1


@given(st.floats(-3000, 3000), st.floats(-3000, 3000), st.floats(5, 100))
def test_compute_pad_fractions_sums_below_one_and_peaks_on_the_crossed_pad(u_mm, v_mm, cell_mm):
    points_mm = np.array([[u_mm, v_mm]])
    pads, fractions = compute_pad_fractions(points_mm, cell_mm)
    assert fractions.min() > 0
    assert 0.3 < fractions.sum() < 1
    is_crossed = (pads == np.floor(points_mm / cell_mm)).all(axis=1)
    assert fractions[is_crossed] == pytest.approx([fractions.max()], abs=1e-9)
