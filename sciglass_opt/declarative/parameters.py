"""The tables of a campaign file that declare the parameters, and the values that are derived from them by a formula."""

import operator
from typing import Any, Self

from pydantic import Field, model_validator

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import Settings
from sciglass_opt.evaluation import Choice, Integer, LogInteger, Parameter, ParameterValue, Real, Stepped
from sciglass_opt.evaluation.design_parsing import parse_value

_MAX_OPTION_COUNT = 1000


class ParameterSettings(Settings):
    """A parameter. It has exactly one of `real`, `integer` and `choice`."""

    real: tuple[float, float] | None = None
    """The bounds of a real parameter, `[low, high]`."""
    integer: tuple[int, int] | None = None
    """The inclusive bounds of an integer parameter, `[low, high]`."""
    choice: tuple[ParameterValue, ...] | None = Field(default=None, min_length=2, max_length=_MAX_OPTION_COUNT)
    """The unordered options of a categorical parameter: strings or numbers, or `[true, false]`."""
    log: bool = False
    """Whether a real or an integer parameter is searched uniformly in its logarithm."""
    step: float | None = Field(default=None, gt=0, exclude_if=operator.not_)
    """The spacing of the values of a real or an integer parameter, which are then `low`, `low + step`, …, `high`."""
    when: str | None = Field(default=None, exclude_if=operator.not_)
    """A condition on other parameters. In a design that violates it, this parameter is inactive and is not varied."""
    baseline: ParameterValue | None = None
    """The parameter's value in the reference design."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        kind_count = sum(kind is not None for kind in (self.real, self.integer, self.choice))
        if kind_count != 1:
            raise ValueError("needs one of real = [low, high], integer = [low, high] and choice = [a, b, …]")
        if self.choice:
            self._check_options(self.choice)
        if self.step and self.log:
            raise ValueError(f"step ({self.step:g}) cannot be combined with log; list the values under choice instead")
        if self.step and self.integer and not self.step.is_integer():
            raise ValueError(f"step ({self.step:g}) must be an integer, or the bounds must be under real")
        parameter = self.create_parameter("the parameter")
        if self.baseline is not None:
            self.parse_bounded_value(parameter, self.baseline, "the baseline")
        return self

    def _check_options(self, options: tuple[ParameterValue, ...]) -> None:
        if len(set(map(str, options))) < len(options):
            raise ValueError(f"choice has a duplicate option: {list(options)}")
        # Python could not tell `true` from an option 1.
        if not self.is_boolean and any(isinstance(option, bool) for option in options):
            raise ValueError(f"choice mixes true or false with other options in {list(options)}; use [true, false]")
        if self.log or self.step:
            raise ValueError(f"{'log' if self.log else 'step'} is only for a real or an integer parameter")

    @property
    def is_boolean(self) -> bool:
        """Whether the options are `true` and `false`."""
        return self.choice is not None and all(isinstance(option, bool) for option in self.choice)

    def create_parameter(self, name: str) -> Parameter:
        """Return the parameter `name` with these bounds or options."""
        if self.real:
            return Stepped(name, *self.real, self.step) if self.step else Real(name, *self.real, self.log)
        if self.integer and self.step:
            return Stepped(name, *self.integer, int(self.step))
        if self.integer:
            return LogInteger(name, *self.integer) if self.log else Integer(name, *self.integer)
        return Choice(name, self.choice or ())

    @staticmethod
    def parse_bounded_value(parameter: Parameter, raw_value: Any, label: str) -> ParameterValue:
        """Return `raw_value` in the type of `parameter`. It may lie between two steps of a stepped parameter.

        Raises:
            UserError: It has another type or is out of bounds. The message calls it `label`.
        """
        value = parse_value(parameter, raw_value, label)
        if not parameter.spans_value(value):
            raise UserError(f"{label}, {value}, lies outside the bounds {parameter}")
        return value


class DerivedSettings(Settings):
    """A number that is computed from the parameters. A plain string instead of this table is its `formula`."""

    formula: str
    """A formula of the parameters and of other derived values."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, raw_value: Any) -> Any:
        return {"formula": raw_value} if isinstance(raw_value, str) else raw_value
