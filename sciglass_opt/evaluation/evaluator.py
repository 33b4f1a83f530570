"""The `Evaluator` base class, which every detector implements, and the task graph that measures a design with it.

A design is a value for each parameter. To measure one, an evaluator checks it, splits the work into tasks, and reduces
their results to metrics with standard errors. A campaign does this for each of its trials. It then verifies the best
designs, its finalists, by measuring them again with new seeds and more events.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import ValidationError

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import Settings, format_validation_error
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.cost import Cost
from sciglass_opt.execution.tasks import Task, execute_graph

from .capabilities import CheapEngine
from .measurements import EvaluationResult, Measurement, Metric, Verdict
from .parameters import Design, DesignColumns, FloatArray, Parameter, ParameterValue, convert_to_designs
from .propagation import CompositeMetric, combine_composite_replicates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# This keeps the seeds of a trial's replicates far from those of the verification, yet within 32 bits.
_REPLICATE_SEED_STRIDE = 100_000_007


class Evaluator(Settings):
    """Measures the metrics of a design. Its fields are the `[evaluator]` table of a campaign file.

    A subclass implements `parameters`, `metrics`, `tasks` and `reduce`. The other methods are optional.
    """

    name: str
    """The evaluator's entry point, such as `sciglass`."""
    log_p_label: ClassVar[str] = "log P"
    """The axis label of `log_p` in the report."""
    earlier_settings: ClassVar[Mapping[str, Any]] = {}
    """For each new setting whose default changes results, the value with which older campaigns resume."""
    from_users_files: ClassVar[bool] = False
    """Whether it reads files that may have changed since a campaign ran. `report` then does not instantiate it."""
    first_trial_alone: ClassVar[bool] = False
    """Whether a campaign waits for its first trial before it starts others, so that an error in it wastes no more."""

    # Required methods

    @abstractmethod
    def parameters(self) -> Sequence[Parameter]:
        """Return the parameters that a search varies."""

    @abstractmethod
    def metrics(self) -> Sequence[Metric]:
        """Return the declarations of the metrics that `reduce` and `exact_metrics` compute."""

    @abstractmethod
    def tasks(self, design: Design, seed: int) -> Sequence[Task]:
        """Return the tasks that measure a valid `design`. With one `seed`, all designs get the same random numbers."""

    @abstractmethod
    def reduce(self, results: Sequence[Any]) -> Mapping[str, Measurement]:
        """Return the metrics by name, from the `results` of `tasks` in the same order."""

    # Setting up a campaign

    def set_cache(self, cache: Cache) -> None:
        """Receive the campaign's `cache`, for work outside tasks, such as in `prepare`. By default it is ignored."""

    def prepare(self) -> Mapping[str, str]:
        """Install or locate what the tasks need, and return the versions that determine the results, by name."""
        return {}

    def reference_design(self) -> Design | None:
        """Return the design that a campaign measures first and compares its finalists with, if there is one."""
        return None

    def usual_objectives(self) -> Sequence[Metric]:
        """Return the metrics that a campaign optimises unless it sets `objectives`. Default: all that are not exact."""
        return [metric for metric in self.metrics() if not metric.exact]

    def held_parameters(self) -> Mapping[Parameter, ParameterValue]:
        """Return the parameters that are fixed unless a campaign's `[parameters]` names them, with their values."""
        return {}

    def find_inactive_values(self, design: Design) -> Design:  # noqa: ARG002
        """Return the parameters that have no effect in `design`, each with the constant value that it gets instead.

        The result must not depend on the values of those parameters. Designs that differ only in them then become one.
        """
        return {}

    def remarks(self) -> Sequence[Task]:
        """Return tasks that each return a message, which a campaign prints before its first trial."""
        return ()

    def expected_cost(self) -> Cost | None:
        """Return the events and the approximate worker seconds of one design, or None, for `run --dry-run`."""
        return None

    # Checks and metrics that need no simulation

    def check(self, designs: Sequence[Design]) -> Sequence[Verdict]:
        """Return whether each of `designs` is valid. It is called for every proposed design, so it must be fast."""
        return [Verdict(margin=0.0)] * len(designs)

    def deep_check(self, designs: Sequence[Design]) -> Sequence[Verdict]:
        """Return whether each of `designs` passes the check for finalists, which may take seconds. Default: `check`."""
        return self.check(designs)

    def exact_metrics(self, designs: Sequence[Design]) -> Mapping[str, FloatArray]:  # noqa: ARG002
        """Return, for each metric that is declared `exact`, an array with its value for each of `designs`."""
        return {}

    # The feasible region, which is the set of valid designs

    def log_p(self, designs: DesignColumns) -> FloatArray:
        """Return the log density with which the feasible region is sampled, for each of `designs`.

        It is minus infinity for an invalid design. Default: 0 where `check` passes.
        """
        verdicts = self.check([normalize_design(self, design) for design in convert_to_designs(designs)])
        return np.array([0.0 if verdict.valid else -np.inf for verdict in verdicts])

    def check_identity(self) -> Any:
        """Return all that determines `log_p` and `exact_metrics`, as JSON data, for the region's cache key."""
        return self.model_dump(mode="json")

    # Fidelity

    def engine_name(self) -> str:
        """Return the label of the simulation that produces this evaluator's results. Default: `name`."""
        return self.name

    def cheap_engine(self) -> CheapEngine | None:
        """Return the low-fidelity engine with which the default optimiser screens designs, if there is one."""
        return None

    def in_full(self) -> Self:
        """Return this evaluator without the approximations that speed up the search. Verification uses it."""
        return self

    # Measuring with more events

    def repeated_plan(self, design: Design, seed: int, repeats: int) -> Task:
        """Return the task that measures `design` during the search, with `repeats` times a trial's events.

        Its events must include those for the same `seed` and fewer `repeats`, which then come from the cache.
        Default: the mean over `repeats` seeds.
        """
        seeds = range(seed, seed + repeats * _REPLICATE_SEED_STRIDE, _REPLICATE_SEED_STRIDE)
        return _build_mean_task(self, design, seeds)

    def larger_plan(self, design: Design, seed: int, factor: int) -> Task:
        """Return the task that measures `design` during verification, with `factor` times a trial's events.

        Default: the mean over `factor` consecutive seeds from `seed`.
        """
        return _build_mean_task(self, design, range(seed, seed + factor))

    def can_replicate(self) -> bool:
        """Return whether another seed gives independent events. If not, no design is measured with more of them."""
        return True

    def declares_seed(self) -> bool:
        """Return whether the user's code declares a `seed` argument, so that results must depend on the seed."""
        return False

    # The report

    def studies(self, design: Design, seed: int, factor: int) -> Sequence[Task]:  # noqa: ARG002
        """Return tasks that each return a list of `Curve` for `design`, with `seed` and `factor` as in `larger_plan`.

        The report overlays the curves of the winner and of the reference design.
        """
        return ()

    def draw(self, design: Design) -> Figure | None:  # noqa: ARG002
        """Return a drawing of `design` for the report, or None. The figure's label is its caption."""
        return None

    def files(self, design: Design) -> Mapping[str, str]:  # noqa: ARG002
        """Return the contents of text files that describe `design`, by name. They are written next to the report."""
        return {}

    def __call__(self, design: Design, seed: int = 0, cache: Cache | None = None) -> EvaluationResult:
        """Check `design` and measure it with `seed` in this process, as `client.submit(evaluator, design)` does.

        With no `cache`, the default cache is used.
        """
        design = normalize_design(self, design)
        [verdict] = self.check([design])
        if not verdict.valid:
            return EvaluationResult(verdict)
        self.prepare()
        task_result = execute_graph(build_graph(self, design, seed), cache or Cache())
        return EvaluationResult.from_task_result(task_result, verdict)

    def _copy_for_reduce(self) -> Self:
        """Return the evaluator that is pickled with each trial, so that a worker can call `reduce`."""
        return self

    def _list_composite_metrics(self, design: Design) -> Sequence[CompositeMetric]:  # noqa: ARG002
        """Return the metrics of `design` that are computed from the results of `reduce`, unless those include them."""
        return ()


