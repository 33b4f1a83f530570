"""Base classes of the networks that generate the cell energies of a photon shower from the photon's thrown energy.

The core of a shower is the 7 × 7 cells around its most energetic cell, flattened to a row of 49 energies in GeV. Its
outer cells are the 48 other than the central one. Its response is its total energy divided by the thrown energy.
"""

from typing import override

import numpy as np
import torch
from torch import Tensor

from fcal.data.binning import estimate_separation_power
from fcal.data.shape_features import COMPARED_FEATURES, compute_shape_features
from fcal.data.showers import Float32Array, Showers
from fcal.data.symmetry import (
    CENTER_CELL,
    CORE_CELL_COUNT,
    CORE_SIZE,
    SYMMETRY_COUNT,
    canonicalize_patches,
    transform_cores,
)
from fcal.models.trainable import ShowerTensors, TrainableModel, create_mlp
from fcal.settings import GeneratorSettings
from sciglass_opt.training.weights import declare_stored_names

from .histograms import QuantileTransform, compute_negative_log_likelihood, sample_unit_values

OUTER_CELL_COUNT = CORE_CELL_COUNT - 1
CONDITION_COUNT = 4
"""The number of columns that `compute_conditions` returns."""
_RESPONSE_BIN_COUNT = 64
_MAX_VALIDATION_SHOWER_COUNT = 4096


class GeneratorNetwork(TrainableModel):
    """The base class of all generators. Its training tensors start with the thrown energies and the cell energies."""

    settings: GeneratorSettings

    def __init__(self, settings: GeneratorSettings) -> None:
        super().__init__()
        self.settings = settings

    def sample_patches(self, thrown_gev: Tensor, rng: torch.Generator) -> Float32Array:
        """Return N × N cell energies in GeV for each of `thrown_gev`, sampled with `rng`. N depends on the network."""
        raise NotImplementedError

    @override
    def compute_validation_metrics(self, tensors: ShowerTensors) -> dict[str, float]:
        """Return the separation power between simulated and generated showers for each compared shape feature."""
        thrown_gev = tensors[0][:_MAX_VALIDATION_SHOWER_COUNT]
        cells_gev = tensors[1][:_MAX_VALIDATION_SHOWER_COUNT]
        patches = self.sample_patches(thrown_gev, torch.Generator(thrown_gev.device).manual_seed(0))
        simulated = compute_shape_features(cells_gev.cpu().numpy().reshape(patches.shape))
        generated = compute_shape_features(patches)
        return {
            f"separation_{name}": estimate_separation_power(getattr(simulated, name), getattr(generated, name)).value
            for name in COMPARED_FEATURES
        }


class TwoStageGenerator(GeneratorNetwork):
    """A generator that samples the total energy first, then the outer cells, and gives the remainder to the centre.

    It is trained on cores in their canonical orientation, and rotates or reflects each sampled core at random.

    Attributes:
        response_layers: Predict the histogram of the transformed response from the thrown energy.
        response_transform: Maps the response to the unit interval.
    """

    def __init__(self, settings: GeneratorSettings) -> None:
        super().__init__(settings)
        self.response_layers = create_mlp(2, 32, 32, _RESPONSE_BIN_COUNT)
        self.response_transform = QuantileTransform()
        declare_stored_names(self, response_layers="response", response_transform="response_scale")

    def sample_outer_cells(self, thrown_gev: Tensor, total_gev: Tensor, rng: torch.Generator) -> Tensor:
        """Return the outer cells of showers with `thrown_gev` and `total_gev`, sampled with `rng`.

        No outer cell has more energy than the outer cells leave for the central one.
        """
        raise NotImplementedError

    @override
    def prepare_training(self, training_showers: Showers, /) -> None:
        thrown_gev, cores = self.create_tensors(training_showers)
        self.response_transform.fit_knots(cores.sum(1) / thrown_gev)

    @override
    def create_tensors(self, showers: Showers) -> ShowerTensors:
        """Return the thrown energies and the canonical cores."""
        thrown_gev = torch.from_numpy(showers.require_column("thrown_gev"))
        return thrown_gev, torch.from_numpy(canonicalize_patches(showers.patches))

    def compute_response_loss(self, thrown_gev: Tensor, total_gev: Tensor) -> Tensor:
        """Return the mean negative log-likelihood of `total_gev` for `thrown_gev`, up to a constant."""
        bin_logits = self._compute_response_logits(thrown_gev)
        unit_responses = self.response_transform(total_gev / thrown_gev)
        return compute_negative_log_likelihood(bin_logits, unit_responses) / len(total_gev)

    @override
    def sample_patches(self, thrown_gev: Tensor, rng: torch.Generator) -> Float32Array:
        unit_responses = sample_unit_values(self._compute_response_logits(thrown_gev), rng)
        total_gev = thrown_gev * self.response_transform.apply_inverse(unit_responses)
        total_gev = total_gev.clamp(min=self.settings.cut_gev)
        cores = insert_center_cell(self.sample_outer_cells(thrown_gev, total_gev, rng), total_gev)
        symmetries = torch.randint(SYMMETRY_COUNT, (len(cores),), generator=rng, device=cores.device)
        transformed_cores = transform_cores(cores.cpu().numpy(), symmetries.cpu().numpy())
        return np.reshape(transformed_cores, (-1, CORE_SIZE, CORE_SIZE))

    def _compute_response_logits(self, thrown_gev: Tensor) -> Tensor:
        return self.response_layers(torch.stack([thrown_gev.log(), thrown_gev / 2 - 1], 1))


def compute_conditions(thrown_gev: Tensor, total_gev: Tensor) -> Tensor:
    """Return the network inputs that describe `thrown_gev` and `total_gev`, scaled to the order of 1."""
    response = total_gev / thrown_gev
    return torch.stack([thrown_gev.log(), total_gev.log(), total_gev / 2 - 1, (8 * (response - 0.9)).tanh()], 1)


def remove_center_cell(cores: Tensor) -> Tensor:
    """Return the 48 outer cells of each of `cores`."""
    return torch.cat([cores[:, :CENTER_CELL], cores[:, CENTER_CELL + 1 :]], 1)


def insert_center_cell(outer_gev: Tensor, total_gev: Tensor) -> Tensor:
    """Return the cores that have the outer cells `outer_gev` and the sums `total_gev`."""
    # The maximum keeps the centre the most energetic cell in spite of rounding.
    center_gev = torch.maximum(total_gev - outer_gev.sum(1), outer_gev.amax(1))
    return torch.cat([outer_gev[:, :CENTER_CELL], center_gev[:, None], outer_gev[:, CENTER_CELL:]], 1)
