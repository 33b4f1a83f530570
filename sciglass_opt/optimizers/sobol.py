"""Quasi-random search with a scrambled Sobol sequence, which also gives the other methods their initial designs.

Designs that fail the problem's check are skipped. If the sequence stops finding new valid designs, because the valid
region is very small, a random walk within that region takes over.
"""

from collections.abc import Iterator
from typing import override

from scipy.stats import qmc

from sciglass_opt.evaluation import ParameterValue, Verdict
from sciglass_opt.evaluation.trials import Trial

from .base import DesignKey, Optimizer, Problem, Proposal
from .small_region import sample_valid_designs

_BLOCK_SIZE = 256
_MAX_DRAWS_WITHOUT_NEW_DESIGN = 2**16

CheckedDesign = tuple[dict[str, ParameterValue], Verdict]
"""A design with the result of the problem's check."""


class SobolOptimizer(Optimizer):
    """Proposes the valid designs of the sequence in order, independently of any result."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._valid_designs = (design for design, result in generate_checked_designs(problem) if result.valid)
        self._tried_keys: set[DesignKey] = set()

    @override
    def ask(self, _requested_count: int = 1, /) -> Proposal | None:
        for design in self._valid_designs:
            if self._problem.get_design_key(design) not in self._tried_keys:
                return Proposal(design, "sobol")
        return None

    @override
    def tell(self, trial: Trial) -> None:
        self._tried_keys.add(self._problem.get_design_key(trial.design))


def draw_sobol_designs(problem: Problem) -> Iterator[CheckedDesign]:
    """Yield the Sobol designs of `problem`, each valid one once, until 65,536 in a row give no new valid design."""
    engine = qmc.Sobol(len(problem.parameters), rng=problem.seed)
    valid_keys: set[DesignKey] = set()
    draws_since_new_design = 0
    while draws_since_new_design < _MAX_DRAWS_WITHOUT_NEW_DESIGN:
        designs = [problem.design(point) for point in engine.random(_BLOCK_SIZE).tolist()]
        for design, check_result in zip(designs, problem.check(designs), strict=True):
            draws_since_new_design += 1
            if check_result.valid:
                key = problem.get_design_key(design)
                if key in valid_keys:
                    continue
                valid_keys.add(key)
                draws_since_new_design = 0
            yield design, check_result


def generate_checked_designs(problem: Problem) -> Iterator[CheckedDesign]:
    """Yield the Sobol designs of `problem`, and then the new valid designs that a random walk finds."""
    valid_designs: dict[DesignKey, dict[str, ParameterValue]] = {}
    for design, check_result in draw_sobol_designs(problem):
        if check_result.valid:
            valid_designs[problem.get_design_key(design)] = design
        yield design, check_result
    for batch in sample_valid_designs(problem, list(valid_designs.values())):
        designs_by_key = {problem.get_design_key(design): design for design in batch}
        new_designs = [design for key, design in designs_by_key.items() if key not in valid_designs]
        if not new_designs:
            return
        valid_designs |= designs_by_key
        yield from zip(new_designs, problem.check(new_designs), strict=True)
