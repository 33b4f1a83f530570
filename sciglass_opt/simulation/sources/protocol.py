"""The interface of a source, which generates the primary particles of simulated events."""

from typing import Protocol

import numpy as np


class Source(Protocol):
    """A generator of primary particles.

    A source is a frozen dataclass whose field values JSON can represent. Its class name and its fields determine the
    random stream and the cache key of its events, so a built-in source fixes those names with `stored_as`.
    """

    def generate_hepevt(self, event_count: int, rng: np.random.Generator, /) -> str:
        """Return `event_count` events in the short HEPEvt format, using only `rng` for random numbers."""
