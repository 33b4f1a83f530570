"""A campaign's progress on standard error: one line for each trial that ends, above a progress bar."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import MofNCompleteColumn

from sciglass_opt.core.console import create_progress_bar, log_message
from sciglass_opt.evaluation.trials import ORIGIN_COPIED, Trial
from sciglass_opt.storage.history import History


@contextmanager
def open_progress_display(history: History, trial_budget: int) -> Iterator[Callable[[Trial], None]]:
    """Show a progress bar, and yield the function to call whenever a trial changes its state.

    Args:
        history: The campaign's state before this run. Trials that were copied from another campaign are not counted.
        trial_budget: The number of measured trials at which the bar is full.
    """
    state_counts = Counter(trial.state for trial in history.trials.values() if trial.origin != ORIGIN_COPIED)
    if state_counts["measured"]:
        log_message(f"Resuming with {state_counts['measured']} designs measured")
    engine_name = history.header.engine_names.get("measured")
    if engine_name:
        log_message(f"Measuring with {engine_name}")

    with create_progress_bar(MofNCompleteColumn()) as progress:
        bar_id = progress.add_task("Measured", total=trial_budget, completed=state_counts["measured"])

        def display_trial(trial: Trial) -> None:
            state_counts[trial.state] += 1
            _log_trial(trial, state_counts["measured"], trial_budget)
            description = f"Measured ({state_counts['invalid']} invalid skipped)"
            progress.update(bar_id, completed=state_counts["measured"], description=description)

        yield display_trial


def _log_trial(trial: Trial, measured_count: int, trial_budget: int) -> None:
    if trial.state == "measured":
        note = "" if trial.extends is None else f" (adds events to trial {trial.extends})"
        log_message(f"[{measured_count}/{trial_budget}] {trial.label}{note}: {trial.format_metrics()}")
    elif trial.state == "failed":
        log_message(f"{trial.label} failed: {trial.reason}")
    elif trial.state == "invalid" and trial.cost.worker_seconds:
        # Designs that the driver's own check rejects are too numerous to list.
        log_message(f"{trial.label} is invalid: {trial.reason}")
