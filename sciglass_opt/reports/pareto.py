"""The figure of the Pareto front: the measured designs, plotted for each pair of objectives.

The Pareto front is the set of designs that no other design beats in every objective. The figure also has the results
of verification, in which the best designs (the finalists) and the reference design are measured again on fresh events.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sciglass_opt.evaluation import Measurement, Metric
from sciglass_opt.evaluation.constraints import compute_violation
from sciglass_opt.verification import Verification

from .data import ReportData
from .plotting import (
    FINALIST_COLOR,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    REFERENCE_COLOR,
    CaptionedFigure,
    add_legend,
    create_panels,
    get_axis_label,
    get_axis_scale,
    get_values_and_bars,
)

_HEIGHT_INCHES = 4.2
_ZOOM_MARGIN_FRACTION = 0.3
_CAPTION = (
    "Each point is a design, and bars are one standard error. The front consists of the designs that no other design "
    "beats in every objective. It was selected on the same events that measured it, so its values are optimistic: "
    "use the verified points. All designs of a search use the same random numbers, so their errors are correlated."
)


@dataclass(frozen=True)
class _Series:
    """The metrics of a group of designs that have one legend entry and one marker."""

    label: str
    results: Sequence[Mapping[str, Measurement]]
    marker: str
    color: str
    marker_size: float = 5
    face_color: str | None = None
    has_error_bars: bool = True


def plot_pareto_front(data: ReportData) -> Iterator[CaptionedFigure]:
    """Yield the figure of the Pareto front, unless `data` has no measured trial or only one objective.

    With exactly two objectives, a second panel magnifies the region of the front.
    """
    objective_pairs = list(combinations(data.objectives, 2))
    if not objective_pairs or not data.measured_trials:
        return
    has_zoom_panel = len(objective_pairs) == 1 and bool(data.pareto_trials)
    if has_zoom_panel:
        objective_pairs *= 2
    all_series = _list_search_series(data)
    if data.verification and data.verification.outcome != "seed_ignored":
        all_series += _list_verified_series(data.verification)

    figure, panels = create_panels(len(objective_pairs), _HEIGHT_INCHES)
    for panel, (x_objective, y_objective) in zip(panels, objective_pairs, strict=True):
        _draw_panel(panel, all_series, x_objective, y_objective)
    if has_zoom_panel:
        panels[0].set_title("All measured designs")
        panels[1].set_title("Near the front")
        _zoom_to_front(panels[1], data)
    add_legend(figure)
    yield CaptionedFigure("Pareto front", _CAPTION, figure)


def _list_search_series(data: ReportData) -> list[_Series]:
    all_results = [trial.metrics for trial in data.measured_trials]
    feasible_results = [result for result in all_results if not compute_violation(data.constraints, result)]
    infeasible_results = [result for result in all_results if compute_violation(data.constraints, result)]
    reference_results = [data.reference_trial.metrics] if data.reference_trial else []
    return [
        _Series("measured", feasible_results, ".", NEUTRAL_COLOR, has_error_bars=False),
        _Series("violates a constraint", infeasible_results, "x", NEUTRAL_COLOR, has_error_bars=False),
        _Series("on the front", [trial.metrics for trial in data.pareto_trials], "o", PRIMARY_COLOR),
        _Series("reference, in the search", reference_results, "X", REFERENCE_COLOR, marker_size=9, face_color="white"),
    ]


def _list_verified_series(verification: Verification) -> list[_Series]:
    reference, best_finalist = verification.reference, verification.best_finalist
    other_results = [
        finalist.metrics for finalist in verification.finalists if finalist.metrics and finalist != best_finalist
    ]
    all_series = [_Series("other finalists, verified", other_results, "D", "black")]
    if reference and reference.metrics:
        all_series.append(_Series("reference, verified", [reference.metrics], "X", REFERENCE_COLOR, marker_size=9))
    if best_finalist:
        role = "winner" if verification.winner else "best finalist"
        label = f"{role} ({best_finalist.label}), verified"
        all_series.append(_Series(label, [best_finalist.metrics], "*", FINALIST_COLOR, marker_size=14))
    return all_series


def _draw_panel(panel: Axes, all_series: Sequence[_Series], x_objective: Metric, y_objective: Metric) -> None:
    for series in all_series:
        if not series.results:
            continue
        x, x_bars = get_values_and_bars(x_objective, series.results)
        y, y_bars = get_values_and_bars(y_objective, series.results)
        options: dict[str, Any] = {"xerr": x_bars, "yerr": y_bars} if series.has_error_bars else {}
        options |= {"marker": series.marker, "markersize": series.marker_size, "markerfacecolor": series.face_color}
        panel.errorbar(x, y, color=series.color, linestyle="none", elinewidth=0.9, label=series.label, **options)
    panel.set(xlabel=_format_axis_label(x_objective), xscale=get_axis_scale(x_objective))
    panel.set(ylabel=_format_axis_label(y_objective), yscale=get_axis_scale(y_objective))
    if not x_objective.log:
        panel.locator_params(axis="x", nbins=5)


def _format_axis_label(objective: Metric) -> str:
    direction = "higher" if objective.goal == "maximize" else "lower"
    return f"{get_axis_label(objective)}\n({direction} is better)"


def _zoom_to_front(panel: Axes, data: ReportData) -> None:
    """Limit `panel` to the front, the reference and the verified designs of a campaign with two objectives."""
    results = [trial.metrics for trial in data.pareto_trials]
    if data.reference_trial:
        results.append(data.reference_trial.metrics)
    if data.verification:
        results += [design.metrics for design in data.verification.designs if design.metrics]

    for objective, property_name in zip(data.objectives, ("xlim", "ylim"), strict=True):
        values, (lower_bars, upper_bars) = get_values_and_bars(objective, results)
        limits = np.array([(values - lower_bars).min(), (values + upper_bars).max()])
        if objective.log:
            limits = np.log(limits)
        margin = _ZOOM_MARGIN_FRACTION * float(np.ptp(limits))
        if margin:
            limits += [-margin, margin]
            panel.set(**{property_name: np.exp(limits) if objective.log else limits})
