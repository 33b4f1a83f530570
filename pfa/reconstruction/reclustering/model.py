"""Saving, loading and running a trained reclustering network."""

from pathlib import Path

import numpy as np
import torch

from pfa.arrays import FloatArray
from sciglass_opt.training.torch_state import use_single_thread
from sciglass_opt.training.weights import WeightsFormat, load_weights, save_weights

from .batch import collate_graphs
from .graph import SubclusterGraph
from .network import ReclusteringNetwork

_WEIGHTS_FORMAT = WeightsFormat("sciglass-opt pfa network 1", train_command="pfa train")


def save_network(network: ReclusteringNetwork, path: Path) -> None:
    """Write the weights of `network` to `path`, as a safetensors file."""
    save_weights(path, network, _WEIGHTS_FORMAT)


def load_network(path: Path) -> ReclusteringNetwork:
    """Return the network in `path`, on the CPU. Raise `UserError` if the file is unreadable or has another format.

    The result is cached until the file changes, so callers must not modify it.
    """
    network, _ = load_weights(path, _WEIGHTS_FORMAT, _create_network)
    return network


def run_network(graph: SubclusterGraph, network_path: Path) -> tuple[FloatArray, FloatArray]:
    """Apply the network in `network_path` to the `graph` of one event, on one CPU thread.

    Returns:
        For each subcluster, the logits of its energy fractions: its candidate tracks', the photons' and the neutral
        hadrons'. And for each of its links, the probability that both subclusters belong to one particle.
    """
    network = load_network(network_path)
    with use_single_thread(), torch.inference_mode():
        output = network(collate_graphs([graph]))
        logits = output.round_logits[-1].numpy()
        link_probabilities = output.link_logits.sigmoid().numpy()
    return logits.astype(np.float64), link_probabilities.astype(np.float64)


def _create_network(_metadata: str) -> ReclusteringNetwork:
    return ReclusteringNetwork()
