"""The optimisers `saasbo`, `map-saas` and `gp`: Sobol designs, then batches that one of Ax's models selects.

`saasbo` uses the sparse axis-aligned subspace model (Eriksson and Jankowiak, 2021). The acquisition function is the
logarithmic form of the noisy expected hypervolume improvement, qLogNEHVI (Daulton et al., 2021; Ament et al., 2023).
"""

import logging
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, override

import numpy as np

from sciglass_opt.evaluation.pareto import find_pareto_front
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers.base import Predictions, Proposal

from .batch import BatchContext, BatchOptimizer
from .candidates import find_best_candidates

if TYPE_CHECKING:
    from .ax_model import AxModel


class AxOptimizer(BatchOptimizer):
    """Proposes the valid designs that maximise the acquisition function of the model that `settings.name` selects."""

    first_ask_duration_s = 30.0
    # All selections of one batch use the same model.
    _model: AxModel | None = None

    @override
    def _select_proposals(self, context: BatchContext) -> list[Proposal]:
        problem, measured_trials = context.problem, context.measured_trials
        if self._model is None or self._model.trials != measured_trials:
            self._model = self._fit_model(measured_trials)
        compute_scores = self._model.create_acquisition_function([trial.design for trial in context.pending_trials])
        parent_trials = find_pareto_front(measured_trials, problem.objectives, problem.constraints) or measured_trials
        parent_designs = [trial.design for trial in parent_trials]
        rng = np.random.default_rng([problem.seed, len(self._trials)])
        designs = find_best_candidates(
            problem, compute_scores, parent_designs, self._tried_keys, rng, context.max_proposal_count
        )
        if not designs:
            return []
        return [
            Proposal(design, self._settings.name, context.batch_number, predicted_metrics)
            for design, predicted_metrics in zip(designs, self._model.predict_metrics(designs), strict=True)
        ]

    @override
    def _predict_test_trials(self, training_trials: Sequence[Trial], test_trials: Sequence[Trial]) -> list[Predictions]:
        return self._fit_model(training_trials).predict_metrics([trial.design for trial in test_trials])

    def _fit_model(self, trials: Sequence[Trial]) -> AxModel:
        # On import, Ax logs a message about a database layer that is not used here.
        logging.getLogger("ax.storage.sqa_store.with_db_settings_base").disabled = True
        # Ax imports its own deprecated modules, and calls deprecated functions of Python.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            from .ax_model import AxModel

        seed = self._derive_model_seed(len(trials))
        return AxModel(self._problem, trials, self._settings.name, self._settings.nuts_samples, seed)
