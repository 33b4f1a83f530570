import numpy as np
import pytest

from sciglass_opt.optimizers.bayesian.penalties import compress_penalties

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NO_BOUNDS = np.array([])


def test_compress_penalties_keeps_their_order_and_ordinary_values():
    assert compress_penalties(np.array([1e300, 1.0, 3.0, 2e300]), NO_BOUNDS).tolist() == [5.0, 1.0, 3.0, 6.0]


def test_compress_penalties_keeps_values_above_rounding_residues():
    losses = [6e-17, 7e-17, 9e-17, 0.3, 0.8]
    assert compress_penalties(np.array(losses), NO_BOUNDS).tolist() == losses
