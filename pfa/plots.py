"""Plots: an event display of reconstructed particles, and the jet energy resolution against the jet energy."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from sciglass_opt.evaluation import Measurement

from .arrays import FloatArray, IntArray
from .constants import GEV_PER_TESLA_MM, KAON_LONG_PDG, PHOTON_PDG
from .event import Event, Particles, Tracks
from .layout import Layout
from .reconstruction.april.helix import extrapolate_tracks, propagate_helix
from .reconstruction.april.preparation import sort_tracks
from .reconstruction.april.pseudo_layers import build_layer_geometry

# Both are indexed by particle type.
_TYPE_LABELS = ("charged", "photons", "neutral hadrons")
_TYPE_COLORMAPS = (colormaps["Blues"], colormaps["Oranges"], colormaps["Greens"])
_UNASSIGNED_COLOR = (0.7, 0.7, 0.7, 1)
_SHADE_STEP = 0.618
"""Multiples of the golden ratio, modulo 1, give consecutive particles distinct shades."""
_VIEW_AXES = ((0, 1), (2, 1))
"""The horizontal and vertical coordinates of the x-y view and of the z-y view."""
_TRACK_STEP_MM = 20.0
_MAX_HELIX_STEP_COUNT = 400
_STRAIGHT_STEP_COUNT = 20


def plot_event(event: Event, layout: Layout, reconstructions: Mapping[str, Particles]) -> Figure:
    """Return a display of `event` in a detector with `layout`.

    Each of `reconstructions`, by title, gets a row with an x-y view and a z-y view. A hit's hue shows the type of its
    particle, and its shade distinguishes the particles of that type.
    """
    row_count = len(reconstructions)
    figure = Figure(figsize=(12, 6 * row_count), layout="constrained")
    trajectories_mm = _compute_trajectories_mm(event.tracks, layout)
    axes_rows = figure.subplots(row_count, 2, squeeze=False)
    for (title, particles), views in zip(reconstructions.items(), axes_rows, strict=True):
        particle_types = np.select([particles.pdg == PHOTON_PDG, particles.pdg == KAON_LONG_PDG], [1, 2], 0)
        hit_colors = _assign_colors(particle_types)[particles.hit_particle]
        for axes, coordinates in zip(views, _VIEW_AXES, strict=True):
            _draw_view(axes, coordinates, event.hits.position_mm, hit_colors, trajectories_mm)
        xy_view, zy_view = views
        _draw_barrel_outlines(xy_view, layout)
        xy_view.set_title(f"{title}: {len(particle_types)} particles, {particles.energy_gev.sum():.1f} GeV", loc="left")
        _draw_energy_legend(zy_view, np.bincount(particle_types, particles.energy_gev, len(_TYPE_LABELS)))
    return figure


def plot_resolutions(curves: Mapping[str, Sequence[tuple[float, Measurement]]]) -> Figure:
    """Return a plot of `curves`, by label. Each point is a jet energy in GeV and a resolution in percent."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for label, points in curves.items():
        energies_gev, resolutions = zip(*sorted(points, key=lambda point: point[0]), strict=True)
        values = [resolution.value for resolution in resolutions]
        errors = [resolution.error for resolution in resolutions]
        axes.errorbar(energies_gev, values, errors, marker="o", label=label)
    axes.set(xlabel="Jet energy (GeV)", ylabel="RMS90 / mean90 (%)", ylim=(0, None))
    axes.legend()
    axes.grid(alpha=0.3)
    return figure


def _assign_colors(particle_types: IntArray) -> FloatArray:
    """Return an RGBA colour for each particle, followed by the colour that the particle index −1 selects."""
    colors = []
    for index, particle_type in enumerate(particle_types):
        shade = 0.45 + 0.5 * (_SHADE_STEP * index % 1)
        colors.append(_TYPE_COLORMAPS[particle_type](shade))
    return np.array([*colors, _UNASSIGNED_COLOR])


def _compute_trajectories_mm(tracks: Tracks, layout: Layout) -> list[FloatArray]:
    """Return points along each track's helix, backward from the calorimeters to its closest approach to the origin."""
    valid_tracks = sort_tracks(tracks)
    momenta_gev, charges = tracks.last_momentum_gev[valid_tracks], tracks.charge[valid_tracks]
    paths = extrapolate_tracks(build_layer_geometry(layout), tracks.last_point_mm[valid_tracks], momenta_gev, charges)
    turns_rad_per_mm = -charges * GEV_PER_TESLA_MM * layout.field_tesla / np.linalg.norm(momenta_gev, axis=1)
    step_count = _MAX_HELIX_STEP_COUNT if layout.field_tesla else _STRAIGHT_STEP_COUNT
    path_lengths_mm = -_TRACK_STEP_MM * np.arange(step_count)
    trajectories_mm = []
    for track, turn_rad_per_mm in enumerate(turns_rad_per_mm):
        helix = tuple(paths.point_mm[track, 0]), tuple(paths.direction[track, 0]), turn_rad_per_mm
        points_mm = np.array([propagate_helix(*helix, path_mm)[0] for path_mm in path_lengths_mm])
        closest_step = np.argmin(np.linalg.norm(points_mm, axis=1))
        trajectories_mm.append(points_mm[: closest_step + 1])
    return trajectories_mm


def _draw_view(
    axes: Axes,
    coordinates: tuple[int, int],
    hit_positions_mm: FloatArray,
    hit_colors: FloatArray,
    trajectories_mm: Sequence[FloatArray],
) -> None:
    horizontal, vertical = coordinates
    for trajectory_mm in trajectories_mm:
        axes.plot(trajectory_mm[:, horizontal] / 1000, trajectory_mm[:, vertical] / 1000, color="0.6", linewidth=0.4)
    positions_m = hit_positions_mm / 1000
    axes.scatter(positions_m[:, horizontal], positions_m[:, vertical], s=2, c=hit_colors, linewidths=0)
    axes.set(xlabel=f"{'xyz'[horizontal]} (m)", ylabel=f"{'xyz'[vertical]} (m)")
    axes.set_aspect("equal", adjustable="datalim")


def _draw_barrel_outlines(axes: Axes, layout: Layout) -> None:
    half_face_rad = np.pi / layout.sides
    # The vertices, as complex numbers in metres, of the polygon whose faces lie 1 mm from the beam line.
    vertices_m = (layout.face_normals @ (1, 1j)) * np.exp(1j * half_face_rad) / np.cos(half_face_rad) / 1000
    unit_outline_m = np.stack([vertices_m.real, vertices_m.imag], axis=1)
    for calorimeter in layout.calorimeters:
        inner_radius_mm = calorimeter.barrel_radius_mm
        if inner_radius_mm:
            for radius_mm in (inner_radius_mm, inner_radius_mm + calorimeter.back_depths_mm[-1]):
                axes.add_patch(Polygon(unit_outline_m * radius_mm, fill=False, color="0.8", linewidth=0.6))
    axes.autoscale_view()


def _draw_energy_legend(axes: Axes, type_energies_gev: Iterable[float]) -> None:
    handles = [Line2D([], [], marker="o", linestyle="", color=colormap(0.7)) for colormap in _TYPE_COLORMAPS]
    labels = [f"{label}, {total_gev:.1f} GeV" for label, total_gev in zip(_TYPE_LABELS, type_energies_gev, strict=True)]
    axes.legend(handles, labels)
