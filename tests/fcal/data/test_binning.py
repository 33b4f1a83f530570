import numpy as np
import pytest

from fcal.data.binning import estimate_separation_power, group_by_energy


def test_group_by_energy_includes_the_lower_edge_and_omits_sparse_bins():
    bins = group_by_energy(np.array([0.5, 1, 0.9, 2]), (0.5, 1, 2))
    assert {name: indices.tolist() for name, indices in bins.items()} == {"0.5-1 GeV": [0, 2]}


@pytest.mark.parametrize(("shift", "expected", "tolerance"), [(0, 0, 0), (0.5, 0.5, 0.02), (2, 0.998, 1e-5)])
def test_estimate_separation_power_rises_with_the_shift_of_a_uniform_distribution(shift, expected, tolerance):
    # One reference value in 1,000 is in the overflow bin, so disjoint samples give slightly less than 1.
    values = np.linspace(0, 1, 1000)
    assert estimate_separation_power(values, values + shift).value == pytest.approx(expected, abs=tolerance)
