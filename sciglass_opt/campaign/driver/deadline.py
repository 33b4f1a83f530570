"""The deadline that `budget.wall_hours` sets for a campaign."""

import math
import time


class DeadlineExceededError(Exception):
    """Raised by `Deadline.check_not_expired` to abandon a step that a later run can repeat."""


class Deadline:
    """A time on the monotonic clock, at which the campaign's total wall time reaches its limit."""

    def __init__(self, limit_hours: float | None, elapsed_s: float) -> None:
        """Set the deadline from `limit_hours` (None for no limit), of which earlier runs have used `elapsed_s`."""
        self._expiry_time = math.inf if limit_hours is None else time.monotonic() - elapsed_s + 3600 * limit_hours

    @property
    def is_expired(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() > self._expiry_time

    def check_not_expired(self) -> None:
        """Raise `DeadlineExceededError` if the deadline has passed."""
        if self.is_expired:
            raise DeadlineExceededError
