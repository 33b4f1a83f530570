"""Measure the cost of evaluating a design of the SciGlass barrel. Run it on an otherwise idle machine.

Usage: python benchmarks/evaluation.py [small] [large] [memory] [workers]

    small, large  The time of one evaluation with few or many events, against that of an unmodified ddsim.
    memory        The peak memory of one Dask worker.
    workers       The speed-up of two workers over one.
"""

import os
import sys
import time
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress

import psutil
from designs import draw_long_designs
from stock import time_stock_barrel

from sciglass_opt.cluster import ClusterSettings, TaskExecutor
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache
from sciglass_opt.sciglass import SciGlass
from sciglass_opt.simulation import end_warm

WARM_UP_EVALUATOR = SciGlass(electrons=2, pions=2)
SMALL_EVALUATOR = SciGlass(electrons=500, pions=1000)
LARGE_EVALUATOR = SciGlass(electrons=5000, pions=40000)
NO_CACHE = Cache(enabled=False)


@contextmanager
def restrict_to_one_core():
    """Run this process, and the ddsim processes that it starts, on one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    yield
    end_warm()
    os.sched_setaffinity(0, cores)


def compare_with_stock_ddsim(evaluator, designs, warm_up_design):
    """Time each of `designs` on a ddsim server that is already running but has last simulated `warm_up_design`."""
    with restrict_to_one_core():
        for design in designs:
            stock_s = time_stock_barrel(evaluator, design)
            WARM_UP_EVALUATOR(warm_up_design, cache=NO_CACHE)
            start_time = time.perf_counter()
            evaluator(design, cache=NO_CACHE)
            elapsed_s = time.perf_counter() - start_time
            print(
                f"{evaluator.electrons} electrons, {evaluator.pions} pions: "
                f"stock {stock_s:.1f} s, warm worker {elapsed_s:.1f} s: {stock_s / elapsed_s:.2f}×",
                flush=True,
            )


@contextmanager
def open_warm_executor(worker_count, designs):
    """Yield an executor with `worker_count` workers, after it has evaluated one of `designs` for each worker."""
    with ExitStack() as resources:
        executor = TaskExecutor(ClusterSettings(workers=worker_count), NO_CACHE, resources)
        graphs = [build_graph(WARM_UP_EVALUATOR, design, 0) for design in designs[:worker_count]]
        executor.execute_graphs(graphs, "Warming up")
        yield executor


def sum_child_memory_bytes():
    """Return the proportional set size of all descendants, which counts a page that forks have in common only once."""
    total_bytes = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total_bytes += process.memory_full_info().pss
    return total_bytes


def measure_worker_memory(designs):
    peak_bytes = 0
    with open_warm_executor(1, designs) as executor:
        future = executor.submit_graph(build_graph(SciGlass(electrons=2000, pions=2000), designs[-1], 0))
        while wait([future], timeout=0.5).not_done:
            peak_bytes = max(peak_bytes, sum_child_memory_bytes())
    print(f"A Dask worker with its ddsim and forks: at most {peak_bytes / 1e6:.0f} MB", flush=True)


def time_evaluations(worker_count, designs):
    """Return the seconds for many small evaluations, which are submitted while the workers are busy."""
    with open_warm_executor(worker_count, designs) as executor:
        executor.execute_graphs([build_graph(SMALL_EVALUATOR, designs[2], 0)], "Measuring the event rate")
        start_time = time.perf_counter()
        graphs = [build_graph(SMALL_EVALUATOR, design, 0) for design in designs[3:]]
        futures = [
            executor.submit_graph(graph, remaining_count=len(graphs) - submitted_count)
            for submitted_count, graph in enumerate(graphs, start=1)
        ]
        wait(futures)
        elapsed_s = time.perf_counter() - start_time
    busy_fraction = sum(future.result().cost.worker_seconds for future in futures) / (worker_count * elapsed_s)
    print(
        f"{len(graphs)} small evaluations on {worker_count} workers: {elapsed_s:.0f} s, {busy_fraction:.0%} busy",
        flush=True,
    )
    return elapsed_s


def measure_worker_scaling(designs):
    total_seconds = {1: 0.0, 2: 0.0}
    # This order cancels a linear drift of the machine's speed.
    for worker_count in (1, 2, 2, 1):
        total_seconds[worker_count] += time_evaluations(worker_count, designs)
    print(f"Two workers are {total_seconds[1] / total_seconds[2]:.2f}× as fast as one")


def main(part_names):
    designs = draw_long_designs(14, seed=21)
    parts = {
        "small": lambda: compare_with_stock_ddsim(SMALL_EVALUATOR, designs[1:4], designs[0]),
        "large": lambda: compare_with_stock_ddsim(LARGE_EVALUATOR, designs[4:5], designs[0]),
        "memory": lambda: measure_worker_memory(designs),
        "workers": lambda: measure_worker_scaling(designs),
    }
    for name in part_names or parts:
        parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
