from itertools import islice
from pathlib import Path

import pytest
import torch
from torch import nn

from sciglass_opt import UserError
from sciglass_opt.training.loop import Trainer, apply_gradient_step, train_epochs
from sciglass_opt.training.torch_state import seed_torch


class LineTrainer(Trainer):
    """Fits y = 3x with two batches an epoch, and records the learning rates and the model's modes."""

    def __init__(self, learning_rate=0.4):
        with seed_torch(0):
            model = nn.Linear(1, 1)
        super().__init__(model, [torch.optim.SGD(model.parameters(), learning_rate, momentum=0.5)])
        self.learning_rates = []
        self.modes = set()

    def create_batches(self, epoch):
        return torch.randn(2, 32, 1, generator=torch.Generator().manual_seed(epoch))

    def compute_learning_rate_factor(self, progress):
        return 1 - progress

    def train_on_batch(self, batch):
        self.modes.add(("training", self.model.training, torch.is_grad_enabled()))
        self.learning_rates.append(self.optimizers[0].param_groups[0]["lr"])
        loss = (self.model(batch) - 3 * batch).square().mean()
        return {"loss": apply_gradient_step(self.optimizers[0], loss), "batch_number": len(self.learning_rates)}

    def validate_model(self):
        self.modes.add(("validation", self.model.training, torch.is_grad_enabled()))
        return {"slope": self.model.weight.item()}


def test_train_epochs_yields_the_history_after_each_epoch():
    histories = list(train_epochs(LineTrainer(), 10))
    assert [len(history) for history in histories] == list(range(1, 11))
    assert histories[-1][-1]["slope"] == pytest.approx(3, abs=0.01)


def test_train_epochs_averages_the_losses_of_the_batches():
    *_, history = train_epochs(LineTrainer(), 2)
    assert [metrics["batch_number"] for metrics in history] == [1.5, 3.5]


def test_train_epochs_scales_the_peak_learning_rate_at_the_center_of_each_batch():
    trainer = LineTrainer()
    list(train_epochs(trainer, 2))
    assert trainer.learning_rates == pytest.approx([0.35, 0.25, 0.15, 0.05])


def test_train_epochs_validates_in_evaluation_mode_without_gradients():
    trainer = LineTrainer()
    list(train_epochs(trainer, 2))
    assert trainer.modes == {("training", True, True), ("validation", False, False)}


def test_resumed_training_equals_an_uninterrupted_one():
    *_, expected_history = train_epochs(LineTrainer(), 4)
    list(islice(train_epochs(LineTrainer(), 4, Path("checkpoint")), 2))
    histories = list(train_epochs(LineTrainer(), 4, Path("checkpoint")))
    assert [len(history) for history in histories] == [2, 3, 4]
    assert [metrics["slope"] for metrics in histories[-1]] == [metrics["slope"] for metrics in expected_history]


def test_train_epochs_rejects_a_truncated_checkpoint():
    path = Path("checkpoint")
    list(train_epochs(LineTrainer(), 1, path))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match="checkpoint checkpoint is corrupt"):
        list(train_epochs(LineTrainer(), 2, path))


def test_train_epochs_raises_on_divergence_and_writes_no_checkpoint():
    with pytest.raises(UserError, match=r"diverged in epoch 1 \(loss = inf\)"):
        list(train_epochs(LineTrainer(learning_rate=1e30), 2, Path("checkpoint")))
    assert not Path("checkpoint").exists()


def test_apply_gradient_step_leaves_other_parameters_without_gradients():
    own_parameter, other_parameter = nn.Parameter(torch.tensor(2.0)), nn.Parameter(torch.tensor(3.0))
    assert apply_gradient_step(torch.optim.SGD([own_parameter], 0.5), own_parameter * other_parameter) == 6
    assert own_parameter.item() == 0.5
    assert other_parameter.grad is None
