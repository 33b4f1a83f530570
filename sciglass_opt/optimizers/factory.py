"""Creation of the optimiser that a campaign's `[optimizer]` table selects."""

from .base import Optimizer, Problem
from .settings import OptimizerSettings


def create_optimizer(problem: Problem, settings: OptimizerSettings) -> Optimizer:
    """Return a new optimiser for `problem`, of the method and in the mode that `settings` select."""
    # Each method's libraries are slow to import, so only the selected method is imported.
    if settings.name == "sobol":
        from .sobol import SobolOptimizer

        return SobolOptimizer(problem)
    if settings.name == "nsga2":
        return _create_nsga2_optimizer(problem, settings)
    if settings.name == "auto":
        from .multifidelity.optimizer import MultiFidelityOptimizer

        return MultiFidelityOptimizer(problem, settings)
    from .bayesian.ax_optimizer import AxOptimizer

    return AxOptimizer(problem, settings)


def _create_nsga2_optimizer(problem: Problem, settings: OptimizerSettings) -> Optimizer:
    from .nsga2.generational import GenerationalNsga2Optimizer
    from .nsga2.offspring import OffspringGenerator
    from .nsga2.steady_state import SteadyStateNsga2Optimizer

    initial_trial_count = settings.initial_trials or settings.population
    offspring_generator = OffspringGenerator(problem, settings.population, initial_trial_count)
    if settings.is_steady_state:
        return SteadyStateNsga2Optimizer(problem, offspring_generator)
    return GenerationalNsga2Optimizer(problem, offspring_generator)
