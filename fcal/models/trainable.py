"""The base class of the FCAL's classifier and generator networks, which defines how a network is trained."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fcal.data.showers import Showers
from fcal.settings import ModelSettings
from sciglass_opt.training.loop import apply_gradient_step
from sciglass_opt.training.weights import declare_stored_names

ShowerTensors = Sequence[Tensor]
"""The inputs and targets of a network. Each tensor has one row for each shower."""
_WARM_UP_FRACTION = 0.03
_MIN_WEIGHT_DECAY = 0.05
_MAX_WEIGHT_DECAY = 2


def create_mlp(*layer_sizes: int, activation: type[nn.Module] = nn.SiLU) -> nn.Sequential:
    """Return a multilayer perceptron with `layer_sizes` from input to output, and `activation` between its layers."""
    layers = []
    for input_size, output_size in pairwise(layer_sizes):
        layers += [nn.Linear(input_size, output_size), activation()]
    return nn.Sequential(*layers[:-1])


class TrainableModel(nn.Module):  # type: ignore[misc]
    """A network that by default minimises `compute_loss` with AdamW, a linear warm-up and a cosine decay.

    A training calls `prepare_training`, `create_tensors` and `create_optimizers`; then, in each epoch,
    `train_on_batch` for each batch and `compute_validation_metrics`; and finally `finish_training`.

    Attributes:
        settings: The network's size and its training hyperparameters.
        training_modules: The modules and buffers that only training requires, such as a GAN's critic. Checkpoints
            include them, and weights files do not.
        weight_decay_scale: The weight decay is this number divided by the number of training showers, limited to
            0.05 to 2, so that a small sample is regularised more strongly.
    """

    settings: ModelSettings
    weight_decay_scale: ClassVar[int] = 0

    def __init__(self) -> None:
        super().__init__()
        self.training_modules = nn.ModuleDict()
        declare_stored_names(self, training_modules="scaffold")

    def prepare_training(self, training_showers: Showers, /) -> None:
        """Fit any fixed scales to `training_showers`, and fill `training_modules`. The network is still on the CPU."""

    def create_tensors(self, showers: Showers) -> ShowerTensors:
        """Return the inputs and targets for `showers` on the CPU."""
        raise NotImplementedError

    def create_optimizers(self, training_shower_count: int, /) -> list[Optimizer]:
        """Return the optimisers, at their peak learning rates, for a sample of `training_shower_count` showers."""
        weight_decay = self.weight_decay_scale / training_shower_count
        weight_decay = min(max(weight_decay, _MIN_WEIGHT_DECAY), _MAX_WEIGHT_DECAY)
        learning_rate = self.settings.learning_rate
        return [torch.optim.AdamW(self.parameters(), learning_rate, weight_decay=weight_decay, fused=True)]

    def compute_learning_rate_factor(self, progress: float, /) -> float:
        """Return the fraction of the peak learning rates to use at `progress`, which rises from 0 to 1 in training."""
        return min(progress / _WARM_UP_FRACTION, (1 + math.cos(math.pi * progress)) / 2)

    def compute_loss(self, batch: ShowerTensors) -> Tensor:
        """Return the mean loss of the showers in `batch`. Only the default `train_on_batch` requires it."""
        raise NotImplementedError

    def train_on_batch(
        self, batch: ShowerTensors, optimizers: Sequence[Optimizer], _rng: torch.Generator, /
    ) -> dict[str, float]:
        """Take a step of each of `optimizers` on `batch`, and return the losses by name.

        An override must draw all random numbers from the third argument, a generator on the device of `batch`.
        """
        return {"loss": apply_gradient_step(optimizers[0], self.compute_loss(batch))}

    def compute_validation_metrics(self, tensors: ShowerTensors) -> dict[str, float]:
        """Return the metrics of an epoch by name, from the `tensors` of all validation showers."""
        raise NotImplementedError

    def finish_training(self) -> None:
        """Discard `training_modules`."""
        self.training_modules = nn.ModuleDict()
