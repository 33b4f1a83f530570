import numpy as np
import pytest

from sciglass_opt.evaluation import Integer, Real
from sciglass_opt.optimizers import LogDensity


@pytest.fixture(scope="session")
def slab_density():
    """A density on a + b = 10, which no step of one coordinate preserves. It rises exponentially with a and x."""

    def compute_log_p(columns):
        return np.where(columns["a"] + columns["b"] == 10, columns["x"] / 10 + columns["a"] / 4, -np.inf)

    return LogDensity(
        [Integer("a", 0, 10), Integer("b", 0, 10), Real("x", 0, 100), Real("y", -1, 1)], {}, compute_log_p
    )
