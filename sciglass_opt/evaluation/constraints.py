"""Constraints: bounds that the measured metrics of a design must satisfy for it to be on the Pareto front or to win."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from sciglass_opt.core.stored_names import stored_as

from .measurements import Measurement, Metric

RELATIVE_TOLERANCE = 1e-12
"""Two values that differ by less count as equal in a constraint, so that 3 × 0.1 equals 0.3."""


@stored_as("Constraint", "metric", "side", "bound")
@dataclass(frozen=True)
class Constraint:
    """An inclusive `bound` on the value of `metric`: a lower bound if `side` is `min`, an upper one if it is `max`."""

    metric: Metric
    side: Literal["min", "max"]
    bound: float

    def __str__(self) -> str:
        operator = "≥" if self.side == "min" else "≤"
        return f"{self.metric.name} {operator} {self.bound:.10g}"

    def compute_excess(self, value: float) -> float:
        """Return by how much `value` violates the bound, relative to the bound unless that is 0. It is 0 within it."""
        if math.isclose(value, self.bound, rel_tol=RELATIVE_TOLERANCE):
            return 0.0
        excess = self.bound - value if self.side == "min" else value - self.bound
        return max(excess, 0.0) / (abs(self.bound) or 1.0)


def compute_violation(constraints: Iterable[Constraint], metrics: Mapping[str, Measurement]) -> float:
    """Return the sum of the relative excesses of `metrics` over `constraints`. It is 0 if all are satisfied."""
    return sum(constraint.compute_excess(metrics[constraint.metric.name].value) for constraint in constraints)
