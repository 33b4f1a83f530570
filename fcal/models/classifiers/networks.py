"""The networks that classify a calorimeter shower as a photon or a split-off, which is a hadron's secondary shower.

`CanonicalMlp` is this project's network, and the others are baselines to compare it with. Each network outputs the
logit of the probability that a shower is a photon, for a sample in which both classes are equally frequent.
"""

import copy
from typing import override

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim import Optimizer

from fcal.data.showers import Float32Array, Showers
from fcal.models.trainable import ShowerTensors, TrainableModel, create_mlp
from fcal.settings import ClassifierSettings
from sciglass_opt.evaluation.statistics import estimate_auc
from sciglass_opt.training.weights import declare_stored_names

from .features import (
    BARSOTTI_SHEPHERD_FEATURE_COUNT,
    MLP_FEATURE_COUNTS,
    compute_barsotti_shepherd_features,
    compute_cnn_features,
    compute_energy_features,
    compute_mlp_features,
)

INFERENCE_BATCH_SIZE = 1024
"""The number of showers in one forward pass outside training, so that the activations fit the processor's cache."""


class ClassifierNetwork(TrainableModel):
    """The base class, which minimises a cross-entropy in which photons and split-offs have equal total weights."""

    settings: ClassifierSettings

    def __init__(self, settings: ClassifierSettings) -> None:
        super().__init__()
        self.settings = settings
        self.layers = self._create_layers()

    def _create_layers(self) -> nn.Module:
        raise NotImplementedError

    def compute_features(self, showers: Showers) -> Float32Array:
        """Return the network's input, with one row for each of `showers`."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        """Return the logit for each row of `features`."""
        return self.layers(features)[:, 0]

    def compute_logits(self, features: Tensor) -> Tensor:
        """Return the logit for each row of `features`, in forward passes of `INFERENCE_BATCH_SIZE` rows."""
        return torch.cat([self(batch) for batch in features.split(INFERENCE_BATCH_SIZE)])

    @override
    def create_tensors(self, showers: Showers) -> ShowerTensors:
        """Return the features, the labels (1 for a photon and 0 for a split-off) and the loss weights."""
        labels = torch.from_numpy(showers.require_column("label")).float()
        photon_fraction = labels.mean()
        weights = 0.5 / torch.where(labels > 0, photon_fraction, 1 - photon_fraction)
        return torch.from_numpy(self.compute_features(showers)), labels, weights

    @override
    def compute_loss(self, batch: ShowerTensors) -> Tensor:
        features, labels, weights = batch
        return binary_cross_entropy_with_logits(self(features), labels, weights)

    @override
    def compute_validation_metrics(self, tensors: ShowerTensors) -> dict[str, float]:
        features, labels, weights = tensors
        logits = self.compute_logits(features)
        is_photon = labels > 0
        auc = estimate_auc(logits[is_photon].cpu().numpy(), logits[~is_photon].cpu().numpy())
        loss = binary_cross_entropy_with_logits(logits, labels, weights)
        return {"validation_loss": float(loss), "validation_auc": auc.value}


class CanonicalMlp(ClassifierNetwork):
    """A multilayer perceptron on the cells and shape features of a shower in its canonical orientation."""

    weight_decay_scale = 20_000

    @override
    def _create_layers(self) -> nn.Module:
        hidden_sizes = [self.settings.width] * self.settings.depth
        return create_mlp(MLP_FEATURE_COUNTS[self.settings.inputs], *hidden_sizes, 1)

    @override
    def compute_features(self, showers: Showers) -> Float32Array:
        return compute_mlp_features(showers, self.settings.inputs)


class EnergyBaseline(ClassifierNetwork):
    """A small network on the total energy alone, which measures how well the energy spectra separate the classes."""

    @override
    def _create_layers(self) -> nn.Module:
        return create_mlp(1, 32, 32, 1)

    @override
    def compute_features(self, showers: Showers) -> Float32Array:
        return compute_energy_features(showers)


class BarsottiShepherdBaseline(ClassifierNetwork):
    """The 8-11-1 network of Barsotti and Shepherd, JINST 15 (2020) P05021, on standardised variables."""

    @override
    def _create_layers(self) -> nn.Module:
        standardization = nn.BatchNorm1d(BARSOTTI_SHEPHERD_FEATURE_COUNT, affine=False, momentum=None)
        return nn.Sequential(standardization, create_mlp(BARSOTTI_SHEPHERD_FEATURE_COUNT, 11, 1, activation=nn.Tanh))

    @override
    def compute_features(self, showers: Showers) -> Float32Array:
        return compute_barsotti_shepherd_features(showers)


class TutorialCnn(ClassifierNetwork):
    """The convolutional network of the AI4EIC tutorial at DNP 2025.

    It trains at a constant learning rate, and keeps the weights of the epoch with the lowest validation loss.
    """

    @override
    def _create_layers(self) -> nn.Module:
        layers = nn.Sequential(
            *_create_convolution_layers(1, 16),
            nn.MaxPool2d(2),
            *_create_convolution_layers(16, 32),
            nn.MaxPool2d(2),
            *_create_convolution_layers(32, 64),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(64, 2),
        )
        return layers.to(memory_format=torch.channels_last)

    @override
    def compute_features(self, showers: Showers) -> Float32Array:
        return compute_cnn_features(showers)

    @override
    def forward(self, features: Tensor) -> Tensor:
        # The two outputs are the scores of a split-off and of a photon, so their difference is the logit.
        return self.layers(features).diff()[:, 0]

    @override
    def prepare_training(self, _training_showers: Showers, /) -> None:
        self.training_modules["best_layers"] = copy.deepcopy(self.layers)
        self.training_modules.register_buffer("min_loss", torch.tensor(torch.inf))
        declare_stored_names(self.training_modules, best_layers="best", min_loss="least_loss")

    @override
    def create_optimizers(self, _training_shower_count: int, /) -> list[Optimizer]:
        return [torch.optim.AdamW(self.layers.parameters(), self.settings.learning_rate)]

    @override
    def compute_learning_rate_factor(self, _progress: float, /) -> float:
        return 1

    @override
    def compute_validation_metrics(self, tensors: ShowerTensors) -> dict[str, float]:
        metrics = super().compute_validation_metrics(tensors)
        if metrics["validation_loss"] < self.training_modules.min_loss:
            self.training_modules.min_loss.fill_(metrics["validation_loss"])
            self.training_modules["best_layers"].load_state_dict(self.layers.state_dict())
        return metrics

    @override
    def finish_training(self) -> None:
        self.layers = self.training_modules["best_layers"]
        super().finish_training()


def _create_convolution_layers(input_channel_count: int, output_channel_count: int) -> list[nn.Module]:
    return [
        nn.Conv2d(input_channel_count, output_channel_count, 3, padding=1),
        nn.BatchNorm2d(output_channel_count),
        nn.ReLU(inplace=True),
    ]


_NETWORK_CLASSES: dict[str, type[ClassifierNetwork]] = {
    "mlp": CanonicalMlp,
    "cnn": TutorialCnn,
    "variables": BarsottiShepherdBaseline,
    "energy": EnergyBaseline,
}


def create_classifier_network(settings: ClassifierSettings) -> ClassifierNetwork:
    """Return an untrained network of the kind and size in `settings`."""
    return _NETWORK_CLASSES[settings.kind](settings)
