"""The Pareto front according to a model's posterior, and the designs and replicates that could change it.

All values are standardised losses, of which smaller is better. With a design's posterior mean μ and standard deviation
σ, its *lower confidence bound* is μ − 1.5 σ. Its *optimistic improvement* is a fast substitute for the acquisition
function qLogNEHVI:

    ε − (excess over the hypervolume's reference point) − 10 · (violation of the constraints),

where ε is the amount by which the lower confidence bound is ahead of the front in its best objective. The excess and
the violation are also taken 1.5 σ in the design's favour.
"""

from collections.abc import Sequence

import moocore
import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers.base import EstimatedDesign, Predictions
from sciglass_opt.optimizers.ranking import compute_epsilon_indicator

from .model import MultiFidelityModel

_CONFIDENCE_SIGMAS = 1.5
_VIOLATION_WEIGHT = 10
_MAX_PREDICTED_TRIAL_COUNT = 1000
_MAX_ACQUISITION_CANDIDATE_COUNT = 48
# The cost of qLogNEHVI grows steeply with the size of its baseline once there are three objectives.
_MAX_BASELINE_SIZE = 48
_MAX_BASELINE_SIZE_ABOVE_TWO_OBJECTIVES = 12
_MAX_REPLICATE_CANDIDATE_COUNT = 48
_POSTERIOR_SAMPLE_COUNT = 256
# A replicate must be expected to remove this much of the variance p (1 − p) of a design's membership of the front.
_MIN_VARIANCE_REDUCTION = 0.03
_MAX_REPEAT_COUNT = 8


