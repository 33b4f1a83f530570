"""The parameters that a search varies, and the types of designs, which assign a value to each parameter.

Optimisers work in the unit hypercube, so each parameter maps its values to and from a unit coordinate in [0, 1].
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.core.stored_names import stored_as

# If float came first, pydantic could write an integer to the journal as a float.
ParameterValue = int | float | str | bool
Design = Mapping[str, Any]
"""A value for each parameter, by name."""
DesignColumns = Mapping[str, NDArray[Any]]
"""Many designs: an array of values for each parameter, by name."""
FloatArray = NDArray[np.float64]

_MAX_STEP_COUNT = 10**9
# In units of the step.
_GRID_TOLERANCE = 1e-6


@dataclass(frozen=True)
class _NumericParameter:
    name: str
    low: float
    high: float

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise ValueError(f"{self.name} cannot range over {self}: the lower bound must be below the upper bound")

    def __str__(self) -> str:
        return f"{self.low} to {self.high}"

    def spans_value(self, value: ParameterValue) -> bool:
        """Return whether `value` is within the bounds."""
        return self.low <= float(value) <= self.high

    def allows_value(self, value: ParameterValue) -> bool:
        """Return whether a search may propose `value`."""
        return self.spans_value(value)


@stored_as("Real", "name", "low", "high", "log")
@dataclass(frozen=True)
class Real(_NumericParameter):
    """The real parameter `name`, from `low` to `high`. With `log`, it is searched uniformly in its logarithm."""

    log: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.log and self.low <= 0:
            raise ValueError(f"{self.name} cannot range over {self}: with log, the bounds must be positive")

    def from_unit(self, unit: float) -> float:
        """Return the value at the coordinate `unit`, clipped to the bounds."""
        # Twelve digits remove the rounding error of `to_unit` and back, so that equal designs compare equal.
        rounded_value = float(f"{self.from_unit_array(unit):.12g}")
        return float(min(max(rounded_value, self.low), self.high))

    def from_unit_array(self, units: Any) -> Any:
        """Return the value at each coordinate in `units`, without rounding or clipping."""
        if self.log:
            return self.low * (self.high / self.low) ** units
        return self.low + units * (self.high - self.low)

    def to_unit(self, value: ParameterValue) -> float:
        """Return the unit coordinate of `value`."""
        if self.log:
            return math.log(float(value) / self.low) / math.log(self.high / self.low)
        return (float(value) - self.low) / (self.high - self.low)


@stored_as("Integer", "name", "low", "high")
@dataclass(frozen=True)
class Integer(_NumericParameter):
    """The integer parameter `name`, from `low` to `high` inclusive. Each value has an equal bin of [0, 1]."""

    low: int
    high: int

    @property
    def level_count(self) -> int:
        """The number of allowed values."""
        return self.high - self.low + 1

    def from_unit(self, unit: float) -> int:
        """Return the value whose bin contains the coordinate `unit`."""
        return self.low + _find_bin(unit, self.level_count)

    def from_unit_array(self, units: FloatArray) -> NDArray[np.int64]:
        """Return the value for each coordinate in `units`."""
        return self.low + _find_bins(units, self.level_count)

    def to_unit(self, value: ParameterValue) -> float:
        """Return the centre of the bin of `value`."""
        return (int(value) - self.low + 0.5) / self.level_count


@stored_as("LogInteger", "name", "low", "high")
@dataclass(frozen=True)
class LogInteger(Integer):
    """The integer parameter `name`, from `low` to `high` inclusive, which is searched uniformly in its logarithm.

    The value n has the bin from log(n − ½) to log(n + ½), scaled to [0, 1].
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise ValueError(f"{self.name} cannot range over {self}: with log, the bounds must be positive")

    @property
    def _relaxation(self) -> Real:
        return Real(self.name, self.low - 0.5, self.high + 0.5, log=True)

    def from_unit(self, unit: float) -> int:
        """Return the value whose bin contains the coordinate `unit`."""
        return min(max(int(round(self._relaxation.from_unit_array(unit))), self.low), self.high)  # noqa: RUF046

    def from_unit_array(self, units: FloatArray) -> NDArray[np.int64]:
        """Return the value for each coordinate in `units`."""
        rounded_values = np.rint(self._relaxation.from_unit_array(units))
        return np.asarray(np.clip(rounded_values, self.low, self.high), dtype=np.int64)

    def to_unit(self, value: ParameterValue) -> float:
        """Return the unit coordinate of `value`, which lies inside its bin."""
        return self._relaxation.to_unit(value)


