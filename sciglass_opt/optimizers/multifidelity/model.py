"""The default optimiser's model, in BoTorch: a low-fidelity estimate, and a Gaussian process for its discrepancy.

Each metric is modelled as a standardised loss (smaller is better, with zero mean and unit variance over the trials).
Following Kennedy and O'Hagan, Biometrika 87 (2000) 1, the loss of a design x with the low-fidelity estimate e(x) is

    y(x) = a + b · e(x) + δ(x).

The offset a has the prior 0 ± 3, the scale coefficient b has the prior 1 ± 0.5, and δ is a Gaussian process. Where the
engines disagree, the measured trials lower b and increase δ. Without a low-fidelity engine, y is a constant plus δ.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import gpytorch
import numpy as np
import torch
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.multi_objective.objective import WeightedMCMultiOutputObjective
from botorch.acquisition.objective import LinearMCObjective
from botorch.models import ModelListGP, SingleTaskGP
from botorch.models.utils.gpytorch_modules import get_covar_module_with_dim_scaled_prior
from botorch.optim.fit import fit_gpytorch_mll_scipy
from botorch.sampling import SobolQMCNormalSampler

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers.base import EstimatedDesign, Predictions, Problem
from sciglass_opt.optimizers.bayesian.botorch_setup import configure_torch
from sciglass_opt.optimizers.bayesian.targets import Targets
from sciglass_opt.optimizers.choices import encode_designs
from sciglass_opt.optimizers.ranking import rank_results

# The prior standard deviations of a and b.
_OFFSET_SIGMA = 3.0
_SCALE_COEFFICIENT_SIGMA = 0.5
# The variance of δ has a log-normal prior, with a mode that depends on whether there are estimates.
_VARIANCE_MODE_WITH_ESTIMATES = 0.25
_VARIANCE_MODE_WITHOUT_ESTIMATES = 1.0
_LOG_VARIANCE_SIGMA = 1.5
_MIN_VARIANCE = 1e-3
_MAX_LIKELIHOOD_EVALUATION_COUNT = 25
_MAX_SINGLE_FIDELITY_TRIAL_COUNT = 100
_MONTE_CARLO_SAMPLE_COUNT = 32
_POSTERIOR_BLOCK_SIZE = 256


class MultiFidelityModel:
    """An independent model for each objective and each constrained metric, which is fitted on construction.

    The methods' `inputs` have a row for each design, as `build_inputs` returns them.

    Args:
        problem: Gives the search cube, the objectives and the constraints.
        trials: The measured trials to fit. If there is a shortlist, each must have its `estimated` metrics.
        shortlist: The screening's best designs with their estimates. If it is empty, no estimate is used.
        seed: The seed of the fit and of all posterior samples.

    Attributes:
        targets: The trials' standardised losses, and the conversions to and from those units.
    """

    def __init__(
        self, problem: Problem, trials: Sequence[Trial], shortlist: Sequence[EstimatedDesign], seed: int
    ) -> None:
        self._problem = problem
        self._trials = trials
        self._seed = seed
        self._configure_torch = partial(configure_torch, seed, len(trials))
        self.targets = Targets(problem, trials, [entry.metrics for entry in shortlist])
        self._estimate_center: FloatArray | None = None
        if shortlist:
            estimated_losses, _ = self.targets.convert_to_losses([trial.estimated for trial in trials])
            self._estimate_center = estimated_losses.mean(axis=0)
        inputs = torch.tensor(self.build_inputs([EstimatedDesign(trial.design, trial.estimated) for trial in trials]))
        with self._configure_torch():
            metric_models = [self._fit_metric(inputs, column) for column in range(len(self.targets.metrics))]
            self._model = ModelListGP(*metric_models).eval()

    def fit_without_estimates(self) -> MultiFidelityModel:
        """Return a model of the best 100 of the same trials that does not use the low-fidelity engine."""
        ranking = rank_results(self._problem, [trial.metrics for trial in self._trials])
        best_trials = [self._trials[index] for index in ranking[:_MAX_SINGLE_FIDELITY_TRIAL_COUNT]]
        return MultiFidelityModel(self._problem, best_trials, (), self._seed)

    def _fit_metric(self, inputs: torch.Tensor, column: int) -> SingleTaskGP:
        """Fit the hyper-parameters of δ for one column of the targets."""
        estimate_count = 0 if self._estimate_center is None else len(self.targets.metrics)
        dimension = inputs.shape[1] - estimate_count
        if self._estimate_center is None:
            mean = None
            kernel = _create_discrepancy_kernel(dimension, _VARIANCE_MODE_WITHOUT_ESTIMATES)
        else:
            # The mean is 1 · e(x), and the linear kernel adds a + (b − 1) · e(x).
            estimate_column = dimension + column
            mean = _InputColumnMean(estimate_column)
            kernel = _create_discrepancy_kernel(dimension, _VARIANCE_MODE_WITH_ESTIMATES)
            kernel += _create_linear_kernel(estimate_column)
        values = torch.tensor(self.targets.values[:, [column]])
        variances = torch.tensor(self.targets.variances[:, [column]])
        model = SingleTaskGP(inputs, values, variances, covar_module=kernel, mean_module=mean, outcome_transform=None)
        marginal_likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model).train()
        fit_gpytorch_mll_scipy(marginal_likelihood, options={"maxfun": _MAX_LIKELIHOOD_EVALUATION_COUNT})
        return model

    def build_inputs(self, entries: Sequence[EstimatedDesign]) -> FloatArray:
        """Return a row for each of `entries`: its encoded design, then its standardised estimates if they are used."""
        points = encode_designs(self._problem, [entry.design for entry in entries], in_search_cube=True)
        if self._estimate_center is None:
            return points
        estimated_losses, _ = self.targets.convert_to_losses([entry.metrics for entry in entries])
        return np.hstack([points, self.targets.standardize_differences(estimated_losses - self._estimate_center)])

    def compute_posterior(self, inputs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the means and the standard deviations of the noise-free standardised losses at `inputs`."""
        with self._configure_torch(), torch.no_grad():
            posteriors = [self._model.posterior(block) for block in torch.tensor(inputs).split(_POSTERIOR_BLOCK_SIZE)]
            means = torch.cat([posterior.mean for posterior in posteriors])
            variances = torch.cat([posterior.variance for posterior in posteriors])
        return means.numpy(), variances.sqrt().numpy()

    def predict_metrics(self, entries: Sequence[EstimatedDesign]) -> list[Predictions]:
        """Return the posterior mean and standard deviation of the metrics of each of `entries`, in their own units."""
        means, sigmas = self.compute_posterior(self.build_inputs(entries))
        return self.targets.convert_to_predictions(means, sigmas)

    def sample_posterior(self, inputs: FloatArray, sample_count: int) -> FloatArray:
        """Return `sample_count` joint samples of the standardised losses, with the axes (sample, `inputs`, metric)."""
        with self._configure_torch(), torch.no_grad():
            samples = self._model.posterior(torch.tensor(inputs)).rsample(torch.Size([sample_count]))
        return np.asarray(samples.numpy())

    def compute_acquisition(self, candidate_inputs: FloatArray, baseline_inputs: FloatArray) -> FloatArray:
        """Return the logarithm of the expected improvement of each of `candidate_inputs` on `baseline_inputs`.

        It is qLogNEHVI (of the hypervolume), or qLogNEI for one objective, weighted by the probability of satisfying
        the constraints.
        """
        with self._configure_torch(), torch.no_grad():
            acquisition = self._create_acquisition(torch.tensor(baseline_inputs))
            return np.asarray(acquisition(torch.tensor(candidate_inputs)[:, None]).numpy())

    def _create_acquisition(self, baseline_inputs: torch.Tensor) -> Any:
        targets, objective_count = self.targets, self.targets.objective_count
        constraints = [
            partial(_compute_constraint_excess, torch.tensor(coefficients), limit)
            for coefficients, limit in zip(*targets.build_linear_constraints(), strict=True)
        ]
        options: dict[str, Any] = {
            "X_baseline": baseline_inputs,
            "constraints": constraints or None,
            "sampler": SobolQMCNormalSampler(torch.Size([_MONTE_CARLO_SAMPLE_COUNT])),
            "prune_baseline": False,
        }
        # BoTorch maximises, so each objective has the weight −1. The other metrics have 0.
        weights = -torch.eye(len(targets.metrics), dtype=torch.double)[:objective_count].sum(dim=0)
        if objective_count == 1:
            return qLogNoisyExpectedImprovement(self._model, objective=LinearMCObjective(weights), **options)
        objective = WeightedMCMultiOutputObjective(weights[:objective_count], outcomes=list(range(objective_count)))
        reference_point = (-targets.compute_reference_point()).tolist()
        return qLogNoisyExpectedHypervolumeImprovement(self._model, reference_point, objective=objective, **options)


