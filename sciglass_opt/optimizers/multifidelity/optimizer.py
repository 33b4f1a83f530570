"""The default optimiser, `auto`: Bayesian optimisation that a low-fidelity engine guides.

A low-fidelity engine is a fast approximation of the evaluator's simulation. Before the search, a screening on that
engine has produced a *shortlist* of designs with their estimated metrics. The search then proceeds as follows:

1. The initial designs are the best of the shortlist.
2. A model corrects the estimates with the measured trials. Its acquisition function, qLogNEHVI, selects each further
   design from the shortlist and from new offspring of the Pareto front.
3. If noise leaves it undecided whether a measured design is on the front, a batch begins with a *replicate*: a trial
   that adds events to that design.

Without a shortlist, the initial designs come from a Sobol sequence, and the model is an ordinary Gaussian process.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, override

import numpy as np

from sciglass_opt.evaluation.trials import Trial, drop_superseded_trials
from sciglass_opt.optimizers.base import EstimatedDesign, Predictions, Problem, Proposal
from sciglass_opt.optimizers.bayesian.batch import MIN_FIT_TRIAL_COUNT, BatchContext, BatchOptimizer
from sciglass_opt.optimizers.ranking import rank_results
from sciglass_opt.optimizers.settings import OptimizerSettings

from .candidates import generate_multi_fidelity_candidates, generate_single_fidelity_candidates

if TYPE_CHECKING:
    from .pareto_posterior import ParetoPosterior

_SCREENED_INITIAL_TRIAL_COUNT = 4
_MAX_TRAINING_TRIAL_COUNT = 200


@dataclass(frozen=True)
class _BatchState:
    """The model and the candidates that the selections of one batch have in common."""

    batch_number: int
    measured_trials: list[Trial]
    posterior: ParetoPosterior
    candidates: list[EstimatedDesign]


class MultiFidelityOptimizer(BatchOptimizer):
    """Searches `problem`, with its `low_fidelity` engine if that has a shortlist, in the batches of `settings`."""

    first_ask_duration_s = 3.0

    def __init__(self, problem: Problem, settings: OptimizerSettings) -> None:
        super().__init__(problem, settings)
        self._shortlist = problem.low_fidelity.shortlist if problem.low_fidelity else ()
        self._low_fidelity = problem.low_fidelity if self._shortlist else None
        self._estimates_by_key = {problem.get_design_key(entry.design): entry.metrics for entry in self._shortlist}
        self._batch_state: _BatchState | None = None
        if self._shortlist:
            self._initial_trial_count = settings.initial_trials or _SCREENED_INITIAL_TRIAL_COUNT

    @override
    def predict_observed_trials(self) -> dict[int, Predictions]:
        measured_trials = drop_superseded_trials(self._list_trials())
        if len(measured_trials) < MIN_FIT_TRIAL_COUNT:
            return {}
        return self._fit_posterior(measured_trials).predict_observed_trials()

    @override
    def _propose_without_model(self) -> Proposal | None:
        return self._propose_while_waiting() or super()._propose_without_model()

    @override
    def _propose_while_waiting(self) -> Proposal | None:
        for entry in self._shortlist:
            if self._is_untried(entry):
                return Proposal(entry.design, "screening", estimated=entry.metrics)
        return None

    @override
    def _select_proposals(self, context: BatchContext) -> list[Proposal]:
        batch_number, state = context.batch_number, self._batch_state
        if state is None or state.batch_number != batch_number or state.measured_trials != context.measured_trials:
            state = self._batch_state = self._create_batch_state(context)

        is_first_in_batch = all(trial.generation != batch_number for trial in context.pending_trials)
        if is_first_in_batch and self._problem.can_replicate:
            replicate = self._propose_replicate(state.posterior, batch_number)
            if replicate:
                return [replicate]

        candidates = [entry for entry in state.candidates if self._is_untried(entry)]
        if not candidates:
            return []
        ranking = state.posterior.rank_candidates(candidates, self._estimate_trials(context.pending_trials))
        selected_entries = ranking[: context.max_proposal_count]
        predictions = state.posterior.model.predict_metrics(selected_entries)
        return [
            Proposal(entry.design, "auto", batch_number, predicted=predicted_metrics, estimated=entry.metrics)
            for entry, predicted_metrics in zip(selected_entries, predictions, strict=True)
        ]

    @override
    def _predict_test_trials(self, training_trials: Sequence[Trial], test_trials: Sequence[Trial]) -> list[Predictions]:
        model = self._fit_posterior(training_trials).model
        return model.predict_metrics(self._estimate_trials(test_trials))

    def _is_untried(self, entry: EstimatedDesign) -> bool:
        return self._problem.get_design_key(entry.design) not in self._tried_keys

    def _create_batch_state(self, context: BatchContext) -> _BatchState:
        posterior = self._fit_posterior(context.measured_trials)
        rng = np.random.default_rng([self._problem.seed, context.batch_number])
        # The batch's own trials are not excluded, so that a resumed batch generates its original candidates.
        tried_keys = {key for (key, _), trial in self._trials.items() if trial.generation < context.batch_number}
        if self._low_fidelity:
            candidates = generate_multi_fidelity_candidates(
                context.problem, self._low_fidelity, posterior, tried_keys, rng
            )
        else:
            candidates = generate_single_fidelity_candidates(context.problem, posterior, tried_keys, rng)
        return _BatchState(context.batch_number, context.measured_trials, posterior, candidates)

    def _propose_replicate(self, posterior: ParetoPosterior, batch_number: int) -> Proposal | None:
        """Return the most useful replicate that has not been proposed yet, if any is useful enough."""
        for trial in posterior.find_trials_to_replicate():
            repeat_count = trial.repeats + 1
            is_proposed = (self._problem.get_design_key(trial.design), repeat_count) in self._trials
            if trial.origin != "reference" and not is_proposed:
                return Proposal(
                    trial.design,
                    "auto",
                    batch_number,
                    estimated=trial.estimated,
                    extends=trial.number,
                    repeats=repeat_count,
                )
        return None

    def _fit_posterior(self, measured_trials: Sequence[Trial]) -> ParetoPosterior:
        # These import torch, which the initial designs do not need.
        from .model import MultiFidelityModel
        from .pareto_posterior import ParetoPosterior

        seed = self._derive_model_seed(len(measured_trials))
        training_trials = _select_training_trials(self._problem, measured_trials, seed)
        model = MultiFidelityModel(self._problem, self._attach_estimates(training_trials), self._shortlist, seed)
        if self._low_fidelity:
            # A trial outside the training set is not among the best, so no estimate is computed for it.
            training_numbers = {trial.number for trial in training_trials}
            measured_trials = [
                trial for trial in measured_trials if trial.number in training_numbers or trial.estimated
            ]
        return ParetoPosterior(model, self._attach_estimates(measured_trials))

    def _estimate_trials(self, trials: Sequence[Trial]) -> list[EstimatedDesign]:
        """Return the design of each trial with its estimates, computing and caching those that are missing.

        They are missing for a design that this optimiser did not propose, such as the reference design.
        """
        keyed_trials = [(self._problem.get_design_key(trial.design), trial) for trial in trials]
        missing_designs = {
            key: trial.design
            for key, trial in keyed_trials
            if not trial.estimated and key not in self._estimates_by_key
        }
        if self._low_fidelity and missing_designs:
            estimates = self._low_fidelity.estimate(list(missing_designs.values()), True)
            self._estimates_by_key.update(zip(missing_designs, estimates, strict=True))
        return [
            EstimatedDesign(trial.design, trial.estimated or self._estimates_by_key.get(key, {}))
            for key, trial in keyed_trials
        ]

    def _attach_estimates(self, trials: Sequence[Trial]) -> list[Trial]:
        """Return `trials` with their `estimated` metrics filled in."""
        return [
            trial if entry.metrics == trial.estimated else replace(trial, estimated=entry.metrics)
            for trial, entry in zip(trials, self._estimate_trials(trials), strict=True)
        ]


def _select_training_trials(problem: Problem, measured_trials: Sequence[Trial], seed: int) -> Sequence[Trial]:
    """Return at most 200 trials, to bound the cost of a fit: the best 100, the latest 50, and others at random."""
    trial_count, max_count = len(measured_trials), _MAX_TRAINING_TRIAL_COUNT
    if trial_count <= max_count:
        return measured_trials
    best_indexes = rank_results(problem, [trial.metrics for trial in measured_trials])[: max_count // 2].tolist()
    latest_indexes = range(trial_count - max_count // 4, trial_count)
    random_indexes = np.random.default_rng(seed).permutation(trial_count).tolist()
    distinct_indexes = list(dict.fromkeys([*best_indexes, *latest_indexes, *random_indexes]))
    return [measured_trials[index] for index in distinct_indexes[:max_count]]
