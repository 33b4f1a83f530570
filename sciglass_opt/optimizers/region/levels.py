"""The grid of discrete parameters in the unit cube.

A parameter with n possible values (levels) divides its coordinate's range [0, 1] into n equal bins. The bins of a
logarithmic integer are unequal, so its coordinate is treated as continuous.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray, LogInteger, Parameter, Real


def get_level_counts(parameters: Sequence[Parameter]) -> NDArray[np.int64]:
    """Return the number of levels of each of `parameters`, with 0 for one with a continuous coordinate."""
    return np.array(
        [0 if isinstance(parameter, Real | LogInteger) else parameter.level_count for parameter in parameters]
    )


def snap_to_bin_centers(points: FloatArray, level_counts: NDArray[np.int64]) -> FloatArray:
    """Return `points` with each coordinate that has a positive entry in `level_counts` at the centre of its bin."""
    bin_indexes = np.minimum(np.floor(points * level_counts), level_counts - 1)
    bin_centers = (bin_indexes + 0.5) / np.maximum(level_counts, 1)
    return np.where(level_counts > 0, bin_centers, points)
