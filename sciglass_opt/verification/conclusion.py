"""The sentences that state a verification's result, for the terminal, the report and MLflow.

A verification compares the best designs of a search (the finalists) with the reference design. The best finalist is the
winner or, if no finalist passes the tests, the one that came nearest. A margin is the loss that a winner may have.
"""

from collections.abc import Sequence

from sciglass_opt.evaluation import Metric

from .results import Finalist, Verification, is_seed_independent

_NO_WINNER = "No design beats the reference significantly."
_OPENINGS_BY_OUTCOME = {
    "winner": "The winner is {label}. Against the reference",
    "trade_off": _NO_WINNER + " The nearest is {label}, which is a trade-off",
    "undecided": _NO_WINNER + " The nearest is {label}, which the events leave undecided",
    "no_gain": _NO_WINNER + " The nearest is {label}",
}


def format_conclusion(verification: Verification, objectives: Sequence[Metric]) -> str:
    """Return the sentences that state the outcome of `verification` for its `objectives`."""
    reference, best_finalist = verification.reference, verification.best_finalist
    if verification.outcome == "seed_ignored":
        return (
            "No winner is named: `seed` changes nothing in the function's results, so they repeat those of the search. "
            "Draw its random numbers from `seed`, or remove that argument if the function has no noise."
        )
    if not verification.finalists:
        return "There is no winner: no measured design besides the reference meets the constraints."
    if best_finalist is None:
        reasons = "; ".join(_format_rejection(finalist) for finalist in verification.finalists)
        return f"There is no winner, since every finalist is excluded: {reasons}."
    if reference is None:
        return "There is no reference to beat, so the finalists are measured again but no winner is named."
    if verification.outcome == "reference_failed":
        return f"No winner is named, since the {_format_rejection(reference)}."

    opening = _OPENINGS_BY_OUTCOME[str(verification.outcome)].format(label=best_finalist.label)
    gains = "; ".join(_format_gain(metric, best_finalist) for metric in objectives)
    sentences = [f"{opening}: {gains}.", *_list_caveats(verification, best_finalist, objectives)]
    if reference.rejected:
        sentences.append(f"The reference itself {reference.rejected}.")
    return " ".join(sentences)


def _list_caveats(verification: Verification, best_finalist: Finalist, objectives: Sequence[Metric]) -> list[str]:
    """Return the sentences that qualify the comparison of `best_finalist` with the reference."""
    sentences = []
    if verification.margins:
        margins = ", ".join(f"{margin:.3g} in {name}" for name, margin in verification.margins.items())
        sentences.append(f"A winner must lose less than the margins of {margins}.")
    undecided_constraints = [name for name in best_finalist.undecided if name not in best_finalist.gains]
    if undecided_constraints:
        sentences.append(f"It is not shown to meet {' and '.join(undecided_constraints)}.")
    if verification.outcome == "undecided" and verification.fresh_events:
        sentences.append("A larger verification.events_factor may decide it.")
    simulated_names = [metric.name for metric in objectives if not metric.exact]
    constant_names = [name for name in simulated_names if is_seed_independent(best_finalist.metrics[name])]
    if constant_names:
        sentences.append(f"Every seed gave it the same {' and '.join(constant_names)}.")
    return sentences


def _format_rejection(design: Finalist) -> str:
    first_line = design.rejected.splitlines()[0]
    return f"{design.label} {first_line.rstrip('.')}"


def _format_gain(metric: Metric, finalist: Finalist) -> str:
    """Return text such as "signal +0.50 ± 0.14 (better)". On a log scale the gain is a ratio, such as "×1.5"."""
    gain = finalist.gains[metric.name]
    sign = "+" if gain.value >= 0 else ""
    prefix = "×" if metric.log else sign
    return f"{metric.name} {prefix}{gain} ({_describe_significance(metric.name, finalist)})"


def _describe_significance(objective_name: str, finalist: Finalist) -> str:
    if objective_name in finalist.better:
        return "better"
    if objective_name in finalist.worse:
        return "worse, within the margin" if finalist.outcome == "winner" else "worse"
    if not finalist.better:
        return "not significant"
    if objective_name in finalist.undecided:
        return "may be worse by more than the margin"
    return "within the margin"
