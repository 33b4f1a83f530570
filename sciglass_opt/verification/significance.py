"""The significance tests that a finalist, one of a search's best designs, must pass to beat the reference design.

A winner is better than the reference in at least one objective, is worse by less than a margin in every objective, and
meets every constraint. Each claim is a one-sided test on losses: metrics transformed so that smaller is better.

A test's risk is its probability of accepting a false claim. `TOTAL_RISK` is divided equally among the finalists and the
stages of measurement (a Bonferroni correction). All claims about one finalist must hold, so each of them may use that
finalist's entire risk (an intersection-union test). The gain may be in any noisy objective, so its risk is divided
again among those objectives.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from sciglass_opt.evaluation import Measurement, Metric
from sciglass_opt.evaluation.constraints import Constraint

from .estimates import estimate_losses
from .results import Finalist, FinalistOutcome, is_seed_independent
from .settings import VerificationSettings

TOTAL_RISK = 0.04
"""The documented limit is 5%. The remainder allows for noise that the confidence bounds describe only approximately."""
_CONTINUATION_SIGMAS = 1.5
"""The gain, in standard errors, above which a finalist that has not won is measured on more events."""


@dataclass(frozen=True)
class Assessment:
    """The result of one design's tests in one stage.

    Attributes:
        finalist: The design, with its gains and its outcome.
        needs_more_events: Whether the design has not won, but may win with more events.
    """

    finalist: Finalist
    needs_more_events: bool = False


@dataclass(frozen=True)
class _ObjectiveTest:
    """The comparison of a finalist with the reference in one objective.

    Attributes:
        gain: The finalist's value minus the reference's or, on a log scale, their ratio.
        is_noisy: Whether `gain` has a statistical error.
        is_better: Whether the finalist is significantly better.
        is_better_by_margin: Whether it is significantly better by more than the margin.
        may_be_better: Whether it is better by more than `_CONTINUATION_SIGMAS` standard errors.
        is_worse: Whether it is significantly worse.
        is_worse_by_margin: Whether it is significantly worse by more than the margin.
        is_within_margin: Whether a loss beyond the margin is excluded.
    """

    gain: Measurement
    is_noisy: bool
    is_better: bool
    is_better_by_margin: bool
    may_be_better: bool
    is_worse: bool
    is_worse_by_margin: bool
    is_within_margin: bool


@dataclass(frozen=True)
class DecisionRule:
    """The tests of one verification.

    Attributes:
        objectives: The metrics in which a winner must gain, or lose less than the margin.
        constraints: The bounds that a winner must be shown to meet.
        settings: The `[verification]` table, which has the margins.
        finalist_count: The number of finalists that are tested.
        candidate_count: The number of designs from which the finalists were selected.
        stage_count: The maximum number of times that a finalist is tested.
    """

    objectives: Sequence[Metric]
    constraints: Sequence[Constraint]
    settings: VerificationSettings
    finalist_count: int
    candidate_count: int
    stage_count: int

    @property
    def threshold_sigmas(self) -> float:
        """The number of standard errors at which a gain is significant, if the errors are known exactly."""
        test_count = self.stage_count * self.finalist_count * self._noisy_objective_count
        return NormalDist().inv_cdf(1 - TOTAL_RISK / test_count)

    @property
    def _noisy_objective_count(self) -> int:
        return max(sum(not metric.exact for metric in self.objectives), 1)

    def compute_margin(self, metric: Metric, reference: Finalist) -> float:
        """Return the largest loss against `reference` that a winner may have in `metric`, in the units of `metric`."""
        relative_margin = self.settings.margin * abs(reference.metrics[metric.name].value)
        return self.settings.margins.get(metric.name.lower(), relative_margin)

    def check_constraints(self, design: Finalist, designs: Sequence[Finalist]) -> Finalist:
        """Return `design`, one of the measured `designs`, with the constraints that it violates or may violate."""
        violated_constraints, undecided_constraints = [], []
        for constraint in self.constraints:
            bounds = self._compute_confidence_bounds(constraint.metric, design, designs)
            violations = [bool(constraint.compute_excess(bound)) for bound in bounds]
            if all(violations):
                violated_constraints.append(str(constraint))
            elif any(violations):
                undecided_constraints.append(str(constraint))
        reason = f"breaks {' and '.join(violated_constraints)}" if violated_constraints else ""
        return replace(design, rejected=reason, undecided=undecided_constraints)

    def assess_finalist(self, finalist: Finalist, reference: Finalist, designs: Sequence[Finalist]) -> Assessment:
        """Compare `finalist`, whose constraints are checked, with `reference`. Both are among `designs`."""
        tests = {metric.name: self._test_objective(metric, finalist, reference, designs) for metric in self.objectives}
        better = [name for name, test in tests.items() if test.is_better]
        worse = [name for name, test in tests.items() if test.is_worse]
        undecided = [name for name, test in tests.items() if not (test.is_within_margin or test.is_worse_by_margin)]
        is_worse_by_margin = any(test.is_worse_by_margin for test in tests.values())
        # A significant loss requires a gain beyond the margin. Otherwise any small step along the front would win.
        is_loss_compensated = not worse or any(test.is_better_by_margin for test in tests.values())

        outcome: FinalistOutcome
        if finalist.rejected:
            outcome = "rejected"
        elif not better:
            outcome = "no_gain"
        elif is_worse_by_margin or not is_loss_compensated or set(worse) & set(undecided):
            outcome = "trade_off"
        elif undecided or finalist.undecided:
            outcome = "undecided"
        else:
            outcome = "winner"
        may_win = (
            outcome not in ("winner", "rejected")
            and not is_worse_by_margin
            and any(test.may_be_better for test in tests.values())
            and (bool(finalist.undecided) or any(test.is_noisy for test in tests.values()))
        )
        gains = {name: test.gain for name, test in tests.items()}
        undecided += finalist.undecided
        finalist = replace(finalist, gains=gains, better=better, worse=worse, undecided=undecided, outcome=outcome)
        return Assessment(finalist, needs_more_events=may_win)

    def _compute_confidence_bounds(self, metric: Metric, design: Finalist, designs: Sequence[Finalist]) -> list[float]:
        """Return both one-sided bounds on the `metric` of `design`, in its units, or its value if that has no error."""
        loss = estimate_losses(metric, designs)[design.trial]
        if not loss.error:
            return [design.metrics[metric.name].value]
        risk = self._compute_risk(metric, design)
        loss_bounds = (loss.compute_lower_bound(risk), loss.compute_upper_bound(risk))
        return [metric.from_loss(Measurement(bound, 0)).value for bound in loss_bounds]

    def _compute_risk(self, metric: Metric, design: Finalist) -> float:
        """Return the risk of one test of `design` in `metric`."""
        measurement = design.metrics[metric.name]
        # Noise that no seed changes is the noise on which the search selected, so all candidates divide the risk.
        has_selection_bias = is_seed_independent(measurement) and measurement.error > 0
        design_count = self.candidate_count if has_selection_bias else self.finalist_count
        return TOTAL_RISK / (self.stage_count * design_count)

    def _test_objective(
        self, metric: Metric, finalist: Finalist, reference: Finalist, designs: Sequence[Finalist]
    ) -> _ObjectiveTest:
        losses = estimate_losses(metric, designs)
        loss, reference_loss = losses[finalist.trial], losses[reference.trial]
        added_loss = loss - reference_loss
        margin = self._compute_loss_margin(metric, reference)
        # A relative margin moves with the reference's value, and so adds to its error.
        is_margin_fixed = metric.log or metric.name.lower() in self.settings.margins
        error_scale = 1 if is_margin_fixed else 1 + self.settings.margin
        max_loss = replace(
            reference_loss, value=reference_loss.value + margin, error=reference_loss.error * error_scale
        )
        excess_loss = loss - max_loss
        risk = self._compute_risk(metric, finalist)
        min_gain = -added_loss.compute_upper_bound(risk / self._noisy_objective_count)
        return _ObjectiveTest(
            gain=metric.from_loss(Measurement(added_loss.value, added_loss.error)),
            is_noisy=added_loss.error > 0,
            is_better=min_gain > 0,
            is_better_by_margin=min_gain > margin,
            may_be_better=-added_loss.value > _CONTINUATION_SIGMAS * added_loss.error,
            is_worse=added_loss.compute_lower_bound(risk) > 0,
            is_worse_by_margin=excess_loss.compute_lower_bound(risk) > 0,
            is_within_margin=min_gain > 0 or excess_loss.compute_upper_bound(risk) <= 0,
        )

    def _compute_loss_margin(self, metric: Metric, reference: Finalist) -> float:
        """Return the margin of `metric` as a difference of losses, which are logarithms if `metric.log` is set."""
        margin = self.compute_margin(metric, reference)
        if not metric.log:
            return margin
        value = reference.metrics[metric.name].value
        worst_value = value + margin if metric.goal == "minimize" else value - margin
        return metric.to_loss(worst_value) - metric.to_loss(value) if worst_value > 0 else math.inf
