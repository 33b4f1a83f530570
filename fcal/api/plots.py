"""Plots of the performance of the FCAL's classifiers and generators, on showers that they were not trained on.

Each function raises `UserError` if its file or a model is invalid. A split-off is a secondary shower of a hadron.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure, SubFigure

from fcal.data.patches import resize_patches
from fcal.data.shape_features import COMPARED_FEATURES, compute_shape_features
from fcal.data.showers import Float32Array, Label, Showers
from fcal.data.symmetry import CORE_SIZE
from fcal.io.shower_file import ShowerSource, open_showers
from fcal.metrics.generation import generate_paired_showers
from fcal.metrics.omega import OMEGA_WINDOW_GEV, PI0_WINDOW_GEV, select_photon_candidates
from fcal.models.generators.generator import Generator

from .unseen_showers import classify_unseen_showers, read_unseen_photons, select_omega_neutrals

LabeledModels = Mapping[str, Path | str | None]
"""A shipped model's name, a weights file or None for the default model, by its label in the legend."""
_SIMULATION_LABEL = "Geant4"
_EXAMPLE_SHOWER_COUNT = 8
_EXAMPLE_ROW_HEIGHT_INCHES = 1.2
_HISTOGRAM_HEIGHT_INCHES = 2.7


def draw_rejection(file: ShowerSource, models: LabeledModels) -> Figure:
    """Plot the fraction of split-offs in `file` that pass against the photon efficiency, for each of `models`."""
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(yscale="log", xlabel="Photon efficiency", ylabel="Fraction of split-offs that pass")
    efficiencies = np.linspace(0.5, 0.999, 200)
    for label, model in models.items():
        showers, logits = classify_unseen_showers(open_showers(file), model, Showers.select_labeled)
        is_photon = showers.require_column("label") == Label.PHOTON
        thresholds = np.quantile(logits[is_photon], 1 - efficiencies)
        split_off_logits = np.sort(logits[~is_photon])
        rejected_counts = np.searchsorted(split_off_logits, thresholds)
        axes.plot(efficiencies, 1 - rejected_counts / len(split_off_logits), label=label)
    axes.legend()
    return figure


def draw_peaks(file: ShowerSource, model: Path | str | None = None) -> Figure:
    """Plot the π⁰ and ω masses of the ω events in `file`, for the classifier `model` and two simpler rules."""
    showers, logits = classify_unseen_showers(open_showers(file), model, select_omega_neutrals)
    candidates = select_photon_candidates(showers, logits)
    figure = Figure((9, 3.5), layout="constrained")
    pi0_axes, omega_axes = figure.subplots(1, 2)
    pi0_range_gev = 0, 2 * PI0_WINDOW_GEV[1]
    omega_range_gev = OMEGA_WINDOW_GEV[0] - 0.2, OMEGA_WINDOW_GEV[1] + 0.1
    for rule in candidates.selected_pairs:
        pi0_mass_gev, omega_mass_gev = candidates.compute_masses_gev(rule)
        pi0_axes.hist(
            pi0_mass_gev, bins=100, range=pi0_range_gev, histtype="step", log=True, label=rule.replace("_", " ")
        )
        omega_axes.hist(omega_mass_gev, bins=100, range=omega_range_gev, histtype="step", log=True)
    pi0_axes.set(xlabel="Mass of γγ (GeV)", ylabel="Events")
    omega_axes.set(xlabel="Mass of π⁺π⁻γγ (GeV)", ylabel="Events")
    pi0_axes.legend()
    return figure


def draw_generated(file: ShowerSource, models: LabeledModels) -> Figure:
    """Plot example showers and shape features of the simulated photons in `file` and of each generator in `models`.

    The first generator determines the energy range and the cell cut of the simulated photons.
    """
    generators = {label: Generator.load(model) for label, model in models.items()}
    first_generator = next(iter(generators.values()))
    photons = read_unseen_photons(open_showers(file), first_generator)
    simulated, _ = generate_paired_showers(first_generator, photons, seed=0)
    patches_by_label = {_SIMULATION_LABEL: simulated.patches}
    for label, generator in generators.items():
        patches_by_label[label] = generator(simulated.thrown_gev)

    examples_height_inches = _EXAMPLE_ROW_HEIGHT_INCHES * len(patches_by_label)
    figure = Figure((10, _HISTOGRAM_HEIGHT_INCHES + examples_height_inches), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=[examples_height_inches, _HISTOGRAM_HEIGHT_INCHES])
    _draw_example_showers(figure.add_subfigure(grid[0]), patches_by_label, simulated.thrown_gev)
    _draw_feature_histograms(figure.add_subfigure(grid[1]), patches_by_label)
    return figure


def _draw_example_showers(
    subfigure: SubFigure, patches_by_label: Mapping[str, Float32Array], thrown_gev: Float32Array
) -> None:
    """Draw a row of showers for each sample. The showers of a column have the same thrown energy."""
    grid = subfigure.subplots(len(patches_by_label), _EXAMPLE_SHOWER_COUNT, subplot_kw={"xticks": [], "yticks": []})
    color_scale = LogNorm(0.01, 3)
    for row, (label, patches) in zip(grid, patches_by_label.items(), strict=True):
        row[0].set_ylabel(label, fontsize="small")
        for axes, patch in zip(row, resize_patches(patches[:_EXAMPLE_SHOWER_COUNT], CORE_SIZE), strict=True):
            image = axes.imshow(patch, norm=color_scale, origin="lower")
    for axes, energy_gev in zip(grid[0], thrown_gev[:_EXAMPLE_SHOWER_COUNT], strict=True):
        axes.set_title(f"{energy_gev:.2f} GeV", fontsize="small")
    subfigure.colorbar(image, ax=grid, label="GeV")


def _draw_feature_histograms(subfigure: SubFigure, patches_by_label: Mapping[str, Float32Array]) -> None:
    shapes_by_label = {label: compute_shape_features(patches) for label, patches in patches_by_label.items()}
    panels = subfigure.subplots(1, len(COMPARED_FEATURES))
    for axes, (feature, axis_label) in zip(panels, COMPARED_FEATURES.items(), strict=True):
        upper_limit = 1.15 * getattr(shapes_by_label[_SIMULATION_LABEL], feature).max()
        edges = np.arange(0.5, upper_limit + 1) if feature == "occupancy" else np.linspace(0, upper_limit, 40)
        for label, shapes in shapes_by_label.items():
            style = {"color": "0.8"} if label == _SIMULATION_LABEL else {"histtype": "step"}
            axes.hist(getattr(shapes, feature), edges, label=label, **style)
        axes.set(xlabel=axis_label, yticks=[])
    handles, labels = panels[0].get_legend_handles_labels()
    subfigure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
