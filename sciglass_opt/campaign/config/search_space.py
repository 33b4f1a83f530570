"""The search space: the set of designs that a campaign may propose.

A design maps parameter names to values. The evaluator declares the parameters, and checks whether a design is valid.
An optional parameter is one that the evaluator fixes at a default value unless the campaign configures it. An exact
constraint limits a metric that needs no simulation, such as a mass, so it can be applied together with the check.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sciglass_opt.evaluation import Design, DesignColumns, Evaluator, FloatArray, Parameter, ParameterValue, Verdict
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.evaluator import normalize_design
from sciglass_opt.evaluation.parameters import convert_to_designs


@dataclass(frozen=True)
class SearchSpace:
    """An evaluator's parameters and check, after a campaign's `[parameters]` and `[constraints]` are applied.

    Attributes:
        evaluator: The campaign's evaluator.
        parameter_names: The keys of every design of the campaign, both searched and fixed.
        parameters: The searched parameters, with the campaign's bounds.
        fixed: The value of each parameter in `parameter_names` that is not searched.
        optional_defaults: The default value of each optional parameter.
        constraints: The campaign's limits on metrics.
    """

    evaluator: Evaluator
    parameter_names: list[str]
    parameters: list[Parameter]
    fixed: dict[str, ParameterValue]
    optional_defaults: dict[str, ParameterValue]
    constraints: list[Constraint]

    @property
    def exact_constraints(self) -> list[Constraint]:
        """The constraints that need no simulation."""
        return [constraint for constraint in self.constraints if constraint.metric.exact]

    def add_optional_defaults(self, design: Design) -> dict[str, ParameterValue]:
        """Return `design` with the default of each optional parameter in `parameter_names` that it omits."""
        defaults = {name: value for name, value in self.optional_defaults.items() if name in self.parameter_names}
        return {**defaults, **design}

    def select_parameters(self, design: Design) -> dict[str, ParameterValue]:
        """Return the values of `design` for `parameter_names`, in that order, with the inactive ones normalised."""
        design = normalize_design(self.evaluator, design)
        return {name: design[name] for name in self.parameter_names}

    def find_bound_violation(self, design: Design) -> str:
        """Return a phrase such as "has x = 2, outside 0 to 1" if `design` violates a bound or a fixed value, or "".

        An inactive parameter violates neither.
        """
        inactive_values = self.evaluator.find_inactive_values(design)
        for parameter in self.parameters:
            value = design[parameter.name]
            if not parameter.allows_value(value) and parameter.name not in inactive_values:
                return f"has {parameter.name} = {value}, outside {parameter}"
        for name, expected_value in (self.optional_defaults | self.fixed).items():
            is_searched = name in self.parameter_names and name not in self.fixed
            value = design.get(name, expected_value)
            if not is_searched and value != expected_value and name not in inactive_values:
                return f"has {name} = {value}, but that is fixed at {expected_value}"
        return ""

    def find_violation(self, design: Design) -> str:
        """Return a phrase if the valid `design` violates a bound, a fixed value or an exact constraint, or ""."""
        bound_violation = self.find_bound_violation(design)
        if bound_violation:
            return bound_violation
        constraint_violations = self._find_constraint_violations([design])
        return constraint_violations[0].reason if constraint_violations else ""

    def check(self, designs: Sequence[Design]) -> Sequence[Verdict]:
        """Return the result of the evaluator's check and of the exact constraints for each of `designs`."""
        check_results = list(self.evaluator.check(designs))
        valid_indices = [index for index, check_result in enumerate(check_results) if check_result.valid]
        valid_designs = [designs[index] for index in valid_indices]
        for position, violation in self._find_constraint_violations(valid_designs).items():
            check_results[valid_indices[position]] = violation
        return check_results

    def compute_log_density(self, designs: DesignColumns) -> FloatArray:
        """Return the evaluator's `log_p` of each of `designs`, or minus infinity if it violates an exact constraint.

        The feasible region is estimated by sampling this unnormalised log density.
        """
        log_densities = np.array(self.evaluator.log_p(designs), dtype=float)
        if self.exact_constraints:
            valid_indices = np.flatnonzero(np.isfinite(log_densities))
            valid_designs = convert_to_designs({name: column[valid_indices] for name, column in designs.items()})
            valid_designs = [normalize_design(self.evaluator, design) for design in valid_designs]
            violating_positions = list(self._find_constraint_violations(valid_designs))
            log_densities[valid_indices[violating_positions]] = -np.inf
        return log_densities

    def _find_constraint_violations(self, designs: Sequence[Design]) -> dict[int, Verdict]:
        """Return a failed check for each design that violates an exact constraint, by its index in `designs`."""
        if not (designs and self.exact_constraints):
            return {}
        exact_metrics = self.evaluator.exact_metrics(designs)
        violations = {}
        for constraint in self.exact_constraints:
            values = np.asarray(exact_metrics[constraint.metric.name]).tolist()
            for index, value in enumerate(values):
                excess = constraint.compute_excess(value)
                if excess:
                    violations[index] = Verdict(-excess, f"breaks {constraint}, with {value:.6g}")
        return violations
