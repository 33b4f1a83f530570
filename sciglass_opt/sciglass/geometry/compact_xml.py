"""Write a design of the SciGlass barrel calorimeter as compact XML, DD4hep's geometry format.

The barrel consists of identical sectors around the beam, between an inner aluminium tube and two outer support tubes. A
sector contains its rows of glass towers, a layer of carbon frames on each side of every row, and two aluminium walls.

The XML text is part of the cache key of every simulation, so any change to it invalidates the cached results.
"""

import math

from sciglass_opt.sciglass.barrel import CELL_LAYOUT, COLLECTION, Barrel
from sciglass_opt.sciglass.design import BarrelDesign
from sciglass_opt.simulation.assembly import (
    Calorimeter,
    XmlElement,
    create_prism,
    create_tube_segment,
    place,
    shape,
    volume,
)
from sciglass_opt.simulation.materials import AIR, Material

from .row import RowBuilder, compute_radial_rotation
from .validity import stack_design

# 65% carbon and 35% epoxy (C15 H44 O7), by mass.
_CARBON_FIBER_MASS_FRACTIONS = {"C": 0.8374, "H": 0.0461, "O": 0.1165}
_STEEL_MASS_FRACTIONS = {"Fe": 0.74, "Cr": 0.18, "Ni": 0.08}
_WORLD_MARGIN_CM = 10.0


def create_glass_material(barrel: Barrel) -> Material:
    """Return the material of the towers of `barrel`."""
    return Material("SciGlass", barrel.glass.density_g_cm3, barrel.glass.mass_fractions, barrel.glass.birks_mm_mev)


def create_aluminum_material(barrel: Barrel) -> Material:
    """Return the material of the walls, the inner tube and the first support tube of `barrel`."""
    return Material("Aluminium", barrel.wedge_box.density_g_cm3, {"Al": 1.0})


def build_compact_xml(barrel: Barrel, design: BarrelDesign) -> str:
    """Return a self-contained compact file for `design` in `barrel`. An invalid design is written with its overlaps.

    Raises:
        UserError: The towers cannot be stacked, for example because one side has none.
    """
    envelope, box, supports = barrel.envelope, barrel.wedge_box, barrel.supports
    glass = create_glass_material(barrel)
    aluminum = create_aluminum_material(barrel)
    carbon = Material("CarbonFibre", barrel.frames.density_g_cm3, _CARBON_FIBER_MASS_FRACTIONS)
    steel = Material("Steel", supports.steel_density_g_cm3, _STEEL_MASS_FRACTIONS)

    volumes = _build_sector_volumes(barrel, RowBuilder(stack_design(barrel, design), glass, carbon), aluminum)
    placements = [_place_sector(barrel, sector_index) for sector_index in range(barrel.sectors)]
    for name, material, r_min_cm, thickness_cm in (
        ("wedge_box_tube", aluminum, box.r_min_cm, box.thickness_cm),
        ("aluminium_support", aluminum, supports.aluminium_r_min_cm, supports.aluminium_thickness_cm),
        ("steel_support", steel, supports.steel_r_min_cm, supports.steel_thickness_cm),
    ):
        r_max_cm = r_min_cm + thickness_cm
        (_, z_max_cm), *_, (_, z_min_cm) = envelope.compute_outline(r_min_cm, r_max_cm)
        tube = shape("Tube", rmin=r_min_cm, rmax=r_max_cm, dz=(z_max_cm - z_min_cm) / 2)
        volumes.append(volume(name, material, tube))
        placements.append(place(name, (0.0, 0.0, (z_max_cm + z_min_cm) / 2)))

    world_radius_cm = envelope.r_max_cm + _WORLD_MARGIN_CM
    return Calorimeter(
        name="EcalBarrel",
        collection=COLLECTION,
        cell_layout=CELL_LAYOUT,
        materials=[glass, carbon, aluminum, steel],
        volumes=volumes,
        placements=placements,
        world_half_size_cm=(world_radius_cm, world_radius_cm, envelope.max_abs_z_cm + _WORLD_MARGIN_CM),
        tracker_region_cm=(envelope.r_min_cm, envelope.max_abs_z_cm),
        field_tesla=barrel.field_tesla,
    ).compact_xml()


def _build_sector_volumes(barrel: Barrel, row_builder: RowBuilder, wall_material: Material) -> list[XmlElement]:
    """Return the volume `sector`, which is centred on φ = 0, preceded by all its descendants."""
    box = barrel.wedge_box
    r_max_cm = barrel.supports.aluminium_r_min_cm
    wall_outline_cm = barrel.envelope.compute_outline(box.r_max_cm, r_max_cm - box.thickness_cm)
    sector_solid = create_tube_segment(box.r_max_cm, r_max_cm, barrel.envelope.half_length_cm, math.pi / barrel.sectors)
    return [
        *row_builder.build_row_volumes(),
        *row_builder.build_boundary_volumes(),
        volume("wall", wall_material, create_prism(wall_outline_cm, box.thickness_cm)),
        volume("sector", AIR, sector_solid, *_place_sector_contents(barrel, row_builder.center_u_cm)),
    ]


def _place_sector(barrel: Barrel, sector_index: int) -> XmlElement:
    phi_rad = 2 * (math.pi / barrel.sectors) * sector_index
    return place("sector", (0.0, 0.0, barrel.envelope.center_z_cm), (0.0, 0.0, phi_rad), f"sector={sector_index}")


def _place_sector_contents(barrel: Barrel, row_radius_cm: float) -> list[XmlElement]:
    placements = []
    for row_index in range(barrel.rows):
        phi_rad = (2 * row_index + 1 - barrel.rows) * barrel.half_pitch_rad
        position_cm = (row_radius_cm * math.cos(phi_rad), row_radius_cm * math.sin(phi_rad), 0.0)
        placements.append(place("row", position_cm, compute_radial_rotation(phi_rad), f"row={row_index}"))
    for boundary_index in range(barrel.rows + 1):
        phi_rad = (2 * boundary_index - barrel.rows) * barrel.half_pitch_rad
        placements.append(_place_radial_prism("row_boundary", barrel, phi_rad, 0.0))
    for phi_sign in (1, -1):
        phi_rad = phi_sign * math.pi / barrel.sectors
        placements.append(_place_radial_prism("wall", barrel, phi_rad, -phi_sign * barrel.wedge_box.wall_offset_cm))
    return placements


def _place_radial_prism(name: str, barrel: Barrel, phi_rad: float, offset_cm: float) -> XmlElement:
    """Place a prism with an (r, z) outline parallel to the plane at `phi_rad`, `offset_cm` from it towards larger φ."""
    position_cm = (-offset_cm * math.sin(phi_rad), offset_cm * math.cos(phi_rad), -barrel.envelope.center_z_cm)
    return place(name, position_cm, (math.pi / 2, phi_rad, 0.0))