def normalize_design(evaluator: Evaluator, design: Design) -> Design:
    """Return `design` with each parameter that is inactive for `evaluator` at its constant value."""
    inactive_values = evaluator.find_inactive_values(design)
    return {**design, **inactive_values} if inactive_values else design


def build_graph(evaluator: Evaluator, design: Design, seed: int) -> Task:
    """Return the task whose value is the metrics that `evaluator` measures for `design` with `seed`."""
    return build_metrics_task(evaluator, design, evaluator.tasks(design, seed))


def build_metrics_task(evaluator: Evaluator, design: Design, tasks: Sequence[Task]) -> Task:
    """Return the task that has `evaluator` reduce the results of `tasks` to the metrics of `design`.

    That task adds the exact and the composite metrics, and raises `UserError` if a metric is missing or invalid.
    """
    composites = evaluator._list_composite_metrics(design)
    return Task("metrics", partial(_reduce_to_metrics, evaluator._copy_for_reduce(), design, composites), tuple(tasks))


def compute_exact_measurements(evaluator: Evaluator, design: Design) -> dict[str, Measurement]:
    """Return the metrics of `design` that `evaluator` computes without simulation, each with an error of 0."""
    columns = evaluator.exact_metrics([design])
    return {name: Measurement(float(values[0]), 0.0) for name, values in columns.items()}


