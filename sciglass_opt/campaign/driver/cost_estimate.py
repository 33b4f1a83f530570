"""A dry run: the SLURM job script and the CPU time of a campaign, computed without installing or simulating anything.

A trial measures one design. After the last trial, verification measures the best designs (the finalists) and the
reference design again, each with a multiple of a trial's events.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sciglass_opt import cluster
from sciglass_opt.campaign.config.compatibility import apply_stored_defaults
from sciglass_opt.campaign.config.loader import CampaignSource, load
from sciglass_opt.campaign.config.reference import create_reference_trial
from sciglass_opt.campaign.config.settings import Campaign
from sciglass_opt.evaluation import Cost
from sciglass_opt.evaluation.replicates import MIN_SAMPLE_COUNT
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.storage.journal_reader import JournalReader

from .job_context import create_job_context


@dataclass(frozen=True)
class CostEstimate:
    """The result of `dry_run`. Its fields are those of `run --dry-run --json`.

    Attributes:
        job_script: The script that each SLURM job would run. None unless `cluster.kind` is `slurm`.
        trials: The number of trials that remain to be measured.
        cpu_hours: The worker time for those trials and the first stage of verification. None without any cost data.
        slots: The number of tasks that can run at once. None for an external scheduler, which is not queried.
        basis: The source of the cost of one trial, or the reason why there is none.
    """

    job_script: str | None
    trials: int
    cpu_hours: float | None
    slots: int | None
    basis: str

    def __str__(self) -> str:
        """Return the job script, followed by the estimate as comments, so that the text is still a valid script."""
        lines = [self.job_script] if self.job_script else []
        lines.append(f"# {self.trials} designs are left to measure.")
        if self.cpu_hours is None:
            lines.append(f"# There is no estimate of CPU hours: {self.basis}.")
        else:
            cpu_hours = _format_hours(self.cpu_hours)
            lines.append(f"# With verification, that is about {cpu_hours} CPU hours, {self.basis}.")
            if self.slots:
                wall_hours = _format_hours(self.cpu_hours / self.slots)
                lines.append(f"# On {self.slots} workers it takes at least {wall_hours} hours.")
        return "\n".join(lines)


def dry_run(campaign: CampaignSource, folder: Path | str | None = None, overrides: Sequence[str] = ()) -> CostEstimate:
    """Return the job script and the cost of `run` with the same arguments.

    Args:
        campaign: The path of a TOML file, a mapping with the same structure, or a `Campaign`.
        folder: The campaign's directory. If it holds measured trials, they give the cost of one trial.
        overrides: `KEY=VALUE` changes to the campaign's settings.

    Raises:
        UserError: A setting or the reference design is invalid.
    """
    campaign = load(campaign, overrides)
    history = None
    if folder:
        campaign = apply_stored_defaults(campaign, Path(folder))
        history = JournalReader(Path(folder)).read_to_end()
    campaign.optimizer.check_unused_keys()
    reference_count = 1 if create_reference_trial(campaign.space()) else 0
    budgeted_trials = [trial for trial in history.trials.values() if trial.counts_toward_budget] if history else []
    trial_cost, basis = _estimate_trial_cost(campaign, budgeted_trials)
    trial_count = _count_remaining_trials(campaign, budgeted_trials, trial_cost, reference_count)

    cpu_hours = None
    if trial_cost:
        equivalent_trial_count: float = trial_count
        is_verified = history is not None and history.verification is not None
        if campaign.verification.finalists and (trial_count or not is_verified):
            equivalent_trial_count += _estimate_verification_cost(campaign, trial_cost, reference_count)
        cpu_hours = equivalent_trial_count * trial_cost.worker_seconds / 3600

    settings = campaign.cluster
    job_context = create_job_context(Path(folder or "DIR"), history.header.time if history else 0)
    return CostEstimate(
        job_script=cluster.render_job_script(settings, job_context) if settings.kind == "slurm" else None,
        trials=trial_count,
        cpu_hours=cpu_hours,
        slots=None if settings.kind == "scheduler" else settings.slot_count,
        basis=basis,
    )


def _estimate_trial_cost(campaign: Campaign, budgeted_trials: Sequence[Trial]) -> tuple[Cost | None, str]:
    """Return the mean cost of a trial that gets nothing from the cache, and a description of its source."""
    costs = [trial.cost for trial in budgeted_trials if not trial.cost.cache_hits]
    if costs:
        mean_cost = Cost(
            round(statistics.fmean(cost.events for cost in costs)),
            worker_seconds=statistics.fmean(cost.worker_seconds for cost in costs),
        )
        return mean_cost, f"from the {len(costs)} that this campaign has simulated"
    expected_cost = campaign.evaluator.expected_cost()
    if expected_cost:
        return expected_cost, "from the evaluator's rough estimate"
    return None, "the evaluator gives none, and the campaign has simulated no design yet"


def _count_remaining_trials(
    campaign: Campaign, budgeted_trials: Sequence[Trial], trial_cost: Cost | None, reference_count: int
) -> int:
    budget = campaign.budget
    trial_count = budget.trials - len(budgeted_trials)
    if budget.events and trial_cost and trial_cost.events:
        remaining_event_count = budget.events - sum(trial.cost.events for trial in budgeted_trials)
        trial_count = min(trial_count, remaining_event_count // trial_cost.events)
    # A new campaign measures its reference design whatever the budget.
    return max(trial_count, 0 if budgeted_trials else reference_count)


def _estimate_verification_cost(campaign: Campaign, trial_cost: Cost, reference_count: int) -> float:
    """Return the worker time of the first stage of verification, as a multiple of that of one trial."""
    evaluator, settings = campaign.evaluator, campaign.verification
    event_factor = settings.events_factor
    if not trial_cost.events and evaluator.can_replicate():
        # Without events, the errors come from the scatter over a minimum number of seeds.
        event_factor = max(event_factor, MIN_SAMPLE_COUNT)
    # Verification uses the full physics, even if the search uses faster approximations.
    search_cost, full_physics_cost = evaluator.expected_cost(), evaluator.in_full().expected_cost()
    cost_ratio = 1.0
    if search_cost and full_physics_cost and search_cost != full_physics_cost:
        cost_ratio = full_physics_cost.worker_seconds / search_cost.worker_seconds
    return (settings.finalists + reference_count) * event_factor * cost_ratio


def _format_hours(hours: float) -> str:
    """Return `hours` with two significant digits and without an exponent, such as `1,200`."""
    rounded_hours = float(f"{hours:.2g}")
    return f"{rounded_hours:,.10g}"
