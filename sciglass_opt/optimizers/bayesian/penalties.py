"""Compression of penalties: the huge values, such as 1e300, that a user's code returns for an unusable design.

Left unchanged, a penalty would set the scale of a Gaussian process, which could then not resolve ordinary values.
"""

import numpy as np

from sciglass_opt.evaluation import FloatArray

_MIN_PENALTY_RATIO = 1e3
_MIN_GRADED_PENALTY = 1e9


def compress_penalties(losses: FloatArray, bounds: FloatArray) -> FloatArray:
    """Return `losses` with any penalties moved to just above the ordinary values, in their order.

    Penalties exceed the magnitude of all smaller values a thousandfold, and are either all equal or at least 1e9.
    The second condition protects ordinary values from a gap to rounding residues such as 1e-17.

    Args:
        losses: The values of one metric, with the sign for which smaller is better.
        bounds: The limits of the metric's constraints, with the same sign. They count as ordinary values, so that a
            penalty that violates a constraint still does after compression.
    """
    sorted_values = np.unique(np.concatenate([losses, bounds]))
    max_magnitudes = np.maximum.accumulate(abs(sorted_values))
    for index in range(2, len(sorted_values)):
        min_penalty, max_penalty = sorted_values[index], sorted_values[-1]
        has_gap = min_penalty / _MIN_PENALTY_RATIO > max_magnitudes[index - 1] and (bounds < min_penalty).all()
        if has_gap and (min_penalty == max_penalty or min_penalty >= _MIN_GRADED_PENALTY):
            max_ordinary = sorted_values[index - 1]
            ordinary_range = max_ordinary - sorted_values[0]
            fractions = np.maximum(losses - min_penalty, 0) / max_penalty
            return np.where(losses < min_penalty, losses, max_ordinary + ordinary_range * (1 + fractions))
    return losses
