"""Figures that show how well the objectives can be predicted, and from which parameters.

The predictions come from the low-fidelity engine (a fast approximation of the simulation), from the optimiser's
surrogate model, or from a random forest that is fitted only for the report.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sciglass_opt.evaluation import Measurement, Metric
from sciglass_opt.evaluation.pareto import compute_losses
from sciglass_opt.evaluation.trials import Trial, drop_superseded_trials
from sciglass_opt.optimizers import FOLD_COUNT, Predictions

from .data import ReportData
from .importance import MIN_TRIAL_COUNT, ImportanceEstimate, estimate_importance
from .plotting import (
    PRIMARY_COLOR,
    REFERENCE_COLOR,
    CaptionedFigure,
    add_legend,
    clip_magnitude,
    create_panels,
    escape_mathtext,
    get_axis_label,
    get_axis_scale,
    get_values_and_bars,
)

_MAX_ERROR_BAR_COUNT = 150
"""More error bars than this would hide the points."""
_MIN_RELIABLE_R_SQUARED = 0.3
_SURROGATE_CAPTION = (
    f"Predictions of the optimiser's model. The initial designs were split into {FOLD_COUNT} folds, and each fold was "
    "predicted by a model fitted to the others. A proposed design shows the model's prediction before it was simulated."
)
_FOREST_CAPTION = (
    "Predictions of the random forest that gives the parameter importances below. The search did not use this model. "
    f"The designs were split into {FOLD_COUNT} folds, and each fold was predicted from the others."
)


def plot_models(data: ReportData) -> Iterator[CaptionedFigure]:
    """Yield the engine comparison, the cross-validation and the parameter importance, where `data` has their input."""
    estimated_trials = [trial for trial in drop_superseded_trials(data.measured_trials) if trial.estimated]
    if estimated_trials:
        yield _plot_engine_comparison(data, estimated_trials)

    importance_by_objective = {}
    if len(data.measured_trials) >= MIN_TRIAL_COUNT:
        for objective in data.objectives:
            importance_by_objective[objective] = estimate_importance(data.measured_trials, objective)

    if data.cross_validation:
        yield _plot_cross_validation(data, data.cross_validation, _SURROGATE_CAPTION)
    elif importance_by_objective:
        yield _plot_cross_validation(data, _collect_forest_predictions(importance_by_objective), _FOREST_CAPTION)
    if importance_by_objective:
        yield _plot_importance(importance_by_objective)


def _plot_engine_comparison(data: ReportData, trials: Sequence[Trial]) -> CaptionedFigure:
    """Plot the measured value of each of `trials` against its low-fidelity estimate."""
    low_fidelity_engine = data.engine_names["estimated"]
    x_label = escape_mathtext(f"Estimated with {low_fidelity_engine}")
    y_label = escape_mathtext(f"Measured with {data.engine_names['measured']}")
    figure, panels = create_panels(len(data.objectives), height_inches=4.0)
    for panel, objective in zip(panels, data.objectives, strict=True):
        x, x_bars = get_values_and_bars(objective, (trial.estimated for trial in trials))
        y, y_bars = get_values_and_bars(objective, (trial.metrics for trial in trials))
        panel.errorbar(x, y, y_bars, x_bars, fmt="o", color=PRIMARY_COLOR, markersize=4, elinewidth=0.7, alpha=0.7)
        panel.set(title=get_axis_label(objective), xlabel=x_label, ylabel=y_label, yscale=get_axis_scale(objective))
        panel.locator_params(axis="x", nbins=5)
    caption = (
        f"The designs were selected for their estimates from {low_fidelity_engine}, so those estimates are optimistic "
        "and span a narrow range. An offset is harmless: the optimiser fits the offset and the scale of the estimates "
        "to these points. Bars are one standard error."
    )
    return CaptionedFigure("The two engines", caption, figure)


def _collect_forest_predictions(importance_by_objective: Mapping[Metric, ImportanceEstimate]) -> dict[int, Predictions]:
    """Return the random forests' out-of-fold predictions by trial number, in the units of the objectives."""
    predictions_by_trial: defaultdict[int, dict[str, Measurement]] = defaultdict(dict)
    for objective, estimate in importance_by_objective.items():
        for trial, loss in zip(estimate.trials, estimate.predicted_losses.tolist(), strict=True):
            predictions_by_trial[trial.number][objective.name] = objective.from_loss(Measurement(loss, 0.0))
    return dict(predictions_by_trial)


