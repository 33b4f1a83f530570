"""NSGA-II's crossover and mutation: pymoo's defaults, except that they treat the options of a choice as unordered.

Simulated binary crossover and polynomial mutation give values near those of the parents. For a choice that would favour
the options that the user happens to list next to a parent's.
"""

from typing import Any

import numpy as np
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.optimizers.base import Problem
from sciglass_opt.optimizers.choices import (
    find_unordered_choices,
    get_choice_coordinates,
    mutate_choices,
    replace_choice_coordinates,
)

# The defaults of pymoo's `NSGA2`.
_CROSSOVER_ETA = 15
_CROSSOVER_PROBABILITY = 0.9
_MUTATION_ETA = 20


class MixedCrossover(SBX):  # type: ignore[misc]
    """Simulated binary crossover of search points of `problem`, with uniform crossover of its unordered choices."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(eta=_CROSSOVER_ETA, prob=_CROSSOVER_PROBABILITY)
        self._problem = problem

    def _do(self, pymoo_problem: Any, parents: FloatArray, *, random_state: Any, **options: Any) -> FloatArray:
        """Return the offspring. They and `parents` have the axes (member of a pair, pair, coordinate)."""
        offspring: FloatArray = super()._do(pymoo_problem, parents, random_state=random_state, **options)
        if not find_unordered_choices(self._problem):
            return offspring
        coordinates = get_choice_coordinates(self._problem, parents)
        is_swapped = random_state.random(coordinates.shape[1:]) < 0.5
        coordinates = np.where(is_swapped, coordinates[::-1], coordinates)
        return np.clip(replace_choice_coordinates(self._problem, offspring, coordinates), 0, 1)


class MixedMutation(PM):  # type: ignore[misc]
    """Polynomial mutation of search points of `problem`, in which an unordered choice gets a random other option."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(eta=_MUTATION_ETA)
        self._problem = problem

    def _do(self, pymoo_problem: Any, points: FloatArray, *, random_state: Any, **options: Any) -> FloatArray:
        offspring = super()._do(pymoo_problem, points, random_state=random_state, **options)
        return mutate_choices(self._problem, points, offspring, self.get_prob_var(pymoo_problem), random_state)
