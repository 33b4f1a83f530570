"""The scheduling common to all model-based optimisers: initial designs, then batches that a model selects.

The initial designs are batch 0, and a trial's `generation` is its batch number. A batch is selected one design at a
time. Its model is fitted to the trials that are *visible* to the batch, and treats all others as pending:

- In steady state, the visible trials are those that had ended when the batch began.
- In generational mode, they are those of the batches at least `concurrent_batches` earlier. Later trials count as
  pending even if they have ended, so timing cannot change the search.
"""

from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import override

import numpy as np
from scipy.spatial import KDTree

from sciglass_opt.evaluation import Design, FloatArray
from sciglass_opt.evaluation.trials import Trial, drop_superseded_trials
from sciglass_opt.optimizers.base import (
    FOLD_COUNT,
    DesignKey,
    Optimizer,
    Predictions,
    Problem,
    Proposal,
    has_half_ended,
)
from sciglass_opt.optimizers.choices import encode_designs
from sciglass_opt.optimizers.feasibility_classifier import add_feasibility_classifier
from sciglass_opt.optimizers.settings import OptimizerSettings
from sciglass_opt.optimizers.sobol import SobolOptimizer

from .candidates import find_best_candidates

MIN_FIT_TRIAL_COUNT = 2
"""The number of measured trials that a model needs."""
_MIN_DEFAULT_INITIAL_TRIAL_COUNT = 10
# In steady state, one selection may return several designs: one for every four measured trials, and at most 32.
_MEASURED_TRIALS_PER_PROPOSAL = 4
_MAX_PROPOSAL_COUNT = 32
_RECENT_TRIAL_COUNT = 24
_FAILURE_DISCOUNT = 0.8


@dataclass(frozen=True)
class BatchContext:
    """The inputs of one selection by a model.

    Attributes:
        batch_number: The batch to which the selected designs belong.
        measured_trials: The visible measured trials, without those that a replicate has superseded.
        pending_trials: The trials that are not visible.
        max_proposal_count: The maximum number of designs to select.
        problem: The problem, with a check that also rejects the designs that are predicted to give no result.
    """

    batch_number: int
    measured_trials: list[Trial]
    pending_trials: list[Trial]
    max_proposal_count: int
    problem: Problem