class ParetoPosterior:
    """The posterior of a `model` at the measured `trials`, each of which has its estimates if the model uses them.

    Attributes:
        model: The fitted model.
        pareto_trials: The non-dominated trials among those whose posterior means have the minimum violation.
    """

    def __init__(self, model: MultiFidelityModel, trials: Sequence[Trial]) -> None:
        self.model = model
        self._trials = trials
        self._objective_count = model.targets.objective_count
        self._inputs = model.build_inputs([EstimatedDesign(trial.design, trial.estimated) for trial in trials])
        self._means, self._sigmas = model.compute_posterior(self._inputs)
        violations = self._compute_violations(self._means)
        feasible_indexes = np.flatnonzero(violations == violations.min())
        is_nondominated = moocore.is_nondominated(self._means[feasible_indexes, : self._objective_count])
        self._front_indexes = feasible_indexes[is_nondominated]
        self.pareto_trials = [trials[index] for index in self._front_indexes]

    def fit_without_estimates(self) -> ParetoPosterior:
        """Return the posterior at the same trials of a model that does not use the low-fidelity engine."""
        return ParetoPosterior(self.model.fit_without_estimates(), self._trials)

    def predict_observed_trials(self) -> dict[int, Predictions]:
        """Return the posterior metrics by trial number, for at most the 1,000 trials nearest to the front."""
        improvements = self._compute_improvements(self._means, 0 * self._sigmas)
        indexes = np.argsort(-improvements)[:_MAX_PREDICTED_TRIAL_COUNT]
        predictions = self.model.targets.convert_to_predictions(self._means[indexes], self._sigmas[indexes])
        return {self._trials[index].number: metrics for index, metrics in zip(indexes, predictions, strict=True)}

    def compute_optimistic_improvements(self, entries: Sequence[EstimatedDesign]) -> FloatArray:
        """Return the optimistic improvement of each of `entries`, which is positive if it may extend the front."""
        means, sigmas = self.model.compute_posterior(self.model.build_inputs(entries))
        return self._compute_improvements(means, sigmas)

    def rank_candidates(
        self, candidates: Sequence[EstimatedDesign], pending_entries: Sequence[EstimatedDesign]
    ) -> list[EstimatedDesign]:
        """Return at most 48 of `candidates` in descending order of qLogNEHVI, with `pending_entries` in the baseline.

        The 48 are preselected by their optimistic improvement.
        """
        inputs = self.model.build_inputs(candidates)
        means, sigmas = self.model.compute_posterior(inputs)
        ranking = np.argsort(-self._compute_improvements(means, sigmas))
        selected_indexes = ranking[_choose_ranks(len(candidates))]
        baseline_inputs = self._build_baseline(means[selected_indexes], pending_entries)
        acquisition_values = self.model.compute_acquisition(inputs[selected_indexes], baseline_inputs)
        return [candidates[index] for index in selected_indexes[np.argsort(-acquisition_values)]]

    def find_trials_to_replicate(self) -> list[Trial]:
        """Return the trials for which more events could decide whether they are on the front, the most useful first.

        For a trial that is on the front with probability p, the expected reduction of variance is
        p (1 − p) · v / (v + s²), with the posterior variance v and the variance s² of one further trial's result.
        """
        indexes = self._find_possible_front_indexes(_MAX_REPLICATE_CANDIDATE_COUNT)
        trials = [self._trials[index] for index in indexes]
        samples = self.model.sample_posterior(self._inputs[indexes], _POSTERIOR_SAMPLE_COUNT)
        front_probabilities = self._compute_front_probabilities(samples)
        # A shift that all designs have in common, such as the low-fidelity engine's offset, cannot reorder them.
        posterior_variances = (samples - samples.mean(axis=1, keepdims=True)).var(axis=0) + 1e-12

        targets = self.model.targets
        _, loss_errors = targets.convert_to_losses([trial.metrics for trial in trials])
        errors = targets.standardize_differences(loss_errors)
        repeat_counts = np.array([trial.repeats for trial in trials])
        replicate_variances = errors**2 * repeat_counts[:, None]
        resolved_fractions = (posterior_variances / (posterior_variances + replicate_variances)).max(axis=1)
        can_replicate = (errors.max(axis=1) > 0) & (repeat_counts < _MAX_REPEAT_COUNT)
        reductions = front_probabilities * (1 - front_probabilities) * resolved_fractions * can_replicate
        return [trials[index] for index in np.argsort(-reductions) if reductions[index] > _MIN_VARIANCE_REDUCTION]

    def _compute_improvements(self, means: FloatArray, sigmas: FloatArray) -> FloatArray:
        """Return the optimistic improvement for each row of posterior `means` and `sigmas`."""
        objective_count = self._objective_count
        tolerances = _CONFIDENCE_SIGMAS * sigmas
        lower_bounds = (means - tolerances)[:, :objective_count]
        improvements = compute_epsilon_indicator(self._means[self._front_indexes, :objective_count], lower_bounds)
        if objective_count > 1:
            improvements -= np.maximum(lower_bounds - self.model.targets.compute_reference_point(), 0).sum(axis=1)
        return improvements - _VIOLATION_WEIGHT * self._compute_violations(means, tolerances)

    def _compute_violations(self, losses: FloatArray, tolerances: FloatArray | None = None) -> FloatArray:
        """Return the sum of the amounts by which `losses` exceed the constraints, beyond their `tolerances`."""
        matrix, limits = self.model.targets.build_linear_constraints()
        slack = 0 if tolerances is None else tolerances @ abs(matrix).T
        return np.asarray(np.maximum(losses @ matrix.T - slack - limits, 0).sum(axis=-1))

    def _find_possible_front_indexes(self, max_count: int) -> NDArray[np.intp]:
        """Return the indexes of the trials with a positive optimistic improvement, the best first, and at least one."""
        improvements = self._compute_improvements(self._means, self._sigmas)
        ranking = np.argsort(-improvements)[:max_count]
        positive_count = int(np.count_nonzero(improvements[ranking] > 0))
        return ranking[: max(positive_count, 1)]

    def _build_baseline(self, candidate_means: FloatArray, pending_entries: Sequence[EstimatedDesign]) -> FloatArray:
        """Return the inputs on which candidates must improve: the nearby part of the front, and the pending designs.

        Only the points of the front next to a candidate bound the hypervolume that it adds.
        """
        max_size = _MAX_BASELINE_SIZE if self._objective_count <= 2 else _MAX_BASELINE_SIZE_ABOVE_TWO_OBJECTIVES
        front_indexes = self._find_possible_front_indexes(len(self._trials))
        distances = np.linalg.norm(self._means[front_indexes, None] - candidate_means, axis=2)
        # This lists the nearest trial of every candidate, then the second nearest of every candidate, and so on.
        nearest_first = distances.argsort(axis=0).ravel().tolist()
        distinct_nearest = list(dict.fromkeys(nearest_first))[:max_size]
        inputs = self._inputs[front_indexes[distinct_nearest]]
        if pending_entries:
            inputs = np.vstack([inputs, self.model.build_inputs(pending_entries[-max_size:])])
        return np.unique(inputs, axis=0)

    def _compute_front_probabilities(self, samples: FloatArray) -> FloatArray:
        """Return the fraction of posterior `samples` in which each design is on the feasible Pareto front."""
        is_infeasible = self._compute_violations(samples)[..., None] > 0
        losses = np.where(is_infeasible, np.inf, samples[..., : self._objective_count])
        # The count includes the design itself.
        dominating_counts = (losses[:, None] <= losses[:, :, None]).all(axis=-1).sum(axis=-1)
        return np.asarray(1 - (dominating_counts > 1).mean(axis=0))


def _choose_ranks(candidate_count: int) -> NDArray[np.int64]:
    """Return the ranks of the candidates for which qLogNEHVI is computed.

    The best candidates are close together, so half of the ranks are spaced geometrically down to the median.
    """
    top_count = _MAX_ACQUISITION_CANDIDATE_COUNT // 2
    last_rank = max(candidate_count // 2, _MAX_ACQUISITION_CANDIDATE_COUNT)
    spaced_ranks = np.geomspace(top_count, last_rank, top_count).astype(int)
    return np.unique(np.minimum([*range(top_count), *spaced_ranks], candidate_count - 1))
