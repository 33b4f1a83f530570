"""Figures that compare the reference design with the best finalist, which is the best design after verification.

The evaluator supplies the content: a drawing of each design, and curves such as an efficiency against momentum.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from sciglass_opt.evaluation import Curve, Design

from .data import ReportData
from .plotting import (
    FINALIST_COLOR,
    REFERENCE_COLOR,
    CaptionedFigure,
    add_legend,
    compute_error_bars,
    create_panels,
    escape_mathtext,
)


@dataclass(frozen=True)
class _StyledDesign:
    design: Design
    label: str
    color: str
    marker: str


def plot_designs(data: ReportData) -> Iterator[CaptionedFigure]:
    """Yield the drawings of the reference and the best finalist of `data`, and then the figures of their curves."""
    designs_by_trial = _select_designs(data)
    for styled_design in designs_by_trial.values():
        figure = data.draw_design(styled_design.design)
        if figure:
            yield CaptionedFigure(styled_design.label, str(figure.get_label()), figure)
    if data.verification:
        yield from _plot_curves(data.verification.curves, designs_by_trial)


def _select_designs(data: ReportData) -> dict[int, _StyledDesign]:
    """Return the reference and the best finalist, if they exist, by trial number."""
    designs_by_trial = {}
    reference = data.reference_trial
    if reference:
        designs_by_trial[reference.number] = _StyledDesign(reference.design, "The reference", REFERENCE_COLOR, "X")
    if data.verification and data.verification.best_finalist:
        finalist = data.verification.best_finalist
        role = "The winner" if data.verification.winner else "The best finalist, not a winner"
        label = f"{role}: {finalist.label}"
        designs_by_trial[finalist.trial] = _StyledDesign(finalist.design, label, FINALIST_COLOR, "o")
    return designs_by_trial


def _plot_curves(
    curves_by_trial: Mapping[int, Sequence[Curve]], designs_by_trial: Mapping[int, _StyledDesign]
) -> Iterator[CaptionedFigure]:
    """Yield one figure for each distinct `Curve.figure`, with one panel for each distinct `Curve.panel`."""
    series_by_title: defaultdict[str, list[tuple[Curve, _StyledDesign]]] = defaultdict(list)
    for trial_number, curves in curves_by_trial.items():
        for curve in curves:
            series_by_title[curve.figure].append((curve, designs_by_trial[trial_number]))

    for title, series in series_by_title.items():
        panel_titles = list(dict.fromkeys(curve.panel for curve, _ in series))
        figure, panels = create_panels(len(panel_titles))
        for curve, styled_design in series:
            _draw_curve(panels[panel_titles.index(curve.panel)], curve, styled_design)
        add_legend(figure)
        last_curve, _ = series[-1]
        yield CaptionedFigure(title, f"{last_curve.caption} Bars are one standard error.", figure)


def _draw_curve(panel: Axes, curve: Curve, style: _StyledDesign) -> None:
    x, y = np.array(curve.x), np.array(curve.y)
    bars = compute_error_bars(y, np.array(curve.error), curve.log_y)
    is_histogram = len(x) > len(y)
    if is_histogram:
        bin_centers = (x[:-1] + x[1:]) / 2
        panel.stairs(y, x, color=style.color, label=style.label)
        panel.errorbar(bin_centers, y, bars, fmt="none", color=style.color, linewidth=0.6)
    else:
        panel.errorbar(x, y, bars, marker=style.marker, color=style.color, capsize=3, label=style.label)
    panel.set_title(escape_mathtext(curve.panel))
    panel.set(xlabel=escape_mathtext(curve.x_label), ylabel=escape_mathtext(curve.y_label))
    panel.set_yscale("log" if curve.log_y else "linear")
