"""The status of a campaign: a summary of its journal, as `sciglass-opt status` prints it.

A trial is the evaluation of one design. The reference design is the evaluator's existing design. After the search,
verification measures the reference and the best designs (the finalists) again on new events, and may name a winner.
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from sciglass_opt.evaluation import Measurement, ParameterValue
from sciglass_opt.evaluation.pareto import compute_hypervolume
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.storage.history import History
from sciglass_opt.storage.journal_reader import read_history
from sciglass_opt.storage.journal_writer import has_driver
from sciglass_opt.storage.records import StopState
from sciglass_opt.verification import Finalist, VerificationOutcome


@dataclass(frozen=True)
class MeasuredDesign:
    """A design with the number of its `trial`, and with the `metrics` that the search measured."""

    trial: int
    design: dict[str, ParameterValue]
    metrics: dict[str, Measurement]

    @classmethod
    def from_trial(cls, trial: Trial) -> Self:
        """Return the number, design and metrics of the measured `trial`."""
        return cls(trial.number, trial.design, trial.metrics)


@dataclass(frozen=True)
class CampaignStatus:
    """The state and the results of a campaign. Its fields are those of `status --json`.

    Attributes:
        state: `running`, or how the latest run ended: `finished`, `interrupted` or `failed`.
        reason: Why the latest run ended. Empty while it is running.
        completed: The number of measured trials.
        invalid: The number of trials whose design failed the check.
        failed: The number of trials that ended in an error.
        pending: The number of trials that have not ended.
        events: The number of events of the measured trials, whether they were simulated or read from the cache.
        simulated_chunks: The number of chunks of events that were simulated for the measured trials.
        cache_hits: The number of chunks of the measured trials that were read from the cache.
        wall_seconds: The summed duration of all runs.
        hypervolume: The volume in objective space that the Pareto front dominates.
        reference: The reference design, or None if it is not measured.
        pareto: The Pareto front. It is selected on its own measurements, so its metrics are biased to good values.
        conclusion: The verification's result as text. Empty unless a verification has followed the last measured trial.
        winner: The finalist that is significantly better than the reference, or None.
        verified: The reference and the finalists, with their metrics from the verification.
        engines: The simulation engine by role: `measured` for trials, `verified`, and `estimated` for low fidelity.
        outcome: The conclusion as an identifier. None without a verification, and for one that release 0.7.0 stored.
        margins: With several objectives, the largest loss that a winner may have in each, in the objective's units.
        fresh_events: Whether `verified` comes from new random numbers. False if every seed gave the same results.
    """

    state: StopState | Literal["running"]
    reason: str
    completed: int
    invalid: int
    failed: int
    pending: int
    events: int
    simulated_chunks: int
    cache_hits: int
    wall_seconds: float
    hypervolume: float
    reference: MeasuredDesign | None
    pareto: list[MeasuredDesign]
    conclusion: str
    winner: Finalist | None
    verified: list[Finalist]
    engines: dict[str, str]
    outcome: VerificationOutcome | None
    margins: dict[str, float]
    fresh_events: bool


def status(folder: Path | str) -> CampaignStatus:
    """Return the status of the campaign in the directory `folder`, which may be running.

    Raises:
        UserError: The directory has no campaign, or its journal is corrupt.
    """
    campaign_directory = Path(folder)
    # The lock is tested first. A run that ends between the two steps has then written its last record.
    is_running = has_driver(campaign_directory)
    return summarize_history(read_history(campaign_directory), is_running)


def summarize_history(history: History, is_running: bool) -> CampaignStatus:
    """Return the status of the campaign with that `history`. `is_running` is whether a run holds its lock."""
    state_counts = Counter(trial.state for trial in history.trials.values())
    costs = [trial.cost for trial in history.list_measured_trials()]
    pareto_trials = history.compute_pareto_front()
    reference, verification = history.reference_trial, history.verification
    return CampaignStatus(
        state="running" if is_running else history.effective_stop.state,
        reason="" if is_running else history.effective_stop.reason,
        completed=state_counts["measured"],
        invalid=state_counts["invalid"],
        failed=state_counts["failed"],
        pending=state_counts["pending"],
        events=sum(cost.events for cost in costs),
        simulated_chunks=sum(cost.computed for cost in costs),
        cache_hits=sum(cost.cache_hits for cost in costs),
        wall_seconds=history.wall_time_s,
        hypervolume=compute_hypervolume(pareto_trials, history.objectives),
        reference=MeasuredDesign.from_trial(reference) if reference else None,
        pareto=[MeasuredDesign.from_trial(trial) for trial in pareto_trials],
        conclusion=verification.conclusion if verification else "",
        winner=verification.winner if verification else None,
        verified=verification.designs if verification else [],
        engines=history.header.engine_names,
        outcome=verification.outcome if verification else None,
        margins=verification.margins if verification else {},
        fresh_events=verification is not None and verification.fresh_events,
    )
