"""Generational NSGA-II: all trials of one generation end before the next generation is proposed.

Each generation has its own random stream, and its parents are selected from the earlier trials in the order of their
numbers. The order in which results arrive therefore cannot change the search, nor can an interruption. The exception
is an overdue trial, for which the driver stops waiting.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import override

from sciglass_opt.evaluation import ParameterValue
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers.base import DesignKey, Optimizer, Problem, Proposal

from .offspring import OffspringGenerator


class GenerationalNsga2Optimizer(Optimizer):
    """Proposes generations of `population_size` valid designs, with the invalid ones that are generated between them.

    Args:
        problem: The problem to search.
        generator: Holds the population.
    """

    def __init__(self, problem: Problem, generator: OffspringGenerator) -> None:
        self._problem = problem
        self._generator = generator
        self._generation = 0
        # Only the current generation and, while a search resumes, the later ones.
        self._trials_by_generation: defaultdict[int, dict[DesignKey, Trial]] = defaultdict(dict)
        self._earlier_keys: set[DesignKey] = set()
        # The designs of the current generation that remain to be proposed, or None until they are generated.
        self._queued_designs: deque[dict[str, ParameterValue]] | None = None
        # Results that arrived after their generation was completed. They take part in the next selection.
        self._late_trials: list[Trial] = []

    @override
    def tell(self, trial: Trial) -> None:
        if trial.generation < self._generation:
            self._late_trials.append(trial)
        else:
            self._trials_by_generation[trial.generation][self._problem.get_design_key(trial.design)] = trial

    @override
    def ask(self, _requested_count: int = 1, /) -> Proposal | None:
        while True:
            trials = self._trials_by_generation[self._generation]
            # In a resumed search, a generation that has a successor is complete and need not be generated again.
            has_successor = bool(self._trials_by_generation.get(self._generation + 1))
            design = None if has_successor else self._pop_untried_design(trials)
            if design is not None:
                return Proposal(design, "nsga2" if self._generation else "sobol", self._generation)
            if not trials or any(trial.state == "pending" for trial in trials.values()):
                return None
            self._complete_generation()

    def _pop_untried_design(self, trials: dict[DesignKey, Trial]) -> dict[str, ParameterValue] | None:
        """Return the next design of the current generation that is not among its `trials`, if there is one."""
        if self._queued_designs is None:
            self._queued_designs = deque(self._generate_designs(trials))
        while self._queued_designs:
            design = self._queued_designs.popleft()
            if self._problem.get_design_key(design) not in trials:
                return design
        return None

    def _generate_designs(self, trials: dict[DesignKey, Trial]) -> Iterable[dict[str, ParameterValue]]:
        generator = self._generator
        if generator.has_parents:
            return generator.generate_offspring(generator.population_size, self._earlier_keys, self._generation)
        return generator.generate_initial_designs(trials.values(), self._earlier_keys)

    def _complete_generation(self) -> None:
        """Select the survivors of the current generation, and advance to the next one."""
        trials = self._trials_by_generation.pop(self._generation)
        ended_trials = sorted([*self._late_trials, *trials.values()], key=lambda trial: trial.number)
        self._generator.select_survivors(ended_trials, self._generation)
        self._late_trials = []
        self._earlier_keys.update(trials)
        self._generation += 1
        self._queued_designs = None