def check_design_settings(settings_class: type[Settings], raw_table: object) -> Verdict:
    """Return whether `raw_table` is valid for `settings_class`. It is the check for designs that are settings."""
    try:
        settings_class.model_validate(raw_table)
    except ValidationError as error:
        return Verdict(-1, format_validation_error(error))
    return Verdict(0)


def _build_mean_task(evaluator: Evaluator, design: Design, seeds: range) -> Task:
    graphs = tuple(build_graph(evaluator, design, seed) for seed in seeds)
    composites = evaluator._list_composite_metrics(design)
    return Task("mean", partial(combine_composite_replicates, composites, graphs[0].count_events()), graphs)


def _reduce_to_metrics(
    evaluator: Evaluator, design: Design, composites: Sequence[CompositeMetric], *results: Any
) -> dict[str, Measurement]:
    measurements = {**evaluator.reduce(results), **compute_exact_measurements(evaluator, design)}
    for composite in composites:
        if composite.metric.name not in measurements:
            measurements[composite.metric.name] = composite.propagate_errors(measurements, event_values={})
    metrics = {}
    for metric in evaluator.metrics():
        if metric.name not in measurements:
            raise UserError(f"the evaluator returned no {metric.name}")
        metrics[metric.name] = _validate_measurement(metric, measurements[metric.name])
    return metrics


def _validate_measurement(metric: Metric, measurement: Measurement) -> Measurement:
    """Return `measurement` with plain floats, or raise `UserError` if an optimiser could not use it."""
    value, error = float(measurement.value), float(measurement.error)
    has_valid_value = math.isfinite(value) and (value > 0 or not metric.log)
    has_valid_error = 0 <= error < math.inf
    if not (has_valid_value and has_valid_error):
        requirement = "a value above 0, for its logarithm," if metric.log else "a finite value"
        raise UserError(
            f"the evaluator returned {metric.name} = {value} ± {error}; "
            f"it needs {requirement} and an error of 0 or more"
        )
    # A user's `reduce` may return any object that has a value and an error.
    return Measurement(value, error).with_sample(getattr(measurement, "sample", None))
