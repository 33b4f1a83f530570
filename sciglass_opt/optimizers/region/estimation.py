"""Estimation of the feasible region: MCMC on log P, then a principal component analysis (PCA) of the samples.

The method is that of section 4 of *Performance optimization for a scintillating glass electromagnetic calorimeter at
the EIC*. P is a density over designs that the evaluator defines, and is zero for invalid designs. All points here are
unit points, which have each parameter scaled from its bounds to [0, 1].
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Design, DesignColumns, FloatArray, Measurement, Parameter

from .levels import get_level_counts, snap_to_bin_centers
from .mcmc import run_mcmc
from .region import Region, compute_principal_components

REGION_VERSION = 1
"""Part of a region's cache key. Increase it when a change gives another region for the same density."""
_BLOCK_SIZE = 4096
_MAX_DRAW_COUNT = 2**19
_TARGET_VALID_COUNT = 1000


@dataclass(frozen=True)
class LogDensity:
    """An evaluator's log P as a function of unit points.

    Attributes:
        parameters: The parameter of each coordinate.
        fixed: The values that every design has in addition to `parameters`.
        log_p: Takes designs as an array for each name, and returns log P, which is minus infinity if invalid.
    """

    parameters: Sequence[Parameter]
    fixed: Design
    log_p: Callable[[DesignColumns], FloatArray]

    def __call__(self, points: FloatArray) -> FloatArray:
        """Return log P for each row of `points`, with minus infinity outside the unit cube."""
        values = np.full(len(points), -np.inf)
        is_inside = ((points >= 0) & (points <= 1)).all(axis=1)
        inside_count = int(is_inside.sum())
        if inside_count:
            searched_columns = {
                parameter.name: parameter.from_unit_array(coordinates)
                for parameter, coordinates in zip(self.parameters, points[is_inside].T, strict=True)
            }
            fixed_columns = {name: np.full(inside_count, value) for name, value in self.fixed.items()}
            values[is_inside] = self.log_p(searched_columns | fixed_columns)
        return values

    def compute_fingerprint(self) -> FloatArray:
        """Return log P at fixed points, for a cache key. The values are rounded to be the same on any machine."""
        points = np.random.default_rng(0).random((_BLOCK_SIZE, len(self.parameters)))
        return self(points).round(4)

    def draw_valid_points(
        self, seed: int, transform: Callable[[FloatArray], FloatArray] = np.asarray
    ) -> tuple[FloatArray, Measurement]:
        """Draw uniform points until at least 1,000 are valid or 524,288 are drawn.

        Args:
            seed: The seed of the draws.
            transform: Maps the uniform points to unit points, for example from a region's box.

        Returns:
            The valid unit points as rows, and their fraction of all draws with its binomial error.
        """
        rng = np.random.default_rng(seed)
        level_counts = get_level_counts(self.parameters)
        valid_blocks: list[FloatArray] = []
        valid_count = draw_count = 0
        while valid_count < _TARGET_VALID_COUNT and draw_count < _MAX_DRAW_COUNT:
            points = transform(rng.random((_BLOCK_SIZE, len(level_counts))))
            points = snap_to_bin_centers(points, level_counts)
            valid_blocks.append(points[np.isfinite(self(points))])
            valid_count += len(valid_blocks[-1])
            draw_count += _BLOCK_SIZE
        valid_fraction = valid_count / draw_count
        error = math.sqrt(max(valid_count * (1 - valid_fraction), 1)) / draw_count
        return np.concatenate(valid_blocks), Measurement(valid_fraction, error)


def estimate_region(
    density: LogDensity, seed: int, max_steps: int, box_sigmas: float, fallback: Design | None = None
) -> Region:
    """Sample a density, and return the search box along the principal axes of the samples.

    Args:
        density: The density to sample. The walkers start from uniformly drawn valid points.
        seed: The seed of all random numbers.
        max_steps: The approximate limit of MCMC steps.
        box_sigmas: The half-width of the box, in standard deviations.
        fallback: The design from which the walkers start if no uniformly drawn point is valid.

    Raises:
        UserError: Neither a uniformly drawn point nor `fallback` is valid.
    """
    start_points, bounds_valid_fraction = density.draw_valid_points(seed)
    if not len(start_points) and fallback is not None:
        start_points = np.array([[parameter.to_unit(fallback[parameter.name]) for parameter in density.parameters]])
        start_points = start_points[np.isfinite(density(start_points))]
    if not len(start_points):
        raise UserError(
            f"none of {_MAX_DRAW_COUNT:,} random designs is valid, so the feasible region cannot be sampled; "
            "narrow the bounds in [parameters], or relax [constraints]"
        )
    if len(start_points) == 1:
        # The sampler computes a covariance, which needs two points.
        start_points = start_points.repeat(2, axis=0)

    samples, chain = run_mcmc(density, density.parameters, start_points, max_steps, seed, _log_round)
    sigmas, directions = compute_principal_components(samples)
    region = Region(
        parameters=[parameter.name for parameter in density.parameters],
        mean=samples.mean(axis=0).tolist(),
        directions=directions.tolist(),
        sigmas=sigmas.tolist(),
        sigmas_before=(start_points @ directions.T).std(axis=0).tolist(),
        box_sigmas=box_sigmas,
        valid_share_before=bounds_valid_fraction,
        valid_share=bounds_valid_fraction,  # Replaced below, since measuring it needs the box.
        chain=chain,
    )
    _, box_valid_fraction = density.draw_valid_points(seed, region.from_box)
    return replace(region, valid_share=box_valid_fraction)


def _log_round(step_count: int) -> None:
    log_message(f"Feasible region: {step_count} MCMC steps")
