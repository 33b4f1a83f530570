"""Rejection of a problem that no optimiser can search, before a campaign uses any of its budget.

A design is valid if it passes the problem's check. The check also gives a margin, which is negative for an invalid
design and grows towards the valid ones. A search needs valid designs to exist, and to have a volume in the real
parameters, which an equality such as `a + b == 1` does not leave.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Design, Real, Verdict
from sciglass_opt.evaluation.trials import Trial

from .base import Problem, get_finite_margin
from .small_region import sample_valid_designs
from .sobol import draw_sobol_designs

# One valid design among this many Sobol designs is sufficient evidence of a volume.
_INITIAL_DRAW_COUNT = 4096
# In units of each real parameter's range.
_MIN_THICKNESS = 1e-4
_PERTURBATIONS_PER_DESIGN = 8
_MIN_VALID_FRACTION = 0.25
_EQUALITY_REMEDY = (
    "An equality on real parameters cannot be searched: leave one of its reals out of the search and compute it from "
    "the others. For a + b + c == 1, vary a and b, require a + b <= 1, and use c = 1 - a - b"
)


def check_searchable(problem: Problem, trials: Sequence[Trial]) -> None:
    """Check that the designs which pass the check and the constraints can be searched.

    Args:
        problem: The problem to check.
        trials: The trials of the campaign's earlier runs.

    Raises:
        UserError: No valid design is found, the valid designs have no volume in the real parameters, or a constraint
            allows a measured metric only one value.
    """
    _check_constraint_ranges(problem, trials)
    # A region's box is clipped to the bounds, where an equality can hold by coincidence.
    problem = replace(problem, region=None)
    sobol_results = (check_result for _, check_result in draw_sobol_designs(problem))
    failed_checks = []
    for check_result in islice(sobol_results, _INITIAL_DRAW_COUNT):
        if check_result.valid:
            return
        failed_checks.append(check_result)

    valid_designs = next(sample_valid_designs(problem, ()), None)
    if valid_designs:
        _check_thickness(problem, valid_designs)
    elif not any(check_result.valid for check_result in sobol_results):
        raise UserError(
            f"the search finds no valid design; the nearest one is invalid: {_get_nearest_reason(failed_checks)}. "
            f"Relax that condition, or narrow the bounds to the valid designs. {_EQUALITY_REMEDY}"
        )


def _check_constraint_ranges(problem: Problem, trials: Sequence[Trial]) -> None:
    """Raise a `UserError` for `min = max` on a measured metric, unless an earlier run has measured that value."""
    searched_trials = [trial for trial in trials if trial.state == "measured" and trial.origin != "reference"]
    for constraint in problem.simulated_constraints:
        name, bound = constraint.metric.name, constraint.bound
        is_equality = constraint.side == "min" and replace(constraint, side="max") in problem.constraints
        if is_equality and all(trial.metrics[name].value != bound for trial in searched_trials):
            raise UserError(
                f"constraints.{name}: min and max are both {bound:g}, and a search cannot reach one exact value of a "
                "measured metric. Set min below max by the tolerance that you accept, or by ±0.5 around a count"
            )


def _check_thickness(problem: Problem, valid_designs: Sequence[Design]) -> None:
    """Raise a `UserError` if small changes of the real parameters usually make `valid_designs` invalid."""
    points = np.repeat([problem.to_unit_point(design) for design in valid_designs], _PERTURBATIONS_PER_DESIGN, axis=0)
    is_real = np.array([isinstance(parameter, Real) for parameter in problem.parameters])
    points += is_real * np.random.default_rng(problem.seed).normal(0, _MIN_THICKNESS, points.shape)
    # The points are reflected at the bounds, since clipping would keep an equality such as a * b == 0 satisfied.
    points = 1 - np.abs(1 - np.abs(points))
    check_results = problem.check([problem.from_unit_point(point) for point in points.tolist()])
    failed_checks = [check_result for check_result in check_results if not check_result.valid]
    if len(failed_checks) > (1 - _MIN_VALID_FRACTION) * len(check_results):
        raise UserError(
            f"the valid designs have no volume to search: a change of {_MIN_THICKNESS:.2%} of the real parameters' "
            f"ranges makes one invalid ({_get_nearest_reason(failed_checks)}). {_EQUALITY_REMEDY}. "
            "If the valid range of a parameter is that narrow, set its bounds to that range"
        )


def _get_nearest_reason(failed_checks: Sequence[Verdict]) -> str:
    """Return the reason of the failed check with the largest margin."""
    nearest = max(failed_checks, key=lambda check_result: get_finite_margin(check_result.margin))
    return nearest.reason or "it fails the check"
