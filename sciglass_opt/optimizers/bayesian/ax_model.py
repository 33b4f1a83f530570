"""Gaussian-process models and acquisition functions from Ax. No other module imports Ax.

The models' inputs are the designs' points in the search cube, with unordered choices one-hot encoded. Their outputs are
standardised losses: metrics that are transformed so that smaller is better, with zero mean and unit variance over the
trials.
"""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
import torch
from ax.core.search_space import SearchSpaceDigest
from ax.generators.torch.botorch_modular.acquisition import Acquisition
from ax.generators.torch.botorch_modular.surrogate import Surrogate, SurrogateSpec
from ax.generators.torch.botorch_modular.utils import ModelConfig, choose_botorch_acqf_class
from ax.generators.torch_base import TorchOptConfig
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.models import SingleTaskGP
from botorch.models.fully_bayesian import SaasFullyBayesianSingleTaskGP
from botorch.models.map_saas import EnsembleMapSaasSingleTaskGP
from botorch.utils.datasets import SupervisedDataset

from sciglass_opt.evaluation import Design, FloatArray
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers.base import Predictions, Problem
from sciglass_opt.optimizers.choices import encode_designs

from .botorch_setup import configure_torch
from .candidates import ScoreFunction
from .targets import Targets

_MODEL_CLASSES = {"saasbo": SaasFullyBayesianSingleTaskGP, "map-saas": EnsembleMapSaasSingleTaskGP, "gp": SingleTaskGP}
_SAASBO_ENSEMBLE_SIZE = 16
# Monte Carlo samples from each of a model's 16, 4 or 1 Gaussian processes.
_MONTE_CARLO_SAMPLE_COUNTS = {"saasbo": 32, "map-saas": 64, "gp": 128}
_CANDIDATES_PER_BLOCK = 64
_MAX_COPIED_ELEMENT_COUNT = 750_000


class AxModel:
    """A Gaussian process for each objective and each constrained metric, which is fitted on construction.

    Args:
        problem: Gives the search cube, the objectives and the constraints.
        trials: The measured trials to fit. Their standard errors are the noise.
        model_name: `saasbo`, `map-saas` or `gp`.
        nuts_sample_count: For `saasbo`, the number of NUTS samples of the hyper-parameters before thinning.
        seed: The seed of the fit and of the acquisition function.
    """

    def __init__(
        self, problem: Problem, trials: Sequence[Trial], model_name: str, nuts_sample_count: int, seed: int
    ) -> None:
        self.trials = trials
        self._problem = problem
        self._configure_torch = partial(configure_torch, seed, len(trials))
        self._monte_carlo_sample_count = _MONTE_CARLO_SAMPLE_COUNTS[model_name]
        self._targets = Targets(problem, trials)

        points = self._convert_to_points([trial.design for trial in trials])
        feature_names = [f"x{index}" for index in range(points.shape[1])]
        # A design from the user can lie outside the feasible region's box, and so outside the unit cube.
        bounds = [(min(0.0, *coordinates), max(1.0, *coordinates)) for coordinates in points.T.tolist()]
        self._search_space = SearchSpaceDigest(feature_names, bounds)
        values, variances = torch.tensor(self._targets.values), torch.tensor(self._targets.variances)
        self._datasets = [
            SupervisedDataset(
                points,
                values[:, [column]],
                Yvar=variances[:, [column]],
                feature_names=feature_names,
                outcome_names=[metric.name],
            )
            for column, metric in enumerate(self._targets.metrics)
        ]

        fit_options = _create_nuts_options(nuts_sample_count, seed) if model_name == "saasbo" else {}
        model_config = ModelConfig(_MODEL_CLASSES[model_name], mll_options=fit_options)
        self._surrogate = Surrogate(SurrogateSpec(model_configs=[model_config], allow_batched_models=False))
        with self._configure_torch():
            self._surrogate.fit(self._datasets, self._search_space)
        # JAX would keep a compiled sampler for every number of trials.
        jax.clear_caches()

    def predict_metrics(self, designs: Sequence[Design]) -> list[Predictions]:
        """Return the posterior mean and standard deviation of the noise-free metrics of each of `designs`."""
        with self._configure_torch():
            means, covariances = self._surrogate.predict(self._convert_to_points(designs))
        sigmas = covariances.diagonal(dim1=1, dim2=2).sqrt()
        return self._targets.convert_to_predictions(means.numpy(), sigmas.numpy())

    def create_acquisition_function(self, pending_designs: Sequence[Design]) -> ScoreFunction:
        """Return a function that scores each design by its improvement on the trials and on `pending_designs`.

        The score is qLogNEHVI, or qLogNEI for one objective. While no trial satisfies the constraints and is better
        than the hypervolume's reference point, it is the logarithm of the probability of achieving that.
        """
        config = self._create_optimization_config(pending_designs)
        with self._configure_torch():
            acquisition_class = choose_botorch_acqf_class(self._search_space, config, self._datasets)
            uses_hypervolume = acquisition_class is qLogNoisyExpectedHypervolumeImprovement
            options = {"mc_samples": self._monte_carlo_sample_count} if uses_hypervolume else {}
            acquisition = Acquisition(self._surrogate, self._search_space, config, acquisition_class, options, n=1)
        block_size = self._choose_block_size()

        def compute_scores(designs: Sequence[Design]) -> FloatArray:
            with self._configure_torch(), torch.no_grad():
                blocks = self._convert_to_points(designs)[:, None].split(block_size)
                return np.concatenate([acquisition.evaluate(block).numpy() for block in blocks])

        return compute_scores

    def _choose_block_size(self) -> int:
        """Return the number of candidates to score at once.

        Torch copies an ensemble's kernel matrices for each candidate of a block, which is slow once they are large.
        """
        ensemble_shape = self._surrogate.model.batch_shape
        copied_element_count = ensemble_shape.numel() * len(self.trials) ** 2
        return 1 if ensemble_shape and copied_element_count > _MAX_COPIED_ELEMENT_COUNT else _CANDIDATES_PER_BLOCK

    def _create_optimization_config(self, pending_designs: Sequence[Design]) -> TorchOptConfig:
        """Express the problem in Ax's form, which maximises `objective_weights @ y` subject to `A @ y <= b`."""
        targets = self._targets
        metric_count, objective_count = len(targets.metrics), targets.objective_count
        matrix, limits = map(torch.tensor, targets.build_linear_constraints())
        return TorchOptConfig(
            objective_weights=-torch.eye(metric_count, dtype=torch.double)[:objective_count],
            objective_thresholds=torch.tensor(-targets.compute_reference_point()) if objective_count > 1 else None,
            outcome_constraints=(matrix, limits[:, None]) if len(matrix) else None,
            pending_observations=[self._convert_to_points(pending_designs)] * metric_count if pending_designs else None,
        )

    def _convert_to_points(self, designs: Sequence[Design]) -> torch.Tensor:
        return torch.tensor(encode_designs(self._problem, designs, in_search_cube=True), dtype=torch.double)


def _create_nuts_options(sample_count: int, seed: int) -> dict[str, int]:
    return {
        "warmup_steps": 2 * sample_count,
        "num_samples": sample_count,
        "thinning": max(sample_count // _SAASBO_ENSEMBLE_SIZE, 1),
        "disable_progbar": True,
        "seed": seed,
    }
