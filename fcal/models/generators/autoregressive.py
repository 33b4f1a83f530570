"""An autoregressive generator of photon showers, which is trained by maximum likelihood.

A shower is the energies of 7 × 7 cells: the central cell, which is the most energetic, and 48 outer cells. After the
total energy is sampled, the model adds the outer hits one at a time in descending energy. In each step it samples a
cell or the decision to stop, and then that cell's energy. The central cell receives the remaining energy.

The total and the empty cells are therefore exact, and a shower costs one step for each hit, not one for each cell.
"""

from typing import NamedTuple, override

import torch
from torch import Tensor, nn

from fcal.data.showers import Showers
from fcal.models.trainable import ShowerTensors, create_mlp
from fcal.settings import GeneratorSettings
from sciglass_opt.training.weights import declare_stored_names

from .base import CONDITION_COUNT, OUTER_CELL_COUNT, TwoStageGenerator, compute_conditions, remove_center_cell
from .histograms import QuantileTransform, compute_negative_log_likelihood, sample_categories, sample_unit_values

_STOP_INDEX = OUTER_CELL_COUNT
"""The category after the outer cells, which ends a shower."""
_ENERGY_BIN_COUNT = 32
_MASKED_LOGIT = -1e4
_SUMMARY_FEATURE_COUNT = 7
_VALIDATION_BATCH_SIZE = 1024


class _StepPrediction(NamedTuple):
    """The network's output for the next hit of each partial shower.

    Attributes:
        hidden_state: The activations from which the hit's energy is predicted.
        cell_logits: The logits of each outer cell and of stopping.
        max_unit_energy: The highest possible energy of the hit, transformed to the unit interval. The energy histogram
            spans 0 to this value. It is 0 if no hit above the cut is possible.
    """

    hidden_state: Tensor
    cell_logits: Tensor
    max_unit_energy: Tensor


