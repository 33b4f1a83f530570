"""The interface between a campaign's driver and an optimiser.

The driver describes the search as a `Problem`, asks the `Optimizer` for a `Proposal`, evaluates it as a trial, and
tells the optimiser the outcome. A design (a value for each parameter) has two numerical forms:

- Its *unit point* has each parameter scaled from its bounds to [0, 1]. An inactive parameter is at the centre.
- Its *search point* is in the unit cube in which optimisers work. That cube spans the box of the feasible region if
  the problem has one. Otherwise the search point equals the unit point.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.evaluation import Design, Measurement, Metric, Parameter, ParameterValue, Verdict
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.trials import Trial

from .region.region import Region

if TYPE_CHECKING:
    from .region.estimation import LogDensity

FOLD_COUNT = 3
"""The number of folds of a cross-validation."""
_MIN_MARGIN = -1e300
_INACTIVE_COORDINATE = 0.5

DesignKey = tuple[ParameterValue, ...]
"""The values of a design's searched parameters, for use in sets and as a dictionary key."""
Predictions = dict[str, Measurement]
"""Values with standard errors, by metric name."""


@stored_as("Estimated", "design", "metrics")
@dataclass(frozen=True)
class EstimatedDesign:
    """A `design` with the `metrics` that a low-fidelity engine estimates for it, which are empty if there is none."""

    design: dict[str, ParameterValue]
    metrics: Predictions


@dataclass(frozen=True)
class LowFidelityContext:
    """An evaluator's low-fidelity engine (a fast approximation of its simulation), as the default optimiser uses it.

    Attributes:
        estimate: Takes valid designs and a `high_statistics` flag, and returns the estimated metrics of each design.
            With the flag, the estimates are slower, more precise, and use other random numbers.
        density: The evaluator's log P, on which designs are mutated.
        shortlist: The best designs of the screening with their high-statistics estimates, the best first.
    """

    estimate: Callable[[Sequence[Design], bool], list[Predictions]]
    density: LogDensity
    shortlist: Sequence[EstimatedDesign] = ()


def _find_no_inactive_values(_design: Design) -> Design:
    return {}


@dataclass(frozen=True)
class Problem:
    """The definition of a search.

    Attributes:
        parameters: The parameters to vary, with their bounds.
        objectives: The metrics to optimise.
        check: Takes designs, and returns for each whether it is valid, without simulating it. It includes the
            constraints on exact metrics.
        seed: The seed of all the optimiser's random numbers.
        constraints: The limits on metrics.
        fixed: The values that every design has in addition to `parameters`.
        region: The feasible region whose box is searched. With None, the parameters' bounds are searched.
        low_fidelity: The low-fidelity engine, if the search uses one.
        start_designs: The reference design and the user's designs. A random walk starts from them if the valid
            region is too small for uniform sampling.
        can_replicate: Whether measuring a design again with other seeds adds information.
        find_inactive_values: Takes a design, and returns the constant value of each parameter that has no effect in it.
    """

    parameters: Sequence[Parameter]
    objectives: Sequence[Metric]
    check: Callable[[Sequence[Design]], Sequence[Verdict]]
    seed: int
    constraints: Sequence[Constraint] = ()
    fixed: Design = field(default_factory=dict)
    region: Region | None = None
    low_fidelity: LowFidelityContext | None = None
    start_designs: Sequence[Design] = ()
    can_replicate: bool = True
    find_inactive_values: Callable[[Design], Design] = _find_no_inactive_values

    @property
    def simulated_constraints(self) -> list[Constraint]:
        """The constraints on metrics that need a simulation, which `check` cannot enforce."""
        return [constraint for constraint in self.constraints if not constraint.metric.exact]

    def design(self, point: Iterable[float]) -> dict[str, ParameterValue]:
        """Return the design at the search point `point`, with the `fixed` values."""
        unit_point = self.region.from_box(point).tolist() if self.region else point
        return self.from_unit_point(unit_point)

    def to_search_point(self, design: Design) -> list[float]:
        """Return the search point of `design`. It is outside the unit cube if `design` is outside the region's box."""
        unit_point = self.to_unit_point(design)
        return self.region.to_box(unit_point).tolist() if self.region else unit_point

    def from_unit_point(self, unit_point: Iterable[float]) -> dict[str, ParameterValue]:
        """Return the design at `unit_point`, with the `fixed` values and those of the inactive parameters."""
        searched_values = {
            parameter.name: parameter.from_unit(float(coordinate))
            for parameter, coordinate in zip(self.parameters, unit_point, strict=True)
        }
        design = {**searched_values, **self.fixed}
        design.update(self.find_inactive_values(design))
        return design

    def to_unit_point(self, design: Design) -> list[float]:
        """Return the unit point of `design`, which does not depend on the region."""
        inactive_values = self.find_inactive_values(design)
        return [
            _INACTIVE_COORDINATE if parameter.name in inactive_values else parameter.to_unit(design[parameter.name])
            for parameter in self.parameters
        ]

    def get_design_key(self, design: Design) -> DesignKey:
        """Return a hashable key of `design`, which is equal for equal designs."""
        return tuple(design[parameter.name] for parameter in self.parameters)


