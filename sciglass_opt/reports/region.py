"""Figures of the feasible region, which is the part of the parameter space that contains the valid, good designs.

The region is sampled by Markov chain Monte Carlo (MCMC), in which each walker is one chain and log P is the log
probability of a design. A principal component analysis (PCA) of the samples gives the directions of the search box.
"""

import numpy as np

from sciglass_opt.optimizers import Region

from .plotting import NEUTRAL_COLOR, PRIMARY_COLOR, CaptionedFigure, add_legend, create_panels, escape_mathtext

_MAX_DIRECTION_COUNT = 3
_BAR_WIDTH = 0.4


def region_plates(region: Region, log_p_label: str = "log P") -> list[CaptionedFigure]:
    """Plot a feasible region.

    Args:
        region: The result of `sciglass_opt.region`.
        log_p_label: The axis label of the log probability.

    Returns:
        The MCMC traces, the PCA spectrum and the most constrained directions. Each has a `title`, a `caption` and a
        Matplotlib `figure`.
    """
    return [_plot_traces(region, log_p_label), _plot_spectrum(region), _plot_directions(region)]


def _plot_traces(region: Region, log_p_label: str) -> CaptionedFigure:
    chain = region.chain
    traces_by_label = {
        escape_mathtext(log_p_label): chain.trace_log_p,
        f"{escape_mathtext(chain.slowest)}\n(fraction of its range)": chain.trace_slowest,
    }
    figure, panels = create_panels(2, height_inches=3.4)
    for panel, (y_label, traces) in zip(panels, traces_by_label.items(), strict=True):
        burn_in_steps = chain.trace_steps[0], chain.burn_in_steps
        panel.axvspan(*burn_in_steps, color=NEUTRAL_COLOR, alpha=0.2, linewidth=0, label="burn-in, not used")
        for walker_number, trace in enumerate(traces, start=1):
            panel.plot(chain.trace_steps, trace, ".", markersize=3, label=f"walker {walker_number}")
        panel.set(xlabel="Step", ylabel=y_label)
    panels[0].set_xscale("log")
    add_legend(figure)
    sampled_walker_count = chain.walkers // chain.temperatures
    caption = (
        f"{len(chain.trace_log_p)} of the {sampled_walker_count} sampled walkers. Left: log P, which should rise to a "
        "plateau. Right: the parameter with the longest autocorrelation time, in which each walker should cover the "
        f"same range. {chain.format_summary()}"
    )
    return CaptionedFigure("MCMC traces", caption, figure)


def _plot_spectrum(region: Region) -> CaptionedFigure:
    direction_numbers = np.arange(1, len(region.sigmas) + 1)
    offset = _BAR_WIDTH / 2
    figure, [panel] = create_panels(1, height_inches=3.4)
    uniform_label = "valid designs, drawn uniformly"
    panel.bar(direction_numbers - offset, region.sigmas_before, _BAR_WIDTH, color=NEUTRAL_COLOR, label=uniform_label)
    panel.bar(direction_numbers + offset, region.sigmas, _BAR_WIDTH, color=PRIMARY_COLOR, label="after MCMC")
    panel.set_xlabel("Principal direction, the most constrained first")
    panel.set_ylabel("Standard deviation\n(fraction of the ranges)")
    panel.locator_params(axis="x", integer=True, nbins=20)
    panel.set_xlim(0.4, len(direction_numbers) + 0.6)
    add_legend(figure)
    caption = (
        "A short bar is a combination of parameters that is nearly constant among good designs. An unconstrained "
        f"combination would have 0.29. The search box extends ±{region.box_sigmas:g} standard deviations along each "
        f"direction. {region.format_valid_fractions()}"
    )
    return CaptionedFigure("PCA spectrum", caption, figure)


def _plot_directions(region: Region) -> CaptionedFigure:
    directions = region.directions[:_MAX_DIRECTION_COUNT]
    labels = [escape_mathtext(name) for name in region.parameters]
    x_limit = 1.1 * np.abs(directions).max()
    figure, panels = create_panels(len(directions), height_inches=1.2 + 0.2 * len(labels))
    for index, panel in enumerate(panels):
        panel.barh(labels, directions[index], color=PRIMARY_COLOR)
        panel.axvline(0, color="black", linewidth=0.6)
        panel.set(title=f"Direction {index + 1}: σ = {region.sigmas[index]:.3f}", xlabel="Weight")
        panel.set(xlim=(-x_limit, x_limit), ylim=(len(labels) - 0.4, -0.6))
        panel.tick_params(labelleft=index == 0)
    caption = (
        "The weight of each parameter in each direction. Parameters with large weights of the same sign compensate "
        "for each other."
    )
    return CaptionedFigure("The most constrained directions", caption, figure)