class AutoregressiveGenerator(TwoStageGenerator):
    """The generator of `kind = "autoregressive"`.

    Attributes:
        energy_transform: Maps the logarithm of a hit's energy to the unit interval.
        trunk: Computes the hidden state from a partial shower.
        cell_head: Computes the logits of the next cell from the hidden state.
        state_projection: Projects the hidden state for `energy_head`.
        cell_embedding: Encodes the sampled cell for `energy_head`.
        energy_head: Computes the bin logits of the hit's energy.
    """

    weight_decay_scale = 1500

    def __init__(self, settings: GeneratorSettings) -> None:
        super().__init__(settings)
        width = settings.width
        input_count = 2 * OUTER_CELL_COUNT + CONDITION_COUNT + _SUMMARY_FEATURE_COUNT
        self.energy_transform = QuantileTransform()
        self.trunk = create_mlp(input_count, *[width] * settings.depth).append(nn.SiLU())
        self.cell_head = nn.Linear(width, OUTER_CELL_COUNT + 1)
        self.state_projection = nn.Linear(width, width)
        self.cell_embedding = nn.Embedding(OUTER_CELL_COUNT, width)
        self.energy_head = nn.Sequential(nn.SiLU(), nn.Linear(width, _ENERGY_BIN_COUNT))
        declare_stored_names(
            self,
            energy_transform="hit_scale",
            cell_head="cell",
            state_projection="context",
            cell_embedding="chosen",
            energy_head="amount",
        )

    @override
    def prepare_training(self, training_showers: Showers, /) -> None:
        super().prepare_training(training_showers)
        _, cores = self.create_tensors(training_showers)
        outer_gev = remove_center_cell(cores)
        hit_gev = torch.cat([outer_gev[outer_gev > 0], torch.tensor([self.settings.cut_gev])])
        self.energy_transform.fit_knots(hit_gev.log())

    @override
    def compute_loss(self, batch: ShowerTensors) -> Tensor:
        """Return the mean negative log-likelihood of a shower, up to a constant. All steps are computed at once."""
        thrown_gev, cores = batch
        total_gev = cores.sum(1)
        outer_gev = remove_center_cell(cores)
        sorted_gev, sorted_cells = outer_gev.sort(descending=True, stable=True)
        hit_counts = (outer_gev > 0).sum(1)

        # A shower with n hits gives n + 1 rows. The row of step k has the first k hits, and the last step stops.
        all_steps = torch.arange(OUTER_CELL_COUNT + 1, device=cores.device)
        showers, steps = (all_steps <= hit_counts[:, None]).nonzero(as_tuple=True)
        cell_ranks = sorted_cells.argsort()
        partial_gev = outer_gev[showers] * (cell_ranks[showers] < steps[:, None])
        conditions = compute_conditions(thrown_gev, total_gev)
        prediction = self._predict_step(partial_gev, total_gev[showers], conditions[showers])

        adds_hit = (steps < hit_counts[showers]) & (prediction.max_unit_energy > 0)
        next_cells = sorted_cells[showers[adds_hit], steps[adds_hit]]
        next_gev = sorted_gev[showers[adds_hit], steps[adds_hit]]
        cell_targets = torch.full_like(steps, _STOP_INDEX).masked_scatter(adds_hit, next_cells)
        energy_targets = self.energy_transform(next_gev.log()) / prediction.max_unit_energy[adds_hit]

        cell_loss = nn.functional.cross_entropy(prediction.cell_logits, cell_targets, reduction="sum")
        energy_logits = self._compute_energy_logits(prediction.hidden_state[adds_hit], next_cells)
        energy_loss = compute_negative_log_likelihood(energy_logits, energy_targets)
        return (cell_loss + energy_loss) / len(cores) + self.compute_response_loss(thrown_gev, total_gev)

    @override
    def compute_validation_metrics(self, tensors: ShowerTensors) -> dict[str, float]:
        batches = zip(*(tensor.split(_VALIDATION_BATCH_SIZE) for tensor in tensors), strict=True)
        summed_loss = sum(float(self.compute_loss(batch)) * len(batch[0]) for batch in batches)
        return {"validation_loss": summed_loss / len(tensors[0])} | super().compute_validation_metrics(tensors)

    @override
    def sample_outer_cells(self, thrown_gev: Tensor, total_gev: Tensor, rng: torch.Generator) -> Tensor:
        outer_gev = total_gev.new_zeros(len(total_gev), OUTER_CELL_COUNT)
        conditions = compute_conditions(thrown_gev, total_gev)
        active_showers = torch.arange(len(outer_gev), device=outer_gev.device)
        while len(active_showers):
            step_inputs = (tensor.index_select(0, active_showers) for tensor in (outer_gev, total_gev, conditions))
            prediction = self._predict_step(*step_inputs)
            cells = sample_categories(prediction.cell_logits, rng)
            continuing_rows = (cells != _STOP_INDEX).nonzero()[:, 0]
            active_showers = active_showers[continuing_rows]
            cells = cells[continuing_rows]
            energy_logits = self._compute_energy_logits(prediction.hidden_state.index_select(0, continuing_rows), cells)
            unit_energies = prediction.max_unit_energy[continuing_rows] * sample_unit_values(energy_logits, rng)
            hit_gev = self.energy_transform.apply_inverse(unit_energies).exp()
            outer_gev[active_showers, cells] = hit_gev.clamp(min=self.settings.cut_gev)
        return outer_gev

    def _predict_step(self, partial_gev: Tensor, total_gev: Tensor, conditions: Tensor) -> _StepPrediction:
        """Predict the next hit of showers whose outer cells so far are `partial_gev`."""
        is_hit = partial_gev.sign()
        hit_count = is_hit.sum(1)
        center_gev = total_gev - partial_gev.sum(1)
        # The next hit must not exceed the previous one (or half of the total), and must leave the centre the highest.
        previous_hit_gev = (partial_gev + (1 - is_hit) * (total_gev / 2)[:, None]).amin(1)
        max_gev = torch.minimum(previous_hit_gev, center_gev - partial_gev.amax(1)).clamp(min=1e-4)
        max_unit_energy = self.energy_transform(max_gev.log())
        outer_fraction = 1 - center_gev / total_gev

        # The numbers shift and scale each input to the order of 1.
        summary_features = [
            hit_count / 4 - 1,
            2 / (hit_count + 1),
            4 * max_unit_energy - 2,
            (max_unit_energy + 0.01).log() / 2 + 1,
            4 * outer_fraction - 1,
            (outer_fraction + 0.02).log() + 2,
            (max_gev / total_gev).log() / 2 + 1.5,
        ]
        cell_features = (partial_gev / total_gev[:, None]).sqrt_().mul_(4)
        hidden_state = self.trunk(torch.cat([cell_features, is_hit, conditions, torch.stack(summary_features, 1)], 1))
        cell_logits = self.cell_head(hidden_state)
        is_masked = is_hit + (max_unit_energy == 0)[:, None]
        cell_logits[:, :OUTER_CELL_COUNT] += _MASKED_LOGIT * is_masked
        return _StepPrediction(hidden_state, cell_logits, max_unit_energy)

    def _compute_energy_logits(self, hidden_state: Tensor, cells: Tensor) -> Tensor:
        return self.energy_head(self.state_projection(hidden_state) + self.cell_embedding(cells))
