"""A conditional generative adversarial network (GAN) for photon showers.

A shower is the energies of 7 × 7 cells: the central cell, which is the most energetic, and 48 outer cells. After the
total energy is sampled, the generator proposes an energy for every outer cell, and a proposal below the readout
threshold becomes exactly zero. The central cell receives the remaining energy.

In training, a critic network learns to distinguish generated from simulated showers, both in their canonical
orientation. The loss is relativistic, with a gradient penalty on both kinds of showers (Huang et al.,
arXiv:2501.05441). The saved generator is an exponential moving average of the trained one.
"""

import copy
from collections.abc import Sequence
from typing import override

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.optim import Optimizer

from fcal.data.showers import Showers
from fcal.data.symmetry import CENTER_CELL, SOURCE_CELLS, find_canonical_symmetries
from fcal.models.trainable import ShowerTensors, create_mlp
from fcal.settings import GeneratorSettings
from sciglass_opt.training.loop import apply_gradient_step
from sciglass_opt.training.weights import declare_stored_names

from .base import (
    CONDITION_COUNT,
    OUTER_CELL_COUNT,
    TwoStageGenerator,
    compute_conditions,
    insert_center_cell,
    remove_center_cell,
)

_LATENT_COUNT = 16
_CRITIC_HIDDEN_SIZES = (160, 160, 160)
_CRITIC_INPUT_COUNT = 3 * OUTER_CELL_COUNT + 3 + CONDITION_COUNT
_PENALTY_WEIGHT = 0.5
_PENALTY_INTERVAL_STEPS = 4
_AVERAGING_STEP_COUNT = 500
_ADAM_BETAS = (0.5, 0.99)
_THRESHOLD_QUANTILE = 0.002
_HIT_SIGMOID_WIDTH = 0.2
"""The width, in the logarithm of a cell's energy, of the sigmoid that gives the hit flag a gradient."""
_OUTER_SOURCE_CELLS = remove_center_cell(torch.from_numpy(SOURCE_CELLS - (SOURCE_CELLS > CENTER_CELL)))
"""For each symmetry of the square and each outer cell, the index of the outer cell that the symmetry moves there."""


