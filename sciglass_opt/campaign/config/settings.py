"""The settings of a campaign, as pydantic models whose fields are the keys of a campaign's TOML file.

A campaign is a search for the best designs of an evaluator, the object that computes a design's metrics. A field with
`exclude=True` is not stored in the campaign's journal, so it may change when the campaign is resumed. The docstrings of
the fields are the source of docs/settings.md.
"""

from collections import Counter
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from sciglass_opt.cluster import ClusterSettings
from sciglass_opt.core.settings import Settings, format_unknown_name, lowercase_keys
from sciglass_opt.evaluation import CheapEngine, Evaluator, Metric
from sciglass_opt.evaluation.trials import TRIAL_COLUMNS, list_metric_columns
from sciglass_opt.execution.cache import Cache
from sciglass_opt.optimizers import OptimizerSettings, Problem, Region
from sciglass_opt.tracking import TrackingSettings
from sciglass_opt.verification import VerificationSettings

from .bounds import MetricLimits, build_search_space
from .search_space import SearchSpace

EVALUATOR_ENTRY_POINT_GROUP = "sciglass_opt.evaluators"
MAX_BAYESIAN_OBJECTIVE_COUNT = 4


class BudgetSettings(Settings):
    """The search stops at the first of these limits that it reaches. Each applies to the sum over all runs."""

    trials: int = Field(default=100, ge=1, le=10**6)
    """The number of designs to measure, including the reference. Invalid, failed and copied trials are not counted."""
    events: int | None = Field(default=None, ge=1)
    """The maximum number of events of all measured trials, whether they were simulated or read from the cache."""
    wall_hours: float | None = Field(default=None, gt=0)
    """The maximum wall time in hours. Trials or a verification that are unfinished then are left for a later run."""


class ReportSettings(Settings):
    """Whether and how often a run writes `report.html`."""

    enabled: bool = True
    """If false, a run writes no report. `sciglass-opt report` still writes one on request."""
    interval_s: float = Field(default=600.0, ge=0)
    """The minimum time in seconds between two reports of a running campaign."""


