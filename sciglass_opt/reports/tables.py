"""The text of a report's tables: the verification results, the verified designs, the versions and the settings.

Verification measures the best designs of a search (the finalists) and the reference design again, on fresh events.
The text is formatted here and not in the HTML template, so that the type checker sees every attribute that it reads.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sciglass_opt.declarative.conditions import ParameterConditions
from sciglass_opt.evaluation import Metric, ParameterValue
from sciglass_opt.verification import Verification
from sciglass_opt.verification.results import Finalist

from .data import ReportData

_VERSION_KEY_PREFIX = "versions."
_OUTCOME_LABELS = {
    "winner": "beats the reference",
    "trade_off": "trade-off",
    "undecided": "undecided",
    "no_gain": "no significant gain",
    "rejected": "excluded",
    None: "",
}


@dataclass(frozen=True)
class Cell:
    """A table cell: its `text`, followed by any `emphasis` in bold type."""

    text: str
    emphasis: str = ""


@dataclass(frozen=True)
class Table:
    """A table with an optional `header`. Each of its `rows` is a label and the cells that follow the label."""

    header: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]


def build_result_table(verification: Verification, objectives: Sequence[Metric]) -> Table:
    """Return the metrics of each design in `verification`, and its gain over the reference in each of `objectives`."""
    designs = verification.designs
    header = ["On fresh events" if verification.fresh_events else "Measured again"]
    header += [
        f"{design.label} (winner)" if design.trial == verification.winner_trial else design.label for design in designs
    ]

    rows = []
    metric_names = next((design.metrics.keys() for design in designs if design.metrics), ())
    for name in metric_names:
        metric_cells = [Cell(str(design.metrics.get(name, ""))) for design in designs]
        rows.append((name, metric_cells))
    if verification.reference and verification.reference.metrics:
        for objective in objectives:
            gain_cells = [_format_gain(design, objective.name) for design in designs]
            rows.append((_format_gain_label(objective, verification), gain_cells))
    rows.append(("Events", [Cell(f"{design.events:,}") for design in designs]))
    rows.append(("Checks and constraints", [Cell(_format_checks(design)) for design in designs]))
    if verification.outcome:
        rows.append(("Outcome", [Cell(_OUTCOME_LABELS[design.outcome]) for design in designs]))
    return Table(header, rows)


def describe_decision_rule(verification: Verification) -> str:
    """Return the note below the result table: the events that `verification` used, and its criteria for a winner."""
    sentences = [
        "The search did not use these events." if verification.fresh_events else "Every seed gave the same results.",
        "Errors are one standard error.",
    ]
    threshold = f"{verification.threshold_sigmas:.2f} standard errors"
    if verification.outcome is None:
        sentences += [
            (
                f"An earlier version verified this campaign: its winner gains at least {threshold} in some objective, "
                "and loses no more than 2 in any."
            ),
            "Resume the campaign to verify it with margins.",
        ]
    elif verification.outcome != "seed_ignored":
        margin_clause = ", and loses less than the margin in every objective" if verification.margins else ""
        sentences += [
            (
                f"A winner gains at least {threshold} on the reference in some objective, or more if the errors are "
                "estimated from few values."
            ),
            f"It also satisfies the constraints{margin_clause}.",
            "The probability of naming a winner for which any of this is false is at most 5%.",
        ]
    return " ".join(sentences)


def build_parameter_table(designs: Sequence[Finalist], conditions: ParameterConditions) -> Table:
    """Return the parameter values of `designs`, which must not be empty, with one column for each design.

    A parameter that `conditions` deactivate in a design is shown as `inactive`.
    """
    active_values = [conditions.select_active_values(finalist.design) for finalist in designs]
    rows = []
    for name in designs[0].design:
        cells = [Cell(_format_parameter_value(values.get(name, "inactive"))) for values in active_values]
        rows.append((name, cells))
    return Table(["", *(finalist.label for finalist in designs)], rows)


def build_version_table(data: ReportData) -> Table:
    """Return the seeds of the campaign in `data`, the versions of its evaluator's inputs, and those of the software."""
    values = [("Seed of the search", data.settings["seed"])]
    if data.verification:
        values.append(("Seed of the verification", data.verification.settings["seed"]))
    for key, value in data.settings.items():
        if key.startswith(_VERSION_KEY_PREFIX):
            values.append((key.removeprefix(_VERSION_KEY_PREFIX), value))
    values += data.versions.items()
    return Table([], [(label, [Cell(str(value))]) for label, value in values])


def build_settings_table(data: ReportData) -> Table:
    """Return the settings in `data` that have a value, except those of `build_version_table`."""
    rows = [
        (key, [Cell(str(value))])
        for key, value in data.settings.items()
        if value is not None and not key.startswith(_VERSION_KEY_PREFIX)
    ]
    return Table([], rows)


def _format_gain_label(objective: Metric, verification: Verification) -> str:
    operator = "÷" if objective.log else "−"
    label = f"{objective.name} {operator} the reference's"
    if objective.name in verification.margins:
        label += f", margin {verification.margins[objective.name]:.3g}"
    return label


def _format_gain(finalist: Finalist, objective_name: str) -> Cell:
    """Return the gain of `finalist` over the reference, with the outcome of its significance test."""
    text = str(finalist.gains.get(objective_name, ""))
    if objective_name in finalist.better:
        return Cell(text, "better")
    if objective_name in finalist.worse:
        return Cell(text, "worse")
    if finalist.better and objective_name in finalist.undecided:
        return Cell(text, "undecided")
    return Cell(text)


def _format_checks(finalist: Finalist) -> str:
    """Return why `finalist` was rejected, or else the constraints whose tests are undecided, or else `passed`."""
    if finalist.rejected:
        return finalist.rejected
    undecided_constraints = [name for name in finalist.undecided if name not in finalist.gains]
    if undecided_constraints:
        return f"{' and '.join(undecided_constraints)} undecided"
    return "passed"


def _format_parameter_value(value: ParameterValue) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)
