"""The layout, colours and error bars that all figures of a report have in common."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from sciglass_opt.evaluation import FloatArray, Measurement, Metric

# From Okabe and Ito's palette, which stays distinct with any colour vision.
REFERENCE_COLOR = "#D55E00"
FINALIST_COLOR = "#009E73"
PRIMARY_COLOR = "#0072B2"
NEUTRAL_COLOR = "#999999"
SECONDARY_COLORS = (NEUTRAL_COLOR, "#56B4E9", "#CC79A7")

_WIDTH_INCHES = 10
_MAX_LEGEND_ROW_CHARACTERS = 80
_MAX_MAGNITUDE = 1e60
_MAX_LOG_ERROR = 50


@dataclass(frozen=True)
class CaptionedFigure:
    """A Matplotlib `figure`, with the `title` and the `caption` that the report prints above it."""

    title: str
    caption: str
    figure: Figure


def create_panels(panel_count: int, height_inches: float = 3.8) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `panel_count` axes, in rows that are each `height_inches` high.

    A row has up to three panels. Four panels are arranged two by two.
    """
    column_count = 2 if panel_count == 4 else min(panel_count, 3)
    row_count = math.ceil(panel_count / column_count)
    figure = Figure(figsize=(_WIDTH_INCHES, row_count * height_inches), layout="constrained")
    panels = [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]
    for panel in panels:
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, panels


def add_legend(figure: Figure) -> None:
    """Add one legend for all panels of `figure`, below them so that it hides no data."""
    handles_by_label: dict[str, Artist] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        handles_by_label.update(zip(labels, handles, strict=True))
    if not handles_by_label:
        return
    fits_one_row = sum(map(len, handles_by_label)) < _MAX_LEGEND_ROW_CHARACTERS
    column_count = len(handles_by_label) if fits_one_row else 3
    figure.legend(
        handles_by_label.values(), handles_by_label, loc="outside lower center", ncols=column_count, frameon=False
    )


def escape_mathtext(text: str) -> str:
    """Return `text` with its dollar signs escaped, so that Matplotlib does not parse it as a formula."""
    return text.replace("$", r"\$")


def get_axis_label(metric: Metric) -> str:
    """Return the escaped label of `metric`, or its name if it has no label."""
    return escape_mathtext(metric.label or metric.name)


def get_axis_scale(metric: Metric) -> Literal["log", "linear"]:
    """Return the Matplotlib scale on which `metric` is optimised."""
    return "log" if metric.log else "linear"


def clip_magnitude(values: ArrayLike) -> FloatArray:
    """Return `values` clipped so that a penalty such as 1e300 overflows neither an axis nor a variance."""
    return np.asarray(np.clip(values, -_MAX_MAGNITUDE, _MAX_MAGNITUDE), dtype=float)


def get_values_and_bars(metric: Metric, results: Iterable[Mapping[str, Measurement]]) -> tuple[FloatArray, FloatArray]:
    """Return the value of `metric` in each of `results`, and its error bars as from `compute_error_bars`."""
    measurements = [result[metric.name] for result in results]
    values = clip_magnitude([measurement.value for measurement in measurements])
    errors = clip_magnitude([measurement.error for measurement in measurements])
    return values, compute_error_bars(values, errors, metric.log)


def compute_error_bars(values: FloatArray, errors: FloatArray, is_logarithmic: bool) -> FloatArray:
    """Return the lengths of the bars below and above `values`, as the two rows of an array.

    If `is_logarithmic`, the bars are symmetric in the logarithm, which is where `errors` were estimated.
    """
    if not is_logarithmic:
        return np.array([errors, errors])
    log_errors = errors / np.maximum(values, 1e-300)
    factors = np.exp(np.minimum(log_errors, _MAX_LOG_ERROR))
    return np.array([values - values / factors, values * factors - values])
