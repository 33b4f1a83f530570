"""Compare the default optimiser with Ax's SAASBO and Optuna's samplers on the barrel, at equal CPU time.

Usage: python benchmarks/peers.py FILE [METHOD ...]

Geant4 would take days, so a substitute measures the trials: replay of an independent shower library of three times
the default size, with a bias that depends on the design. Each trial counts as the CPU time that Geant4 would take, and
all other CPU time is measured. The SciGlass paper's NSGA-II also runs, with larger budgets. FILE stores the finished
searches, so the same command resumes the comparison. It takes 85 CPU minutes.
"""

import itertools
import json
import sys
import time
import warnings
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import moocore
import numpy as np
import optuna
import torch
from scipy import stats

from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.trials import Trial, drop_superseded_trials
from sciglass_opt.execution.tasks import run_serially
from sciglass_opt.optimizers import (
    LogDensity,
    LowFidelityContext,
    OptimizerSettings,
    Problem,
    create_optimizer,
    estimate_region,
    screen_designs,
)
from sciglass_opt.optimizers.sobol import SobolOptimizer
from sciglass_opt.sciglass import REFERENCE, BarrelDesign, SciGlass
from sciglass_opt.verification import select_finalists

SEEDS = range(1, 6)
INITIAL_TRIAL_COUNT = 19
# These CPU times were measured by search.py, evaluation.py and replay.py.
BUDGET_S, TRIAL_COST_S, LIBRARY_COST_S = 720, 13, 90
# The difference between Geant4 and replay in the loss of each objective: its mean, and its spread over designs.
BIAS_MEANS, BIAS_SPREADS = np.array([0.0225, -0.022]), np.array([0.0006, 0.073])

BARREL = SciGlass()
SUBSTITUTE = SciGlass(engine="replay", replay={"electrons": 6000, "pions": 60000, "seed": 1})
PARAMETERS, OBJECTIVES = BARREL.parameters(), BARREL.metrics()[:2]
LOG_DENSITY = LogDensity(PARAMETERS, {}, BARREL.log_p)


@cache
def load_library(evaluator_name):
    evaluator = {"default": BARREL, "substitute": SUBSTITUTE}[evaluator_name]
    return list(run_serially(evaluator.cheap_engine().needs))


@cache
def compute_region(seed):
    """Return the feasible region for `seed`, and the CPU seconds that it took."""
    start_time = time.process_time()
    region = estimate_region(LOG_DENSITY, seed, OptimizerSettings().mcmc_steps, 3.0)
    return region, time.process_time() - start_time


class Search:
    """The problem, the measured trials and the CPU budget of one method with one seed."""

    def __init__(self, seed):
        self.problem = Problem(PARAMETERS, OBJECTIVES, BARREL.check, seed)
        self.trials = []
        self.budget_s = BUDGET_S
        # The bias is a sum of 200 random plane waves. Its values at two unrelated designs are nearly independent.
        rng = np.random.default_rng([seed, 1])
        self._wave_vectors = rng.normal(0, 1.5, (2, 200, len(PARAMETERS)))
        self._phases = rng.uniform(0, 2 * np.pi, (2, 200))
        self._library = load_library("substitute")
        self._start_time = time.process_time()

    def add_cost(self, cpu_s):
        self._start_time -= cpu_s

    def has_budget(self):
        """Return whether another trial fits into the budget."""
        return time.process_time() - self._start_time + TRIAL_COST_S <= self.budget_s

    def measure_design(self, design, electron_count, pion_count, seed):
        """Return the objectives of `design` on the substitute for Geant4, by name."""
        event_counts = [electron_count, electron_count, pion_count]
        replay_design = SUBSTITUTE.create_replay_engine().create_replay_function(self._library, event_counts, seed)
        metrics = SUBSTITUTE.reduce([replay_design(BarrelDesign.parse_table(design, "design"))])
        waves = np.cos(self._wave_vectors @ self.problem.to_unit_point(design) + self._phases)
        biases = BIAS_MEANS + BIAS_SPREADS * waves.sum(axis=1) / 10
        biased_metrics = {}
        for objective, bias in zip(OBJECTIVES, biases, strict=True):
            loss = objective.to_loss_measurement(metrics[objective.name])
            biased_metrics[objective.name] = objective.from_loss(replace(loss, value=loss.value + bias))
        return biased_metrics

    def measure_trial(self, trial):
        """Return `trial` with its metrics, and count it as TRIAL_COST_S instead of its real duration."""
        start_time = time.process_time()
        seed = 1000 * self.problem.seed + trial.number
        metrics = self.measure_design(trial.design, 500 * trial.repeats, 1000 * trial.repeats, seed)
        self.add_cost(TRIAL_COST_S - (time.process_time() - start_time))
        self.trials.append(replace(trial, state="measured", metrics=metrics))
        return self.trials[-1]

    def use_region(self):
        """Search in the paper's PCA coordinates. Without them, few designs of the other methods are long enough."""
        region, cpu_s = compute_region(self.problem.seed)
        self.problem = replace(self.problem, region=region)
        self._start_time = time.process_time() - cpu_s

    def score_designs(self, designs):
        """Return the hypervolume and the best value of each objective, measured on the entire library."""
        results = [self.measure_design(design, 48_000, 480_000, seed=99) for design in designs]
        losses = np.array([[metric.to_loss(result[metric.name].value) for metric in OBJECTIVES] for result in results])
        hypervolume = moocore.hypervolume(losses, ref=[metric.to_loss(metric.corner) for metric in OBJECTIVES])
        return {"hypervolume": hypervolume, "e_over_p": -losses[:, 0].min(), "rejection": 10 ** -losses[:, 1].min()}


