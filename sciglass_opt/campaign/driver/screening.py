"""Screening: a search on the evaluator's low-fidelity engine that precedes the campaign's trials.

A low-fidelity engine approximates a design's metrics much faster than the simulation does. The workers first run the
tasks that it depends on, such as filling a shower library. The engine itself then runs in the driver's process.
"""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import repeat

from rich.progress import MofNCompleteColumn

from sciglass_opt.campaign.config.settings import Campaign
from sciglass_opt.cluster import TaskExecutor
from sciglass_opt.core.console import create_progress_bar
from sciglass_opt.evaluation import CheapEngine, Design, LowFidelityEstimator
from sciglass_opt.evaluation.evaluator import compute_exact_measurements
from sciglass_opt.optimizers import LogDensity, LowFidelityContext, Predictions, Problem, screen_designs
from sciglass_opt.storage.journal_writer import Journal
from sciglass_opt.storage.records import ScreeningRecord

from .deadline import Deadline

_MAX_THREAD_COUNT = 8


def add_low_fidelity_context(
    problem: Problem, campaign: Campaign, journal: Journal, executor: TaskExecutor, deadline: Deadline
) -> Problem:
    """Return `problem` with the low-fidelity engine and the best screened designs, if `campaign` uses such an engine.

    Args:
        problem: The optimiser's problem.
        campaign: The campaign's settings.
        journal: Stores the screening's result, so that a resumed campaign does not screen again.
        executor: Runs the tasks that the engine depends on.
        deadline: The time at which the screening is abandoned.

    Raises:
        DeadlineExceededError: The deadline passed during the screening.
    """
    engine = campaign.get_low_fidelity_engine()
    if engine is None:
        return problem
    runner = _EngineRunner(engine, campaign, executor)
    log_density = LogDensity(problem.parameters, problem.fixed, campaign.space().compute_log_density)
    context = LowFidelityContext(runner.estimate_designs, log_density)

    record = journal.history.screening_record
    if record is None:
        worker_time_s = runner.start_engine(deadline)
        start_cpu_time_s = time.process_time()
        design_count = campaign.optimizer.screened_designs
        with create_progress_bar(MofNCompleteColumn()) as progress:
            bar_id = progress.add_task(f"Screening on {engine.name}", total=design_count)

            def report_progress(screened_count: int) -> None:
                progress.advance(bar_id, screened_count)
                deadline.check_not_expired()

            shortlist = screen_designs(problem, context, design_count, report_progress)
        cpu_time_s = worker_time_s + time.process_time() - start_cpu_time_s
        record = ScreeningRecord(time=time.time(), cpu_time_s=cpu_time_s, shortlist=shortlist)
        journal.append(record)
    return replace(problem, low_fidelity=replace(context, shortlist=record.shortlist))


class _EngineRunner:
    """Runs a low-fidelity engine on threads. It starts the engine on first use, since a resume may never need it."""

    def __init__(self, engine: CheapEngine, campaign: Campaign, executor: TaskExecutor) -> None:
        self._engine = engine
        self._evaluator = campaign.evaluator
        self._executor = executor
        self._estimator: LowFidelityEstimator | None = None
        # The driver of a cluster may run on a shared login node, where it should use only one core.
        is_local = campaign.cluster.kind == "local"
        self._thread_count = min(campaign.cluster.slot_count, _MAX_THREAD_COUNT) if is_local else 1

    def start_engine(self, deadline: Deadline) -> float:
        """Run the tasks that the engine depends on, start it, and return the tasks' summed duration in seconds."""
        results = []
        if self._engine.needs:
            label = f"Preparing {self._engine.name}"
            results = self._executor.execute_graphs(self._engine.needs, label, deadline.check_not_expired)
        self._estimator = self._engine.start(*(result.value for result in results))
        return sum(result.cost.worker_seconds for result in results)

    def estimate_designs(self, designs: Sequence[Design], high_statistics: bool) -> list[Predictions]:
        """Return the estimated and the exact metrics of each valid design. `high_statistics` gives smaller errors."""
        if self._estimator is None:
            self.start_engine(Deadline(limit_hours=None, elapsed_s=0))
        assert self._estimator is not None
        with ThreadPoolExecutor(self._thread_count) as thread_pool:
            estimates = thread_pool.map(self._estimator, designs, repeat(high_statistics))
            return [
                {**metrics, **compute_exact_measurements(self._evaluator, design)}
                for design, metrics in zip(designs, estimates, strict=True)
            ]