class ConditionalGan(TwoStageGenerator):
    """The generator of `kind = "gan"`.

    Attributes:
        layers: The moving average of `training_modules["layers"]`. From latent variables and conditions, they compute
            a mean and a noise amplitude for each outer cell.
        threshold_gev: The lowest energy of a hit.
    """

    def __init__(self, settings: GeneratorSettings) -> None:
        super().__init__(settings)
        hidden_sizes = [settings.width] * settings.depth
        self.layers = create_mlp(_LATENT_COUNT + CONDITION_COUNT, *hidden_sizes, 2 * OUTER_CELL_COUNT)
        self.register_buffer("threshold_gev", torch.tensor(settings.cut_gev))

    @override
    def prepare_training(self, training_showers: Showers, /) -> None:
        super().prepare_training(training_showers)
        _, cores = self.create_tensors(training_showers)
        # The readout's threshold may lie above `settings.cut_gev`, so it is taken from the hits.
        is_hit = cores > 0
        threshold_rank = int(_THRESHOLD_QUANTILE * is_hit.sum()) + 1
        self.threshold_gev.fill_(cores[is_hit].kthvalue(threshold_rank).values)
        # The untrained generator starts at the mean shower.
        mean_fractions = 2 * remove_center_cell(cores).mean(0) / cores.sum(1).mean()
        with torch.no_grad():
            self.layers[-1].bias[:OUTER_CELL_COUNT] = mean_fractions.logit(1e-4)
        self.training_modules["layers"] = copy.deepcopy(self.layers)
        self.training_modules["critic"] = create_mlp(_CRITIC_INPUT_COUNT, *_CRITIC_HIDDEN_SIZES, 1)
        self.training_modules.register_buffer("step_count", torch.tensor(0))
        declare_stored_names(self.training_modules, step_count="steps")

    @override
    def create_optimizers(self, _training_shower_count: int, /) -> list[Optimizer]:
        learning_rate = self.settings.learning_rate
        return [
            torch.optim.Adam(self.training_modules["critic"].parameters(), 2 * learning_rate, _ADAM_BETAS, fused=True),
            torch.optim.Adam(self.training_modules["layers"].parameters(), learning_rate, _ADAM_BETAS, fused=True),
            torch.optim.Adam(self.response_layers.parameters(), 2 * learning_rate, fused=True),
        ]

    @override
    def train_on_batch(
        self, batch: ShowerTensors, optimizers: Sequence[Optimizer], rng: torch.Generator, /
    ) -> dict[str, float]:
        critic_optimizer, generator_optimizer, response_optimizer = optimizers
        thrown_gev, cores = batch
        total_gev = cores.sum(1)
        conditions = compute_conditions(thrown_gev, total_gev)
        proposed_gev = self._propose_energies(self.training_modules["layers"], conditions, total_gev, rng)
        proposed_gev = self._canonicalize_proposals(proposed_gev, total_gev)
        simulated = self._compute_critic_features(remove_center_cell(cores), total_gev, conditions)
        generated = self._compute_critic_features(proposed_gev, total_gev, conditions)

        self.training_modules.step_count.add_(1)
        critic_loss, simulated_scores = self._update_critic(simulated, generated.detach(), critic_optimizer)
        generator_loss = softplus(simulated_scores - self.training_modules["critic"](generated)).mean()
        losses = {"critic_loss": critic_loss}
        losses["generator_loss"] = apply_gradient_step(generator_optimizer, generator_loss)
        response_loss = self.compute_response_loss(thrown_gev, total_gev)
        losses["total_energy_loss"] = apply_gradient_step(response_optimizer, response_loss)
        self._update_moving_average()
        return losses

    @override
    def sample_outer_cells(self, thrown_gev: Tensor, total_gev: Tensor, rng: torch.Generator) -> Tensor:
        conditions = compute_conditions(thrown_gev, total_gev)
        return self._apply_threshold(self._propose_energies(self.layers, conditions, total_gev, rng))

    def _apply_threshold(self, proposed_gev: Tensor) -> Tensor:
        return nn.functional.threshold(proposed_gev, float(self.threshold_gev), 0)

    def _propose_energies(
        self, layers: nn.Module, conditions: Tensor, total_gev: Tensor, rng: torch.Generator
    ) -> Tensor:
        """Return a positive energy for every outer cell. An energy below the threshold means that the cell is empty."""
        noise = torch.randn(len(conditions), _LATENT_COUNT + OUTER_CELL_COUNT, generator=rng, device=conditions.device)
        latents, cell_noise = noise[:, :_LATENT_COUNT], noise[:, _LATENT_COUNT:]
        mean_logits, amplitude_logits = layers(torch.cat([latents, conditions], 1)).chunk(2, 1)
        # Each cell also fluctuates independently, which the layers would be slow to learn from the latent variables.
        logits = mean_logits + amplitude_logits.sigmoid() * cell_noise
        proposed_gev = logits.clamp(min=-20).sigmoid() * (total_gev / 2)[:, None]
        # The proposals are scaled down if they would leave the central cell less energy than the highest of them.
        required_gev = self._apply_threshold(proposed_gev).sum(1) + proposed_gev.amax(1)
        return proposed_gev * (total_gev / required_gev).clamp(max=1)[:, None]

    def _canonicalize_proposals(self, proposed_gev: Tensor, total_gev: Tensor) -> Tensor:
        """Rotate or reflect `proposed_gev` to the canonical orientation of its hits, keeping its gradient."""
        cores = insert_center_cell(self._apply_threshold(proposed_gev.detach()), total_gev)
        symmetries = find_canonical_symmetries(cores.cpu().numpy())
        return proposed_gev.gather(1, _OUTER_SOURCE_CELLS[symmetries].to(proposed_gev.device))

    def _compute_critic_features(self, outer_gev: Tensor, total_gev: Tensor, conditions: Tensor) -> Tensor:
        """Return the critic's input. The numbers shift and scale each feature to the order of 1."""
        log_ratio = (outer_gev.clamp(min=1e-12) / self.threshold_gev).log()
        soft_hit = (log_ratio / _HIT_SIGMOID_WIDTH).sigmoid()
        # A straight-through estimator: the value is exactly 0 or 1, and the gradient is that of the sigmoid.
        is_hit = (log_ratio >= 0) + soft_hit - soft_hit.detach()
        fractions = is_hit * outer_gev / total_gev[:, None]
        summary_features = [
            is_hit.sum(1) / 3 - 2,
            6 * fractions.sum(1) - 2,
            4 * (fractions.sum(1) + fractions.amax(1)) - 2,
        ]
        return torch.cat([is_hit, log_ratio.relu(), 8 * fractions, torch.stack(summary_features, 1), conditions], 1)

    def _update_critic(self, simulated: Tensor, generated: Tensor, optimizer: Optimizer) -> tuple[float, Tensor]:
        """Take one step. Return the loss without its penalty, and the scores of `simulated` before the step."""
        has_penalty = int(self.training_modules.step_count) % _PENALTY_INTERVAL_STEPS == 0
        features = torch.cat([simulated, generated]).requires_grad_(has_penalty)
        scores = self.training_modules["critic"](features)
        generated_scores, simulated_scores = scores[len(simulated) :], scores[: len(simulated)]
        adversarial_loss = softplus(generated_scores - simulated_scores).mean()
        loss = adversarial_loss
        if has_penalty:
            [gradients] = torch.autograd.grad(scores.sum(), features, create_graph=True)
            loss = loss + _PENALTY_WEIGHT * _PENALTY_INTERVAL_STEPS * gradients.square().sum(1).mean()
        apply_gradient_step(optimizer, loss)
        return float(adversarial_loss.detach()), simulated_scores.detach()

    def _update_moving_average(self) -> None:
        # In the first steps, the average covers only the last tenth of the training so far.
        warm_up_weight = min(10 / int(self.training_modules.step_count), 1)
        weight = max(1 / _AVERAGING_STEP_COUNT, warm_up_weight)
        trained_parameters = self.training_modules["layers"].parameters()
        with torch.no_grad():
            for averaged, trained in zip(self.layers.parameters(), trained_parameters, strict=True):
                averaged.lerp_(trained, weight)