def _plot_cross_validation(
    data: ReportData, predictions_by_trial: Mapping[int, Predictions], model_caption: str
) -> CaptionedFigure:
    """Plot predicted against measured values: out-of-fold predictions, and those made when a design was proposed."""
    test_trials = [trial for trial in data.measured_trials if trial.number in predictions_by_trial]
    test_predictions = [predictions_by_trial[trial.number] for trial in test_trials]
    proposed_trials = [trial for trial in data.measured_trials if trial.predicted]
    proposal_predictions = [trial.predicted for trial in proposed_trials]
    series = [
        (test_trials, test_predictions, "out of fold", "o", REFERENCE_COLOR),
        (proposed_trials, proposal_predictions, "proposed by the model", "^", PRIMARY_COLOR),
    ]

    figure, panels = create_panels(len(data.objectives), height_inches=4.4)
    for panel, objective in zip(panels, data.objectives, strict=True):
        for trials, predictions, label, marker, color in series:
            if not trials:
                continue
            x, x_bars = get_values_and_bars(objective, (trial.metrics for trial in trials))
            y, y_bars = get_values_and_bars(objective, predictions)
            if len(trials) <= _MAX_ERROR_BAR_COUNT:
                panel.errorbar(x, y, y_bars, x_bars, fmt="none", color=color, elinewidth=0.7, alpha=0.5)
            panel.plot(x, y, marker, color=color, markersize=4, label=label)
        predicted_losses = [objective.to_loss(prediction[objective.name].value) for prediction in test_predictions]
        r_squared = _compute_r_squared(test_trials, predicted_losses, objective)
        scale = get_axis_scale(objective)
        panel.set(xscale=scale, yscale=scale, xlabel="Measured", ylabel="Predicted")
        panel.set_title(f"{get_axis_label(objective)}\nout of fold: R² = {r_squared:.2f}")
        _draw_diagonal(panel)
    add_legend(figure)
    caption = (
        f"{model_caption} Bars are one standard error. Accurate predictions lie on the diagonal. R² is 1 for a perfect "
        "model. It is below 0 for a model that predicts worse than the mean does, which is common with few designs."
    )
    return CaptionedFigure("Cross-validation", caption, figure)


def _draw_diagonal(panel: Axes) -> None:
    """Give both axes of `panel` the same limits, and draw the line y = x."""
    current_limits = (*panel.get_xlim(), *panel.get_ylim())
    limits = min(current_limits), max(current_limits)
    panel.plot(limits, limits, color="black", linewidth=0.6)
    panel.set(xlim=limits, ylim=limits)


def _compute_r_squared(trials: Sequence[Trial], predicted_losses: ArrayLike, objective: Metric) -> float:
    """Return the coefficient of determination of `predicted_losses`, or 0 if all `trials` have the same loss."""
    measured_losses = clip_magnitude(compute_losses(trials, [objective])[:, 0])
    if not np.ptp(measured_losses):
        return 0.0
    mean_squared_error = np.mean((measured_losses - clip_magnitude(predicted_losses)) ** 2)
    return float(1 - mean_squared_error / measured_losses.var())


def _plot_importance(importance_by_objective: Mapping[Metric, ImportanceEstimate]) -> CaptionedFigure:
    bar_count = max(len(estimate.parameter_names) for estimate in importance_by_objective.values())
    figure, panels = create_panels(len(importance_by_objective), height_inches=1.6 + 0.2 * bar_count)
    for panel, (objective, estimate) in zip(panels, importance_by_objective.items(), strict=True):
        r_squared = _compute_r_squared(estimate.trials, estimate.predicted_losses, objective)
        is_reliable = r_squared >= _MIN_RELIABLE_R_SQUARED
        title = f"{get_axis_label(objective)}\nR² = {r_squared:.2f}"
        if not is_reliable:
            title += ": the bars are unreliable"
        labels = [escape_mathtext(name) for name in estimate.parameter_names]
        opacity = 1 if is_reliable else 0.4
        panel.barh(labels, estimate.importances, xerr=estimate.importance_errors, color=PRIMARY_COLOR, alpha=opacity)
        panel.axvline(0, color="black", linewidth=0.6)
        panel.set(title=title, xlabel="R² lost when the parameter is shuffled", ylim=(len(labels) - 0.4, -0.6))
        panel.locator_params(axis="x", nbins=5)
    caption = (
        "A long bar indicates a parameter that affects the objective among the measured designs. Its length is the "
        "loss of accuracy of a random forest on unseen designs when that parameter's values are shuffled. "
        "Error bars are one standard error."
    )
    return CaptionedFigure("Parameter importance", caption, figure)
