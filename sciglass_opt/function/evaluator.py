"""The `function` evaluator, which measures a design by calling the user's Python function with its parameters."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self, override

from pydantic import Field, model_validator

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import lowercase_keys
from sciglass_opt.declarative.evaluator import DeclarativeEvaluator
from sciglass_opt.declarative.return_values import convert_to_array, convert_to_measurement
from sciglass_opt.declarative.user_function import FunctionSetting, UserFunction
from sciglass_opt.evaluation import Design, Measurement, Task, Verdict
from sciglass_opt.evaluation.design_parsing import parse_value
from sciglass_opt.evaluation.propagation import CompositeMetric
from sciglass_opt.execution.source_files import SOURCE_KEY_PREFIX, SourceFile

_CACHE_VERSION = 1
"""Increment it when `_call_function` gives another result for the same return value."""


class Function(DeclarativeEvaluator):
    """Your own function, which takes the parameters as keyword arguments and returns the metrics."""

    name: str = "function"
    """The evaluator's entry point."""
    function: FunctionSetting
    """The function: `FILE.py:NAME` or `MODULE:NAME`, or in Python the function itself."""
    deterministic: bool = Field(default=False, exclude=True)
    """Whether equal arguments always give equal results. Verification then makes no extra calls to detect noise."""

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        if "seed" in (*self.vary, *self.derive):
            table_name = "vary" if "seed" in self.vary else "derive"
            raise ValueError(f"{table_name}.seed: that name is reserved for the function's random seed")
        names_without_baseline = [name for name, settings in self.vary.items() if settings.baseline is None]
        if 0 < len(names_without_baseline) < len(self.vary):
            raise ValueError(f"vary.{names_without_baseline[0]}: needs a baseline, since other parameters have one")
        return self

    @cached_property
    def _function(self) -> UserFunction:
        function = UserFunction.from_setting(self.function, self.folder)
        accepted_names = function.match_arguments([*self.vary, *self.derive, "seed"])
        used_names = self.list_parameters_read_by(accepted_names)
        unused_names = [name for name in self.vary if name not in used_names]
        if unused_names:
            raise UserError(f"{function.label} has no argument for {', '.join(unused_names)}")
        self.check_derived_values_are_used(accepted_names, f"add it as an argument of {function.label}")
        return function

    @override
    def tasks(self, design: Design, seed: int) -> list[Task]:
        arguments = {**self._formula_graph.compute_values(self.derive, design), "seed": seed}
        metric_names = [name for name, settings in self.measure.items() if not settings.formula]
        identity = {"version": _CACHE_VERSION, "values": arguments, "metrics": metric_names, **self.prepare()}
        composites = self._list_composite_metrics(design)
        if composites:
            identity["formulas"] = {name: settings.formula for name, settings in self.measure.items()}
        call = partial(_call_function, self._function, arguments, metric_names, composites, self._dependency_files)
        return [Task("function", call, identity=identity, runs_user_code=True)]

    @override
    def reduce(self, results: Sequence[Any]) -> dict[str, Measurement]:
        return dict(results[0])

    @override
    def prepare(self) -> dict[str, str]:
        return super().prepare() | {f"{SOURCE_KEY_PREFIX}the function": self._function.digest}

    @override
    def reference_design(self) -> Design | None:
        design = {}
        for parameter in self.parameters():
            baseline = self.vary[parameter.name].baseline
            if baseline is None:
                return None
            design[parameter.name] = parse_value(parameter, baseline, parameter.name)
        return design

    @override
    def can_replicate(self) -> bool:
        return not self.deterministic or self.declares_seed()

    @override
    def declares_seed(self) -> bool:
        return any(name.lower() == "seed" for name, _ in self._function.arguments)


def _call_function(
    function: UserFunction,
    arguments: Mapping[str, Any],
    metric_names: Sequence[str],
    composites: Sequence[CompositeMetric],
    dependency_files: Sequence[SourceFile],
) -> dict[str, Measurement] | Verdict:
    """Return the metrics, or the `Verdict` with which the function declares the design invalid.

    `composites` are computed here, because their errors need the values of single events, which are not stored.
    """
    return_value = function(arguments)
    for file in dependency_files:
        file.check_unchanged()
    if isinstance(return_value, Verdict) and not return_value.valid:
        return return_value

    is_table = _is_metric_table(return_value, metric_names)
    if not is_table and len(metric_names) > 1:
        raise UserError(f"{function.label} should return a dict with {', '.join(metric_names)}")
    table = lowercase_keys(return_value) if is_table else {metric_names[0]: return_value}
    metrics = {}
    event_values = {}
    for name in metric_names:
        if name not in table:
            raise UserError(f"{function.label} returned no {name}, but {', '.join(table) or 'an empty dict'}")
        label = f"for {name}, {function.label}" if is_table else function.label
        metrics[name] = convert_to_measurement(table[name], label)
        is_unweighted_mean = metrics[name].sample is not None and not isinstance(table[name], Mapping)
        if composites and is_unweighted_mean:
            event_values[name] = convert_to_array(table[name], label)
    return metrics | {item.metric.name: item.propagate_errors(metrics, event_values) for item in composites}


def _is_metric_table(return_value: Any, metric_names: Sequence[str]) -> bool:
    """Return whether `return_value` is a dict by metric name, and not the `value` and `error` of a single metric."""
    if not isinstance(return_value, Mapping):
        return False
    return return_value.keys() != {"value", "error"} or "value" in metric_names
