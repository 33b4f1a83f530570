"""Validation of all formulas of an `[evaluator]` table, which needs no file and runs none of the user's code.

Each kind of formula may read the variables of the kinds before it:

1. A parameter's `when` reads other parameters.
2. A derived value also reads other derived values.
3. A condition in `require` also reads the exact metrics, whose formulas need no measured metric.
4. A metric's formula reads any other metric.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from sciglass_opt.core.errors import UserError, prefix_errors

from .conditions import ParameterConditions
from .formula_graph import FormulaGraph
from .formulas import Formula
from .parameters import DerivedSettings, ParameterSettings


def build_formula_graph(
    parameter_names: Collection[str], derived: Mapping[str, DerivedSettings], metric_formulas: Mapping[str, str | None]
) -> FormulaGraph:
    """Return the graph of the formulas in `derived` and `metric_formulas`.

    Its inputs are `parameter_names` and the measured metrics, which have None in `metric_formulas`.
    """
    formulas = {name: Formula(settings.formula) for name, settings in derived.items()}
    formulas |= {name: Formula(text) for name, text in metric_formulas.items() if text}
    measured_names = [name for name, text in metric_formulas.items() if not text]
    return FormulaGraph(formulas, [*parameter_names, *measured_names])


def check_formulas(
    parameters: Mapping[str, ParameterSettings],
    derived: Mapping[str, DerivedSettings],
    metric_formulas: Mapping[str, str | None],
    requirements: Sequence[str],
) -> None:
    """Check the syntax and the dependencies of each formula, and evaluate it once to find type errors.

    Args:
        parameters: The `vary` table.
        derived: The `derive` table.
        metric_formulas: The formula of each metric, or None for a measured one.
        requirements: The conditions in `require`.

    Raises:
        UserError: A formula is invalid, or a name has two meanings. The message starts with the key of the setting.
    """
    _check_unique_names({"vary": parameters, "derive": derived, "measure": metric_formulas})
    conditions = {name: settings.when for name, settings in parameters.items() if settings.when}
    condition_formulas = [(f"vary.{name}.when", Formula(text)) for name, text in conditions.items()]
    derived_formulas = [(f"derive.{name}.formula", Formula(settings.formula)) for name, settings in derived.items()]
    required_formulas = [("require", Formula(text)) for text in requirements]
    keyed_formulas = [*condition_formulas, *derived_formulas, *required_formulas]
    keyed_formulas += [(f"measure.{name}.formula", Formula(text)) for name, text in metric_formulas.items() if text]

    options = [option for settings in parameters.values() for option in settings.choice or ()]
    string_options = {option for option in options if isinstance(option, str)}
    boolean_names = [name for name, settings in parameters.items() if settings.is_boolean]
    variable_names = [*parameters, *derived, *metric_formulas]
    for key, formula in keyed_formulas:
        with prefix_errors(key):
            is_condition = not key.endswith(".formula")
            formula.check_syntax(variable_names, string_options, is_condition=is_condition, boolean_names=boolean_names)

    _reject_names(condition_formulas, [*derived, *metric_formulas], "when may read only other parameters")
    _reject_names(derived_formulas, metric_formulas, "a derived value may read only parameters and derived values")
    with prefix_errors("vary"):
        ParameterConditions(conditions)
    with prefix_errors("derive"):
        build_formula_graph(parameters, derived, {})
    with prefix_errors("measure"):
        graph = build_formula_graph(parameters, derived, metric_formulas)
    inexact_names = [name for name in metric_formulas if not parameters.keys() >= set(graph.list_inputs([name]))]
    _reject_names(required_formulas, inexact_names, "it is unknown before the evaluation, so limit it in [constraints]")

    values = {name: settings.create_parameter(name).from_unit(0.5) for name, settings in parameters.items()}
    values |= dict.fromkeys([*derived, *metric_formulas], 1.0)
    for key, formula in keyed_formulas:
        with prefix_errors(key):
            formula.compute_value(values)


def _check_unique_names(names_by_table: Mapping[str, Collection[str]]) -> None:
    for first_table, second_table in combinations(names_by_table, 2):
        for name in names_by_table[second_table]:
            if name in names_by_table[first_table]:
                raise UserError(f"{second_table}.{name}: {first_table} also has the name {name}; rename one of them")


def _reject_names(keyed_formulas: Sequence[tuple[str, Formula]], names: Collection[str], explanation: str) -> None:
    """Raise `UserError` if one of `keyed_formulas`, which are pairs of a key and a formula, reads one of `names`."""
    for key, formula in keyed_formulas:
        read_names = formula.variable_names.intersection(names)
        if read_names:
            raise UserError(f"{key}: {formula.text!r} cannot read {min(read_names)}: {explanation}")
