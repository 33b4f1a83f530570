"""Draw a stratified sample of the unit square, and compute the standard error of a mean over such a sample.

The square is divided into rectangular strata, each of which receives two random points. If the number of points is odd,
the last stratum receives three and is proportionally larger. Two points are the minimum from which the variance within
a stratum can be estimated, so the standard error is unbiased and reflects the full gain of stratification (Cochran,
Sampling Techniques, 3rd ed., chapter 5).

The strata are arranged in bands. Each band covers an interval of the first coordinate and all of the second.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray

# Strata are narrow in the first coordinate, which a gun maps to η, because a detector's acceptance has edges in η.
_STRATUM_ASPECT_RATIO = 8


def draw_stratified_points(point_count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Draw `point_count` points from `rng`, and return their two coordinates, each uniform in [0, 1)."""
    stratum_indices = _assign_strata(point_count)
    stratum_count = stratum_indices[-1] + 1
    strata_per_band = math.ceil(math.sqrt(stratum_count / _STRATUM_ASPECT_RATIO))
    band_start, band_size = _find_groups(stratum_indices // strata_per_band)
    stratum_start, stratum_size = _find_groups(stratum_indices)
    first_offset, second_offset = rng.random((2, point_count))
    first_coordinate = (band_start + band_size * first_offset) / point_count
    second_coordinate = (stratum_start - band_start + stratum_size * second_offset) / band_size
    return first_coordinate, second_coordinate


def error_of_mean(samples: Sequence[FloatArray]) -> float:
    """Return the standard error of the mean over all values in `samples`.

    Args:
        samples: One array for each stratified sample, such as a chunk of a `Gun`'s events. It has one value per point,
            in the order in which the points were drawn.
    """
    variance_of_sum = 0.0
    for values in samples:
        stratum_indices = _assign_strata(len(values))
        stratum_sizes = np.bincount(stratum_indices)
        stratum_means = np.bincount(stratum_indices, values) / stratum_sizes
        deviations = values - stratum_means[stratum_indices]
        sums_of_squares = np.bincount(stratum_indices, deviations**2)
        variance_of_sum += float(np.sum(sums_of_squares * stratum_sizes / np.maximum(stratum_sizes - 1, 1)))
    value_count = sum(len(values) for values in samples)
    return math.sqrt(variance_of_sum) / value_count


def compute_row_means(values: FloatArray) -> FloatArray:
    """Return one mean for each point, from `values` of shape (point,) or (point, repetition)."""
    return np.asarray(values.reshape(len(values), -1).mean(axis=1))


def _assign_strata(point_count: int) -> NDArray[np.int64]:
    """Return the stratum index of each point."""
    last_stratum_index = max(point_count // 2 - 1, 0)
    return np.minimum(np.arange(point_count) // 2, last_stratum_index)


def _find_groups(sorted_labels: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return, for each element, the start index and the size of its group of equal labels."""
    return np.searchsorted(sorted_labels, sorted_labels), np.bincount(sorted_labels)[sorted_labels]
