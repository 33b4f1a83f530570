"""The division of showers into training, validation and test splits, in the ratio 70 : 15 : 15.

A shower's split depends only on a hash of its event identifier. The showers of one event are therefore in one split,
and a shuffled or partial copy of a sample has the same splits as the original.
"""

from typing import Literal

import numpy as np

from .showers import Showers

SplitName = Literal["training", "validation", "search", "verification", "test"]
"""`search` and `verification` are the two halves of `validation`. A campaign on a fixed sample scores its trials on
the first half, and verifies its best trials on the second."""
_HASH_RANGES: dict[SplitName, tuple[float, float]] = {
    "training": (0, 0.7),
    "validation": (0.7, 0.85),
    "search": (0.7, 0.775),
    "verification": (0.775, 0.85),
    "test": (0.85, 1),
}
FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2⁶⁴ divided by the golden ratio. Multiplication by it spreads consecutive integers evenly over 64 bits."""


def select_split(showers: Showers, split_name: SplitName) -> Showers:
    """Return the `showers` of the split `split_name`. Raise `UserError` if they have no event identifiers."""
    hashes = showers.require_column("event").astype(np.uint64) * FIBONACCI_MULTIPLIER
    unit_hashes = (hashes >> np.uint64(32)) / 2**32
    start, stop = _HASH_RANGES[split_name]
    return showers.select_rows((unit_hashes >= start) & (unit_hashes < stop))
