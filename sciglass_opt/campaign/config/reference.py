"""The reference design: the evaluator's existing design, which a campaign measures first and tries to improve on."""

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Design
from sciglass_opt.evaluation.trials import Trial

from .search_space import SearchSpace


def create_reference_trial(space: SearchSpace) -> Trial | None:
    """Return trial 0, which measures the reference design of the evaluator of `space`, or None if it has none.

    The design may lie outside the campaign's bounds if it lies within the evaluator's own bounds. It is then still
    measured for comparison.

    Raises:
        UserError: The design has other parameters than `space`, lies outside both sets of bounds, or is invalid.
    """
    declared_design = space.evaluator.reference_design()
    if declared_design is None:
        return None
    design = space.add_optional_defaults(declared_design)
    unmatched_names = sorted(design.keys() ^ set(space.parameter_names))
    if unmatched_names:
        raise UserError(f"the reference design and the parameters do not both have {', '.join(unmatched_names)}")
    _check_bounds(design, space)
    [check_result] = space.evaluator.check([design])
    if not check_result.valid:
        raise UserError(f"the reference design is invalid with these settings: {check_result.reason}")
    return Trial(0, space.select_parameters(design), "reference")


def _check_bounds(design: Design, space: SearchSpace) -> None:
    """Raise `UserError` for a value that neither the evaluator's bounds nor the campaign's `[parameters]` allow."""
    searched_by_name = {parameter.name: parameter for parameter in space.parameters}
    for declared in space.evaluator.parameters():
        value = design[declared.name]
        searched = searched_by_name.get(declared.name, declared)
        if not (declared.spans_value(value) or searched.spans_value(value) or space.fixed.get(declared.name) == value):
            raise UserError(f"the reference design has {declared.name} = {value}, outside {declared}")
