"""Deciding whether a stored campaign can be resumed with the current settings and the current release.

The header, the first record of a campaign's journal, holds every setting that affects the results under a dotted key
such as `evaluator.pions`. Results that were computed with different values must not be mixed. The keys under
`versions.` come from the evaluator, and are of four types:

- `versions.source NAME` is a digest of one of the user's files or functions.
- A revision key changes when a release of sciglass-opt corrects the evaluator's values. The campaign is then resumed,
  but all of its trials are measured again.
- `versions.editable TABLE` is a digest of `evaluator.TABLE`, such as the reconstruction stages. After an edit to it,
  the campaign is resumed in the same way.
- Any other key is the version of a simulator.
"""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Evaluator
from sciglass_opt.execution.source_files import EDITABLE_KEY_PREFIX, REVISION, SOURCE_KEY_PREFIX
from sciglass_opt.optimizers import OptimizerSettings
from sciglass_opt.storage.history import History
from sciglass_opt.storage.journal_reader import read_header, read_history
from sciglass_opt.storage.records import Header

from .settings import Campaign

_SOURCE_PREFIX = f"versions.{SOURCE_KEY_PREFIX}"
_REVISION_PREFIX = f"versions.{REVISION}"
_EDITABLE_PREFIX = f"versions.{EDITABLE_KEY_PREFIX}"
_USER_CODE_PREFIXES = (f"{_SOURCE_PREFIX}the function", f"{_SOURCE_PREFIX}the code of ")
_CODE_DIGEST_KEY = "versions.code digest"
"""Absent up to journal format 4, whose digests of the user's code covered bytecode and cannot be recomputed."""


def build_header(campaign: Campaign, versions: Mapping[str, str]) -> Header:
    """Return the header of a new journal for `campaign`, with the `versions` that `Evaluator.prepare` has returned."""
    evaluator, space, objectives = campaign.evaluator, campaign.space(), campaign.get_objective_metrics()
    resolved_settings = {"objectives": [metric.name for metric in objectives], "versions": versions}
    settings = _flatten_table(campaign.model_dump(mode="json") | resolved_settings)
    if any(key.startswith(_USER_CODE_PREFIXES) for key in settings):
        settings[_CODE_DIGEST_KEY] = "source"

    engine_names = {"measured": evaluator.engine_name(), "verified": evaluator.in_full().engine_name()}
    low_fidelity_engine = campaign.get_low_fidelity_engine()
    if low_fidelity_engine:
        engine_names["estimated"] = low_fidelity_engine.name
    return Header(
        time=time.time(),
        settings=settings,
        parameter_names=space.parameter_names,
        metric_names=[metric.name for metric in evaluator.metrics()],
        objectives=objectives,
        constraints=space.constraints,
        engine_names=engine_names,
    )


def apply_stored_defaults(campaign: Campaign, campaign_directory: Path) -> Campaign:
    """Return `campaign` with the defaults that applied when the campaign in `campaign_directory` was started.

    This keeps a stored campaign resumable after a release has changed a default. A setting that the user has specified
    is never replaced. If the directory has no campaign, `campaign` is returned unchanged.
    """
    stored_header = read_header(campaign_directory)
    if stored_header is None:
        return campaign
    evaluator = _restore_evaluator_defaults(campaign.evaluator, stored_header)
    optimizer = _restore_optimizer_name(campaign.optimizer, stored_header)
    optimizer = _restore_optimizer_mode(optimizer, campaign_directory)
    return campaign.model_copy(update={"evaluator": evaluator, "optimizer": optimizer})


def check_resumable(campaign: Campaign, header: Header, campaign_directory: Path, history: History) -> bool:
    """Decide what to do with the stored campaign in `campaign_directory`.

    Args:
        campaign: The current settings.
        header: The result of `build_header` for those settings.
        campaign_directory: The directory to name in an error message.
        history: The contents of the stored journal.

    Returns:
        True if the settings are unchanged. False if they have changed, but the stored campaign failed before its first
        result, so that a new one can replace it.

    Raises:
        UserError: The settings have changed in any other case.
    """
    changes = list_changed_settings(history.header, header, campaign)
    if not changes:
        return True
    if history.effective_stop.state == "failed" and not history.list_measured_trials():
        return False
    raise create_mismatch_error(campaign_directory, changes)


def list_changed_settings(
    stored_header: Header, header: Header, campaign: Campaign, key_prefixes: tuple[str, ...] = ("",)
) -> list[str]:
    """Return a description of each setting that differs between a stored campaign and the current one.

    A setting that `stored_header` lacks was added by a later release. It counts as changed if it is not at its default.

    Args:
        stored_header: The header of the stored journal.
        header: The result of `build_header` for `campaign`.
        campaign: The current settings.
        key_prefixes: Only the keys that start with one of these are compared.
    """
    legacy_defaults = _flatten_table(campaign.evaluator.earlier_settings, "evaluator.")
    stored_settings = legacy_defaults | stored_header.settings
    non_default_settings = _flatten_table(campaign.model_dump(mode="json", exclude_defaults=True))

    ignored_prefixes: tuple[str, ...] = (_REVISION_PREFIX, _EDITABLE_PREFIX)
    ignored_prefixes += tuple(f"evaluator.{name}." for name in list_edited_tables(stored_header, header))
    if has_outdated_values(stored_header, header):
        # No stored value is kept, so none can be mixed with values from edited files.
        ignored_prefixes += (_SOURCE_PREFIX,)
    elif has_bytecode_digests(stored_header, header):
        ignored_prefixes += _USER_CODE_PREFIXES

    changes = []
    for key in sorted(stored_settings.keys() | non_default_settings.keys()):
        stored_value, value = stored_settings.get(key), header.settings.get(key)
        if key.startswith(key_prefixes) and not key.startswith(ignored_prefixes) and stored_value != value:
            changes.append(_describe_change(key, stored_value, value))
    return changes


