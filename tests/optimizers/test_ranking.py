import numpy as np

from sciglass_opt.evaluation import Measurement, Metric
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.optimizers.ranking import compute_epsilon_indicator, rank_results

LEFT, RIGHT = Metric("left", "minimize", corner=10.0), Metric("right", "minimize", corner=10.0)


def create_results(*pairs):
    return [{"left": Measurement(left, 0), "right": Measurement(right, 0)} for left, right in pairs]


def test_rank_results_orders_by_reference_point_then_pareto_rank_then_contribution(create_problem):
    results = create_results((0, 11), (6, 6), (1, 9), (5, 5))
    assert rank_results(create_problem([], [LEFT, RIGHT]), results).tolist() == [3, 2, 1, 0]


def test_rank_results_puts_constraint_violations_last(create_problem):
    problem = create_problem([], [LEFT], constraints=[Constraint(RIGHT, "max", 5)])
    results = create_results((0, 9), (1, 6), (3, 5), (2, 0))
    assert rank_results(problem, results).tolist() == [3, 2, 1, 0]


def test_compute_epsilon_indicator_is_negative_for_dominated_point():
    front_losses = np.array([[0.0, 4.0], [4.0, 0.0]])
    losses = np.array([[1.0, 1.0], [4.0, 0.0], [6.0, 1.0]])
    assert compute_epsilon_indicator(front_losses, losses).tolist() == [3, 0, -1]
