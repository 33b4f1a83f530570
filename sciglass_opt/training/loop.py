"""The training loop of all PyTorch models: epochs, learning-rate schedule, divergence check and checkpoints.

An epoch is one pass over the training data, which is divided into batches. A subclass of `Trainer` supplies the batches
and the gradient step of one kind of model, and `train_epochs` runs the epochs. A checkpoint is a file with the state
after the last complete epoch, from which an interrupted training resumes.
"""

import math
import pickle
import statistics
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import write_atomically

History = list[dict[str, float]]
"""The metrics of each complete epoch, by name: the means over its batches, followed by the validation metrics."""


class Trainer[Batch](ABC):
    """The model-specific parts of a training, for batches of the type `Batch`.

    Attributes:
        model: The module to train, already on its device.
        optimizers: The optimisers of the parameters of `model`. Their initial learning rates are the peak rates.
    """

    def __init__(self, model: nn.Module, optimizers: Sequence[Optimizer]) -> None:
        self.model = model
        self.optimizers = optimizers

    @abstractmethod
    def create_batches(self, epoch: int) -> Sequence[Batch]:
        """Return the batches of the zero-based `epoch` in training order.

        A resumed training reproduces an uninterrupted one only if the random numbers of an epoch do not depend on
        those that earlier epochs drew.
        """

    @abstractmethod
    def compute_learning_rate_factor(self, progress: float) -> float:
        """Return the fraction of the peak learning rates to use at `progress`, which rises from 0 to 1 in training."""

    @abstractmethod
    def train_on_batch(self, batch: Batch) -> dict[str, float]:
        """Update the model with `batch`, and return the losses by name."""

    def validate_model(self) -> dict[str, float]:
        """Return the validation metrics by name. It runs after each epoch, in evaluation mode without gradients."""
        return {}


def train_epochs(trainer: Trainer[Any], epoch_count: int, checkpoint_path: Path | None = None) -> Iterator[History]:
    """Train `trainer.model` in place until it has completed `epoch_count` epochs.

    Args:
        trainer: The model, its optimisers and its training step.
        epoch_count: The total number of epochs, including those of a checkpoint.
        checkpoint_path: The file to resume from if it exists, and to replace after each epoch. None writes no file.

    Yields:
        The history so far: once after a checkpoint was loaded, and after each epoch that this call trains.

    Raises:
        UserError: A loss is NaN or infinite, or the checkpoint is corrupt.
    """
    # A checkpoint overwrites the optimisers' learning rates, so the peak rates are read first.
    peak_learning_rates = [group["lr"] for group in _list_parameter_groups(trainer)]
    history: History = []
    if checkpoint_path and checkpoint_path.exists():
        history = _load_checkpoint(checkpoint_path, trainer)
        log_message(f"Resuming after epoch {len(history)}")
        yield history
    for epoch in range(len(history), epoch_count):
        trainer.model.train()
        losses = _train_epoch(trainer, peak_learning_rates, epoch, epoch_count)
        for name, loss in losses.items():
            if not math.isfinite(loss):
                raise UserError(f"the training diverged in epoch {epoch + 1} ({name} = {loss}); lower learning_rate")
        trainer.model.eval()
        with torch.no_grad():
            validation_metrics = trainer.validate_model()
        history = [*history, losses | validation_metrics]
        if checkpoint_path:
            _save_checkpoint(checkpoint_path, trainer, history)
        yield history


def apply_gradient_step(optimizer: Optimizer, loss: Tensor) -> float:
    """Take one step of `optimizer` on the scalar `loss`, and return the value of `loss`.

    Only the parameters of `optimizer` receive gradients, so the networks of a GAN can share one computation graph.
    """
    optimizer.zero_grad()
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    loss.backward(inputs=parameters)
    optimizer.step()
    return float(loss.detach())


def _list_parameter_groups(trainer: Trainer[Any]) -> list[dict[str, Any]]:
    return [group for optimizer in trainer.optimizers for group in optimizer.param_groups]


def _train_epoch(
    trainer: Trainer[Any], peak_learning_rates: Sequence[float], epoch: int, epoch_count: int
) -> dict[str, float]:
    """Train on each batch of `epoch`, and return the mean of each loss."""
    batches = trainer.create_batches(epoch)
    parameter_groups = _list_parameter_groups(trainer)
    batch_losses = []
    for batch_index, batch in enumerate(batches):
        progress = (epoch + (batch_index + 0.5) / len(batches)) / epoch_count
        factor = trainer.compute_learning_rate_factor(progress)
        for group, peak_learning_rate in zip(parameter_groups, peak_learning_rates, strict=True):
            group["lr"] = factor * peak_learning_rate
        batch_losses.append(trainer.train_on_batch(batch))
    return {name: statistics.fmean(losses[name] for losses in batch_losses) for name in batch_losses[0]}


def _save_checkpoint(path: Path, trainer: Trainer[Any], history: History) -> None:
    """Write one list: the history, the state of the model, and the state of each optimiser."""
    states = [component.state_dict() for component in (trainer.model, *trainer.optimizers)]
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        torch.save([history, *states], stream)


def _load_checkpoint(path: Path, trainer: Trainer[Any]) -> History:
    """Restore the model and the optimisers, whichever device wrote `path`, and return the history."""
    try:
        history, *states = torch.load(path, map_location="cpu", weights_only=True)
        for component, state in zip((trainer.model, *trainer.optimizers), states, strict=True):
            component.load_state_dict(state)
    except torch.OutOfMemoryError:
        raise  # It is a RuntimeError, but the checkpoint is valid.
    except RuntimeError, OSError, EOFError, ValueError, pickle.UnpicklingError:
        raise UserError(f"the checkpoint {path} is corrupt; delete it to train from the first epoch") from None
    return list(history)
