"""Building a campaign's search space from its `[parameters]` and `[constraints]` tables.

An entry of `[parameters]` is an override of a parameter that the evaluator declares: one value fixes the parameter, and
`[low, high]` or a list of options gives it new bounds. The key `NAME` also applies to the group `NAME_1`, `NAME_2`, ….
An optional parameter is one that the evaluator fixes at a default value unless it has an override.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import model_validator

from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.core.settings import Settings, check_names, format_unknown_name
from sciglass_opt.evaluation import Choice, Evaluator, Integer, Parameter, ParameterValue, Real, Stepped
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.design_parsing import takes_integers

from .search_space import SearchSpace


class MetricLimits(Settings):
    """An entry of `[constraints]`: the range of values that a metric may have."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("at least one of min and max is required")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min}) must not exceed max ({self.max})")
        return self


def build_search_space(
    evaluator: Evaluator, overrides: Mapping[str, Any], limits_by_metric: Mapping[str, MetricLimits]
) -> SearchSpace:
    """Return the search space of a campaign.

    Args:
        evaluator: The evaluator that declares the parameters and the metrics.
        overrides: The `[parameters]` table, with lower-case keys.
        limits_by_metric: The `[constraints]` table, with lower-case keys.

    Raises:
        ValueError: An entry is invalid. The message starts with its key.
    """
    declared_parameters = list(evaluator.parameters())
    optional_defaults = evaluator.held_parameters()
    all_names = [parameter.name for parameter in (*declared_parameters, *optional_defaults)]
    overrides_by_name = _match_overrides(overrides, all_names)
    if any(parameter.name in overrides_by_name for parameter in optional_defaults):
        # Designs then contain all optional parameters, so that none of them depends on the evaluator's defaults.
        declared_parameters += optional_defaults

    searched_parameters: list[Parameter] = []
    fixed_values: dict[str, ParameterValue] = {}
    for parameter in declared_parameters:
        override = overrides_by_name.get(parameter.name, optional_defaults.get(parameter))
        parameter_or_value = parameter if override is None else _apply_override(parameter, override)
        if isinstance(parameter_or_value, Parameter):
            searched_parameters.append(parameter_or_value)
        else:
            fixed_values[parameter.name] = parameter_or_value
    if not searched_parameters:
        raise ValueError("parameters: all are fixed, so there is nothing to search")
    if overrides:
        _check_bounds_are_accepted(evaluator, searched_parameters, fixed_values)
    return SearchSpace(
        evaluator=evaluator,
        parameter_names=[parameter.name for parameter in declared_parameters],
        parameters=searched_parameters,
        fixed=fixed_values,
        optional_defaults={parameter.name: value for parameter, value in optional_defaults.items()},
        constraints=_build_constraints(evaluator, limits_by_metric),
    )


def _match_overrides(overrides: Mapping[str, Any], parameter_names: Sequence[str]) -> dict[str, Any]:
    """Return the override of each parameter that has one. A parameter's own key takes precedence over its group's."""
    valid_keys = set()
    overrides_by_name = {}
    for name in parameter_names:
        group_key = re.sub(r"_\d+$", "", name.lower())
        for key in (group_key, name.lower()):
            valid_keys.add(key)
            if key in overrides:
                overrides_by_name[name] = overrides[key]
    with prefix_errors("parameters"):
        check_names("parameter", overrides, valid_keys)
    return overrides_by_name


def _apply_override(parameter: Parameter, override: Any) -> Parameter | ParameterValue:
    """Return `parameter` with the bounds in `override`, or its fixed value if those allow only one value."""
    values = list(override) if isinstance(override, list | tuple) else [override]
    try:
        if isinstance(parameter, Choice):
            return _restrict_options(parameter, values)
        return _replace_bounds(parameter, values)
    except ValueError as error:
        raise ValueError(f"parameters.{parameter.name}: {error}, not {override!r}") from None


def _restrict_options(parameter: Choice, values: Sequence[Any]) -> Choice | ParameterValue:
    if not values or not all(parameter.allows_value(value) for value in values):
        raise ValueError(f"should be one or several of {parameter}")
    options = tuple(option for option in parameter.options if option in values)
    return replace(parameter, options=options) if len(options) > 1 else options[0]


def _replace_bounds(parameter: Real | Integer | Stepped, values: Sequence[Any]) -> Parameter | ParameterValue:
    are_finite_numbers = all(type(value) in (int, float) and math.isfinite(value) for value in values)
    if not are_finite_numbers or len(values) not in (1, 2) or values[0] > values[-1]:
        raise ValueError("should be a number or [low, high]")
    number_type = int if takes_integers(parameter) else float
    if any(number_type(value) != value for value in values):
        raise ValueError("takes only integers")
    low, high = number_type(values[0]), number_type(values[-1])
    if low == high:
        return low
    if isinstance(parameter, Stepped) and not (parameter.is_on_grid(low) and parameter.is_on_grid(high)):
        raise ValueError(f"the bounds should be an integer number of steps of {parameter.step} from {parameter.low}")
    return replace(parameter, low=low, high=high)  # type: ignore[arg-type]


def _check_bounds_are_accepted(
    evaluator: Evaluator, parameters: Sequence[Parameter], fixed_values: Mapping[str, ParameterValue]
) -> None:
    """Raise `ValueError` if the evaluator's check raises with all `parameters` at their lower or upper bounds."""
    extreme_designs = []
    for unit_value in (0.0, 1.0):
        searched_values = {parameter.name: parameter.from_unit(unit_value) for parameter in parameters}
        extreme_designs.append({**searched_values, **fixed_values})
    try:
        evaluator.check(extreme_designs)
    except UserError as error:
        raise ValueError(f"parameters: the evaluator does not accept these bounds; {error}") from None


def _build_constraints(evaluator: Evaluator, limits_by_metric: Mapping[str, MetricLimits]) -> list[Constraint]:
    metrics_by_key = {metric.name.lower(): metric for metric in evaluator.metrics()}
    constraints = []
    for key, limits in limits_by_metric.items():
        if key not in metrics_by_key:
            raise ValueError(f"constraints: {format_unknown_name('metric', key, metrics_by_key)}")
        metric = metrics_by_key[key]
        for bound_type, bound in limits.model_dump(exclude_none=True).items():
            if metric.log and bound <= 0:
                raise ValueError(
                    f"constraints.{key}.{bound_type}: should be greater than 0 for a metric on a log scale, not {bound}"
                )
            constraints.append(Constraint(metric, bound_type, bound))  # type: ignore[arg-type]
    return constraints
