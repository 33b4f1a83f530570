"""Unordered choices: the parameters with three or more options, whose order must not affect a search.

A choice has one coordinate in the unit cube, on which neighbouring options are closer than others. Models therefore
get a one-hot encoding instead, and mutations draw a random option. Two options have only one distance, so such a choice
needs neither. `Problem` describes unit points and search points.
"""

import math
from collections.abc import Sequence

import numpy as np

from sciglass_opt.evaluation import Choice, Design, FloatArray

from .base import Problem

_MIN_OPTION_COUNT = 3
# Two different options then have the distance 1, as the bounds of a number have.
_ONE_HOT_VALUE = math.sqrt(0.5)


def find_unordered_choices(problem: Problem) -> dict[int, Choice]:
    """Return the parameters of `problem` that have three or more options, by the index of their coordinate."""
    return {
        index: parameter
        for index, parameter in enumerate(problem.parameters)
        if isinstance(parameter, Choice) and parameter.level_count >= _MIN_OPTION_COUNT
    }


def encode_designs(problem: Problem, designs: Sequence[Design], *, in_search_cube: bool = False) -> FloatArray:
    """Return the features of `designs` for a model, with a row for each design.

    They are the unit point, with a column for each option instead of the coordinate of an unordered choice. Those
    columns are sorted by the options' texts, and are all 0 for an inactive parameter.

    Args:
        problem: Gives the parameters.
        designs: The designs to encode.
        in_search_cube: Whether the other coordinates are those of the search point instead of the unit point.
    """
    choices = find_unordered_choices(problem)
    region = problem.region if in_search_cube else None
    points = np.array([problem.to_unit_point(design) for design in designs])
    if region:
        points[:, list(choices)] = np.take(region.mean, list(choices))
        points = np.array([region.to_box(point) for point in points])
    if not choices:
        return points

    active_values = []
    for design in designs:
        inactive_values = problem.find_inactive_values(design)
        active_values.append({name: value for name, value in design.items() if name not in inactive_values})
    blocks = [points if region else np.delete(points, list(choices), axis=1)]
    for choice in choices.values():
        options = sorted(choice.options, key=str)
        is_selected = [[values.get(choice.name) == option for option in options] for values in active_values]
        blocks.append(_ONE_HOT_VALUE * np.array(is_selected))
    return np.hstack(blocks)


def get_choice_coordinates(problem: Problem, points: FloatArray) -> FloatArray:
    """Return the unit coordinates of the unordered choices of `problem`, for `points` in its search cube."""
    unit_points = problem.region.from_box(points) if problem.region else points
    return unit_points[..., list(find_unordered_choices(problem))]


def replace_choice_coordinates(problem: Problem, points: FloatArray, coordinates: FloatArray) -> FloatArray:
    """Return `points` in the search cube of `problem`, moved so that `get_choice_coordinates` gives `coordinates`."""
    unit_points = problem.region.from_box(points) if problem.region else points.copy()
    unit_points[..., list(find_unordered_choices(problem))] = coordinates
    return problem.region.to_box(unit_points) if problem.region else unit_points


def mutate_choices(
    problem: Problem,
    parent_points: FloatArray,
    offspring_points: FloatArray,
    probability: float | FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Return `offspring_points`, with each unordered choice at its parent's option or at a random other option.

    Args:
        problem: Gives the parameters. If it has no unordered choice, no random number is drawn.
        parent_points: The search points before a mutation that treats all coordinates as ordered, as rows.
        offspring_points: The same after that mutation.
        probability: The probability that one choice changes, either for all rows or as a column.
        rng: The source of the random draws.
    """
    level_counts = np.array([choice.level_count for choice in find_unordered_choices(problem).values()])
    if not level_counts.size:
        return offspring_points
    levels = np.minimum(np.floor(get_choice_coordinates(problem, parent_points) * level_counts), level_counts - 1)
    is_changed = rng.random(levels.shape) < probability
    levels = (levels + is_changed * rng.integers(1, level_counts, levels.shape)) % level_counts
    return replace_choice_coordinates(problem, offspring_points, (levels + 0.5) / level_counts)
