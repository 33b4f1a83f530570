"""Time the default optimiser's proposal of a batch of three designs, on one core: python benchmarks/proposals.py

The duration depends mainly on the number of earlier trials. The barrel's trials are therefore not simulated: they are
the estimates of its low-fidelity engine, with the noise of a small trial added.
"""

import os
import time
from dataclasses import replace

import numpy as np
from designs import draw_long_designs
from pymoo.problems import get_problem

from sciglass_opt.evaluation import Measurement, Metric, Real, Verdict
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph
from sciglass_opt.optimizers import (
    EstimatedDesign,
    LogDensity,
    LowFidelityContext,
    OptimizerSettings,
    Problem,
    create_optimizer,
)
from sciglass_opt.optimizers.multifidelity.mutation import MetropolisMutation
from sciglass_opt.sciglass import SciGlass

TRIAL_COUNTS = (300, 3000)
TIMED_BATCH_COUNT = 4
BATCH_SIZE = 3
SHORTLIST_SIZE = 256


def create_barrel_case(rng):
    """Return the barrel's problem with a shortlist, the designs of the earlier trials, and their measuring function."""
    evaluator = SciGlass()
    parameters = evaluator.parameters()
    problem = Problem(parameters, evaluator.metrics()[:2], evaluator.check, seed=1)
    density = LogDensity(parameters, {}, evaluator.log_p)
    engine = evaluator.cheap_engine()
    estimate_design = engine.start(*(execute_graph(task, Cache()).value for task in engine.needs))

    parents = draw_long_designs(20, 41)
    mutation = MetropolisMutation(problem, density, np.array([problem.to_unit_point(design) for design in parents]))
    designs = mutation.generate_offspring(parents * (max(TRIAL_COUNTS) // 12), rng)
    designs = designs[: max(TRIAL_COUNTS) + SHORTLIST_SIZE]
    entries = [EstimatedDesign(design, estimate_design(design, False)) for design in designs]

    def estimate_designs(designs, high_statistics):
        return [estimate_design(design, high_statistics) for design in designs]

    def measure_entry(entry):
        rejection = entry.metrics["pion_rejection"].value * np.exp(rng.normal(0, 0.2))
        e_over_p = rng.normal(entry.metrics["e_over_p"].value - 0.02, 0.0015)
        return {"e_over_p": Measurement(e_over_p, 0.0015), "pion_rejection": Measurement(rejection, 0.2 * rejection)}

    low_fidelity = LowFidelityContext(estimate_designs, density, shortlist=entries[:SHORTLIST_SIZE])
    return replace(problem, low_fidelity=low_fidelity), entries[SHORTLIST_SIZE:], measure_entry


def create_zdt1_case(rng):
    """Return the same for ZDT1 with 19 parameters and no shortlist. A third of the trials are near the front."""
    zdt1 = get_problem("zdt1", n_var=19)
    parameters = [Real(f"x{index}", 0, 1) for index in range(zdt1.n_var)]
    objectives = [Metric("f1", "minimize", corner=1.1), Metric("f2", "minimize", corner=1.1)]
    problem = Problem(parameters, objectives, lambda designs: [Verdict(0)] * len(designs), seed=1)
    points = rng.random((max(TRIAL_COUNTS), zdt1.n_var))
    points[::3, 1:] *= 0.01

    def measure_entry(entry):
        f1, f2 = zdt1.evaluate(np.array(list(entry.design.values())))
        return {"f1": Measurement(f1, 0), "f2": Measurement(f2, 0)}

    return problem, [EstimatedDesign(problem.design(point), {}) for point in points], measure_entry


def time_batches(problem, entries, measure_entry):
    """Return the duration in seconds of each timed batch, after a trial for each of `entries`."""
    optimizer = create_optimizer(problem, OptimizerSettings())
    for number, entry in enumerate(entries):
        metrics = measure_entry(entry)
        optimizer.tell(Trial(number, entry.design, "sobol", state="measured", metrics=metrics, estimated=entry.metrics))

    durations_s = []
    for batch_index in range(TIMED_BATCH_COUNT + 1):
        first_number = len(entries) + batch_index * BATCH_SIZE
        trials = []
        start_time = time.perf_counter()
        for number in range(first_number, first_number + BATCH_SIZE):
            trials.append(Trial(number, **vars(optimizer.ask())))
            optimizer.tell(trials[-1])
        durations_s.append(time.perf_counter() - start_time)
        for trial in trials:
            metrics = measure_entry(EstimatedDesign(trial.design, trial.estimated))
            optimizer.tell(replace(trial, state="measured", metrics=metrics))
    # The first batch of a process also imports torch.
    return durations_s[1:]


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for name, create_case in {"zdt1": create_zdt1_case, "barrel": create_barrel_case}.items():
        problem, entries, measure_entry = create_case(np.random.default_rng(0))
        for trial_count in TRIAL_COUNTS:
            assert len(entries) >= trial_count
            durations_s = time_batches(problem, entries[:trial_count], measure_entry)
            mean_s, max_s = np.mean(durations_s), max(durations_s)
            print(f"{name}, {trial_count} trials: {mean_s:.2f} s, at most {max_s:.2f} s", flush=True)


if __name__ == "__main__":
    main()