class Campaign(Settings):
    """The settings of a campaign: what to optimise, with which optimiser, and where to run."""

    seed: int = Field(default=1, ge=0)
    """The random seed of the optimiser and of the events. All designs are simulated with the same primaries."""
    objectives: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The metrics to optimise. Default: all that the evaluator simulates, or all in `[evaluator.measure]`."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """By parameter name, a fixed value or the bounds `[low, high]`. The key `NAME` applies to `NAME_1`, `NAME_2`, …"""
    constraints: dict[str, MetricLimits] = Field(default_factory=dict)
    """By metric name, the allowed range: `{min = …}`, `{max = …}` or both."""
    repeat_trials: bool = Field(default=True, exclude=True)
    """Whether finished trials of your own code are repeated before and after a search, to detect a change in it."""
    evaluator: SerializeAsAny[Evaluator]
    optimizer: OptimizerSettings = OptimizerSettings()
    verification: VerificationSettings = Field(default=VerificationSettings(), exclude=True)
    budget: BudgetSettings = Field(default=BudgetSettings(), exclude=True)
    cluster: ClusterSettings = Field(default=ClusterSettings(), exclude=True)
    cache: Cache = Field(default_factory=Cache, exclude=True)
    tracking: TrackingSettings = Field(default=TrackingSettings(), exclude=True)
    report: ReportSettings = Field(default=ReportSettings(), exclude=True)

    def space(self) -> SearchSpace:
        """Return the search space: the evaluator's parameters after `parameters` and `constraints` are applied."""
        return build_search_space(self.evaluator, self.parameters, self.constraints)

    def build_problem(self, region: Region | None) -> Problem:
        """Return the optimiser's problem. It spans the box around the feasible `region`, or else the bounds."""
        space = self.space()
        objectives = self.get_objective_metrics()
        return Problem(
            space.parameters,
            objectives,
            space.check,
            self.seed,
            space.constraints,
            space.fixed,
            region,
            find_inactive_values=self.evaluator.find_inactive_values,
        )

    def get_low_fidelity_engine(self) -> CheapEngine | None:
        """Return the evaluator's fast approximate engine, or None if it has none or the optimiser uses none."""
        if self.optimizer.name == "auto" and self.optimizer.screened_designs:
            return self.evaluator.cheap_engine()
        return None

    def get_objective_metrics(self) -> list[Metric]:
        """Return the metrics that `objectives` names, in the evaluator's order, or else its default objectives."""
        objective_keys = [name.lower() for name in self.objectives or ()]
        metrics = [metric for metric in self.evaluator.metrics() if metric.name.lower() in objective_keys]
        return metrics or list(self.evaluator.usual_objectives())

    @field_validator("evaluator", mode="before")
    @classmethod
    def _create_evaluator(cls, raw_value: Any, info: ValidationInfo) -> Any:
        """Convert an `[evaluator]` table to the evaluator that is registered under its `name` as an entry point."""
        if not isinstance(raw_value, Mapping):
            return raw_value
        registered = entry_points(group=EVALUATOR_ENTRY_POINT_GROUP)
        table = lowercase_keys(raw_value)
        if "name" not in table:
            raise ValueError(f"the key 'name' is required; choose from {', '.join(sorted(registered.names))}")
        name = str(table["name"]).lower()
        if name not in registered.names:
            raise ValueError(format_unknown_name("evaluator", name, registered.names))
        table["name"] = name
        plugin = registered[name].load()
        if isinstance(plugin, type) and issubclass(plugin, Evaluator):
            return plugin.model_validate(table, context=info.context)
        # The entry point is a plain function, which the `function` evaluator calls.
        function_evaluator_type = registered["function"].load()
        return function_evaluator_type.model_validate(table | {"function": plugin}, context=info.context)

    @field_validator("parameters", "constraints", mode="before")
    @classmethod
    def _lowercase_keys(cls, raw_value: Any) -> Any:
        return lowercase_keys(raw_value) if isinstance(raw_value, Mapping) else raw_value

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        self._check_objective_names()
        self._limit_bayesian_objectives()
        self._check_verification()
        self._check_column_names()
        self.evaluator.set_cache(self.cache)
        return self

    def _check_objective_names(self) -> None:
        metric_names = [metric.name for metric in self.evaluator.metrics()]
        for name in self.objectives or ():
            if name.lower() not in map(str.lower, metric_names):
                raise ValueError(f"objectives: {format_unknown_name('metric', name, metric_names)}")

    def _limit_bayesian_objectives(self) -> None:
        """With too many objectives for a Bayesian optimiser, reject a specified one and default to NSGA-II."""
        objective_count = len(self.get_objective_metrics())
        if not self.optimizer.is_bayesian or objective_count <= MAX_BAYESIAN_OBJECTIVE_COUNT:
            return
        if "name" in self.optimizer.model_fields_set:
            raise ValueError(
                f"objectives: {self.optimizer.name} takes at most {MAX_BAYESIAN_OBJECTIVE_COUNT} objectives, "
                f"not {objective_count}"
            )
        # The model is frozen, so the field is set through the instance dictionary.
        vars(self)["optimizer"] = self.optimizer.model_copy(update={"name": "nsga2"})

    def _check_verification(self) -> None:
        if self.seed in self.verification.get_seeds(self.seed):
            raise ValueError(
                f"verification.seed ({self.verification.seed}) would verify the finalists on the events that selected "
                f"them; set it above seed ({self.seed})"
            )
        objective_keys = [metric.name.lower() for metric in self.get_objective_metrics()]
        for key in self.verification.margins:
            if key not in objective_keys:
                raise ValueError(f"verification.margins: {format_unknown_name('objective', key, objective_keys)}")

    def _check_column_names(self) -> None:
        """Raise `ValueError` if a parameter or a metric has the name of another column in the table of trials."""
        metric_columns = list_metric_columns(metric.name for metric in self.evaluator.metrics())
        column_counts = Counter([*TRIAL_COLUMNS, *metric_columns, *self.space().parameter_names])
        for name, count in column_counts.items():
            if count > 1:
                raise ValueError(
                    f"the table of trials would have two columns named {name!r}; rename the parameter or metric"
                )
