"""The shower generator of the AI4EIC tutorial at DNP 2025, as a baseline for this project's generators.

It is a conditional Wasserstein GAN with a gradient penalty (WGAN-GP). Its images are 11 × 11 cell energies on a
logarithmic scale from −1 to 1, and its condition is the thrown photon energy, scaled from 0 to 1.
"""

from collections.abc import Sequence
from typing import override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm
from torch.optim import Optimizer

from fcal.data.patches import DEFAULT_PATCH_SIZE, from_log_scale, log_scaled, resize_patches
from fcal.data.showers import Float32Array, Showers
from fcal.models.trainable import ShowerTensors
from fcal.settings import GeneratorSettings
from sciglass_opt.training.loop import apply_gradient_step
from sciglass_opt.training.weights import declare_stored_names

from .base import GeneratorNetwork

_LATENT_COUNT = 64
_CRITIC_STEP_COUNT = 2
"""The number of the critic's gradient steps for each of the generator's."""
_PENALTY_WEIGHT = 15
_ADAM_BETAS = (0.0, 0.9)


class _UpsamplingBlock(nn.Module):  # type: ignore[misc]
    """Doubles the size of a feature map, and conditions it by feature-wise linear modulation (FiLM)."""

    def __init__(self, input_channel_count: int, output_channel_count: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Upsample(scale_factor=2),
            nn.Conv2d(input_channel_count, output_channel_count, 3, padding=1),
            nn.BatchNorm2d(output_channel_count),
            nn.ReLU(),
        )
        self.film = nn.Linear(1, 2 * output_channel_count)

    def forward(self, feature_maps: Tensor, conditions: Tensor) -> Tensor:
        gains, shifts = self.film(conditions)[..., None, None].chunk(2, 1)
        return self.layers(feature_maps) * (1 + gains) + shifts


class _Critic(nn.Module):  # type: ignore[misc]
    """Scores an image, with spectral normalisation and projection conditioning."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            spectral_norm(nn.Conv2d(1, 64, 3, stride=2, padding=1)),
            nn.LeakyReLU(0.2),
            spectral_norm(nn.Conv2d(64, 128, 3, stride=2, padding=1)),
            nn.LeakyReLU(0.2),
            nn.Flatten(),
            spectral_norm(nn.Linear(128 * 3 * 3, 128)),
            nn.LeakyReLU(0.2),
        )
        self.score = spectral_norm(nn.Linear(128, 1))
        self.projection = nn.Linear(1, 128)

    def forward(self, images: Tensor, conditions: Tensor) -> Tensor:
        features = self.layers(images)
        return self.score(features)[:, 0] + (features * self.projection(conditions)).sum(1)


class TutorialGan(GeneratorNetwork):
    """The generator of `kind = "tutorial"`. It trains at a constant learning rate."""

    def __init__(self, settings: GeneratorSettings) -> None:
        super().__init__(settings)
        self.input_layer = nn.Linear(_LATENT_COUNT + 1, 128 * 2 * 2)
        self.blocks = nn.ModuleList([_UpsamplingBlock(128, 64), _UpsamplingBlock(64, 32)])
        self.output_layers = nn.Sequential(
            nn.Upsample(DEFAULT_PATCH_SIZE, mode="bilinear"), nn.Conv2d(32, 1, 3, padding=1), nn.Tanh()
        )
        declare_stored_names(self, input_layer="first", output_layers="last")

    @override
    def prepare_training(self, _training_showers: Showers, /) -> None:
        self.training_modules["critic"] = _Critic()

    @override
    def create_tensors(self, showers: Showers) -> ShowerTensors:
        """Return the thrown energies, the cell energies in GeV, and the images."""
        patches = np.ascontiguousarray(resize_patches(showers.patches, DEFAULT_PATCH_SIZE))
        images = 2 * log_scaled(patches, self.settings.energy_gev[1])[:, None] - 1
        return [torch.from_numpy(array) for array in (showers.require_column("thrown_gev"), patches, images)]

    @override
    def create_optimizers(self, _training_shower_count: int, /) -> list[Optimizer]:
        generator_modules = nn.ModuleList([self.input_layer, self.blocks, self.output_layers])
        learning_rate = self.settings.learning_rate
        return [
            torch.optim.Adam(self.training_modules["critic"].parameters(), learning_rate / 2, _ADAM_BETAS),
            torch.optim.Adam(generator_modules.parameters(), learning_rate, _ADAM_BETAS),
        ]

    @override
    def compute_learning_rate_factor(self, _progress: float, /) -> float:
        return 1

    @override
    def train_on_batch(
        self, batch: ShowerTensors, optimizers: Sequence[Optimizer], rng: torch.Generator, /
    ) -> dict[str, float]:
        critic_optimizer, generator_optimizer = optimizers
        thrown_gev, _, simulated_images = batch
        conditions = self._compute_conditions(thrown_gev)
        losses = {}
        for _ in range(_CRITIC_STEP_COUNT):
            critic_loss = self._compute_critic_loss(simulated_images, conditions, rng)
            losses["critic_loss"] = apply_gradient_step(critic_optimizer, critic_loss)
        scores = self.training_modules["critic"](self._generate_images(conditions, rng), conditions)
        losses["generator_loss"] = apply_gradient_step(generator_optimizer, -scores.mean())
        return losses

    @override
    def sample_patches(self, thrown_gev: Tensor, rng: torch.Generator) -> Float32Array:
        images = self._generate_images(self._compute_conditions(thrown_gev), rng)[:, 0].cpu().numpy()
        patches = from_log_scale((images + 1) / 2, self.settings.energy_gev[1])
        return np.asarray(patches * (patches >= self.settings.cut_gev))

    def _compute_conditions(self, thrown_gev: Tensor) -> Tensor:
        min_gev, max_gev = self.settings.energy_gev
        return (thrown_gev[:, None] - min_gev) / max(max_gev - min_gev, 1e-9)

    def _generate_images(self, conditions: Tensor, rng: torch.Generator) -> Tensor:
        latents = torch.randn(len(conditions), _LATENT_COUNT, generator=rng, device=conditions.device)
        feature_maps = self.input_layer(torch.cat([latents, conditions], 1)).view(-1, 128, 2, 2)
        feature_maps = feature_maps.contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            feature_maps = block(feature_maps, conditions)
        return self.output_layers(feature_maps)

    def _compute_critic_loss(self, simulated_images: Tensor, conditions: Tensor, rng: torch.Generator) -> Tensor:
        """Return the Wasserstein loss plus the gradient penalty at mixtures of simulated and generated images."""
        critic = self.training_modules["critic"]
        with torch.no_grad():
            generated_images = self._generate_images(conditions, rng)
        mixing_weights = torch.rand(len(conditions), 1, 1, 1, generator=rng, device=conditions.device)
        mixed_images = simulated_images.lerp(generated_images, mixing_weights).requires_grad_()
        [gradients] = torch.autograd.grad(critic(mixed_images, conditions).sum(), mixed_images, create_graph=True)
        penalty = (gradients.flatten(1).norm(dim=1) - 1).square().mean()
        wasserstein_loss = (critic(generated_images, conditions) - critic(simulated_images, conditions)).mean()
        return wasserstein_loss + _PENALTY_WEIGHT * penalty
