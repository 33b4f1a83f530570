"""The base class of evaluators whose parameters and metrics the user declares in the campaign file.

The `[evaluator]` table of such a file has the parameters under `vary`, values that are computed from them under
`derive`, the metrics under `measure`, and conditions for a valid design under `require`. A subclass adds the tasks that
measure a design.
"""

import keyword
import math
import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, cast, override

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.core.settings import Lowercase, ScalarOrList, Settings, UserPath, check_names, lowercase_keys
from sciglass_opt.evaluation import Design, Evaluator, FloatArray, Metric, Parameter, ParameterValue, Verdict
from sciglass_opt.evaluation.design_parsing import parse_design_values
from sciglass_opt.evaluation.propagation import CompositeMetric, EventSources
from sciglass_opt.execution.source_files import SOURCE_KEY_PREFIX, SourceFile

from .conditions import ParameterConditions
from .formula_checks import build_formula_graph, check_formulas
from .formula_graph import FormulaGraph
from .formulas import Formula
from .parameters import DerivedSettings, ParameterSettings

MAX_PARAMETER_COUNT = 200
MAX_METRIC_COUNT = 50
_IDENTIFIER_PATTERN = re.compile(r"[a-z][a-z0-9_]{0,59}")


def _check_identifier_keys(raw_table: Any) -> Any:
    if not isinstance(raw_table, Mapping):
        return raw_table
    table = lowercase_keys(raw_table)
    for name in table:
        if not _IDENTIFIER_PATTERN.fullmatch(name) or keyword.iskeyword(name):
            raise ValueError(
                f"{name!r} cannot be a name: it must start with a letter, have at most 60 of a–z, 0–9 and _, "
                "and not be a Python keyword"
            )
    return table


IdentifierKeys = BeforeValidator(_check_identifier_keys)
"""Annotates a table whose keys must be usable as variables in formulas and as arguments of functions."""
_AcceptBritishSpelling = BeforeValidator(lambda goal: str(goal).replace("ise", "ize"))


