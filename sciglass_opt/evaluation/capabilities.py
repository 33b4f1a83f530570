"""What an evaluator's optional methods return: a low-fidelity engine for the search, and curves for the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.execution.tasks import Task

from .measurements import Measurement
from .parameters import Design

LowFidelityEstimator = Callable[[Design, bool], Mapping[str, Measurement]]
"""`estimate(design, high_statistics)` returns the simulated metrics of a valid design.

It uses the same random numbers for every design. With `high_statistics`, it uses a larger, independent set of them.
"""


@dataclass(frozen=True)
class CheapEngine:
    """A low-fidelity engine: an approximation of the simulation that takes well under a second for each design.

    The default optimiser screens many designs with it, and learns its bias from those that are fully simulated.

    Attributes:
        name: The label of its results.
        needs: Tasks that the workers execute once, such as the simulation of a shower library.
        start: Takes the results of `needs` and returns the estimator, which the driver calls from several threads.
    """

    name: str
    needs: Sequence[Task]
    start: Callable[..., LowFidelityEstimator]


@stored_as("Curve", "figure", "caption", "panel", "x_label", "y_label", "x", "y", "error", "log_y")
@dataclass(frozen=True)
class Curve:
    """A graph or a histogram of one design, which a task of `Evaluator.studies` returns for the report.

    Attributes:
        figure: The title of the figure. Curves with the same title are drawn in one figure.
        caption: The caption of the figure.
        panel: The title of the panel. A figure's panels are drawn next to each other.
        x_label: The label of the horizontal axis.
        y_label: The label of the vertical axis.
        x: The position of each point, or the bin edges of a histogram, which has one more edge than values.
        y: The values.
        error: The standard error of each value.
        log_y: Whether the vertical axis is logarithmic.
    """

    figure: str
    caption: str
    panel: str
    x_label: str
    y_label: str
    x: list[float]
    y: list[float]
    error: list[float]
    log_y: bool = False
