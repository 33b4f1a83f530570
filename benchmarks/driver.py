"""Benchmarks of a campaign's driver under load, with an evaluator that only sleeps.

Usage: python benchmarks/driver.py [busy] [fitting] [mlflow] [long]

busy     the fraction of the time in which 64 local workers run 2 s tasks, for Sobol and steady-state NSGA-II
fitting  the same for 8 workers and a Gaussian process, with one straggler, in both modes
mlflow   the time that MLflow takes to log one trial
long     the driver's CPU time per trial at 5,000 and at 50,000 trials, its memory, and the time to resume

MLflow tracking and the cache are enabled, and each driver is a separate process.
"""

import math
import multiprocessing
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from pydantic import Field

import sciglass_opt
from sciglass_opt.evaluation import Evaluator, Measurement, Metric, Real
from sciglass_opt.execution.tasks import Task

EARLY_TRIAL_COUNT = 5000
LATE_TRIAL_COUNT = 50_000
WINDOW_TRIAL_COUNT = 2000
"""The CPU time per trial is averaged over this many trials before each of the two counts."""
STRAGGLER_SLOWDOWN = 8
SOBOL = {"name": "sobol"}


class SleepingEvaluator(Evaluator):
    """The test problem ZDT1, by default with as many parameters as the SciGlass barrel.

    Besides the objectives `f1` and `f2`, two metrics hold the Unix times at which the trial's task started and ended.
    """

    name: str = "sleeper"
    parameter_count: int = 19
    sleep_s: float = Field(default=0, exclude=True)
    straggler_time: float | None = Field(default=None, exclude=True)
    """The first task to start after this Unix time sleeps `STRAGGLER_SLOWDOWN` times as long."""

    def parameters(self):
        return [Real(f"x{index}", 0, 1) for index in range(self.parameter_count)]

    def metrics(self):
        return [Metric(name, "minimize", corner=10) for name in ("f1", "f2", "task_start", "task_end")]

    def tasks(self, design, _seed):
        return [Task("sleep", partial(self._compute_zdt1, list(design.values())), identity=dict(design), events=1)]

    def reduce(self, results):
        return {name: Measurement(value, 0.0) for name, value in results[0].items()}

    def _compute_zdt1(self, x):
        start_time = time.time()
        sleep_s = self.sleep_s
        marker_path = Path("has-straggled")
        if self.straggler_time and start_time > self.straggler_time and not marker_path.exists():
            marker_path.touch()
            sleep_s *= STRAGGLER_SLOWDOWN
        time.sleep(sleep_s)
        g = 1 + 9 * np.mean(x[1:])
        return {"f1": x[0], "f2": g - np.sqrt(x[0] * g), "task_start": start_time, "task_end": time.time()}


def run_driver(directory, settings):
    """Run in the driver's process. The campaign, its cache and its log are in `directory`."""
    os.chdir(directory)
    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), sys.stderr.fileno())
    sciglass_opt.run(settings, "campaign")


def start_driver(directory, evaluator, optimizer, *, worker_count, trial_count, is_tracked=True):
    """Start or resume a campaign in `directory`, and return the driver's process."""
    settings = {
        "evaluator": evaluator,
        "objectives": ["f1", "f2"],
        "optimizer": optimizer,
        "cache": {"dir": "cache"},
        "cluster": {"workers": worker_count},
        "budget": {"trials": trial_count},
        "verification": {"finalists": 0},
        "tracking": {"enabled": is_tracked},
    }
    driver = multiprocessing.get_context("spawn").Process(target=run_driver, args=(directory, settings))
    driver.start()
    return driver


def measure_utilization(evaluator, optimizer, worker_count, trial_count):
    """Return the fraction of the time that the workers run tasks, from the first task's start to the last one's end."""
    with tempfile.TemporaryDirectory() as directory:
        start_driver(directory, evaluator, optimizer, worker_count=worker_count, trial_count=trial_count).join()
        table = sciglass_opt.trials(Path(directory, "campaign"))
    assert len(table) == trial_count
    task_time_s = (table.task_end - table.task_start).sum()
    wall_time_s = table.task_end.max() - table.task_start.min()
    return task_time_s / (worker_count * wall_time_s)


def benchmark_many_workers():
    for optimizer in (SOBOL, {"name": "nsga2", "mode": "steady-state"}):
        utilization = measure_utilization(SleepingEvaluator(sleep_s=2), optimizer, worker_count=64, trial_count=64 * 60)
        print(f"64 workers, {optimizer}: {utilization:.1%} busy", flush=True)


def benchmark_model_fitting():
    for mode in ("steady-state", "generational"):
        evaluator = SleepingEvaluator(parameter_count=6, sleep_s=8, straggler_time=time.time() + 30)
        optimizer = {"name": "gp", "mode": mode, "initial_trials": 32}
        utilization = measure_utilization(evaluator, optimizer, worker_count=8, trial_count=8 * 15)
        print(f"8 workers, gp, {mode}: {utilization:.1%} busy", flush=True)