def has_outdated_values(stored_header: Header, header: Header) -> bool:
    """Return whether the values that were measured with `stored_header` must be measured again with `header`."""
    return has_new_revision(stored_header, header) or bool(list_edited_tables(stored_header, header))


def describe_outdated_values(stored_header: Header, header: Header) -> str:
    """Return why `has_outdated_values` is true for `stored_header` and `header`, as a clause."""
    if has_new_revision(stored_header, header):
        return "this release corrects an error in the stored values"
    return f"evaluator.{list_edited_tables(stored_header, header)[0]} or its files have been edited"


def has_editable_table(header: Header) -> bool:
    """Return whether the evaluator of `header` has a table that may be edited between runs."""
    return any(key.startswith(_EDITABLE_PREFIX) for key in header.settings)


def list_edited_tables(stored_header: Header, header: Header) -> list[str]:
    """Return the names of the evaluator's editable tables whose digests differ between `stored_header` and `header`."""
    stored_settings, settings = stored_header.settings, header.settings
    keys = sorted(key for key in stored_settings.keys() | settings.keys() if key.startswith(_EDITABLE_PREFIX))
    return [key.removeprefix(_EDITABLE_PREFIX) for key in keys if stored_settings.get(key) != settings.get(key)]


def has_new_revision(stored_header: Header, header: Header) -> bool:
    """Return whether the current `header` has a revision that `stored_header` lacks, which corrects stored values."""
    revisions = {key: value for key, value in header.settings.items() if key.startswith(_REVISION_PREFIX)}
    return any(stored_header.settings.get(key) != revision for key, revision in revisions.items())


def has_bytecode_digests(stored_header: Header, header: Header) -> bool:
    """Return whether the digests of the user's code in `stored_header` cannot be compared with those in `header`."""
    return _CODE_DIGEST_KEY in header.settings and _CODE_DIGEST_KEY not in stored_header.settings


def create_mismatch_error(campaign_directory: Path, changes: Sequence[str]) -> UserError:
    """Return the error that rejects a resume in `campaign_directory`, with a description of each of the `changes`."""
    return UserError(
        f"the campaign in {campaign_directory} has other settings, and their results cannot be mixed: "
        f"{'; '.join(changes)}. Restore them, or specify a new --dir (chunks that still apply come from the cache)"
    )


def _restore_evaluator_defaults(evaluator: Evaluator, stored_header: Header) -> Evaluator:
    """`Evaluator.earlier_settings` has each setting whose default has changed, with its value before it existed."""
    stored_values = {
        name: stored_header.settings.get(f"evaluator.{name}", legacy_default)
        for name, legacy_default in evaluator.earlier_settings.items()
        if name not in evaluator.model_fields_set
    }
    return evaluator.model_copy(update=stored_values)


def _restore_optimizer_name(optimizer: OptimizerSettings, stored_header: Header) -> OptimizerSettings:
    stored_name = stored_header.settings.get("optimizer.name", optimizer.name)
    if "name" in optimizer.model_fields_set or stored_name == optimizer.name:
        return optimizer
    return optimizer.model_copy(update={"name": stored_name})


def _restore_optimizer_mode(optimizer: OptimizerSettings, campaign_directory: Path) -> OptimizerSettings:
    """Keep a Bayesian campaign generational if it last searched so, and has `concurrent_batches` but no `mode`.

    The header does not hold the mode, and up to release 0.7.0 `concurrent_batches` selected generational mode.
    """
    has_concurrent_batches = "concurrent_batches" in optimizer.model_fields_set
    if not (optimizer.is_bayesian and has_concurrent_batches and optimizer.mode is None):
        return optimizer
    search_start = read_history(campaign_directory).search_start_record
    if search_start and search_start.is_steady_state:
        return optimizer
    return optimizer.model_copy(update={"mode": "generational"})


def _flatten_table(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the values of the nested `table` by dotted key, with `prefix` before each key."""
    values_by_key: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            values_by_key |= _flatten_table(value, f"{prefix}{key}.")
        else:
            values_by_key[f"{prefix}{key}"] = value
    return values_by_key


def _describe_change(key: str, stored_value: Any, value: Any) -> str:
    if key.startswith(_SOURCE_PREFIX):
        return f"{key.removeprefix(_SOURCE_PREFIX)} has changed"
    return f"{key} was {_format_value(stored_value)} and is now {_format_value(value)}"


def _format_value(value: Any) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)
