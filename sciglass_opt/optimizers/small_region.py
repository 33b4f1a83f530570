"""Sampling of a valid region that is too small for uniform draws, by a random walk of an ensemble of designs.

A design is valid if it passes the problem's check. Each walker is the unit point of a valid design (its parameters
scaled to [0, 1]), and accepts any step that leads to another valid design.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import differential_evolution

from sciglass_opt.evaluation import Design, FloatArray, ParameterValue

from .base import Problem, get_finite_margin
from .region.levels import get_level_counts

_WALKER_COUNT = 32
_BURN_IN_STEP_COUNT = 300
_STEPS_PER_BATCH = 20
_MIN_LOG10_STEP = -6
# For the differential evolution that searches for a first valid design.
_POPULATION_SIZE = 64
_MAX_GENERATION_COUNT = 500


def sample_valid_designs(problem: Problem, extra_starts: Sequence[Design]) -> Iterator[list[dict[str, ParameterValue]]]:
    """Yield batches of valid designs indefinitely. They approach a uniform sample of the region around the starts.

    Args:
        problem: The problem, whose `start_designs` are starting points if they are valid.
        extra_starts: Further starting points. If there is none at all, one is searched by maximising the check's
            margin.

    Yields:
        The design of each walker, with duplicates. Nothing is yielded if there is no valid starting point.
    """
    rng = np.random.default_rng(problem.seed)
    starts = [*problem.start_designs, *extra_starts][:_WALKER_COUNT] or [_maximize_margin(problem, rng)]
    start_points = [
        problem.to_unit_point(design)
        for design, check_result in zip(starts, problem.check(starts), strict=True)
        if check_result.valid
    ]
    if not start_points:
        return
    points = np.resize(start_points, (_WALKER_COUNT, len(problem.parameters)))
    level_counts = get_level_counts(problem.parameters)
    step_count = _BURN_IN_STEP_COUNT
    while True:
        for _ in range(step_count):
            _accept_valid_points(problem, points, points + _draw_steps(points, level_counts, rng))
        yield [problem.from_unit_point(point) for point in points.tolist()]
        step_count = _STEPS_PER_BATCH


def _accept_valid_points(problem: Problem, points: FloatArray, proposed_points: FloatArray) -> None:
    """Overwrite each row of `points` whose row of `proposed_points` is a valid design."""
    inside_indexes = np.flatnonzero(((proposed_points >= 0) & (proposed_points <= 1)).all(axis=1))
    designs = [problem.from_unit_point(point) for point in proposed_points[inside_indexes].tolist()]
    for index, design, check_result in zip(inside_indexes, designs, problem.check(designs), strict=True):
        if check_result.valid:
            points[index] = problem.to_unit_point(design)


def _draw_steps(points: FloatArray, level_counts: NDArray[np.int64], rng: np.random.Generator) -> FloatArray:
    """Return a symmetric step for each walker, of one of three kinds at random.

    The difference of two walkers follows the shape of the region (ter Braak, Stat. Comput. 16 (2006) 239), and at
    full length it preserves a linear equality on integers. Gaussian steps and steps of a few integer levels separate
    walkers that start at one point.
    """
    scale_shape = (len(points), 1)
    difference_scales = np.minimum(10 ** rng.uniform(-1, 1, scale_shape), 1)
    difference_steps = difference_scales * (rng.permutation(points) - rng.permutation(points))

    # The other two kinds change one to three coordinates.
    is_moved = rng.random(points.shape).argsort(axis=1) < rng.integers(1, 4, scale_shape)
    normals = rng.normal(size=points.shape) * is_moved
    gaussian_steps = normals * 10 ** rng.uniform(_MIN_LOG10_STEP, 0, scale_shape)
    level_steps = np.round(normals * 10 ** rng.random(scale_shape)) / np.maximum(level_counts, 1)

    steps_by_kind = [difference_steps, gaussian_steps, np.where(level_counts > 0, level_steps, gaussian_steps)]
    kind_indexes = rng.integers(len(steps_by_kind), size=scale_shape)
    return np.asarray(np.choose(kind_indexes, steps_by_kind))


def _maximize_margin(problem: Problem, rng: np.random.Generator) -> dict[str, ParameterValue]:
    """Return the first valid design that differential evolution finds, or else the one with the largest margin."""

    def compute_violations(point_columns: FloatArray) -> FloatArray:
        check_results = problem.check([problem.from_unit_point(point) for point in point_columns.T.tolist()])
        return np.log1p([max(-get_finite_margin(check_result.margin), 0) for check_result in check_results])

    result = differential_evolution(
        compute_violations,
        [(0, 1)] * len(problem.parameters),
        init=rng.random((_POPULATION_SIZE, len(problem.parameters))),
        maxiter=_MAX_GENERATION_COUNT,
        tol=1e-6,
        callback=lambda intermediate_result: intermediate_result.fun == 0,
        polish=False,
        updating="deferred",
        vectorized=True,
        rng=rng,
    )
    return problem.from_unit_point(result.x)
