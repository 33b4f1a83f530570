"""The initial trials of a new campaign, from the source that `optimizer.start_from` names.

The source is a table of designs or the directory of another campaign. A trial whose metrics are taken over from that
campaign has the origin `ORIGIN_COPIED`. Any other has the origin `ORIGIN_USER`, and is still to be measured.
"""

import time
from dataclasses import replace
from pathlib import Path

from sciglass_opt.campaign.config.compatibility import (
    describe_outdated_values,
    has_outdated_values,
    list_changed_settings,
)
from sciglass_opt.campaign.config.search_space import SearchSpace
from sciglass_opt.campaign.config.settings import Campaign
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Cost, ParameterValue
from sciglass_opt.evaluation.evaluator import compute_exact_measurements
from sciglass_opt.evaluation.trials import ORIGIN_COPIED, ORIGIN_USER, Trial, drop_superseded_trials
from sciglass_opt.storage.journal_reader import JOURNAL_FILE_NAME, read_history
from sciglass_opt.storage.records import Header

from .design_table import read_design_table


def load_initial_trials(
    campaign: Campaign, campaign_directory: Path, header: Header, reference: Trial | None
) -> list[Trial]:
    """Return the trials from `optimizer.start_from`: checked, without duplicate designs, and numbered.

    The list is empty if that key is not set, or if the campaign already has trials.

    Args:
        campaign: The campaign's settings.
        campaign_directory: The directory of its journal, which need not exist yet.
        header: The journal header for those settings.
        reference: Trial 0, if the evaluator has a reference design. That design is omitted from the result.

    Raises:
        UserError: The source cannot be read, or has no design that this campaign can use.
    """
    source = campaign.optimizer.start_from
    if source is None:
        return []
    has_journal = (campaign_directory / JOURNAL_FILE_NAME).exists()
    stored_trials = read_history(campaign_directory).list_trials() if has_journal else []
    if stored_trials:
        if not any(trial.origin in (ORIGIN_USER, ORIGIN_COPIED) for trial in stored_trials):
            log_message(
                f"optimizer.start_from is ignored: it applies only to a new campaign, and {campaign_directory} was "
                "started without it"
            )
        return []

    space = campaign.space()
    if source.is_dir():
        source_trials = _read_campaign_trials(source, campaign, header)
    else:
        source_trials = [Trial(0, design, ORIGIN_USER) for design in read_design_table(source, space)]
    trials = _check_and_number_trials(source_trials, space, reference)
    invalid_count = sum(trial.state == "invalid" for trial in trials)
    invalid_note = f", of which {invalid_count} are invalid" if invalid_count else ""
    log_message(f"Starting from {len(trials)} designs in {source}{invalid_note}")
    return trials


def _check_and_number_trials(source_trials: list[Trial], space: SearchSpace, reference: Trial | None) -> list[Trial]:
    trials_by_design = {tuple(trial.design.values()): trial for trial in source_trials}
    if reference:
        trials_by_design.pop(tuple(reference.design.values()), None)
    unique_trials = list(trials_by_design.values())
    check_results = space.check([trial.design for trial in unique_trials])

    trials = []
    now = time.time()
    first_number = 1 if reference else 0
    for number, (trial, check_result) in enumerate(zip(unique_trials, check_results, strict=True), first_number):
        if not check_result.valid:
            trial = replace(
                trial, origin=ORIGIN_USER, state="invalid", reason=check_result.reason, metrics={}, cost=Cost()
            )
        if trial.state != "pending":
            trial = replace(trial, start_time=now, end_time=now)
        trials.append(replace(trial, number=number, margin=check_result.margin))
    return trials


def _read_campaign_trials(source_directory: Path, campaign: Campaign, header: Header) -> list[Trial]:
    """Return another campaign's measured designs, with their metrics if `campaign` would compute the same ones."""
    source_history, space = read_history(source_directory), campaign.space()
    source_header = source_history.header
    available_names = {*source_header.parameter_names, *space.optional_defaults}
    missing_names = [name for name in space.parameter_names if name not in available_names]
    if missing_names:
        raise UserError(f"optimizer.start_from: the designs in {source_directory} have no {', '.join(missing_names)}")
    source_seed = source_header.settings["seed"]
    if source_seed in campaign.verification.get_seeds(campaign.seed):
        raise UserError(
            f"optimizer.start_from: the campaign in {source_directory} searched with seed {source_seed}, which is a "
            "verification seed of this campaign; set verification.seed"
        )
    changes = list_changed_settings(source_header, header, campaign, key_prefixes=("evaluator.", "versions."))
    if has_outdated_values(source_header, header):
        changes.append(describe_outdated_values(source_header, header))
    if changes:
        log_message(f"The designs from {source_directory} will be measured again, since {changes[0]}")

    trials = []
    source_trials = drop_superseded_trials(source_history.list_measured_trials())
    for source_trial in source_trials:
        design = space.add_optional_defaults(source_trial.design)
        if not space.find_bound_violation(design):
            design = space.select_parameters(design)
            trials.append(Trial(0, design, ORIGIN_USER) if changes else _copy_trial(source_trial, design, space))
    if not trials:
        raise UserError(
            f"optimizer.start_from: no design measured in {source_directory} lies within this campaign's bounds"
        )
    skipped_count = len(source_trials) - len(trials)
    if skipped_count:
        log_message(
            f"{skipped_count} designs from {source_directory} lie outside this campaign's bounds, and are skipped"
        )
    return trials


def _copy_trial(source_trial: Trial, design: dict[str, ParameterValue], space: SearchSpace) -> Trial:
    """Return a measured trial of `design` with the metrics of `source_trial`, and all of their events as its cost."""
    return Trial(
        0,
        design,
        ORIGIN_COPIED,
        state="measured",
        metrics=source_trial.metrics | compute_exact_measurements(space.evaluator, design),
        cost=Cost(source_trial.cost.events * source_trial.repeats),
        repeats=source_trial.repeats,
    )