class BatchOptimizer(Optimizer):
    """The base of the optimisers that search `problem` with a model, in the batches and the mode of `settings`."""

    def __init__(self, problem: Problem, settings: OptimizerSettings) -> None:
        self._problem = problem
        self._settings = settings
        default_initial_count = max(2 * len(problem.parameters), _MIN_DEFAULT_INITIAL_TRIAL_COUNT)
        self._initial_trial_count = settings.initial_trials or default_initial_count
        self._sobol = SobolOptimizer(problem)
        # By design key and `Trial.repeats`, since a replicate has the design of an earlier trial.
        self._trials: dict[tuple[DesignKey, int], Trial] = {}
        self._tried_keys: set[DesignKey] = set()
        self._has_used_model = False
        self._steady_state_visible_trials: list[Trial] = []
        self._queued_proposals: deque[Proposal] = deque()

    @abstractmethod
    def _select_proposals(self, context: BatchContext) -> list[Proposal]:
        """Return the model's next proposals, or an empty list if it finds no valid, untried design."""

    @abstractmethod
    def _predict_test_trials(self, training_trials: Sequence[Trial], test_trials: Sequence[Trial]) -> list[Predictions]:
        """Return the predictions for `test_trials` of a new model that is fitted to `training_trials`."""

    def _propose_without_model(self) -> Proposal | None:
        """Return an initial design. This is also the fallback if the model finds none."""
        return self._sobol.ask()

    def _propose_while_waiting(self) -> Proposal | None:
        """Return a design for workers that would be idle until the initial designs have results."""
        return None

    @override
    def tell(self, trial: Trial) -> None:
        self._sobol.tell(trial)
        key = self._problem.get_design_key(trial.design)
        # A design that passed the check and that only a worker found invalid stays in its batch, as a failed one does.
        if trial.state == "invalid" and not self._problem.check([trial.design])[0].valid:
            self._trials.pop((key, trial.repeats), None)
            self._tried_keys.discard(key)
        else:
            self._trials[key, trial.repeats] = trial
            self._tried_keys.add(key)

    @override
    def ask(self, requested_count: int = 1, /) -> Proposal | None:
        if not self._queued_proposals:
            self._queued_proposals.extend(self._create_proposals(requested_count))
        return self._queued_proposals.popleft() if self._queued_proposals else None

    def _create_proposals(self, requested_count: int) -> list[Proposal]:
        trials = self._list_trials()
        last_batch = max((trial.generation for trial in trials), default=0)
        last_batch_count = sum(trial.generation == last_batch and trial.origin != "reference" for trial in trials)
        if last_batch == 0 and last_batch_count < self._initial_trial_count:
            proposal = self._propose_without_model()
            if proposal:
                return [proposal]

        batch_size, max_proposal_count = self._choose_batch_size(trials, requested_count)
        is_new_batch = last_batch == 0 or last_batch_count >= batch_size
        batch_number = last_batch + 1 if is_new_batch else last_batch
        if self._settings.is_steady_state:
            visible_trials = self._update_steady_state_visible_trials(trials, is_new_batch)
        else:
            visible_trials = self._find_generational_visible_trials(trials, batch_number)
        if visible_trials is None:
            proposal = self._propose_while_waiting() if self._settings.is_steady_state else None
            return [replace(proposal, generation=max(last_batch, 1))] if proposal else []

        visible_numbers = {trial.number for trial in visible_trials}
        context = BatchContext(
            batch_number,
            measured_trials=drop_superseded_trials(visible_trials),
            pending_trials=[trial for trial in trials if trial.number not in visible_numbers],
            max_proposal_count=max_proposal_count,
            problem=add_feasibility_classifier(self._problem, visible_trials, _compute_distance_ratio(visible_trials)),
        )
        return self._propose_for_batch(context)

    def _choose_batch_size(self, trials: Sequence[Trial], requested_count: int) -> tuple[int, int]:
        """Return the size of the current batch, and the maximum number of designs from one selection."""
        if not self._settings.is_steady_state:
            return self._settings.batch_size, 1
        state_counts = Counter(trial.state for trial in trials)
        supported_count = state_counts["measured"] // _MEASURED_TRIALS_PER_PROPOSAL
        max_proposal_count = max(min(requested_count, supported_count, _MAX_PROPOSAL_COUNT), 1)
        # With half the pending trials in a batch, two fits replace the work of any number of workers.
        batch_size = max(self._settings.batch_size * max_proposal_count, state_counts["pending"] // 2)
        return batch_size, max_proposal_count

    def _find_generational_visible_trials(self, trials: list[Trial], batch_number: int) -> list[Trial] | None:
        """Return the trials that are visible to a batch, or None while one of them is pending."""
        last_visible_batch = max(batch_number - self._settings.concurrent_batches, 0)
        visible_trials = [trial for trial in trials if trial.generation <= last_visible_batch]
        return None if any(trial.state == "pending" for trial in visible_trials) else visible_trials

    def _update_steady_state_visible_trials(self, trials: list[Trial], is_new_batch: bool) -> list[Trial] | None:
        """Return the trials that had ended when the batch began, or None while too few have ended to begin it."""
        if is_new_batch or not self._steady_state_visible_trials:
            self._steady_state_visible_trials = []
            ended_trials = [trial for trial in trials if trial.state != "pending"]
            measured_count = sum(trial.state == "measured" for trial in ended_trials)
            awaits_results = len(ended_trials) < len(trials) and measured_count < MIN_FIT_TRIAL_COUNT
            if awaits_results or not has_half_ended([trial for trial in trials if trial.generation == 0]):
                return None
            self._steady_state_visible_trials = ended_trials
        return self._steady_state_visible_trials

    def _propose_for_batch(self, context: BatchContext) -> list[Proposal]:
        """Return the model's proposals or, if there is no model or it finds no design, one without it."""
        if len(context.measured_trials) >= MIN_FIT_TRIAL_COUNT:
            self._has_used_model = True
            proposals = self._select_proposals(context)
            if proposals:
                return proposals
        has_classifier = context.problem is not self._problem
        proposal = self._propose_farthest_design(context) if has_classifier else None
        proposal = proposal or self._propose_without_model()
        return [replace(proposal, generation=context.batch_number)] if proposal else []

    def _propose_farthest_design(self, context: BatchContext) -> Proposal | None:
        """Return the design that is farthest from all tried ones, among those predicted to give a result."""
        problem = context.problem
        tried_tree = KDTree(encode_designs(problem, [trial.design for trial in self._trials.values()]))

        def compute_distances(designs: Sequence[Design]) -> FloatArray:
            distances, _ = tried_tree.query(encode_designs(problem, designs))
            return np.asarray(distances)

        rng = np.random.default_rng([problem.seed, len(self._trials)])
        measured_designs = [trial.design for trial in context.measured_trials]
        designs = find_best_candidates(problem, compute_distances, measured_designs, self._tried_keys, rng, 1)
        return Proposal(designs[0], self._settings.name) if designs else None

    @override
    def create_cross_validation_folds(self) -> list[Callable[[], dict[int, Predictions]]]:
        """Return folds of the initial designs, once all of those have ended and the model is in use.

        Each fold fits a new model, including its hyper-parameters.
        """
        if not self._has_used_model:
            return []
        if any(trial.generation == 0 and trial.state == "pending" for trial in self._trials.values()):
            return []
        trials = [trial for trial in self._list_trials() if trial.generation == 0 and trial.state == "measured"]
        if len(trials) < FOLD_COUNT:
            return []
        fold_indexes = np.random.default_rng(self._problem.seed).permutation(len(trials)) % FOLD_COUNT

        def predict_fold(fold_index: int) -> dict[int, Predictions]:
            training_trials = list(compress(trials, fold_indexes != fold_index))
            test_trials = list(compress(trials, fold_indexes == fold_index))
            predictions = self._predict_test_trials(training_trials, test_trials)
            return dict(zip((trial.number for trial in test_trials), predictions, strict=True))

        return [partial(predict_fold, fold_index) for fold_index in range(FOLD_COUNT)]

    def _derive_model_seed(self, trial_count: int) -> int:
        """Return the non-negative 31-bit seed of a model of `trial_count` trials."""
        [seed] = np.random.SeedSequence([self._problem.seed, trial_count]).generate_state(1).tolist()
        return int(seed >> 1)

    def _list_trials(self) -> list[Trial]:
        """Return the trials in the order of their numbers."""
        return sorted(self._trials.values(), key=lambda trial: trial.number)


def _compute_distance_ratio(ended_trials: Sequence[Trial]) -> float:
    """Return the feasibility classifier's `max_distance_ratio`, halved for each three recent trials with no result.

    A search whose optimum lies on the boundary would otherwise bisect it, and every second trial would fail. Each
    measured trial discounts the earlier failures, so that the steps grow again.
    """
    failure_weight = 0.0
    for trial in ended_trials[-_RECENT_TRIAL_COUNT:]:
        failure_weight = failure_weight * _FAILURE_DISCOUNT if trial.state == "measured" else failure_weight + 1
    return float(0.5 ** (failure_weight / 3))
