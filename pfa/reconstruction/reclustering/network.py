"""The graph network that divides each subcluster's energy between its candidate tracks, photons and neutral hadrons.

A subcluster is a small group of hits. A link joins it to a neighbouring subcluster, and a pair joins it to one of its
candidate tracks. Its fractions are a softmax over those tracks and the two neutral types.

The network refines the fractions in rounds with common weights. In each round the subclusters exchange messages along
their links, and each track's momentum p is compared with the energy E assigned to it so far, as χ = (E − p) / σ.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sciglass_opt.training.weights import declare_stored_names

from .batch import GraphBatch
from .candidates import CANDIDATE_COUNT, PAIR_FEATURE_COUNT
from .features import LINK_FEATURE_COUNT, SUBCLUSTER_FEATURE_COUNT
from .graph import NEIGHBOR_COUNT

ROUND_COUNT = 5
_STATE_SIZE = 64
_MESSAGE_SIZE = 32
_PAIR_SIZE = 32
_POOLED_SIZE = 16
_PADDING_LOGIT = -1e4


class NetworkOutput(NamedTuple):
    """The predictions for a batch.

    Attributes:
        round_logits: For each round, the logits of each subcluster's fractions. The last round is the prediction.
        link_logits: For each link, the logit of the probability that both subclusters belong to one particle.
    """

    round_logits: list[Tensor]
    link_logits: Tensor


class ReclusteringNetwork(nn.Module):  # type: ignore[misc]
    """The network, with randomly initialised weights."""

    def __init__(self) -> None:
        super().__init__()
        self.subcluster_encoder = _build_mlp(SUBCLUSTER_FEATURE_COUNT, _STATE_SIZE, _STATE_SIZE)
        self.link_encoder = _build_mlp(LINK_FEATURE_COUNT, _MESSAGE_SIZE, _MESSAGE_SIZE)
        self.pair_encoder = _build_mlp(PAIR_FEATURE_COUNT, 2 * _PAIR_SIZE, _PAIR_SIZE)
        self.state_norm = nn.LayerNorm(_STATE_SIZE)
        self.message_projection = nn.Linear(_STATE_SIZE + 3, 2 * _MESSAGE_SIZE + 2 * _POOLED_SIZE)
        self.link_head = nn.Linear(_MESSAGE_SIZE, 1)
        self.track_encoder = nn.Linear(_POOLED_SIZE + 2, _PAIR_SIZE)
        self.balance_encoder = nn.Linear(6, _PAIR_SIZE)
        update_input_size = _STATE_SIZE + 2 * _MESSAGE_SIZE + _POOLED_SIZE + _PAIR_SIZE + 3
        self.state_update = _build_mlp(update_input_size, 2 * _STATE_SIZE, _STATE_SIZE)
        self.state_head = nn.Linear(_STATE_SIZE, _PAIR_SIZE + 2)
        self.pair_head = nn.Linear(_PAIR_SIZE, 1)
        declare_stored_names(
            self,
            subcluster_encoder="piece",
            link_encoder="link",
            pair_encoder="pair",
            state_norm="norm",
            message_projection="spread",
            link_head="same",
            track_encoder="track",
            balance_encoder="balance",
            state_update="update",
            state_head="own",
            pair_head="charged",
        )

    def forward(self, batch: GraphBatch) -> NetworkOutput:
        """Return the logits of the fractions and of the links in `batch`."""
        state = self.subcluster_encoder(batch.subcluster_features)
        link_embeddings = self.link_encoder(batch.link_features)
        pair_embeddings = self.pair_encoder(batch.pair_features)
        energy_gev = batch.hadron_gev[:, None]
        subcluster_count = len(energy_gev)
        padding_logits = _PADDING_LOGIT * (batch.candidates == len(batch.track_gev) - 1)
        neighbor_sqrt_gev = _gather_rows(batch.hadron_gev, batch.neighbors).sqrt()
        cluster_gev = _scatter_sum(energy_gev, batch.main_cluster, subcluster_count) + 1e-6

        normalized_state = self.state_norm(state)
        logits, pair_states = self._predict_logits(normalized_state, pair_embeddings, padding_logits)
        round_logits = []
        for _ in range(ROUND_COUNT):
            fractions = logits.T.softmax(0).T.contiguous()  # Several times faster than a softmax along short rows.
            track_fractions = fractions[:, :CANDIDATE_COUNT]
            type_fractions = torch.cat([track_fractions.sum(1, keepdim=True), fractions[:, CANDIDATE_COUNT:]], 1)
            projections = self.message_projection(torch.cat([normalized_state, 2 * type_fractions], 1))
            receiver_terms, sender_terms, cluster_terms, track_terms = projections.split(
                [_MESSAGE_SIZE, _MESSAGE_SIZE, _POOLED_SIZE, _POOLED_SIZE], 1
            )

            # The messages along the links are summed twice: weighted by the link's probability, and uniformly.
            messages = _gather_rows(sender_terms, batch.neighbors)
            messages = messages.add_(link_embeddings).add_(receiver_terms[:, None]).relu_()
            link_logits = self.link_head(messages)[..., 0]
            link_probabilities = link_logits.sigmoid()
            message_weights = [link_probabilities / 3, torch.full_like(link_probabilities, 1 / NEIGHBOR_COUNT)]
            message_sums = torch.stack(message_weights, 1).bmm(messages).flatten(1)
            neighbor_fractions = _average_neighbor_fractions(batch, fractions, link_probabilities * neighbor_sqrt_gev)

            # The state is updated from the messages, the APRIL cluster, the candidate tracks and the neighbours.
            cluster_means = _scatter_sum(energy_gev * cluster_terms, batch.main_cluster, subcluster_count) / cluster_gev
            cluster_context = _gather_rows(cluster_means, batch.main_cluster)
            track_context = (track_fractions[..., None] * pair_states).sum(1)
            neighbor_neutral_fractions = neighbor_fractions[:, CANDIDATE_COUNT:]
            linked_gev = (link_probabilities * neighbor_sqrt_gev * neighbor_sqrt_gev).sum(1, keepdim=True)
            neighbor_context = torch.cat([neighbor_neutral_fractions, linked_gev.log1p()], 1)
            update_inputs = [normalized_state, message_sums, cluster_context, track_context, neighbor_context]
            state = state + self.state_update(torch.cat(update_inputs, 1))
            normalized_state = self.state_norm(state)

            pair_inputs = self._encode_energy_balance(batch, track_fractions, neighbor_fractions, track_terms)
            pair_inputs = pair_inputs.add_(pair_embeddings)
            logits, pair_states = self._predict_logits(normalized_state, pair_inputs, padding_logits)
            round_logits.append(logits)
        return NetworkOutput(round_logits, link_logits)

    def _encode_energy_balance(
        self, batch: GraphBatch, track_fractions: Tensor, neighbor_fractions: Tensor, track_terms: Tensor
    ) -> Tensor:
        """Embed, for each pair, the track's assigned shower and its χ without and with all of the subcluster."""
        energy_gev = batch.hadron_gev[:, None]
        sigma_gev = batch.track_gev.sqrt() * 0.6 + 0.03 * batch.track_gev
        assigned_gev = track_fractions * energy_gev

        # For each track: its assigned energy, then the energy-weighted means of the centres and of `track_terms`.
        subcluster_values = torch.cat([torch.ones_like(energy_gev), batch.center_mm, track_terms], 1)
        totals = _scatter_sum(assigned_gev[..., None] * subcluster_values[:, None], batch.candidates, len(sigma_gev))
        means = totals[:, 1:] / (totals[:, :1] + 1e-4)
        chi = (totals[:, 0] - batch.track_gev) / sigma_gev
        track_embeddings = self.track_encoder(torch.cat([means[:, 3:], torch.stack([chi.asinh(), chi.tanh()], 1)], 1))

        # For each pair: the x, y and z of the track's shower, then its χ and σ.
        pair_values = _gather_rows(torch.cat([means[:, :3], torch.stack([chi, sigma_gev], 1)], 1), batch.candidates)
        chi_without = pair_values[..., 3] - assigned_gev / pair_values[..., 4]
        chi_with = chi_without + energy_gev / pair_values[..., 4]
        x_mm, y_mm, z_mm = (pair_values[..., axis] - batch.center_mm[:, axis, None] for axis in range(3))
        log_distance = (x_mm * x_mm + y_mm * y_mm + z_mm * z_mm + 100).log() / 2 - 5
        chi_features = _compute_asinh(torch.stack([chi_without, chi_with, chi_with.square() - chi_without.square()]))
        features = [*chi_features, log_distance, 2 * track_fractions, neighbor_fractions[:, :CANDIDATE_COUNT]]
        balance_inputs = torch.stack(features).flatten(1).T
        pair_inputs = _gather_rows(track_embeddings, batch.candidates)
        return pair_inputs.add_(self.balance_encoder(balance_inputs).unflatten(0, track_fractions.shape))

    def _predict_logits(
        self, normalized_state: Tensor, pair_inputs: Tensor, padding_logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the logits of each subcluster's fractions, and the hidden state of each pair."""
        pair_terms, neutral_logits = self.state_head(normalized_state).split([_PAIR_SIZE, 2], 1)
        pair_states = (pair_inputs + pair_terms[:, None]).relu_()
        track_logits = self.pair_head(pair_states)[..., 0] + padding_logits
        return torch.cat([track_logits, neutral_logits], 1), pair_states


def _average_neighbor_fractions(batch: GraphBatch, fractions: Tensor, link_weights: Tensor) -> Tensor:
    """Return for each of a subcluster's columns twice the weighted mean of its neighbours' matching fractions."""
    link_weights = link_weights / (link_weights.sum(1, keepdim=True) + 0.02)
    padded_fractions = torch.cat([fractions.flatten(), fractions.new_zeros(1)])
    matching_fractions = _gather_rows(padded_fractions, batch.neighbor_fraction_index)
    return (2 * link_weights)[:, None].bmm(matching_fractions)[:, 0]


def _build_mlp(input_size: int, hidden_size: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(input_size, hidden_size), nn.ReLU(inplace=True), nn.Linear(hidden_size, output_size))


def _gather_rows(rows: Tensor, index: Tensor) -> Tensor:
    """Return `rows[index]`, by the faster `index_select`."""
    return rows.index_select(0, index.flatten()).unflatten(0, index.shape)


def _scatter_sum(values: Tensor, index: Tensor, row_count: int) -> Tensor:
    """Return `row_count` rows, of which row i is the sum of the vectors in `values` whose `index` is i."""
    return values.new_zeros(row_count, values.shape[-1]).index_add_(0, index.flatten(), values.flatten(0, -2))


def _compute_asinh(values: Tensor) -> Tensor:
    """Return asinh from elementary operations, since `torch.asinh` is not vectorised on the CPU."""
    sign = torch.ones_like(values).copysign_(values.detach())
    return sign * (sign * values + (values.square() + 1).sqrt()).log()
