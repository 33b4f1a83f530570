"""A trained generator of photon showers, and the selection of the simulated showers that a generator models.

A generator returns patches: the energies in GeV of N × N calorimeter cells around a shower's most energetic cell.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from fcal.data.patches import resize_patches
from fcal.data.showers import Float32Array, Showers
from fcal.models.metadata import ModelMetadata
from fcal.models.trainer import TrainingHooks, train_model
from fcal.models.weights import load_model
from fcal.settings import GeneratorSettings
from sciglass_opt.core.errors import UserError

from .autoregressive import AutoregressiveGenerator
from .base import GeneratorNetwork
from .gan import ConditionalGan
from .tutorial import TutorialGan

_DEFAULT_MODEL = "autoregressive"
_NETWORK_CLASSES: dict[str, type[GeneratorNetwork]] = {
    "autoregressive": AutoregressiveGenerator,
    "gan": ConditionalGan,
    "tutorial": TutorialGan,
}
_INFERENCE_BATCH_SIZE = 2048
"""The number of showers in one forward pass, so that the activations fit the processor's cache."""
_RANGE_STEPS_PER_GEV = 20
"""The energy range of a training sample is rounded outwards to multiples of 50 MeV."""


@dataclass(frozen=True)
class Generator:
    """A trained `network` with the `metadata` of its training. Calling it returns patches."""

    network: GeneratorNetwork
    metadata: ModelMetadata

    @classmethod
    def load(cls, model: Path | str | None = None) -> Self:
        """Load `model`, a shipped generator's name or a weights file. None is the shipped `autoregressive` one.

        Raises:
            UserError: `model` is no valid generator.
        """
        return cls(*load_model(model or _DEFAULT_MODEL, "generator", _create_network_for_metadata))

    def __call__(self, thrown_gev: ArrayLike, seed: int = 0) -> Float32Array:
        """Return a patch for each photon energy in `thrown_gev`. The same `seed` gives the same patches.

        Raises:
            UserError: `parse_energies` rejects `thrown_gev`.
        """
        energies_gev = torch.from_numpy(self.parse_energies(thrown_gev))
        rng = torch.Generator().manual_seed(seed)
        patch_size = self.metadata.patch_size
        patches = np.zeros((len(energies_gev), patch_size, patch_size), np.float32)
        with torch.inference_mode():
            for start in range(0, len(energies_gev), _INFERENCE_BATCH_SIZE):
                rows = slice(start, start + _INFERENCE_BATCH_SIZE)
                sampled_patches = self.network.sample_patches(energies_gev[rows], rng)
                common_size = min(patch_size, sampled_patches.shape[1])
                central_view = resize_patches(patches[rows], common_size)
                central_view[:] = resize_patches(sampled_patches, common_size)
        return patches

    def parse_energies(self, thrown_gev: ArrayLike) -> Float32Array:
        """Return `thrown_gev`, a number or a list of numbers, as a one-dimensional array.

        Raises:
            UserError: An energy is no number, or is outside the range that the generator was trained on.
        """
        try:
            energies_gev = np.array(thrown_gev, np.float32, ndmin=1)
        except TypeError, ValueError:
            raise UserError("the thrown energies must be numbers in GeV") from None
        if energies_gev.ndim != 1:
            raise UserError(f"the thrown energies must be a list, not an array of the shape {energies_gev.shape}")
        is_nan = np.isnan(energies_gev)
        if is_nan.any():
            raise UserError(f"the thrown energy at index {is_nan.argmax()} is NaN")
        min_gev, max_gev = self.metadata.energy_range_gev
        is_outside = (energies_gev < min_gev) | (energies_gev > max_gev)
        if is_outside.any():
            raise UserError(
                f"the thrown energy {energies_gev[is_outside.argmax()]:g} GeV is outside the "
                f"{min_gev:g} to {max_gev:g} GeV that this generator was trained on"
            )
        return energies_gev

    def select_comparable_showers(self, showers: Showers) -> Showers:
        """Return those of the simulated `showers` that this generator models, with its patch size and its cell cut."""
        settings = self.network.settings.model_copy(update={"energy_gev": self.metadata.energy_range_gev})
        return select_modeled_showers(self.metadata.match_patch_size(showers), settings)


def select_modeled_showers(showers: Showers, settings: GeneratorSettings) -> Showers:
    """Return the fiducial photons of `showers` within `settings.energy_gev`, without cells below `settings.cut_gev`.

    A shower with no cell above the cut is dropped.

    Raises:
        UserError: `showers` lack labels or thrown energies.
    """
    photons = showers.fiducial_photons()
    thrown_gev = photons.require_column("thrown_gev")
    center_gev = resize_patches(photons.patches, 1)[:, 0, 0]
    min_gev, max_gev = settings.energy_gev
    photons = photons.select_rows((thrown_gev >= min_gev) & (thrown_gev <= max_gev) & (center_gev >= settings.cut_gev))
    return replace(photons, patches=photons.patches * (photons.patches >= settings.cut_gev))


def train_generator(showers: Showers, settings: GeneratorSettings, seed: int, hooks: TrainingHooks) -> Generator:
    """Train a new generator.

    Args:
        showers: The result of `select_modeled_showers`. The generator is trained on their training split.
        settings: The network and its hyperparameters.
        seed: Determines the initial weights and all random numbers of the training.
        hooks: The checkpoint and the callback for each epoch's metrics.

    Raises:
        UserError: `showers` are too few, or the training fails.
    """
    network = train_model(partial(create_generator_network, settings), showers, seed, hooks)
    # The sample may cover a narrower range than the settings.
    thrown_gev = showers.require_column("thrown_gev")
    sample_min_gev = math.floor(thrown_gev.min() * _RANGE_STEPS_PER_GEV) / _RANGE_STEPS_PER_GEV
    sample_max_gev = math.ceil(thrown_gev.max() * _RANGE_STEPS_PER_GEV) / _RANGE_STEPS_PER_GEV
    min_gev, max_gev = settings.energy_gev
    metadata = ModelMetadata(
        role="generator",
        settings=settings.model_dump(),
        seed=seed,
        patch_size=showers.patches.shape[1],
        energy_range_gev=(max(min_gev, sample_min_gev), min(max_gev, sample_max_gev)),
    )
    return Generator(network, metadata)


def create_generator_network(settings: GeneratorSettings) -> GeneratorNetwork:
    """Return an untrained network of the kind and size in `settings`."""
    return _NETWORK_CLASSES[settings.kind](settings)


def _create_network_for_metadata(metadata_json: str) -> GeneratorNetwork:
    metadata = ModelMetadata.parse_for_role(metadata_json, "generator")
    return create_generator_network(GeneratorSettings.model_validate(metadata.settings))
