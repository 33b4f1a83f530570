"""Figures of the progress of a search: the objectives and the hypervolume after each trial, and the CPU time.

The hypervolume is the volume of objective space between the Pareto front and a fixed reference point, which consists
of each objective's `corner` setting. It grows whenever the front improves.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, batched

import numpy as np

from sciglass_opt.evaluation import Metric
from sciglass_opt.evaluation.constraints import compute_violation
from sciglass_opt.evaluation.pareto import IncrementalParetoFront, compute_hypervolume
from sciglass_opt.evaluation.trials import Trial

from .data import ReportData
from .plotting import (
    PRIMARY_COLOR,
    REFERENCE_COLOR,
    SECONDARY_COLORS,
    CaptionedFigure,
    add_legend,
    create_panels,
    get_axis_label,
    get_axis_scale,
    get_values_and_bars,
)

_MAX_HYPERVOLUME_STEP_COUNT = 400


def plot_progress(data: ReportData) -> Iterator[CaptionedFigure]:
    """Yield the figures of the objectives and the hypervolume, unless `data` has no measured trial."""
    if data.measured_trials:
        yield _plot_objectives(data)
        yield _plot_hypervolume(data)


def plot_cpu_time(data: ReportData) -> Iterator[CaptionedFigure]:
    """Yield a bar chart of the CPU time of each activity, unless `data` records no time."""
    seconds_by_activity = {activity: seconds for activity, seconds in data.seconds_by_activity.items() if seconds}
    if not seconds_by_activity:
        return
    durations_s = list(seconds_by_activity.values())
    total_s = sum(durations_s)
    unit_name, unit_s = _select_time_unit(max(durations_s))
    bar_lengths = [seconds / unit_s for seconds in durations_s]
    bar_labels = [f"{seconds / unit_s:.1f} ({seconds / total_s:.0%})" for seconds in durations_s]

    figure, [panel] = create_panels(1, height_inches=0.9 + 0.4 * len(durations_s))
    bars = panel.barh(list(seconds_by_activity), bar_lengths, color=PRIMARY_COLOR)
    panel.bar_label(bars, bar_labels, padding=4)
    panel.set(xlabel=f"CPU time ({unit_name})", xmargin=0.15)
    panel.invert_yaxis()

    wall_unit_name, wall_unit_s = _select_time_unit(data.wall_seconds)
    computed_count = sum(trial.cost.computed for trial in data.measured_trials)
    cache_hit_count = sum(trial.cost.cache_hits for trial in data.measured_trials)
    caption = (
        "Busy time, summed over the driver and the workers. "
        f"The campaign ran for {data.wall_seconds / wall_unit_s:.1f} {wall_unit_name}. "
        f"Its trials computed {computed_count:,} chunks of events and read {cache_hit_count:,} from the cache."
    )
    yield CaptionedFigure("CPU time by activity", caption, figure)


def _plot_objectives(data: ReportData) -> CaptionedFigure:
    """Plot each objective against the number of measured designs, with the running best value."""
    trials = data.measured_trials
    positions = np.arange(1, len(trials) + 1)
    origins = np.array([trial.origin for trial in trials])
    is_searched = origins != "reference"
    is_feasible = np.array([not compute_violation(data.constraints, trial.metrics) for trial in trials])
    is_eligible = is_searched & is_feasible
    colors_by_origin = dict(zip(dict.fromkeys(origins[is_searched]), SECONDARY_COLORS, strict=False))

    figure, panels = create_panels(len(data.objectives))
    for panel, objective in zip(panels, data.objectives, strict=True):
        values, _ = get_values_and_bars(objective, (trial.metrics for trial in trials))
        for origin, color in colors_by_origin.items():
            has_origin = origins == origin
            panel.plot(positions[has_origin], values[has_origin], ".", color=color, label=f"design from {origin}")
        best_values = list(accumulate(values[is_eligible], max if objective.goal == "maximize" else min))
        best_label = "best so far within the constraints"
        panel.step(positions[is_eligible], best_values, where="post", color=PRIMARY_COLOR, label=best_label)
        if data.reference_trial:
            [value], [[lower_bar], [upper_bar]] = get_values_and_bars(objective, [data.reference_trial.metrics])
            panel.axhline(value, color=REFERENCE_COLOR, linestyle="--", label="reference ± 1σ")
            panel.axhspan(value - lower_bar, value + upper_bar, color=REFERENCE_COLOR, alpha=0.12, linewidth=0)
        panel.set(xlabel="Measured designs", ylabel=get_axis_label(objective), yscale=get_axis_scale(objective))
        panel.locator_params(axis="x", integer=True)
    add_legend(figure)
    caption = (
        "The result of each design, in the order in which the designs were proposed. The best value so far excludes "
        "the reference. Statistical fluctuations alone also improve it."
    )
    return CaptionedFigure("Objectives along the search", caption, figure)


def _plot_hypervolume(data: ReportData) -> CaptionedFigure:
    """Plot the hypervolume against the number of measured designs, and against CPU time."""
    trials = [trial for trial in data.measured_trials if trial.origin != "reference"]
    hypervolumes = _compute_running_hypervolumes(data, trials)
    setup_s = data.seconds_by_activity["Feasible region"] + data.seconds_by_activity["Screening"]
    cumulative_s = setup_s + np.cumsum([trial.cost.worker_seconds + trial.optimizer_seconds for trial in trials])
    unit_name, unit_s = _select_time_unit(float(cumulative_s.max(initial=0)))
    x_by_label = {"Measured designs": np.arange(1, len(trials) + 1), f"CPU time ({unit_name})": cumulative_s / unit_s}

    figure, panels = create_panels(2, height_inches=3.4)
    for panel, (x_label, x) in zip(panels, x_by_label.items(), strict=True):
        panel.step(x, hypervolumes, where="post", color=PRIMARY_COLOR, label="designs of the search")
        if data.reference_trial:
            reference_hypervolume = compute_hypervolume([data.reference_trial], data.objectives)
            panel.axhline(reference_hypervolume, color=REFERENCE_COLOR, linestyle="--", label="the reference alone")
        panel.set(xlabel=x_label, ylabel="Hypervolume")
    panels[0].locator_params(axis="x", integer=True)
    add_legend(figure)
    reference_point = ", ".join(map(_format_reference_coordinate, data.objectives))
    caption = (
        f"The volume between the Pareto front and the point {reference_point}. It is zero until a design is better "
        "than that point in every objective. Larger is better, and it is optimistic for the same reason as the front. "
        "CPU time is the busy time of the workers and the optimiser; results from the cache add almost none."
    )
    return CaptionedFigure("Hypervolume", caption, figure)


def _compute_running_hypervolumes(data: ReportData, trials: Sequence[Trial]) -> list[float]:
    """Return the hypervolume after each of `trials`. For a long campaign it is updated only after each batch."""
    front = IncrementalParetoFront(data.objectives, data.constraints)
    batch_size = len(trials) // _MAX_HYPERVOLUME_STEP_COUNT + 1
    hypervolumes: list[float] = []
    hypervolume = 0.0
    for batch in batched(trials, batch_size, strict=False):
        for trial in batch:
            front.add_trial(trial)
        hypervolumes += [hypervolume] * (len(batch) - 1)
        hypervolume = compute_hypervolume(front.get_members(), data.objectives)
        hypervolumes.append(hypervolume)
    return hypervolumes


def _format_reference_coordinate(objective: Metric) -> str:
    scale_note = " (on a log10 scale)" if objective.log else ""
    return f"{objective.name} = {objective.corner:.5g}{scale_note}"


def _select_time_unit(duration_s: float) -> tuple[str, int]:
    """Return the name, and the length in seconds, of a readable unit for `duration_s`."""
    if duration_s > 2 * 3600:
        return "hours", 3600
    if duration_s > 2 * 60:
        return "minutes", 60
    return "seconds", 1
