"""The feasible region: the principal components of MCMC samples of valid designs, and the search box along them.

A *unit point* u is a design with each parameter scaled from its bounds to [0, 1]. A *box point* x is in [0, 1] along
each principal axis. With the samples' mean μ, and their standard deviation σ_k along the axis v_k,

    u = μ + Σ_k (x_k − ½) · 2 · box_sigmas · σ_k · v_k.

The samples follow the evaluator's density P, which is zero for invalid designs. Journals store the fields of both
classes, and `sciglass-opt region --json` prints them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.evaluation import FloatArray, Measurement

_MAX_R_HAT = 1.1
# The sampled steps must span this many autocorrelation times.
_MIN_AUTOCORRELATION_TIME_COUNT = 3
# An axis along which all samples coincide would otherwise give the box no width.
_MIN_SIGMA = 1e-6


@stored_as(
    "Chain", "walkers", "temperatures", "burn_in_steps", "sampled_steps", "autocorrelation_steps", "r_hat", "log_p",
    "slowest", "trace_steps", "trace_log_p", "trace_slowest",
)  # fmt: skip
@dataclass(frozen=True)
class Chain:
    """The convergence diagnostics of an MCMC run.

    Attributes:
        walkers: The number of walkers at all temperatures.
        temperatures: The number of temperature levels.
        burn_in_steps: The number of discarded steps, which is about a quarter of all.
        sampled_steps: The number of steps from which the samples are taken.
        autocorrelation_steps: The maximum autocorrelation time of the parameters and log P, in steps.
        r_hat: The maximum of Gelman and Rubin's R̂ (the spread of all walkers over that of one) among the same.
        log_p: The mean of log P over the samples.
        slowest: The name of the parameter with the maximum autocorrelation time.
        trace_steps: The step numbers at which the traces are recorded.
        trace_log_p: For each of a few walkers, log P at `trace_steps`.
        trace_slowest: For the same walkers, the unit coordinate of `slowest` at `trace_steps`.
    """

    walkers: int
    temperatures: int
    burn_in_steps: int
    sampled_steps: int
    autocorrelation_steps: float
    r_hat: float
    log_p: Measurement
    slowest: str
    trace_steps: list[int]
    trace_log_p: list[list[float]]
    trace_slowest: list[list[float]]

    @property
    def converged(self) -> bool:
        """Whether R̂ is below 1.1 and the sampled steps span more than three autocorrelation times."""
        min_step_count = _MIN_AUTOCORRELATION_TIME_COUNT * self.autocorrelation_steps
        return self.r_hat < _MAX_R_HAT and self.sampled_steps > min_step_count

    def format_summary(self) -> str:
        """Return two sentences with the convergence diagnostics and the mean of log P."""
        outcome = "converged" if self.converged else "did not converge, so increase optimizer.mcmc_steps"
        return (
            f"The walkers {outcome}: R̂ = {self.r_hat:.3f} (limit {_MAX_R_HAT}), with an autocorrelation time of "
            f"{self.autocorrelation_steps:,.0f} steps in {self.sampled_steps:,} sampled. Mean log P is {self.log_p}."
        )


@stored_as(
    "Region", "parameters", "mean", "directions", "sigmas", "sigmas_before", "box_sigmas", "valid_share_before",
    "valid_share", "chain",
)  # fmt: skip
@dataclass(frozen=True)
class Region:
    """A search box along the principal axes of the valid designs, with each parameter scaled to [0, 1].

    Attributes:
        parameters: The parameters' names, in the order of the coordinates.
        mean: The mean of the samples, which is the centre of the box.
        directions: The principal axes as unit vectors, in the order of increasing standard deviation.
        sigmas: The samples' standard deviation along each axis.
        sigmas_before: The same for valid designs that are drawn uniformly within the bounds.
        box_sigmas: The half-width of the box, in standard deviations.
        valid_share_before: The valid fraction of designs that are drawn uniformly within the bounds.
        valid_share: The valid fraction of designs that are drawn uniformly in the box and clipped to the bounds.
        chain: The diagnostics of the MCMC run.
    """

    parameters: list[str]
    mean: list[float]
    directions: list[list[float]]
    sigmas: list[float]
    sigmas_before: list[float]
    box_sigmas: float
    valid_share_before: Measurement
    valid_share: Measurement
    chain: Chain

    @cached_property
    def _box_arrays(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The box's centre, its axes as rows, and its full width along each axis."""
        return np.array(self.mean), np.array(self.directions), 2 * self.box_sigmas * np.array(self.sigmas)

    def from_box(self, box_points: Iterable[float] | FloatArray) -> FloatArray:
        """Return the unit points of `box_points` (one point, or one in each row), clipped to [0, 1]."""
        center, axes, widths = self._box_arrays
        unit_points = center + ((np.asarray(box_points) - 0.5) * widths) @ axes
        # Rounding removes the floating-point error of the rotation, so that this inverts `to_box` exactly.
        return np.asarray(np.clip(unit_points, 0, 1).round(9))

    def to_box(self, unit_points: Iterable[float] | FloatArray) -> FloatArray:
        """Return the box points of `unit_points` (one point, or one in each row), which may be outside [0, 1]."""
        center, axes, widths = self._box_arrays
        return np.asarray((np.asarray(unit_points) - center) @ axes.T / widths + 0.5)

    def format_valid_fractions(self) -> str:
        """Return a sentence with the percentages of valid designs within the bounds and in the box."""
        bounds_percent, box_percent = (
            Measurement(100 * fraction.value, 100 * fraction.error)
            for fraction in (self.valid_share_before, self.valid_share)
        )
        return f"Valid designs fill ({bounds_percent})% of the bounds and ({box_percent})% of the box."

    def summary(self) -> str:
        """Return a paragraph with the convergence diagnostics and the percentages of valid designs."""
        return f"{self.chain.format_summary()} {self.format_valid_fractions()}"


def compute_principal_components(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the standard deviations of `samples` (one in each row) in increasing order, and the principal axes.

    The axes are rows. The sign of each is chosen so that its largest component is positive.
    """
    variances, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(samples.T)))
    largest_indexes = np.abs(eigenvectors).argmax(axis=0)
    largest_components = np.take_along_axis(eigenvectors, largest_indexes[None], axis=0)
    sigmas = np.sqrt(np.maximum(variances, _MIN_SIGMA**2))
    return sigmas, (eigenvectors * np.sign(largest_components)).T
