import numpy as np
import pytest

import fcal
from fcal.data.patches import build_patches, parse_patches


@pytest.fixture
def expected_patch():
    patch = np.zeros((5, 5), np.float32)
    patch[2, 2], patch[3, 2], patch[2, 0] = 1, 0.5, 0.25
    return patch


def test_build_patches_centers_on_the_highest_hit_and_drops_distant_hits(expected_patch):
    # Unsigned indices, as in a ROOT file, must not wrap around below 0.
    rows, columns = np.array([[0, 1, 0, 9], [58, 58, 56, 58]], np.uint8)
    [patch] = build_patches(np.zeros(4, int), rows, columns, np.array([1, 0.5, 0.25, 0.1]), 1, 5)
    np.testing.assert_array_equal(patch, expected_patch)


def test_parse_patches_shifts_the_highest_cell_to_the_center(expected_patch):
    [patch] = parse_patches([np.roll(expected_patch, (-1, 2), (0, 1))])
    np.testing.assert_array_equal(patch, expected_patch)


def test_log_scaled_follows_the_tutorials_formula():
    energies_gev = np.array([0, 0.05, 2, 3], np.float32)
    assert fcal.log_scaled(energies_gev) == pytest.approx([0, np.log(2) / np.log(41), 1, 1])


def test_from_log_scale_inverts_log_scaled():
    energies_gev = np.array([0, 0.05, 2, 3], np.float32)
    assert fcal.from_log_scale(fcal.log_scaled(energies_gev, 4), 4) == pytest.approx(energies_gev, rel=1e-5)
