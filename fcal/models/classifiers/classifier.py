"""A trained classifier of calorimeter showers as photons or split-offs, which are secondary showers of hadrons."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch

from fcal.data.showers import Float32Array, Showers
from fcal.data.splits import SplitName, select_split
from fcal.models.metadata import ModelMetadata
from fcal.models.trainer import TrainingHooks, train_model
from fcal.models.weights import load_model
from fcal.settings import ClassifierSettings
from sciglass_opt.core.errors import UserError

from .networks import INFERENCE_BATCH_SIZE, ClassifierNetwork, create_classifier_network

_FEATURE_BATCH_SIZE = 4 * INFERENCE_BATCH_SIZE


@dataclass(frozen=True)
class Classifier:
    """A trained `network` with the `metadata` of its training. Calling it returns photon probabilities."""

    network: ClassifierNetwork
    metadata: ModelMetadata

    @classmethod
    def load(cls, model: Path | str) -> Self:
        """Load `model`, a shipped classifier's name or a weights file. Raise `UserError` if it is no valid one."""
        return cls(*load_model(model, "classifier", _create_network_for_metadata))

    def __call__(self, showers: Showers) -> Float32Array:
        """Return the probability that each of `showers` is a photon, if both classes were equally frequent."""
        return np.asarray(torch.from_numpy(self.compute_logits(showers)).sigmoid().numpy())

    def compute_logits(self, showers: Showers) -> Float32Array:
        """Return the logit of the photon probability of each of `showers`.

        Raises:
            UserError: The patches are too small, or `showers` lack a column that the network requires.
        """
        logits = np.empty(len(showers), np.float32)
        with torch.inference_mode():
            for start in range(0, len(showers), _FEATURE_BATCH_SIZE):
                rows = slice(start, start + _FEATURE_BATCH_SIZE)
                batch = self.metadata.match_patch_size(showers.select_rows(rows))
                features = torch.from_numpy(self.network.compute_features(batch))
                logits[rows] = self.network.compute_logits(features).numpy()
        return logits

    def count_above_training_range(self, showers: Showers) -> int:
        """Return how many of `showers` have more energy than any shower of the training sample."""
        _, max_gev = self.metadata.energy_range_gev
        return int((showers.sum_patches_gev() > max_gev).sum())


def select_default_classifier(showers: Showers) -> str:
    """Return the name of the shipped classifier that uses the largest number of the columns of `showers`."""
    if showers.position_cm is None or showers.time_ns is None:
        return "patch"
    if showers.pions_gev is None or showers.track is None:
        return "timing"
    return "all"


def check_classifier_inputs(showers: Showers, settings: ClassifierSettings) -> None:
    """Raise `UserError` if `showers` cannot train a classifier with `settings.inputs`."""
    if settings.inputs == "all" and showers.pions_gev is None:
        raise UserError(
            "inputs = 'all' requires ω events: in a gun sample, only the events of split-offs have a track, "
            "so the track inputs would reveal the label"
        )
    if settings.inputs != "patch":
        showers.require_column("time_ns")


def train_classifier(showers: Showers, settings: ClassifierSettings, seed: int, hooks: TrainingHooks) -> Classifier:
    """Train a new classifier.

    Args:
        showers: Photons and split-offs. The classifier is trained on their training split.
        settings: The network and its hyperparameters.
        seed: Determines the initial weights and the order of the showers.
        hooks: The checkpoint and the callback for each epoch's metrics.

    Raises:
        UserError: `showers` lack an input column or one of the classes, or are too few; or the training fails.
    """
    check_classifier_inputs(showers, settings)
    _check_both_classes(showers, "training")
    _check_both_classes(showers, "validation")
    network = train_model(partial(create_classifier_network, settings), showers, seed, hooks)
    total_gev = showers.sum_patches_gev()
    metadata = ModelMetadata(
        role="classifier",
        settings=settings.model_dump(),
        seed=seed,
        patch_size=showers.patches.shape[1],
        energy_range_gev=(float(total_gev.min()), float(total_gev.max())),
    )
    return Classifier(network, metadata)


def _check_both_classes(showers: Showers, split_name: SplitName) -> None:
    labels = select_split(showers, split_name).require_column("label")
    if len(np.unique(labels)) < 2:
        raise UserError(f"a classifier requires both photons and split-offs, but the {split_name} split lacks one")


def _create_network_for_metadata(metadata_json: str) -> ClassifierNetwork:
    metadata = ModelMetadata.parse_for_role(metadata_json, "classifier")
    return create_classifier_network(ClassifierSettings.model_validate(metadata.settings))
