"""Training of an FCAL network on showers, on a CUDA GPU if there is one.

Each epoch has its own random seed, so a training that resumes from a checkpoint draws the same random numbers as an
uninterrupted one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import override

import numpy as np
import torch
from torch import Tensor

from fcal.data.showers import Showers
from fcal.data.splits import select_split
from sciglass_opt.core.errors import UserError
from sciglass_opt.training.loop import History, Trainer, train_epochs
from sciglass_opt.training.torch_state import seed_torch, select_device

from .trainable import TrainableModel

MIN_SPLIT_SHOWER_COUNT = 20


@dataclass(frozen=True)
class TrainingHooks:
    """The outputs of a training after each epoch.

    Attributes:
        checkpoint_path: The file that the training resumes from and updates. None writes no checkpoint.
        report_history: Receives the metrics of all complete epochs, after each epoch and after resuming.
    """

    checkpoint_path: Path | None = None
    report_history: Callable[[History], None] = lambda _history: None


def train_model[Model: TrainableModel](
    create_model: Callable[[], Model], showers: Showers, seed: int, hooks: TrainingHooks
) -> Model:
    """Train a new network, and return it on the CPU in evaluation mode.

    Args:
        create_model: Returns the untrained network.
        showers: The sample. Its training split is trained on, and its validation split gives each epoch's metrics.
        seed: Determines the initial weights, the order of the showers and all other random numbers.
        hooks: The checkpoint and the callback.

    Raises:
        UserError: A split has fewer than 20 showers, the training diverges, or the checkpoint is corrupt.
    """
    training_showers = select_split(showers, "training")
    validation_showers = select_split(showers, "validation")
    if min(len(training_showers), len(validation_showers)) < MIN_SPLIT_SHOWER_COUNT:
        raise UserError(
            f"too few showers to train on: the training split has {len(training_showers)} and the validation split "
            f"{len(validation_showers)}, but each requires {MIN_SPLIT_SHOWER_COUNT}"
        )
    with seed_torch(seed):
        model = create_model()
        model.prepare_training(training_showers)
    trainer = _ShowerTrainer(model, training_showers, validation_showers, seed)
    del training_showers, validation_showers  # The trainer has its own tensors, and a large sample takes gigabytes.
    for history in train_epochs(trainer, model.settings.epochs, hooks.checkpoint_path):
        hooks.report_history(history)
    model.finish_training()
    model.cpu().eval()
    return model


class _ShowerTrainer(Trainer[Tensor]):
    """Holds the model and all showers on one device. A batch is a tensor of indices of training showers."""

    model: TrainableModel

    def __init__(
        self, model: TrainableModel, training_showers: Showers, validation_showers: Showers, seed: int
    ) -> None:
        self._device = select_device()
        self._training_tensors = [tensor.to(self._device) for tensor in model.create_tensors(training_showers)]
        self._validation_tensors = [tensor.to(self._device) for tensor in model.create_tensors(validation_showers)]
        self._seed = seed
        self._rng = torch.Generator(self._device)
        model.to(self._device)  # A fused optimiser must be created after its parameters are on their device.
        super().__init__(model, model.create_optimizers(len(training_showers)))

    @override
    def create_batches(self, epoch: int) -> Sequence[Tensor]:
        epoch_seed = int(np.random.default_rng([self._seed, epoch]).integers(2**62))
        self._rng.manual_seed(epoch_seed)
        shower_count = len(self._training_tensors[0])
        order = torch.randperm(shower_count, generator=self._rng, device=self._device)
        return list(order.tensor_split(math.ceil(shower_count / self.model.settings.batch)))

    @override
    def compute_learning_rate_factor(self, progress: float) -> float:
        return self.model.compute_learning_rate_factor(progress)

    @override
    def train_on_batch(self, batch: Tensor) -> dict[str, float]:
        batch_tensors = [tensor[batch] for tensor in self._training_tensors]
        return self.model.train_on_batch(batch_tensors, self.optimizers, self._rng)

    @override
    def validate_model(self) -> dict[str, float]:
        return self.model.compute_validation_metrics(self._validation_tensors)
