"""A learned probability density of one number, as a histogram whose bin logits a network predicts.

The histogram has equal bins on the unit interval. A `QuantileTransform` maps the number to that interval so that its
training values are nearly uniform there. The transform thus absorbs sharp edges and long tails, and few bins suffice.
"""

import numpy as np
import torch
from torch import Tensor, nn

from sciglass_opt.training.weights import declare_stored_names

_TAIL_PROBABILITIES = np.array([0, 1e-4, 3e-4, 1e-3, 3e-3])
_KNOT_PROBABILITIES = np.concatenate([_TAIL_PROBABILITIES, np.linspace(0.01, 0.99, 99), 1 - _TAIL_PROBABILITIES[::-1]])
_MIN_KNOT_SPACING = 1e-5
_QUANTILE_WEIGHT = 0.6
"""The weight of the distribution function in the transform. The remainder is linear, to give the tails more bins."""


class QuantileTransform(nn.Module):  # type: ignore[misc]
    """An increasing, piecewise linear map to the unit interval.

    Attributes:
        knot_values: The quantiles of the training values at which the slope changes.
        knot_unit_values: The images of `knot_values`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("knot_values", torch.zeros(len(_KNOT_PROBABILITIES)))
        self.register_buffer("knot_unit_values", torch.zeros(len(_KNOT_PROBABILITIES)))
        declare_stored_names(self, knot_values="values", knot_unit_values="places")

    def fit_knots(self, training_values: Tensor) -> None:
        """Set the knots from `training_values`, a one-dimensional tensor on the CPU."""
        quantiles = np.quantile(training_values.double().numpy(), _KNOT_PROBABILITIES)
        knots = quantiles + _MIN_KNOT_SPACING * np.arange(len(quantiles))
        linear_start = knots[len(_TAIL_PROBABILITIES) - 1]
        linear_map = np.maximum(knots - linear_start, 0) / (knots[-1] - linear_start)
        unit_values = _QUANTILE_WEIGHT * _KNOT_PROBABILITIES + (1 - _QUANTILE_WEIGHT) * linear_map
        self.knot_values.copy_(torch.from_numpy(knots))
        self.knot_unit_values.copy_(torch.from_numpy(unit_values))

    def forward(self, values: Tensor) -> Tensor:
        """Map `values` to the unit interval. Values outside the training range map to 0 or 1."""
        return _interpolate_linearly(values, self.knot_values, self.knot_unit_values)

    def apply_inverse(self, unit_values: Tensor) -> Tensor:
        """Map `unit_values` back to the range of the training values."""
        return _interpolate_linearly(unit_values, self.knot_unit_values, self.knot_values)


def _interpolate_linearly(x: Tensor, knot_x: Tensor, knot_y: Tensor) -> Tensor:
    segments = torch.bucketize(x, knot_x[1:-1])
    fractions = (x - knot_x[segments]) / knot_x.diff()[segments]
    return knot_y[segments] + knot_y.diff()[segments] * fractions.clamp(0, 1)


def compute_negative_log_likelihood(bin_logits: Tensor, unit_values: Tensor) -> Tensor:
    """Return the negative log-likelihood of `unit_values`, each under its row of `bin_logits`, up to a constant."""
    bin_count = bin_logits.shape[1]
    bin_indices = (unit_values * bin_count).long().clamp(0, bin_count - 1)
    return nn.functional.cross_entropy(bin_logits, bin_indices, reduction="sum")


def sample_categories(logits: Tensor, rng: torch.Generator) -> Tensor:
    """Return a column index for each row of `logits`, sampled with `rng` from the softmax of that row."""
    cumulative_probabilities = logits.softmax(1).cumsum(1)
    uniform = torch.rand(len(logits), 1, generator=rng, device=logits.device)
    # These thresholds are above 0 and at most the row's total, so a column of zero probability is never selected.
    thresholds = (1 - uniform) * cumulative_probabilities[:, -1:]
    return torch.searchsorted(cumulative_probabilities, thresholds)[:, 0]


def sample_unit_values(bin_logits: Tensor, rng: torch.Generator) -> Tensor:
    """Return a value in the unit interval for each row of `bin_logits`, sampled with `rng` from that histogram."""
    bin_indices = sample_categories(bin_logits, rng)
    offsets = torch.rand(len(bin_logits), generator=rng, device=bin_logits.device)
    return (bin_indices + offsets) / bin_logits.shape[1]
