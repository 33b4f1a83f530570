"""The input of a report: a plain record of one campaign, which needs no journal and no evaluator to be drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sciglass_opt.evaluation import Design, Metric
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.pareto import find_pareto_front
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import Predictions, Region
from sciglass_opt.verification import Verification

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class ReportData:
    """All values that a campaign's report shows.

    Attributes:
        campaign_name: The title of the report.
        state: The campaign's state, such as `finished`.
        settings: The campaign's settings, by dotted key.
        versions: The version of this program and of each library, by name.
        objectives: The metrics that the campaign optimises.
        constraints: The bounds on metrics.
        trials: All trials, in any state.
        engine_names: The simulator behind the `measured`, the `verified` and any `estimated` values, by those keys.
        region: The feasible region, or None if the campaign did not estimate one.
        log_p_label: The axis label of the log probability that defines `region`.
        cross_validation: The optimiser's out-of-fold predictions, by trial number. Empty if it has no model.
        verification: The comparison of the best designs on fresh events, or None if there is no current one.
        wall_seconds: The elapsed time of all runs of the campaign.
        seconds_by_activity: The busy time of the driver and the workers. It includes the keys `Feasible region` and
            `Screening`.
        finalist_file_names: The files of the best finalist, which are in the same directory as the report.
        draw_design: Returns the evaluator's drawing of a design, or None if it has none.
    """

    campaign_name: str
    state: str
    settings: Mapping[str, Any]
    versions: Mapping[str, str]
    objectives: Sequence[Metric]
    constraints: Sequence[Constraint]
    trials: Sequence[Trial]
    engine_names: Mapping[str, str]
    region: Region | None
    log_p_label: str
    cross_validation: Mapping[int, Predictions]
    verification: Verification | None
    wall_seconds: float
    seconds_by_activity: Mapping[str, float]
    finalist_file_names: Sequence[str]
    draw_design: Callable[[Design], Figure | None]

    @cached_property
    def measured_trials(self) -> list[Trial]:
        """The trials that have metrics, sorted by number."""
        return sorted((trial for trial in self.trials if trial.state == "measured"), key=lambda trial: trial.number)

    @cached_property
    def pareto_trials(self) -> list[Trial]:
        """The measured trials that satisfy the constraints and that no other such trial dominates."""
        return find_pareto_front(self.measured_trials, self.objectives, self.constraints)

    @cached_property
    def reference_trial(self) -> Trial | None:
        """The first measured trial of the reference design, or None if there is none."""
        return next((trial for trial in self.measured_trials if trial.origin == "reference"), None)