@stored_as("Stepped", "name", "low", "high", "step")
@dataclass(frozen=True)
class Stepped(_NumericParameter):
    """The parameter `name` with the values `low`, `low + step`, …, `high`. Each value has an equal bin of [0, 1].

    The values are of type `int` if `low` and `step` are.
    """

    step: float

    def __post_init__(self) -> None:
        super().__post_init__()
        prefix = f"{self.name} cannot range over {self}"
        step_count = (self.high - self.low) / self.step if self.step > 0 else 0
        if not 1 - _GRID_TOLERANCE <= step_count <= _MAX_STEP_COUNT:
            raise ValueError(f"{prefix}: the bounds must be from 1 to {_MAX_STEP_COUNT:,} steps apart")
        if not self.is_on_grid(self.high):
            lower_value, upper_value = self._compute_value(int(step_count)), self._compute_value(int(step_count) + 1)
            raise ValueError(f"{prefix}: the upper bound must be on a step, such as {lower_value} or {upper_value}")

    def __str__(self) -> str:
        return f"{self.low} to {self.high} in steps of {self.step}"

    @property
    def has_integer_values(self) -> bool:
        """Whether the values are of type `int`."""
        return isinstance(self.low + self.step, int)

    @property
    def level_count(self) -> int:
        """The number of allowed values."""
        return round((self.high - self.low) / self.step) + 1

    def is_on_grid(self, value: float) -> bool:
        """Return whether `value` is an integer number of steps from `low`, up to a rounding error."""
        return abs(math.remainder(value - self.low, self.step)) <= _GRID_TOLERANCE * self.step

    def allows_value(self, value: ParameterValue) -> bool:
        """Return whether `value` is within the bounds and on a step."""
        return self.spans_value(value) and self.is_on_grid(float(value))

    def from_unit(self, unit: float) -> float:
        """Return the value whose bin contains the coordinate `unit`."""
        index = _find_bin(unit, self.level_count)
        return type(self.low + self.step)(min(self._compute_value(index), self.high))

    def from_unit_array(self, units: FloatArray) -> NDArray[Any]:
        """Return the value for each coordinate in `units`."""
        return np.array([self.from_unit(unit) for unit in units.tolist()])

    def to_unit(self, value: ParameterValue) -> float:
        """Return the centre of the bin of `value`."""
        return ((float(value) - self.low) / self.step + 0.5) / self.level_count

    def _compute_value(self, index: int) -> float:
        """Return `low + index * step`. In decimal arithmetic, 3 × 0.1 gives the same float as the user's 0.3."""
        value = Decimal(str(self.low)) + index * Decimal(str(self.step))
        return int(value) if self.has_integer_values else float(value)


@stored_as("Choice", "name", "options")
@dataclass(frozen=True)
class Choice:
    """The categorical parameter `name`, whose value is one of `options`. Each option has an equal bin of [0, 1]."""

    name: str
    options: tuple[ParameterValue, ...]

    def __str__(self) -> str:
        return ", ".join(str(option).lower() if isinstance(option, bool) else str(option) for option in self.options)

    @property
    def level_count(self) -> int:
        """The number of options."""
        return len(self.options)

    def allows_value(self, value: ParameterValue) -> bool:
        """Return whether `value` is one of the options."""
        return value in self.options

    spans_value = allows_value

    def from_unit(self, unit: float) -> ParameterValue:
        """Return the option whose bin contains the coordinate `unit`."""
        return self.options[_find_bin(unit, self.level_count)]

    def from_unit_array(self, units: FloatArray) -> NDArray[Any]:
        """Return the option for each coordinate in `units`, as an array of objects."""
        return np.array(self.options, dtype=object)[_find_bins(units, self.level_count)]

    def to_unit(self, value: ParameterValue) -> float:
        """Return the centre of the bin of the option `value`."""
        return (self.options.index(value) + 0.5) / self.level_count


Parameter = Real | Integer | Stepped | Choice


def convert_to_designs(columns: DesignColumns) -> list[Design]:
    """Return one design, with plain Python values, for each row of `columns`."""
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _find_bin(unit: float, bin_count: int) -> int:
    return min(max(int(unit * bin_count), 0), bin_count - 1)


def _find_bins(units: FloatArray, bin_count: int) -> NDArray[np.int64]:
    return np.clip((units * bin_count).astype(np.int64), 0, bin_count - 1)
