"""Named formulas that may read each other's results, and their evaluation in the order of those dependencies."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from sciglass_opt.core.errors import UserError

from .formulas import Formula


class FormulaGraph:
    """A directed acyclic graph of formulas.

    Args:
        formulas: The formula of each name.
        input_names: The other variables that the formulas may read.

    Attributes:
        formulas: The formulas by name, each after all those that it reads.

    Raises:
        UserError: A formula cannot be parsed, or depends on itself.
    """

    def __init__(self, formulas: Mapping[str, Formula], input_names: Collection[str]) -> None:
        self._input_names = list(input_names)
        variable_names = {*formulas, *input_names}
        direct_dependencies = {
            name: sorted(formula.variable_names & variable_names) for name, formula in formulas.items()
        }
        try:
            sorted_names = list(TopologicalSorter(direct_dependencies).static_order())
        except CycleError as error:
            cycle = " reads ".join(reversed(error.args[1]))
            raise UserError(f"the formulas form a cycle: {cycle}. Remove one of these dependencies") from None
        self.formulas = {name: formulas[name] for name in sorted_names if name in formulas}
        self._dependencies: dict[str, list[str]] = {}
        for name in self.formulas:
            self._dependencies[name] = sorted(self.collect_dependencies(direct_dependencies[name]))

    def collect_dependencies(self, names: Iterable[str]) -> set[str]:
        """Return `names`, and all variables that their formulas read directly or through other formulas."""
        return {dependency for name in names for dependency in (name, *self._dependencies.get(name, ()))}

    def list_inputs(self, names: Iterable[str]) -> list[str]:
        """Return those of the graph's `input_names` on which `names` depend."""
        dependencies = self.collect_dependencies(names)
        return [name for name in self._input_names if name in dependencies]

    def compute_values(self, names: Iterable[str], inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Return `inputs` with the results of the formulas `names` and of those that they read, or NaN if undefined.

        Raises:
            UserError: `inputs` lacks a variable, or an operation does not accept the type of its operand.
        """
        required_names = self.collect_dependencies(names)
        values = dict(inputs)
        for name, formula in self.formulas.items():
            if name in required_names:
                values[name] = formula.compute_value(values)
        return values