def benchmark_mlflow(trial_count=3000):
    """Run a campaign without MLflow, and time a second run, which has only to log its trials."""
    with tempfile.TemporaryDirectory() as directory:
        start_run = partial(
            start_driver, directory, SleepingEvaluator(), SOBOL, worker_count=2, trial_count=trial_count
        )
        start_run(is_tracked=False).join()
        start_time = time.monotonic()
        start_run(is_tracked=True).join()
        duration_s = time.monotonic() - start_time
    print(f"MLflow: {1000 * duration_s / trial_count:.0f} ms per trial, start-up included", flush=True)


class CampaignMonitor:
    """Counts the measured trials in a growing journal, and records the peak memory of its driver."""

    def __init__(self, journal_path):
        self.measured_count = 0
        self.peak_driver_mb = 0
        self.peak_total_mb = 0
        """Of the driver together with its background processes, which write MLflow's store and the report."""
        self._journal_path = journal_path
        self._offset = 0

    def update_measured_count(self):
        if not self._journal_path.exists():
            return
        with self._journal_path.open("rb") as journal:
            journal.seek(self._offset)
            new_bytes = journal.read()
        complete_lines = new_bytes[: new_bytes.rfind(b"\n") + 1]
        self._offset += len(complete_lines)
        self.measured_count += complete_lines.count(b'"state":"measured"')

    def wait_for_trials(self, driver, trial_count):
        """Return when `trial_count` trials are measured, or when the `driver` process has exited."""
        process = psutil.Process(driver.pid)
        while self.measured_count < trial_count and driver.is_alive():
            time.sleep(0.1)
            self.update_measured_count()
            self._update_peak_memory(process)

    def measure_cpu_ms_per_trial(self, driver, trial_count):
        """Return the `driver`'s mean CPU time per trial over the last `WINDOW_TRIAL_COUNT` before `trial_count`."""
        self.wait_for_trials(driver, trial_count - WINDOW_TRIAL_COUNT)
        start_count, start_cpu_time_s = self.measured_count, read_cpu_time_s(driver)
        self.wait_for_trials(driver, trial_count)
        return 1000 * (read_cpu_time_s(driver) - start_cpu_time_s) / (self.measured_count - start_count)

    def _update_peak_memory(self, process):
        try:
            driver_bytes = process.memory_info().rss
            # Background processes have a lower priority than the driver, and workers do not.
            background_processes = [child for child in process.children() if child.nice() > process.nice()]
            background_bytes = sum(child.memory_info().rss for child in background_processes)
        except psutil.NoSuchProcess:
            return
        self.peak_driver_mb = max(self.peak_driver_mb, driver_bytes / 1e6)
        self.peak_total_mb = max(self.peak_total_mb, (driver_bytes + background_bytes) / 1e6)


def read_cpu_time_s(driver):
    cpu_times = psutil.Process(driver.pid).cpu_times()
    return cpu_times.user + cpu_times.system


def benchmark_long_campaign():
    with tempfile.TemporaryDirectory() as directory:
        monitor = CampaignMonitor(Path(directory, "campaign/journal.jsonl"))
        trial_count = LATE_TRIAL_COUNT + 200
        start_run = partial(
            start_driver, directory, SleepingEvaluator(), SOBOL, worker_count=4, trial_count=trial_count
        )

        driver = start_run()
        early_ms = monitor.measure_cpu_ms_per_trial(driver, EARLY_TRIAL_COUNT)
        late_ms = monitor.measure_cpu_ms_per_trial(driver, LATE_TRIAL_COUNT)
        print(
            f"CPU time per trial: {early_ms:.2f} ms at {EARLY_TRIAL_COUNT}, {late_ms:.2f} ms at {LATE_TRIAL_COUNT}, "
            f"ratio {late_ms / early_ms:.2f}"
        )
        driver.kill()
        driver.join()
        monitor.update_measured_count()

        resume_time = time.monotonic()
        driver = start_run()
        monitor.wait_for_trials(driver, monitor.measured_count + 1)
        print(f"From a new process to its first result: {time.monotonic() - resume_time:.1f} s", flush=True)
        monitor.wait_for_trials(driver, math.inf)
        print(f"The report is written and MLflow has caught up after {time.monotonic() - resume_time:.0f} s")
        print(
            f"Peak memory: {monitor.peak_driver_mb:.0f} MB for the driver, "
            f"{monitor.peak_total_mb:.0f} MB with its background processes"
        )


BENCHMARKS = {
    "busy": benchmark_many_workers,
    "fitting": benchmark_model_fitting,
    "mlflow": benchmark_mlflow,
    "long": benchmark_long_campaign,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[benchmark_name]()
