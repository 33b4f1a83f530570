"""A campaign's trials as a table, with one row for each design that was evaluated, in memory or in a file."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import check_writable, write_atomically
from sciglass_opt.declarative.conditions import ParameterConditions
from sciglass_opt.evaluation.trials import ORIGIN_USER, Trial, flatten_metrics, list_metric_columns
from sciglass_opt.storage.history import History
from sciglass_opt.storage.journal_reader import read_history

_FIRST_COLUMNS = ["trial", "state", "origin", "generation", "pareto"]
_OPTIONAL_COLUMN_PATTERN = re.compile(r"(predicted|estimated|verified)_.+|extends|repeats|winner")
# A spreadsheet evaluates a cell that starts with one of these as a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def trials(folder: Path | str) -> pd.DataFrame:
    """Return the table of the campaign in the directory `folder`, with one row for each trial in any state.

    Each metric has the columns `NAME` and `NAME_error`, and each parameter has one column, which is empty where the
    parameter is inactive. Further columns hold the trial's number, state, origin and cost and, where the campaign has
    them, predicted, estimated and verified metrics.

    Raises:
        UserError: The directory has no campaign, or its journal is corrupt.
    """
    history = read_history(Path(folder))
    pareto_numbers = {trial.number for trial in history.compute_pareto_front()}
    conditions = ParameterConditions.from_journal_settings(history.header.settings)
    rows_by_number = {
        trial.number: _build_row(trial, conditions, is_on_front=trial.number in pareto_numbers)
        for trial in history.list_trials()
    }
    verification = history.verification
    if verification:
        for number, row in rows_by_number.items():
            row["winner"] = number == verification.winner_trial
        for finalist in verification.designs:
            rows_by_number[finalist.trial] |= flatten_metrics(finalist.metrics, "verified_")
    table = pd.DataFrame(list(rows_by_number.values()), columns=_list_columns(history))
    return table.assign(**history.header.engine_labels)


def export(folder: Path | str, output: Path | str) -> None:
    """Write the result of `trials` for the directory `folder` to the file `output`, as CSV or Parquet by its suffix.

    Raises:
        UserError: `folder` has no campaign, or `output` has another suffix, cannot be written, or exists and is not an
            earlier export.
    """
    path = Path(output)
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise UserError(f"unknown table format of {path}; its name must end in .csv or .parquet")
    table = trials(folder)
    check_writable(path)
    if path.exists() and not _is_replaceable(path, table):
        raise UserError(
            f"{path} exists, and is not an earlier export of this campaign; remove it or specify another file"
        )
    with write_atomically(path.resolve()) as temporary_path:
        if suffix == ".csv":
            table.map(_escape_formula).to_csv(temporary_path, index=False)
        else:
            table.to_parquet(temporary_path, index=False)


def _list_columns(history: History) -> list[str]:
    """Return the column names in order. An optional column is included only if some trial has a value for it."""
    header, all_trials = history.header, history.trials.values()
    predicted_names = next((list(trial.predicted) for trial in all_trials if trial.predicted), [])
    estimated_names = next((list(trial.estimated) for trial in all_trials if trial.estimated), [])
    columns = [*_FIRST_COLUMNS, *list_metric_columns(header.metric_names), *header.parameter_names]
    columns += ["margin", "reason", "events", "cache_hits", "worker_seconds"]
    columns += list_metric_columns(f"predicted_{name}" for name in predicted_names)
    columns += list_metric_columns(f"estimated_{name}" for name in estimated_names)
    if any(trial.repeats > 1 for trial in all_trials):
        columns += ["extends", "repeats"]
    if history.verification:
        columns += ["winner", *list_metric_columns(f"verified_{name}" for name in header.metric_names)]
    return columns


def _build_row(trial: Trial, conditions: ParameterConditions, is_on_front: bool) -> dict[str, Any]:
    return {
        "state": trial.state,
        "origin": trial.origin,
        "generation": trial.generation,
        "margin": trial.margin,
        "reason": trial.reason,
        "events": trial.cost.events,
        "cache_hits": trial.cost.cache_hits,
        "worker_seconds": trial.cost.worker_seconds,
        "extends": trial.extends,
        "repeats": trial.repeats,
        **conditions.select_active_values(trial.design),
        **flatten_metrics(trial.metrics),
        **flatten_metrics(trial.predicted, "predicted_"),
        **flatten_metrics(trial.estimated, "estimated_"),
        "trial": trial.number,
        "pareto": is_on_front,
    }


def _is_replaceable(path: Path, table: pd.DataFrame) -> bool:
    """Return whether overwriting `path` with `table` loses none of the user's data.

    That holds for an empty file, and for an export to which no column was added and which is not the campaign's input.
    """
    if not path.is_file():
        return False
    if path.stat().st_size == 0:
        return True
    try:
        existing = pd.read_csv(path, low_memory=False) if path.suffix.lower() == ".csv" else pd.read_parquet(path)
    except ValueError, OSError:
        return False
    if list(existing.columns[: len(_FIRST_COLUMNS)]) != _FIRST_COLUMNS:
        return False
    extra_columns = existing.columns.difference(table.columns)
    if not all(_OPTIONAL_COLUMN_PATTERN.fullmatch(name) for name in extra_columns):
        return False
    # The journal does not name the file of `optimizer.start_from`, which may be another campaign's export.
    origins = list(table["origin"])
    return ORIGIN_USER not in origins or list(existing["origin"]) == origins[: len(existing)]


def _escape_formula(cell: Any) -> Any:
    """Prefix text with an apostrophe if a spreadsheet would evaluate it."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell
