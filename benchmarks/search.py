"""Compare the default optimiser with the SciGlass paper's NSGA-II, on the barrel in Geant4.

Usage: python benchmarks/search.py DIRECTORY

NSGA-II gets two hours on two cores, and the default optimiser a twentieth of that CPU time. Both start with an empty
cache and without the reference design. The script takes about three hours, and the same command resumes it.
"""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path

import moocore
import numpy as np
import psutil

import sciglass_opt
from sciglass_opt.campaign.driver.verification import select_finalist_trials
from sciglass_opt.evaluation import Measurement
from sciglass_opt.sciglass import SciGlass
from sciglass_opt.storage.journal_reader import read_history

NSGA2_CPU_LIMIT_S = 2 * 2 * 3600
COMMON_OVERRIDES = [
    "evaluator.electrons=500",
    "evaluator.pions=1000",
    "optimizer.start_from_reference=false",
    "verification.finalists=0",
    "tracking.enabled=false",
    "cluster.workers=2",
]
OVERRIDES_BY_METHOD = {
    "nsga2": ["optimizer.name=nsga2", "optimizer.population=100", "optimizer.coordinates=pca", "budget.trials=4001"],
    "default": ["budget.trials=25"],
}
SCORING_EVALUATOR = SciGlass(electrons=5000, pions=40000).in_full()
OBJECTIVES = SCORING_EVALUATOR.metrics()[:2]


def measure_cpu_time_s(root_process):
    """Return the CPU time of a process and its descendants, or 0 if one of them exits during the measurement.

    The time of a process that has already exited is included in that of its parent.
    """
    with suppress(psutil.NoSuchProcess):
        processes = [root_process, *root_process.children(recursive=True)]
        return sum(sum(process.cpu_times()[:4]) for process in processes)
    return 0.0


def run_search(directory, method, cpu_limit_s):
    """Run or resume the campaign of `method` until it ends or reaches `cpu_limit_s`, and return its CPU time."""
    state_path = directory / f"{method}.json"
    state = json.loads(state_path.read_text()) if state_path.exists() else {"cpu_s": 0.0, "ended": False}
    if state["ended"]:
        return state["cpu_s"]
    earlier_cpu_s = state["cpu_s"]
    campaign_file = directory / "barrel.toml"
    campaign_file.write_text('[evaluator]\nname = "sciglass"\n')
    overrides = [*COMMON_OVERRIDES, *OVERRIDES_BY_METHOD[method], f"cache.dir={method}-cache"]
    command = [sys.executable, "-m", "sciglass_opt", "run", campaign_file, "--dir", directory / method]
    command += [f"--set={override}" for override in overrides]
    with (directory / f"{method}.log").open("a") as log, psutil.Popen(command, stdout=log, stderr=log) as driver:
        try:
            while driver.poll() is None and state["cpu_s"] < cpu_limit_s:
                state["cpu_s"] = max(state["cpu_s"], earlier_cpu_s + measure_cpu_time_s(driver))
                state_path.write_text(json.dumps(state))
                time.sleep(0.5)
        finally:
            if driver.poll() is None:
                driver.terminate()  # A process that was started in the background ignores SIGINT.
    assert driver.returncode == 0 or state["cpu_s"] >= cpu_limit_s, f"the campaign failed: see {log.name}"
    state_path.write_text(json.dumps(state | {"ended": True}))
    return state["cpu_s"]


def estimate_hypervolume(results):
    """Return the hypervolume of designs' metrics. Its error is its spread when each metric is varied by its error."""
    losses = [[metric.to_loss_measurement(metrics[metric.name]) for metric in OBJECTIVES] for metrics in results]
    values = np.array([[loss.value for loss in row] for row in losses])
    errors = np.array([[loss.error for loss in row] for row in losses])
    reference_point = [metric.to_loss(metric.corner) for metric in OBJECTIVES]
    rng = np.random.default_rng(0)
    samples = [moocore.hypervolume(rng.normal(values, errors), ref=reference_point) for _ in range(2000)]
    return Measurement(moocore.hypervolume(values, ref=reference_point), np.std(samples))


def print_scores(method, designs, first_seed):
    """Measure `designs` with the full physics on consecutive seeds, and print their metrics and hypervolume."""
    results = []
    for seed, design in enumerate(designs, first_seed):
        metrics = sciglass_opt.evaluate(SCORING_EVALUATOR, design, seed=seed).metrics
        print(f"  {method}: E/p {metrics['e_over_p']}, rejection {metrics['pion_rejection']}, {json.dumps(design)}")
        results.append(metrics)
    values = [metrics["e_over_p"].value for metrics in results]
    errors = [metrics["e_over_p"].error for metrics in results]
    mean_e_over_p = Measurement(np.mean(values), np.linalg.norm(errors) / len(results))
    print(f"  {method}: hypervolume {estimate_hypervolume(results)}, mean E/p {mean_e_over_p}", flush=True)


def main(directory):
    directory.mkdir(exist_ok=True)
    nsga2_cpu_s = run_search(directory, "nsga2", NSGA2_CPU_LIMIT_S)
    default_cpu_s = run_search(directory, "default", nsga2_cpu_s / 20)
    for method, cpu_s, first_seed in [("nsga2", nsga2_cpu_s, 1000), ("default", default_cpu_s, 2000)]:
        history = read_history(directory / method)
        trial_count = len(history.list_measured_trials())
        print(f"{method}: {trial_count} trials in {cpu_s:.0f} CPU s ({nsga2_cpu_s / cpu_s:.1f}× less)")
        print_scores(method, [trial.design for trial in select_finalist_trials(history, 3)], first_seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