def run_optimizer(search, problem, settings):
    """Run one of our optimisers until the budget ends, and return its model's metrics by trial number."""
    optimizer = create_optimizer(problem, settings)
    for number in itertools.count():
        proposal = optimizer.ask() if search.has_budget() else None
        if proposal is None or not search.has_budget():
            break
        trial = Trial(number, **vars(proposal))
        [check_result] = problem.check([proposal.design])
        if check_result.valid:
            optimizer.tell(search.measure_trial(trial))
        else:
            optimizer.tell(replace(trial, state="invalid", margin=check_result.margin))
    return optimizer.predict_observed_trials()


def run_default(search):
    settings = OptimizerSettings()
    estimate_metrics = BARREL.cheap_engine().start(*load_library("default"))
    search.add_cost(LIBRARY_COST_S)

    def estimate_designs(designs, high_statistics):
        return [estimate_metrics(design, high_statistics) for design in designs]

    low_fidelity = LowFidelityContext(estimate_designs, LOG_DENSITY)
    shortlist = screen_designs(search.problem, low_fidelity, settings.screened_designs, lambda _: None)
    problem = replace(search.problem, low_fidelity=replace(low_fidelity, shortlist=shortlist))
    return run_optimizer(search, problem, settings)


def run_saasbo(search):
    search.use_region()
    return run_optimizer(search, search.problem, OptimizerSettings(name="saasbo", initial_trials=INITIAL_TRIAL_COUNT))


def run_paper_nsga2(budget_s, search):
    search.use_region()
    search.budget_s = budget_s
    return run_optimizer(search, search.problem, OptimizerSettings(name="nsga2", population=100))


def run_optuna(create_sampler, search):
    """Run Optuna from valid Sobol designs. An invalid proposal costs no trial, and is told as a violated constraint."""
    search.use_region()
    problem = search.problem
    sampler = create_sampler(seed=problem.seed, constraints_func=lambda trial: trial.user_attrs["violations"])
    study = optuna.create_study(directions=["minimize"] * 2, sampler=sampler)
    sobol = SobolOptimizer(problem)
    for _ in range(INITIAL_TRIAL_COUNT):
        point = np.clip(problem.to_search_point(sobol.ask().design), 0, 1)
        study.enqueue_trial({f"x{index}": value for index, value in enumerate(point.tolist())})
    while search.has_budget():
        trial = study.ask()
        design = problem.design([trial.suggest_float(f"x{index}", 0, 1) for index in range(len(PARAMETERS))])
        [check_result] = problem.check([design])
        trial.set_user_attr("violations", [-np.arcsinh(check_result.margin)])
        if not check_result.valid:
            study.tell(trial, [0.0, 0.0])
        elif search.has_budget():
            metrics = search.measure_trial(Trial(len(search.trials), design, "optuna")).metrics
            study.tell(trial, [metric.to_loss(metrics[metric.name].value) for metric in OBJECTIVES])
    return {}


METHODS = {
    "default": run_default,
    "Ax SAASBO": run_saasbo,
    "Optuna NSGA-II": partial(run_optuna, partial(optuna.samplers.NSGAIISampler, population_size=INITIAL_TRIAL_COUNT)),
    "Optuna GP": partial(run_optuna, partial(optuna.samplers.GPSampler, n_startup_trials=INITIAL_TRIAL_COUNT)),
    "NSGA-II, 20 budgets": partial(run_paper_nsga2, 20 * BUDGET_S),
    "NSGA-II, 4,000 trials": partial(run_paper_nsga2, 4000 * TRIAL_COST_S),
}


def score_method(method, seed):
    """Run `method` with `seed`, and return its trial count and the scores of its three finalists."""
    search = Search(seed)
    if method == "reference":
        return search.score_designs([REFERENCE.flat()]) | {"trial_count": 0}
    predictions = METHODS[method](search)
    candidates = [
        replace(trial, metrics=predictions.get(trial.number, trial.metrics))
        for trial in drop_superseded_trials(search.trials)
    ]
    finalists = select_finalists(candidates, OBJECTIVES, [], 3)
    return search.score_designs([trial.design for trial in finalists]) | {"trial_count": len(search.trials)}


def main(results_path, methods):
    warnings.simplefilter("ignore")
    optuna.logging.disable_default_handler()
    torch.set_num_threads(1)
    load_library("default")
    scores = json.loads(results_path.read_text()) if results_path.exists() else {}
    for seed, method in itertools.product(SEEDS, methods):
        if len(scores.setdefault(method, [])) < seed:
            scores[method].append(score_method(method, seed))
            results_path.write_text(json.dumps(scores))
    print("| Method | Trials | Hypervolume | Best E/p | Best rejection |\n|---|---|---|---|---|")
    for method in methods:
        cells = []
        for key in ("trial_count", "hypervolume", "e_over_p", "rejection"):
            values = [score[key] for score in scores[method]]
            cells.append(str(Measurement(np.mean(values), stats.sem(values))))
        print(f"| {method} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["reference", *METHODS])
