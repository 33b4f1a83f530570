"""Compare each optimiser with Sobol on pymoo's ZDT1 and DTLZ2: python benchmarks/optimizers.py [NAME ...]

The result is the fraction of the true Pareto front's hypervolume that the search has not reached, as the mean over
three seeds with its standard error.
"""

import sys

import moocore
import numpy as np
from pymoo.problems import get_problem

from sciglass_opt.evaluation import Measurement, Metric, Real, Verdict
from sciglass_opt.evaluation.pareto import compute_hypervolume, find_pareto_front
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import OptimizerSettings, Problem, create_optimizer

TEST_FUNCTIONS = {"ZDT1": get_problem("zdt1", n_var=4), "DTLZ2": get_problem("dtlz2", n_var=4, n_obj=2)}
OBJECTIVES = [Metric("f1", "minimize", corner=1.1), Metric("f2", "minimize", corner=1.1)]
TRIAL_COUNTS = {"auto": 31, "nsga2": 300, "gp": 31, "map-saas": 31, "saasbo": 31}
SEEDS = (1, 2, 3)


def run_search(test_function, optimizer_name, trial_count, seed):
    """Return the trials of a generational search on a pymoo problem."""
    parameters = [Real(f"x{index}", 0, 1) for index in range(test_function.n_var)]
    problem = Problem(parameters, OBJECTIVES, lambda designs: [Verdict(0)] * len(designs), seed)
    settings = OptimizerSettings(name=optimizer_name, mode="generational", population=20, concurrent_batches=1)
    optimizer = create_optimizer(problem, settings)
    trials = []
    for number in range(trial_count):
        proposal = optimizer.ask()
        f1, f2 = test_function.evaluate(np.array(list(proposal.design.values())))
        metrics = {"f1": Measurement(f1, 0), "f2": Measurement(f2, 0)}
        trials.append(Trial(number, **vars(proposal), state="measured", metrics=metrics))
        optimizer.tell(trials[-1])
    return trials


def measure_missing_fraction(test_function, optimizer_name, trial_count):
    """Return the missing fraction of the hypervolume, averaged over `SEEDS`."""
    true_hypervolume = moocore.hypervolume(test_function.pareto_front(), ref=[metric.corner for metric in OBJECTIVES])
    fractions = []
    for seed in SEEDS:
        front = find_pareto_front(run_search(test_function, optimizer_name, trial_count, seed), OBJECTIVES)
        fractions.append(1 - compute_hypervolume(front, OBJECTIVES) / true_hypervolume)
    return Measurement(np.mean(fractions), np.std(fractions, ddof=1) / np.sqrt(len(fractions)))


def main():
    print("| Optimiser | Function | Trials | Missing fraction | The same for Sobol |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or TRIAL_COUNTS:
        trial_count = TRIAL_COUNTS[name]
        for function_name, test_function in TEST_FUNCTIONS.items():
            fraction = measure_missing_fraction(test_function, name, trial_count)
            sobol_fraction = measure_missing_fraction(test_function, "sobol", trial_count)
            print(f"| `{name}` | {function_name} | {trial_count} | {fraction} | {sobol_fraction} |", flush=True)


if __name__ == "__main__":
    main()
