"""The optimisation of the reclustering network, on one CPU thread.

Muon updates the weight matrices, and AdamW the other parameters. The learning rate rises linearly over the first 2% of
the training, and then falls linearly to zero.
"""

from collections.abc import Sequence
from typing import override

import numpy as np
import torch

from pfa.reconstruction.reclustering.network import ReclusteringNetwork
from sciglass_opt.core.console import log_message
from sciglass_opt.training.loop import Trainer, train_epochs
from sciglass_opt.training.torch_state import seed_torch, use_single_thread

from .examples import TrainingExample
from .loss import compute_loss

_BATCH_SUBCLUSTER_COUNT = 2500
"""The approximate number of graph nodes in a batch."""
_PEAK_LEARNING_RATE = 4e-3
_WARMUP_FRACTION = 0.02
_WEIGHT_DECAY = 0.03
_MAX_GRADIENT_NORM = 0.5

Batch = list[TrainingExample]


def train_network(examples: Sequence[TrainingExample], epoch_count: int, seed: int) -> ReclusteringNetwork:
    """Return a new network after `epoch_count` passes over `examples`. Each epoch's loss is logged.

    `seed` determines the initial weights and the order of the examples.

    Raises:
        UserError: The loss is not finite.
    """
    with seed_torch(seed):
        network = ReclusteringNetwork()
    trainer = _ReclusteringTrainer(network, examples, np.random.default_rng(seed))
    with use_single_thread():
        for history in train_epochs(trainer, epoch_count):
            log_message(f"Epoch {len(history)} of {epoch_count}: loss {history[-1]['loss']:.4f}")
    return network


class _ReclusteringTrainer(Trainer[Batch]):
    def __init__(
        self, network: ReclusteringNetwork, examples: Sequence[TrainingExample], rng: np.random.Generator
    ) -> None:
        matrices = [parameter for parameter in network.parameters() if _is_matrix(parameter)]
        vectors = [parameter for parameter in network.parameters() if not _is_matrix(parameter)]
        optimizers = (
            torch.optim.Muon(matrices, _PEAK_LEARNING_RATE, _WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(vectors, _PEAK_LEARNING_RATE, weight_decay=0),
        )
        super().__init__(network, optimizers)
        self._examples = examples
        self._rng = rng

    @override
    def create_batches(self, epoch: int) -> list[Batch]:
        order = self._rng.permutation(len(self._examples))
        subcluster_counts = [self._examples[index].graph.subcluster_count for index in order]
        batch_indices = np.cumsum(subcluster_counts) // _BATCH_SUBCLUSTER_COUNT
        batch_starts = np.flatnonzero(np.diff(batch_indices)) + 1
        return [[self._examples[index] for index in indices] for indices in np.split(order, batch_starts)]

    @override
    def compute_learning_rate_factor(self, progress: float) -> float:
        return min(1 / _WARMUP_FRACTION * progress, 1 - progress)

    @override
    def train_on_batch(self, batch: Batch) -> dict[str, float]:
        self.model.zero_grad()
        loss = compute_loss(self.model, batch) / _BATCH_SUBCLUSTER_COUNT
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), _MAX_GRADIENT_NORM)
        for optimizer in self.optimizers:
            optimizer.step()
        return {"loss": loss.item()}


def _is_matrix(parameter: torch.Tensor) -> bool:
    return bool(parameter.ndim == 2 and min(parameter.shape) > 1)
