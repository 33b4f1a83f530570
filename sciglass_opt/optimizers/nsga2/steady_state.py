"""Steady-state NSGA-II: results join the population as they arrive, and offspring are generated in small batches.

Once half of the initial designs have ended, the search never waits for a pending trial. Its proposals therefore
depend on the order in which results arrive.
"""

from collections import deque
from typing import override

from sciglass_opt.evaluation import ParameterValue
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers.base import DesignKey, Optimizer, Problem, Proposal, has_half_ended

from .offspring import OffspringGenerator

_BATCHES_PER_GENERATION = 10


class SteadyStateNsga2Optimizer(Optimizer):
    """Proposes offspring continuously. A generation is only a label, which increases every `population_size` designs.

    Args:
        problem: The problem to search.
        generator: Holds the population.
    """

    def __init__(self, problem: Problem, generator: OffspringGenerator) -> None:
        self._problem = problem
        self._generator = generator
        self._tried_keys: set[DesignKey] = set()
        self._initial_trials: dict[int, Trial] = {}
        self._trials_awaiting_selection: list[Trial] = []
        self._queued_designs: deque[dict[str, ParameterValue]] = deque()
        self._is_first_ask = True
        self._generation = 0
        self._valid_numbers_in_generation: set[int] = set()

    @override
    def tell(self, trial: Trial) -> None:
        self._tried_keys.add(self._problem.get_design_key(trial.design))
        if trial.state != "pending":
            self._trials_awaiting_selection.append(trial)
        if trial.generation == 0:
            self._initial_trials[trial.number] = trial
        if trial.generation > self._generation:
            self._generation = trial.generation
            self._valid_numbers_in_generation = set()
        if trial.generation == self._generation and trial.margin >= 0:
            self._valid_numbers_in_generation.add(trial.number)

    @override
    def ask(self, _requested_count: int = 1, /) -> Proposal | None:
        if self._is_first_ask and self._generation == 0:
            self._queued_designs.extend(self._generator.generate_initial_designs(self._initial_trials.values(), ()))
        self._is_first_ask = False
        proposal = self._propose_queued_design()
        if proposal is None and (self._generation > 0 or has_half_ended(list(self._initial_trials.values()))):
            self._refill_queue()
            proposal = self._propose_queued_design()
        return proposal

    def _refill_queue(self) -> None:
        """Add the ended trials to the population, and queue a batch of its offspring."""
        generator, step = self._generator, len(self._tried_keys)
        population_size = generator.population_size
        # pymoo does not truncate its first population, and a resumed search supplies all its trials at once.
        generator.select_survivors(self._trials_awaiting_selection[:population_size], step)
        generator.select_survivors(self._trials_awaiting_selection[population_size:], step)
        self._trials_awaiting_selection = []
        if generator.has_parents:
            batch_size = max(population_size // _BATCHES_PER_GENERATION, 1)
            self._queued_designs.extend(generator.generate_offspring(batch_size, self._tried_keys, step))
        else:
            self._queued_designs.extend(generator.generate_initial_designs((), self._tried_keys))

    def _propose_queued_design(self) -> Proposal | None:
        while self._queued_designs:
            design = self._queued_designs.popleft()
            if self._problem.get_design_key(design) not in self._tried_keys:
                return self._create_proposal(design)
        return None

    def _create_proposal(self, design: dict[str, ParameterValue]) -> Proposal:
        if not self._generator.has_parents:
            return Proposal(design, "sobol", self._generation)
        is_generation_full = len(self._valid_numbers_in_generation) >= self._generator.population_size
        starts_generation = self._generation == 0 or is_generation_full
        return Proposal(design, "nsga2", self._generation + 1 if starts_generation else self._generation)
