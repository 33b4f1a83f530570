"""The training targets of the Gaussian processes: the trials' metrics as standardised losses.

A *loss* is a metric transformed so that smaller is better, on a logarithmic scale if the metric asks for one. Its
*standardised* form is y = (loss − center) / scale, with the mean and the standard deviation over the trials. Extreme
values are first moved towards the others, so that they do not set the scale.
"""

from collections.abc import Sequence

import moocore
import numpy as np

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.evaluation.pareto import MAX_LOSS, compute_padded_nadir, convert_loss, get_reference_losses
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers.base import Predictions, Problem

from .penalties import compress_penalties

# These three are in standardised units. With less noise, the kernel matrix is singular.
_MIN_NOISE = 2e-3
# Without this padding of an inferred reference point, a Pareto front of one point could never widen.
_REFERENCE_POINT_PADDING = 0.5
# The limit of an error, a constraint's bound or a reference point.
_MAX_STANDARDIZED_VALUE = 1e6


class Targets:
    """The standardised losses of measured trials, with the conversions to and from those units.

    Args:
        problem: Gives the objectives and the constraints.
        trials: The measured trials.
        estimates: Low-fidelity estimates of any designs. Their standard deviation is a lower limit of the scale.

    Attributes:
        metrics: The metric of each column: the objectives, then the other simulated metrics that have a constraint.
        objective_count: The number of objectives.
        values: The standardised losses, with a row for each trial.
        variances: The squares of their standard errors.
    """

    def __init__(self, problem: Problem, trials: Sequence[Trial], estimates: Sequence[Predictions] = ()) -> None:
        self._constraints = problem.simulated_constraints
        constrained_metrics = [constraint.metric for constraint in self._constraints]
        self.metrics = list(dict.fromkeys([*problem.objectives, *constrained_metrics]))
        self.objective_count = len(problem.objectives)

        losses, errors = self.convert_to_losses([trial.metrics for trial in trials])
        self._compress_penalties(losses, errors)
        # Winsorising a constrained metric could move a value across its bound.
        is_constrained = [metric in constrained_metrics for metric in self.metrics]
        losses = np.where(is_constrained, losses, _winsorize_losses(losses))

        self._center, scale = _compute_moments(losses)
        scale = np.where(np.ptp(losses, axis=0) > 0, scale, 0)
        if estimates:
            estimated_losses, _ = self.convert_to_losses(estimates)
            _, estimated_scale = _compute_moments(estimated_losses)
            scale = np.maximum(scale, estimated_scale)
        self._scale = np.where(scale > 0, scale, np.maximum(1, 1e-9 * abs(self._center)))
        self.values = self.standardize_differences(losses - self._center)
        self.variances = np.maximum(self.standardize_differences(errors), _MIN_NOISE) ** 2

    def _compress_penalties(self, losses: FloatArray, errors: FloatArray) -> None:
        """Compress the penalties of each column in place. In a column that is no objective they have either sign."""
        for column, metric in enumerate(self.metrics):
            bounds = [metric.to_loss(item.bound) for item in self._constraints if item.metric == metric]
            signs = (1,) if column < self.objective_count else (1, -1)
            for sign in signs:
                compressed_losses = sign * compress_penalties(sign * losses[:, column], sign * np.array(bounds))
                # The error of a penalty has the penalty's magnitude, and would make the model ignore the trial.
                errors[compressed_losses != losses[:, column], column] = 0
                losses[:, column] = compressed_losses

    def standardize_differences(self, differences: FloatArray) -> FloatArray:
        """Return `differences` of losses divided by the scale, and clipped. The last axis holds the first `metrics`."""
        with np.errstate(over="ignore"):
            ratios = differences / self._scale[: differences.shape[-1]]
        return np.asarray(np.clip(ratios, -_MAX_STANDARDIZED_VALUE, _MAX_STANDARDIZED_VALUE))

    def convert_to_losses(self, results: Sequence[Predictions]) -> tuple[FloatArray, FloatArray]:
        """Return the losses of `results` and their standard errors, not standardised, with a row for each result."""
        rows = []
        for result in results:
            measurements = [metric.to_loss_measurement(result[metric.name]) for metric in self.metrics]
            rows.append([(measurement.value, measurement.error) for measurement in measurements])
        pairs = np.clip(np.array(rows, dtype=float), -MAX_LOSS, MAX_LOSS)
        return pairs[..., 0], pairs[..., 1]

    def convert_to_predictions(self, means: FloatArray, sigmas: FloatArray) -> list[Predictions]:
        """Return the metrics for each row of standardised `means`, with `sigmas` as their standard errors."""
        with np.errstate(over="ignore"):
            loss_rows = (self._center + self._scale * means).tolist()
            error_rows = (self._scale * sigmas).tolist()
        predictions = []
        for losses, errors in zip(loss_rows, error_rows, strict=True):
            columns = zip(self.metrics, losses, errors, strict=True)
            predictions.append({metric.name: convert_loss(metric, loss, error) for metric, loss, error in columns})
        return predictions

    def compute_reference_point(self) -> FloatArray:
        """Return the hypervolume's reference point, standardised.

        For an objective that declares none, it lies just beyond the worst value on the Pareto front.
        """
        count = self.objective_count
        objective_values = self.values[:, :count]
        front_values = objective_values[moocore.is_nondominated(objective_values)]
        center, scale = self._center[:count], self._scale[:count]
        inferred_losses = center + scale * (compute_padded_nadir(front_values) + _REFERENCE_POINT_PADDING)
        reference_losses = get_reference_losses(self.metrics[:count], inferred_losses)
        return self.standardize_differences(np.clip(reference_losses, -MAX_LOSS, MAX_LOSS) - center)

    def build_linear_constraints(self) -> tuple[FloatArray, FloatArray]:
        """Return the matrix A and the vector b for which the constraints are `A @ y <= b` in standardised losses y."""
        matrix = np.zeros((len(self._constraints), len(self.metrics)))
        limits = np.zeros(len(self._constraints))
        for row, constraint in enumerate(self._constraints):
            column = self.metrics.index(constraint.metric)
            is_upper_loss_limit = (constraint.side == "max") == (constraint.metric.goal == "minimize")
            matrix[row, column] = 1 if is_upper_loss_limit else -1
            bound_loss = np.clip(self.metrics[column].to_loss(constraint.bound), -MAX_LOSS, MAX_LOSS)
            limits[row] = matrix[row, column] * self.standardize_differences(bound_loss - self._center)[column]
        return matrix, limits


def _compute_moments(losses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the standard deviation of each column, without overflow or underflow in the squares."""
    _, exponents = np.frexp(abs(losses).max(axis=0))
    scaled_losses = np.ldexp(losses, -exponents)
    return np.ldexp(scaled_losses.mean(axis=0), exponents), np.ldexp(scaled_losses.std(axis=0), exponents)


def _winsorize_losses(losses: FloatArray) -> FloatArray:
    """Clip each column at Tukey's upper fence, Q3 + 1.5 (Q3 − Q1), unless its quartiles are equal."""
    lower_quartiles, upper_quartiles = np.quantile(losses, [0.25, 0.75], axis=0)
    fences = upper_quartiles + 1.5 * (upper_quartiles - lower_quartiles)
    return np.where(upper_quartiles > lower_quartiles, np.minimum(losses, fences), losses)
