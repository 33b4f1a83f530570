"""Exponential backoff for loops that keep running while they wait, and so cannot sleep in a retry decorator."""

from dataclasses import dataclass


@dataclass
class Backoff:
    """A delay that doubles with each consecutive failure.

    Attributes:
        initial_delay_s: The delay after the first failure.
        max_delay_s: The upper limit of the delay.
        failure_count: The number of failures since the last `reset_failures`.
    """

    initial_delay_s: float
    max_delay_s: float
    failure_count: int = 0

    def record_failure(self) -> float:
        """Count a failure, and return the delay in seconds before the next attempt."""
        # The exponent is limited, since the delay would overflow a float after 1024 failures.
        delay_s = self.initial_delay_s * 2.0 ** min(self.failure_count, 64)
        self.failure_count += 1
        return min(delay_s, self.max_delay_s)

    def reset_failures(self) -> None:
        """Start again from `initial_delay_s`, after a success."""
        self.failure_count = 0
