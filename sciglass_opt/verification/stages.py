"""The course of a verification: its two stages of measurement, and the selection of its winner.

Verification measures a search's best designs (the finalists) and the reference design again, on new events. The event
factor is the number of those events as a multiple of one trial's. It is a group-sequential test:

1. The first stage measures all designs, and raises the event factor until the samples are large enough to be tested.
2. The second stage doubles the events if a finalist that has not won may still become the best winner.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sciglass_opt.evaluation import Metric
from sciglass_opt.evaluation.constraints import Constraint, compute_violation

from .conclusion import format_conclusion
from .results import Finalist, Verification, VerificationOutcome, is_seed_independent
from .sampler import compute_required_factor
from .settings import STAGE_COUNT, VerificationSettings
from .significance import Assessment, DecisionRule

type MeasureDesigns = Callable[[Sequence[Finalist], int], list[Finalist]]
"""Returns the designs with their metrics at an event factor, or without metrics and with a reason in `rejected`."""


def verify_finalists(
    reference: Finalist | None,
    finalists: Sequence[Finalist],
    objectives: Sequence[Metric],
    constraints: Sequence[Constraint],
    settings: VerificationSettings,
    measure_designs: MeasureDesigns,
    *,
    candidate_count: int = 0,
    declares_seed: bool = False,
    can_replicate: bool = True,
) -> Verification:
    """Measure the designs that are not rejected already, and return the result of their significance tests.

    Args:
        reference: The design to beat, if there is one.
        finalists: Distinct designs, in the order in which the search ranked them.
        objectives: The metrics in which a winner must gain, or lose less than the margin.
        constraints: The bounds that a winner must be shown to meet.
        settings: The `[verification]` table.
        measure_designs: Measures designs on the verification's seeds, as `FinalistSampler.measure_designs` does.
        candidate_count: The number of designs from which the finalists were selected.
        declares_seed: Whether the user's code takes a seed, so that seed-independent results mean that it ignores it.
        can_replicate: Whether a larger event factor gives more independent events. If not, there is one stage.
    """
    finalist_count = max(sum(not finalist.rejected for finalist in finalists), 1)
    rule = DecisionRule(
        objectives,
        constraints,
        settings,
        finalist_count=finalist_count,
        candidate_count=max(candidate_count, finalist_count),
        stage_count=STAGE_COUNT if can_replicate else 1,
    )
    designs_by_trial = {design.trial: design for design in (reference, *finalists) if design}
    reference_trial = reference.trial if reference else None

    def measure_trials(trial_numbers: Sequence[int], event_factor: int) -> None:
        valid_designs = [designs_by_trial[number] for number in trial_numbers if not designs_by_trial[number].rejected]
        # Without a valid finalist, a measurement of the reference would decide nothing.
        if any(design.trial != reference_trial for design in valid_designs):
            for design in measure_designs(valid_designs, event_factor):
                designs_by_trial[design.trial] = design

    tested_metrics = [*objectives, *(constraint.metric for constraint in constraints)]
    event_factor, required_factor = 0, settings.events_factor
    while required_factor > event_factor:
        event_factor = required_factor
        measure_trials(list(designs_by_trial), event_factor)
        if can_replicate:
            required_factor = compute_required_factor(list(designs_by_trial.values()), tested_metrics, event_factor)
    assessments = _assess_designs(rule, list(designs_by_trial.values()), reference_trial)

    second_stage_trials = _select_second_stage(objectives, assessments)
    if can_replicate and reference and second_stage_trials:
        measure_trials([reference.trial, *second_stage_trials], STAGE_COUNT * event_factor)
        assessments = _assess_designs(rule, list(designs_by_trial.values()), reference_trial)

    assessed_designs = [assessment.finalist for assessment in assessments]
    assessed_reference = replace(assessed_designs.pop(0), outcome=None) if reference else None
    return _build_verification(rule, assessed_reference, assessed_designs, declares_seed)


def _assess_designs(rule: DecisionRule, designs: Sequence[Finalist], reference_trial: int | None) -> list[Assessment]:
    """Test the constraints of each measured design, and compare each measured finalist with a measured reference."""
    measured_designs = [design for design in designs if design.metrics]
    reference = next((design for design in measured_designs if design.trial == reference_trial), None)
    assessments = []
    for design in designs:
        checked_design = rule.check_constraints(design, measured_designs) if design.metrics else design
        if reference and design.metrics and design is not reference:
            assessments.append(rule.assess_finalist(checked_design, reference, measured_designs))
        else:
            assessments.append(Assessment(_clear_comparison(checked_design)))
    return assessments


def _clear_comparison(design: Finalist) -> Finalist:
    """Return `design` without any result of a comparison with the reference."""
    return replace(design, better=[], worse=[], outcome="rejected" if design.rejected else None)


def _select_second_stage(objectives: Sequence[Metric], assessments: Sequence[Assessment]) -> list[int]:
    """Return the trial numbers of the winners and of the finalists that may still win, unless a winner ranks first."""
    winners = [assessment.finalist for assessment in assessments if assessment.finalist.outcome == "winner"]
    open_finalists = [assessment.finalist for assessment in assessments if assessment.needs_more_events]
    if not open_finalists:
        return []
    candidates = [*winners, *open_finalists]
    scores = _compute_scores(objectives, [assessment.finalist for assessment in assessments])
    best_candidate = max(candidates, key=lambda finalist: scores[finalist.trial])
    if best_candidate.outcome == "winner":
        return []
    return [finalist.trial for finalist in candidates]


def _compute_scores(objectives: Sequence[Metric], designs: Sequence[Finalist]) -> dict[int, float]:
    """Return a score for each measured design, by trial number. Higher is better.

    The score is the sum of the objectives, each signed by its goal and divided by its largest magnitude in `designs`.
    """
    measured_designs = [design for design in designs if design.metrics]
    scores = {design.trial: 0.0 for design in measured_designs}
    for metric in objectives:
        values = {design.trial: design.metrics[metric.name].value for design in measured_designs}
        scale = max(map(abs, values.values()), default=0) or 1
        sign = 1 if metric.goal == "maximize" else -1
        for trial_number, value in values.items():
            scores[trial_number] += sign * value / scale
    return scores


def _select_best_finalist(
    rule: DecisionRule, designs: Sequence[Finalist], finalists: Sequence[Finalist]
) -> Finalist | None:
    """Return the best winner, or otherwise the nearest of `finalists`. `designs` also includes the reference.

    A tie goes to the finalist that the search ranked first.
    """
    scores = _compute_scores(rule.objectives, designs)

    def get_rank(finalist: Finalist) -> tuple[bool, bool, bool, float]:
        is_feasible = not compute_violation(rule.constraints, finalist.metrics)
        return finalist.outcome == "winner", is_feasible, finalist.outcome == "undecided", scores[finalist.trial]

    valid_finalists = [finalist for finalist in finalists if not finalist.rejected]
    return max(valid_finalists, key=get_rank, default=None)


def _determine_outcome(
    best_finalist: Finalist | None, reference: Finalist | None, is_seed_ignored: bool
) -> VerificationOutcome:
    if best_finalist is None:
        return "no_finalist"
    if is_seed_ignored:
        return "seed_ignored"
    if reference is None:
        return "no_reference"
    if best_finalist.outcome is None or best_finalist.outcome == "rejected":
        return "reference_failed"
    return best_finalist.outcome


def _build_verification(
    rule: DecisionRule, reference: Finalist | None, finalists: list[Finalist], declares_seed: bool
) -> Verification:
    """Return the record of the assessed `reference` and `finalists`, with its outcome and its conclusion."""
    designs = [design for design in (reference, *finalists) if design]
    measurements = [measurement for design in designs for measurement in design.metrics.values()]
    has_fresh_events = not measurements or not all(map(is_seed_independent, measurements))
    best_finalist = _select_best_finalist(rule, designs, finalists)
    outcome = _determine_outcome(best_finalist, reference, is_seed_ignored=declares_seed and not has_fresh_events)
    if outcome == "seed_ignored":
        best_finalist = None
        finalists = [_clear_comparison(finalist) for finalist in finalists]
    best_trial = best_finalist.trial if best_finalist else None

    margins = {}
    # With one objective a winner must gain in it, so its margin has no effect.
    if reference and reference.metrics and len(rule.objectives) > 1:
        margins = {metric.name: rule.compute_margin(metric, reference) for metric in rule.objectives}
    has_reference_result = reference is not None and bool(reference.metrics or reference.rejected)
    verification = Verification(
        settings=rule.settings.model_dump(),
        threshold_sigmas=rule.threshold_sigmas,
        reference=reference if has_reference_result else None,
        finalists=finalists,
        winner_trial=best_trial if outcome == "winner" else None,
        best_trial=best_trial,
        conclusion="",
        outcome=outcome,
        margins=margins,
        fresh_events=has_fresh_events,
    )
    return replace(verification, conclusion=format_conclusion(verification, rule.objectives))
