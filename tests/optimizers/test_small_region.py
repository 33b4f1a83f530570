import numpy as np
import pytest

from sciglass_opt.evaluation import Integer, Verdict
from sciglass_opt.optimizers.small_region import sample_valid_designs

TOTAL = 10**6


def test_sample_valid_designs_spreads_over_equality_on_large_integers(create_problem):
    def check_total(designs):
        return [Verdict(-abs(sum(design.values()) - TOTAL)) for design in designs]

    parameters = [Integer(name, 0, TOTAL) for name in "abc"]
    problem = create_problem(parameters, [], check_total, start_designs=[{"a": TOTAL, "b": 0, "c": 0}])
    designs = next(sample_valid_designs(problem, ()))
    assert {sum(design.values()) for design in designs} == {TOTAL}
    # A coordinate of a uniform sample of the simplex has the variance TOTAL² / 18.
    assert np.std([design["b"] for design in designs]) == pytest.approx(TOTAL / 18**0.5, rel=0.3)