class MetricSettings(Settings):
    """A metric. A plain string instead of this table is its `goal`."""

    goal: Annotated[Literal["minimize", "maximize"], _AcceptBritishSpelling, Lowercase]
    """`minimize` or `maximize`."""
    formula: str | None = None
    """A formula that computes the metric from the parameters, the derived values and other metrics."""
    corner: float | None = None
    """The worst value of interest, which is the hypervolume's reference point. Default: inferred from the results."""
    log: bool = False
    """Whether the logarithm of the metric is optimised."""
    label: str = ""
    """The axis label in the report. Default: the metric's name."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, raw_value: Any) -> Any:
        return {"goal": raw_value} if isinstance(raw_value, str) else raw_value

    @model_validator(mode="after")
    def _check_log_scale(self) -> Self:
        if self.log and self.corner is not None and self.corner <= 0:
            raise ValueError(f"with log, corner should be greater than 0, not {self.corner:g}")
        return self


class DeclarativeEvaluator(Evaluator):
    """An evaluator whose parameters, metrics and validity check come from its settings.

    Validating the settings reads no file and runs none of the user's code. Both are deferred until they are needed.
    """

    from_users_files: ClassVar[bool] = True
    vary: Annotated[Mapping[str, ParameterSettings], IdentifierKeys] = Field(
        min_length=1, max_length=MAX_PARAMETER_COUNT
    )
    derive: Annotated[Mapping[str, DerivedSettings], IdentifierKeys] = Field(
        default_factory=dict, max_length=MAX_PARAMETER_COUNT, exclude_if=operator.not_
    )
    measure: Annotated[Mapping[str, MetricSettings], IdentifierKeys] = Field(min_length=1, max_length=MAX_METRIC_COUNT)
    require: Annotated[tuple[str, ...], ScalarOrList] = Field(default=(), max_length=MAX_PARAMETER_COUNT)
    """Conditions on the parameters, such as `"layers * plate_mm <= 200"`. A design that violates one is invalid."""
    depends_on: Annotated[tuple[str, ...], ScalarOrList] = ()
    """Other files that determine the results. An edit to one of them invalidates all results."""
    folder: UserPath = Field(default=Path(), exclude=True)
    """The directory where the relative paths of `[evaluator]` start. Default: that of the campaign file."""

    @model_validator(mode="before")
    @classmethod
    def _set_base_directory(cls, raw_table: Any) -> Any:
        """Set `folder` explicitly, so that it is resolved now and survives overrides of the loaded campaign."""
        if not isinstance(raw_table, Mapping):
            return raw_table
        return {"folder": "."} | lowercase_keys(raw_table)

    @model_validator(mode="after")
    def _check_formulas(self) -> Self:
        if all(metric.formula for metric in self.measure.values()):
            raise ValueError("measure: every metric is a formula, so there is nothing to evaluate")
        metric_formulas = {name: settings.formula for name, settings in self.measure.items()}
        check_formulas(self.vary, self.derive, metric_formulas, self.require)
        return self

    @override
    def parameters(self) -> list[Parameter]:
        return [settings.create_parameter(name) for name, settings in self.vary.items()]

    @override
    def metrics(self) -> list[Metric]:
        exact_names = self._exact_metric_names
        return [
            Metric(name, settings.goal, settings.corner, settings.log, settings.label, exact=name in exact_names)
            for name, settings in self.measure.items()
        ]

    @override
    def prepare(self) -> dict[str, str]:
        numbered_files = enumerate(self._dependency_files, start=1)
        return {f"{SOURCE_KEY_PREFIX}depends_on {number}": file.digest for number, file in numbered_files}

    @override
    def usual_objectives(self) -> list[Metric]:
        return self.metrics()

    @override
    def check(self, designs: Sequence[Design]) -> list[Verdict]:
        return [self._check_design(design) for design in designs]

    @override
    def exact_metrics(self, designs: Sequence[Design]) -> dict[str, FloatArray]:
        names = self._exact_metric_names
        rows = [self._formula_graph.compute_values(names, design) for design in designs]
        return {name: np.array([row[name] for row in rows]) for name in names}

    @override
    def find_inactive_values(self, design: Design) -> Design:
        """Return the inactive parameters with their reference values, or else their lower bounds or first options."""
        return {name: self._inactive_values[name] for name in self._conditions.list_inactive_names(design)}

    def list_parameters_read_by(self, derived_names: Iterable[str]) -> list[str]:
        """Return the parameters on which the values `derived_names` of the `derive` table depend."""
        return self._formula_graph.list_inputs(derived_names)

    def check_derived_values_are_used(self, consumed_names: Collection[str], remedy: str) -> None:
        """Raise `UserError` with `remedy` if a derived value is neither in `consumed_names` nor read by a formula."""
        formulas = [*self._formula_graph.formulas.values(), *map(Formula, self.require)]
        for name in self.derive:
            if name not in consumed_names and not any(name in formula.variable_names for formula in formulas):
                raise UserError(f"derive.{name}: nothing uses this value; {remedy}, or read it in a formula")

    def resolve_path(self, name: str) -> Path:
        """Return the path of the file `name` in a setting. A relative one starts at `folder`."""
        return self.folder / Path(name).expanduser()

    def parse_design(self, raw_table: Any, source_label: str) -> dict[str, ParameterValue]:
        """Return the design in the user's `raw_table`. An omitted parameter has its value in the reference design.

        Raises:
            UserError: A name is unknown, or a value is missing or has the wrong type. The message starts with
                `source_label`.
        """
        if not isinstance(raw_table, Mapping):
            raise UserError(f"{source_label} should be a table of parameters and their values")
        table = lowercase_keys(raw_table)
        with prefix_errors(source_label):
            check_names("parameter", table, self.vary)
        table = {**(self.reference_design() or {}), **table}
        raw_values = {parameter: table.get(parameter.name, "") for parameter in self.parameters()}
        return parse_design_values(raw_values, {}, self.find_inactive_values, source_label)

    @cached_property
    def _dependency_files(self) -> list[SourceFile]:
        return [SourceFile.from_path(self.resolve_path(name)) for name in self.depends_on]

    @cached_property
    def _conditions(self) -> ParameterConditions:
        return ParameterConditions({name: settings.when for name, settings in self.vary.items() if settings.when})

    @cached_property
    def _inactive_values(self) -> Design:
        return self.reference_design() or {parameter.name: parameter.from_unit(0) for parameter in self.parameters()}

    @cached_property
    def _formula_graph(self) -> FormulaGraph:
        """The formulas of the derived values and of the metrics. Its inputs are the parameters and other metrics."""
        metric_formulas = {name: settings.formula for name, settings in self.measure.items()}
        return build_formula_graph(self.vary, self.derive, metric_formulas)

    @cached_property
    def _exact_metric_names(self) -> list[str]:
        """The metrics whose formulas read no measured metric."""
        return [name for name in self.measure if not self._list_measured_inputs(name)]

    def _list_measured_inputs(self, metric_name: str) -> list[str]:
        return [name for name in self._formula_graph.list_inputs([metric_name]) if name in self.measure]

    def _get_event_sources(self, metric_name: str) -> EventSources:  # noqa: ARG002
        """Return the events of the measured metric `metric_name`. By default it may be correlated with any other."""
        return None

    @override
    def _list_composite_metrics(self, design: Design) -> list[CompositeMetric]:
        composites = []
        for metric in self.metrics():
            if self.measure[metric.name].formula and not metric.exact:
                sources = {name: self._get_event_sources(name) for name in self._list_measured_inputs(metric.name)}
                compute_value = partial(_compute_composite_value, self._formula_graph, metric.name, dict(design))
                composites.append(CompositeMetric(metric, compute_value, sources))
        return composites

    def _check_design(self, design: Design) -> Verdict:
        """A design is valid if it satisfies `require`, and each formula gives a value that an optimiser can use."""
        if design.keys() != self.vary.keys():
            raise UserError(f"a design should have {', '.join(self.vary)}, not {', '.join(design)}")
        graph = self._formula_graph
        margins = {}
        for condition in map(Formula, self.require):
            margins[condition.text] = condition.compute_margin(graph.compute_values(condition.variable_names, design))
        violated_conditions = [condition for condition, margin in margins.items() if margin < 0]
        if violated_conditions:
            return Verdict(sum(margins.values()), f"breaks {' and '.join(violated_conditions)}")
        names = [*self.derive, *self._exact_metric_names]
        values = graph.compute_values(names, design)
        for name in names:
            lower_bound = 0 if name in self.measure and self.measure[name].log else -math.inf
            if not lower_bound < values[name] < math.inf:
                return Verdict(-1, f"gives {name} = {values[name]}")
        return Verdict(0)

    @override
    def _copy_for_reduce(self) -> Self:
        """Return a copy without the cached properties, which hold the contents of files and can be large."""
        return cast("Self", self.model_construct(**dict(self)))


def _compute_composite_value(graph: FormulaGraph, name: str, design: Design, inputs: Mapping[str, float]) -> float:
    return float(graph.compute_values([name], {**design, **inputs})[name])