@dataclass(frozen=True)
class Proposal:
    """A request to evaluate a design. Each field becomes the `Trial` field of the same name.

    Attributes:
        design: The design to evaluate.
        origin: The name of the method that proposed it.
        generation: Its generation or batch. The initial designs have 0.
        predicted: The metrics that the optimiser's model predicts, if it has one.
        estimated: The metrics that the low-fidelity engine estimates, if one is used.
        extends: For a replicate, the number of the trial of the same design to which it adds events.
        repeats: The total number of events, as a multiple of those of one trial.
    """

    design: dict[str, ParameterValue]
    origin: str
    generation: int = 0
    predicted: Predictions = field(default_factory=dict)
    estimated: Predictions = field(default_factory=dict)
    extends: int | None = None
    repeats: int = 1


class Optimizer(ABC):
    """A search method. Its state follows from its seed and its trials, so `tell` for each trial resumes a search."""

    first_ask_duration_s = 0.0
    """The expected duration of the first `ask` that fits a model. The driver queues that much work in advance."""

    @abstractmethod
    def ask(self, requested_count: int = 1, /) -> Proposal | None:
        """Propose a new design, or more events for a measured one.

        Args:
            requested_count: The number of designs that the workers lack. A slow method may then prepare several
                proposals in one step, for the next calls.

        Returns:
            The proposal, or None if the optimiser waits for pending trials or finds no new design.
        """

    @abstractmethod
    def tell(self, trial: Trial) -> None:
        """Record that `trial` has started or ended. A proposal that is never told counts as untried.

        The driver tells an overdue trial as failed, so a failed trial may be told again as measured.
        """

    def create_cross_validation_folds(self) -> list[Callable[[], dict[int, Predictions]]]:
        """Return a function for each fold, or an empty list if there is no model to cross-validate yet.

        Each function fits a model without its fold's trials, and returns the predictions for them by trial number.
        """
        return []

    def predict_observed_trials(self) -> dict[int, Predictions]:
        """Return the model's posterior metrics by trial number, or an empty dictionary if the method has none.

        They are less noisy than the measured metrics, since the model also uses the neighbouring trials.
        """
        return {}


def has_half_ended(trials: Sequence[Trial]) -> bool:
    """Return whether at least half of `trials` have ended, not counting invalid ones.

    A steady-state search proceeds beyond its initial designs once that holds for them.
    """
    valid_count = sum(trial.state != "invalid" for trial in trials)
    pending_count = sum(trial.state == "pending" for trial in trials)
    return 2 * pending_count <= valid_count


def get_finite_margin(margin: float) -> float:
    """Return a check's `margin` as a finite number for ranking, with NaN and minus infinity as the worst."""
    return _MIN_MARGIN if math.isnan(margin) else max(float(margin), _MIN_MARGIN)
