from pathlib import Path

import numpy as np
import pytest
import torch

from pfa.reconstruction.reclustering.model import save_network
from pfa.reconstruction.reclustering.network import ReclusteringNetwork
from pfa.training.examples import build_training_example
from pfa.training.loss import compute_loss
from pfa.training.trainer import train_network
from sciglass_opt.training.torch_state import seed_torch, use_single_thread

SEED = 0


@pytest.fixture(scope="module")
def examples(dijets, create_reconstruction):
    return [build_training_example(event, truth, create_reconstruction()) for event, truth in dijets[:2]]


@pytest.fixture(scope="module")
def trained_network(examples):
    return train_network(examples, epoch_count=12, seed=SEED)


def evaluate_loss(network, examples):
    with use_single_thread(), torch.no_grad():
        return compute_loss(network, examples).item()


def create_untrained_network():
    with seed_torch(SEED):
        return ReclusteringNetwork()


def test_train_network_reduces_the_loss(examples, trained_network):
    initial_loss = evaluate_loss(create_untrained_network(), examples)
    assert evaluate_loss(trained_network, examples) < 0.6 * initial_loss


def test_trained_network_replaces_the_shipped_one(dijets, create_reconstruction, trained_network):
    event, _ = dijets[0]
    path = Path("network").absolute()
    save_network(trained_network, path)
    particles = create_reconstruction(sharing={"model": path})(event)
    assert not np.array_equal(particles.hit_particle, create_reconstruction()(event).hit_particle)


def test_compute_loss_of_a_batch_is_the_sum_over_its_examples(examples):
    network = create_untrained_network()
    separate_losses = [evaluate_loss(network, [example]) for example in examples]
    assert evaluate_loss(network, examples) == pytest.approx(sum(separate_losses), rel=1e-5)
