"""Maximisation of an acquisition function (a score for the next design) over the valid designs only.

Gradient ascent would leave the valid region, and cannot handle integers. This search scores random candidates that
pass the problem's check, in three stages: uniform in the search cube, near the Pareto front, and then repeatedly near
the best candidates so far.
"""

from collections.abc import Callable, Container, Sequence
from functools import partial

import numpy as np

from sciglass_opt.evaluation import Design, FloatArray, ParameterValue
from sciglass_opt.optimizers.base import DesignKey, Problem
from sciglass_opt.optimizers.choices import mutate_choices

_UNIFORM_COUNT = 192
_NEAR_FRONT_COUNT = 192
_REFINEMENT_ROUND_COUNT = 4
_CANDIDATES_PER_REFINEMENT = 96
_PARENTS_PER_REFINEMENT = 6
# A stage draws blocks until it has enough valid candidates. Where those are rare, the steps from a parent shrink by
# `_STEP_DECAY` with each block after the first `_FULL_STEP_BLOCK_COUNT`.
_MAX_BLOCK_COUNT = 50
_FULL_STEP_BLOCK_COUNT = 20
_STEP_DECAY = 0.8

ScoreFunction = Callable[[Sequence[Design]], FloatArray]
"""Returns a score for each design, of which higher is better."""
_DrawFunction = Callable[[int, float], FloatArray]
"""Takes a count and a scale factor for the steps, and returns that many search points as rows."""


def find_best_candidates(
    problem: Problem,
    compute_scores: ScoreFunction,
    front_designs: Sequence[Design],
    tried_keys: Container[DesignKey],
    rng: np.random.Generator,
    max_count: int,
) -> list[dict[str, ParameterValue]]:
    """Search for the valid, untried designs with the highest scores.

    Args:
        problem: Gives the search cube and the check.
        compute_scores: The function to maximise.
        front_designs: The designs near which the second stage draws.
        tried_keys: The keys of the designs to exclude.
        rng: The source of the random draws.
        max_count: The maximum number of designs to return.

    Returns:
        The best design and then the runners-up, or an empty list if no candidate is valid and untried. The runners-up
        come from the first two stages, since the later candidates cluster around the best design.
    """
    designs: dict[DesignKey, dict[str, ParameterValue]] = {}
    scores: dict[DesignKey, float] = {}

    def add_candidates(count: int, draw_points: _DrawFunction) -> None:
        new_designs = _draw_valid_designs(problem, count, draw_points, lambda key: key in tried_keys or key in scores)
        if new_designs:
            designs.update(new_designs)
            scores.update(zip(new_designs, compute_scores(list(new_designs.values())).tolist(), strict=True))

    def add_mutations(count: int, parents: Sequence[Design]) -> None:
        parent_points = np.array([problem.to_search_point(design) for design in parents])
        add_candidates(count, partial(_mutate_points, problem, parent_points, rng))

    add_candidates(_UNIFORM_COUNT, lambda count, _step_scale: rng.random((count, len(problem.parameters))))
    add_mutations(_NEAR_FRONT_COUNT, front_designs)
    if not scores:
        return []
    runner_up_keys = sorted(scores, key=scores.__getitem__, reverse=True)[1:max_count]
    for _ in range(_REFINEMENT_ROUND_COUNT):
        parent_keys = sorted(scores, key=scores.__getitem__)[-_PARENTS_PER_REFINEMENT:]
        add_mutations(_CANDIDATES_PER_REFINEMENT, [designs[key] for key in parent_keys])
    best_key = max(scores, key=scores.__getitem__)
    return [designs[key] for key in (best_key, *runner_up_keys)]


def _draw_valid_designs(
    problem: Problem, count: int, draw_points: _DrawFunction, is_excluded: Callable[[DesignKey], bool]
) -> dict[DesignKey, dict[str, ParameterValue]]:
    """Return up to `count` distinct designs by key, which pass the check and are not excluded."""
    valid_designs: dict[DesignKey, dict[str, ParameterValue]] = {}
    for block_index in range(_MAX_BLOCK_COUNT):
        step_scale = _STEP_DECAY ** max(block_index - _FULL_STEP_BLOCK_COUNT, 0)
        drawn_designs = map(problem.design, draw_points(count, step_scale).tolist())
        designs_by_key = {problem.get_design_key(design): design for design in drawn_designs}
        new_keys = [key for key in designs_by_key if not is_excluded(key)]
        if not new_keys:
            break
        check_results = problem.check([designs_by_key[key] for key in new_keys])
        for key, check_result in zip(new_keys, check_results, strict=True):
            if check_result.valid:
                valid_designs[key] = designs_by_key[key]
        if len(valid_designs) >= count:
            break
    return dict(list(valid_designs.items())[:count])


def _mutate_points(
    problem: Problem, parent_points: FloatArray, rng: np.random.Generator, count: int, step_scale: float
) -> FloatArray:
    """Return `count` random parents with Gaussian steps, clipped to the unit cube.

    The number of changed coordinates is log-uniform, and so is the steps' standard deviation, from 0.01 to 0.5. An
    unordered choice changes to a random other option, as often as the other coordinates of its point change.
    """
    dimension = parent_points.shape[1]
    random_ranks = rng.random((count, dimension)).argsort(axis=1)
    is_moved = random_ranks < np.ceil(dimension ** rng.random((count, 1)))
    steps = rng.normal(size=(count, dimension)) * 10 ** rng.uniform(-2, -0.3, (count, 1))
    parents = rng.choice(parent_points, count)
    offspring = np.clip(parents + is_moved * steps * step_scale, 0, 1)
    change_probabilities = step_scale * is_moved.mean(axis=1, keepdims=True)
    return mutate_choices(problem, parents, offspring, change_probabilities, rng)
