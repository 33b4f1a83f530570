"""The training loss of the reclustering network.

For each subcluster (a small group of hits) the network predicts the fractions of its energy that belong to candidate
tracks, photons and neutral hadrons, and for each link whether two subclusters belong to one particle. The loss sums
the cross-entropies of both predictions, and the error of the neutral energy in each region of neighbouring subclusters.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pfa.reconstruction.reclustering.batch import collate_graphs, concatenate_floats
from pfa.reconstruction.reclustering.candidates import CANDIDATE_COUNT
from pfa.reconstruction.reclustering.network import ReclusteringNetwork

from .examples import TrainingExample

_ROUND_WEIGHTS = {1: 0.15, -1: 1.0}
"""The weight of the fractions' cross-entropy, by the index of the network's round."""
_ENERGY_EXPONENT = 0.75
"""A subcluster's cross-entropy is weighted by this power of its energy."""
_TRACK_WEIGHT = 0.3
_LINK_WEIGHT = 0.05


def compute_loss(network: ReclusteringNetwork, examples: Sequence[TrainingExample]) -> Tensor:
    """Return the loss of `network`, summed over the subclusters of `examples`."""
    batch = collate_graphs([example.graph for example in examples])
    output = network(batch)
    weights = batch.hadron_gev.pow(_ENERGY_EXPONENT)

    true_fractions = concatenate_floats([example.fractions for example in examples])
    loss = torch.zeros(())
    for round_index, round_weight in _ROUND_WEIGHTS.items():
        log_likelihoods = _compute_log_likelihoods(output.round_logits[round_index], true_fractions)
        loss = loss - round_weight * weights @ log_likelihoods

    true_link_probabilities = concatenate_floats([example.link_probabilities for example in examples])
    link_weights = (weights[:, None] * weights[batch.neighbors]).sqrt()
    link_loss = functional.binary_cross_entropy_with_logits(
        output.link_logits, true_link_probabilities, link_weights, reduction="sum"
    )
    loss = loss + _LINK_WEIGHT * link_loss
    return loss + _compute_region_loss(output.round_logits[-1], batch.hadron_gev, examples)


def _compute_log_likelihoods(logits: Tensor, true_fractions: Tensor) -> Tensor:
    """Return each subcluster's log-likelihood of its particle type, plus that of its track if it is charged."""
    true_neutral_fractions = true_fractions[:, CANDIDATE_COUNT:]
    log_fractions = logits.log_softmax(1)
    log_charged_fraction = log_fractions[:, :CANDIDATE_COUNT].logsumexp(1).clamp(min=-20)
    charged_term = (1 - true_neutral_fractions.sum(1)) * log_charged_fraction
    type_term = charged_term + (true_neutral_fractions * log_fractions[:, CANDIDATE_COUNT:]).sum(1)
    log_track_fractions = log_fractions[:, :CANDIDATE_COUNT] - log_charged_fraction[:, None]
    track_term = (true_fractions[:, :CANDIDATE_COUNT] * log_track_fractions).sum(1)
    return type_term + _TRACK_WEIGHT * track_term


def _compute_region_loss(logits: Tensor, hadron_gev: Tensor, examples: Sequence[TrainingExample]) -> Tensor:
    """Return the pseudo-Huber loss of each region's neutral energy, on the scale of a resolution that grows as √E."""
    photon_gev = concatenate_floats([example.graph.shapes.photon_gev for example in examples])
    true_neutral_gev = concatenate_floats([example.neutral_gev for example in examples])
    neutral_fractions = logits.softmax(1)[:, CANDIDATE_COUNT:]
    error_gev = (neutral_fractions * torch.stack([photon_gev, hadron_gev], 1)).sum(1) - true_neutral_gev

    offsets = np.cumsum([0, *(example.graph.subcluster_count for example in examples[:-1])])
    regions = np.concatenate([example.region + offset for example, offset in zip(examples, offsets, strict=True)])
    totals_gev = hadron_gev.new_zeros(len(hadron_gev), 2)
    totals_gev.index_add_(0, torch.from_numpy(regions), torch.stack([error_gev, hadron_gev], 1))
    scale_gev = 0.3 * (totals_gev[:, 1] + 4).sqrt()
    relative_errors = totals_gev[:, 0] / scale_gev
    return (scale_gev * (relative_errors.square() + 1).sqrt() - scale_gev).sum()