class _InputColumnMean(gpytorch.means.Mean):  # type: ignore[misc]
    """A prior mean that equals one column of the inputs."""

    def __init__(self, column: int) -> None:
        super().__init__()
        self._column = column

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs[..., self._column]


def _create_discrepancy_kernel(dimension: int, variance_mode: float) -> Any:
    """Return the kernel of δ(x), which acts on the first `dimension` columns of the inputs."""
    # The mode of a log-normal distribution is exp(μ − σ²).
    log_variance_mean = math.log(variance_mode) + _LOG_VARIANCE_SIGMA**2
    # BoTorch's optimiser enforces a bound directly if it has no transform.
    constraint = gpytorch.constraints.GreaterThan(_MIN_VARIANCE, transform=None, initial_value=variance_mode)
    return gpytorch.kernels.ScaleKernel(
        get_covar_module_with_dim_scaled_prior(dimension, active_dims=range(dimension)),
        outputscale_constraint=constraint,
        outputscale_prior=gpytorch.priors.LogNormalPrior(log_variance_mean, _LOG_VARIANCE_SIGMA),
    )


def _create_linear_kernel(estimate_column: int) -> Any:
    """Return the fixed kernel σ_a² + σ_b² · e(x) · e(x'), which marginalises the offset and the scale coefficient."""
    offset_kernel = gpytorch.kernels.ConstantKernel()
    offset_kernel.constant = torch.tensor(_OFFSET_SIGMA**2)
    scale_kernel = gpytorch.kernels.LinearKernel(active_dims=[estimate_column])
    scale_kernel.variance = _SCALE_COEFFICIENT_SIGMA**2
    return (offset_kernel + scale_kernel).requires_grad_(False)


def _compute_constraint_excess(coefficients: torch.Tensor, limit: float, losses: torch.Tensor) -> torch.Tensor:
    """Return a value that is positive where `losses` violate the constraint, as BoTorch expects."""
    return losses @ coefficients - limit
