"""Draw one row of glass towers of the SciGlass barrel calorimeter from the side, in the z–r plane."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle

from sciglass_opt.sciglass.barrel import FAMILY_COUNT, Barrel
from sciglass_opt.sciglass.design import BarrelDesign

from .families import SIDE_Z_SIGNS
from .validity import check_designs, stack_design

# The order in which the corners of `Towers.compute_tower_corners` form a polygon.
_POLYGON_ORDER = [0, 1, 3, 2]


def draw_side_view(barrel: Barrel, design: BarrelDesign, eta_range: tuple[float, float]) -> Figure:
    """Return a figure of the towers, coloured by family. Its title has the result of the validity check.

    Args:
        barrel: The barrel, whose envelope and support tubes are drawn too.
        design: The design to draw.
        eta_range: The minimum and maximum pseudorapidity of the simulated particles, drawn as dotted lines.

    Raises:
        UserError: The towers cannot be stacked, for example because one side has none.
    """
    envelope = barrel.envelope
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    figure.set_label("One row of towers from the side, by family and flare angle. Particles start at the origin.")
    axes = figure.subplots()
    _draw_envelope_and_supports(axes, barrel)
    _draw_eta_range(axes, eta_range, envelope.r_max_cm)
    _draw_towers(axes, barrel, design)

    [check_result] = check_designs(barrel, [design])
    validity = "valid" if check_result.valid else f"invalid: {check_result.reason}"
    axes.set(
        title=f"z span {check_result.z_span_cm:.1f} cm; {validity}",
        xlabel="z (cm)",
        ylabel="r (cm)",
        xlim=(envelope.z_min_cm - 20, envelope.z_max_cm + 20),
        ylim=(0, envelope.r_max_cm + 10),
        aspect="equal",
    )
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure


def _draw_envelope_and_supports(axes: Axes, barrel: Barrel) -> None:
    envelope, supports = barrel.envelope, barrel.supports
    outline_cm = [(z_cm, r_cm) for r_cm, z_cm in envelope.compute_outline(envelope.r_min_cm, envelope.r_max_cm)]
    axes.add_patch(Polygon(outline_cm, fill=False, linestyle="--", linewidth=0.8, label="envelope"))
    length_cm = 2 * envelope.half_length_cm
    for r_min_cm, thickness_cm, label in (
        (supports.aluminium_r_min_cm, supports.aluminium_thickness_cm, "supports"),
        (supports.steel_r_min_cm, supports.steel_thickness_cm, None),
    ):
        origin_cm = (envelope.z_min_cm, r_min_cm)
        axes.add_patch(Rectangle(origin_cm, length_cm, thickness_cm, color="0.75", linewidth=0, label=label))


def _draw_eta_range(axes: Axes, eta_range: tuple[float, float], r_max_cm: float) -> None:
    eta_min, eta_max = eta_range
    for eta, label in ((eta_min, f"thrown: {eta_min:g} < η < {eta_max:g}"), (eta_max, None)):
        axes.plot([0, r_max_cm * np.sinh(eta)], [0, r_max_cm], "k:", linewidth=0.9, label=label)


def _draw_towers(axes: Axes, barrel: Barrel, design: BarrelDesign) -> None:
    towers = stack_design(barrel, design)
    r_cm, abs_z_cm = (coordinates[_POLYGON_ORDER, 0] for coordinates in towers.compute_tower_corners())
    z_cm = abs_z_cm * np.array(SIDE_Z_SIGNS)[:, None]
    polygons_cm = np.stack([z_cm, r_cm], axis=-1).transpose(1, 2, 0, 3)  # Shape (side, tower, corner, 2).
    is_padding = np.arange(towers.tower_count.max()) >= towers.tower_count[0, :, None]
    for family_index in range(FAMILY_COUNT):
        is_in_family = (towers.family_index[0] == family_index) & ~is_padding
        if not is_in_family.any():
            continue
        family_polygons = PolyCollection(
            list(polygons_cm[is_in_family]),
            facecolors=f"C{family_index}",
            edgecolors="k",
            linewidth=0.3,
            label=f"family {family_index + 1}: {design.flare_deg[family_index]:.4g}°",
        )
        axes.add_collection(family_polygons)
