"""Writes a `Detector` as compact XML, DD4hep's geometry format.

Each calorimeter consists of modules: a stave for each face of the barrel, and the endcaps. A module is a block of
absorber, into which each layer's thin slices (sensor, board, glass) are placed. The XML's lengths are in cm.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pfa.layout import CalorimeterLayout, Layout
from sciglass_opt.simulation import Material
from sciglass_opt.simulation.assembly import Calorimeter, XmlElement, place, shape, volume
from sciglass_opt.simulation.materials import VACUUM

from .detector import BARREL_HALF_LENGTH_MM, BOARD_MM, GAS_MM, PROTOTYPE_DISTANCE_MM, SILICON_MM, Detector

CELL_LAYOUT = "system:8,stave:8,layer:8"
"""The bit fields of a cell ID. The forward and backward endcaps follow the barrel's staves, and the HCAL's layers
follow the ECAL's."""

TUNGSTEN = Material("Tungsten", 19.3, {"W": 1.0})
STEEL = Material("Steel", 7.85, {"Fe": 0.998, "C": 0.002})
SILICON = Material("Silicon", 2.33, {"Si": 1.0})
# Circuit board, carbon fibre and the gaps between them.
BOARD = Material("Board", 1.2, {"Si": 0.18, "O": 0.37, "C": 0.38, "H": 0.03, "Cu": 0.04})
GLASS = Material("Glass", 2.49, {"Si": 0.34, "O": 0.46, "Na": 0.1, "Ca": 0.08, "Mg": 0.02})
# 93% R134a, 5% CO₂ and 2% SF₆, by volume.
GAS = Material("ChamberGas", 0.00417, {"F": 0.7295, "C": 0.2294, "H": 0.0187, "O": 0.016, "S": 0.0064})
# 3 mm of plastic and 0.5 mm of air.
PLASTIC = Material("Plastic", 1.2, {"C": 0.625, "H": 0.042, "O": 0.333})

# The material and thickness in mm of each slice behind a layer's absorber.
Slices = tuple[tuple[Material, float], ...]
_ECAL_SLICES: Slices = ((SILICON, SILICON_MM), (BOARD, BOARD_MM))
_HCAL_SLICES: Slices = ((GLASS, 0.7), (GAS, GAS_MM), (GLASS, 1.1), (PLASTIC, 3.5))

SolidFactory = Callable[[float, float], XmlElement]
"""Returns the solid that fills a module between a front depth and a back depth, in mm."""


@dataclass(frozen=True)
class _LayerStack:
    """The layers of one calorimeter, with their materials and the cell ID of the first."""

    layout: CalorimeterLayout
    absorber: Material
    slices: Slices
    first_layer: int


def build_compact_xml(detector: Detector) -> str:
    """Return the compact XML of `detector`."""
    layout = detector.build_layout()
    stacks = {"ecal": _LayerStack(layout.ecal, TUNGSTEN, _ECAL_SLICES, 0)} if layout.ecal else {}
    stacks["hcal"] = _LayerStack(layout.hcal, STEEL, _HCAL_SLICES, layout.ecal_layer_count)
    volumes: list[XmlElement] = []
    placements: list[XmlElement] = []
    for name, stack in stacks.items():
        barrel_radius_mm = stack.layout.barrel_radius_mm
        if barrel_radius_mm:
            create_solid = partial(_create_stave_solid, layout.sides, barrel_radius_mm)
            volumes += _build_module_volumes(f"{name}_stave", stack, create_solid)
            placements += _place_staves(f"{name}_stave", layout, barrel_radius_mm + stack.layout.back_depths_mm[-1] / 2)
        create_solid = partial(_create_endcap_solid, layout.sides, detector.get_endcap_radii_mm(name == "ecal"))
        volumes += _build_module_volumes(f"{name}_endcap", stack, create_solid)
        placements += _place_endcaps(f"{name}_endcap", layout.sides, stack.layout)

    tracker_radius_mm, tracker_half_length_mm = detector.tracker_region_mm
    if detector.kind == "prototype":
        tube = shape("Tube", rmin=0, rmax=tracker_radius_mm / 10, dz=PROTOTYPE_DISTANCE_MM / 10)
        volumes.append(volume("beam_pipe", VACUUM, tube))
        placements.append(place("beam_pipe"))
    return Calorimeter(
        name="Calorimeters",
        collection="Steps",
        cell_layout=CELL_LAYOUT,
        materials=[TUNGSTEN, STEEL, SILICON, BOARD, GLASS, GAS, PLASTIC],
        volumes=volumes,
        placements=placements,
        world_half_size_cm=(400, 400, (layout.hcal.endcap_z_mm + 1600) / 10),
        tracker_region_cm=(tracker_radius_mm / 10, tracker_half_length_mm / 10),
        field_tesla=layout.field_tesla,
    ).compact_xml()


def _build_module_volumes(name: str, stack: _LayerStack, create_solid: SolidFactory) -> list[XmlElement]:
    """Return the volume of each slice, followed by that of the absorber block that contains them."""
    module_depth_mm = stack.layout.back_depths_mm[-1]
    volumes, slice_placements = [], []
    for layer, back_mm in enumerate(stack.layout.back_depths_mm, stack.first_layer):
        front_mm = back_mm - sum(thickness_mm for _, thickness_mm in stack.slices)
        for slice_index, (material, thickness_mm) in enumerate(stack.slices):
            slice_name = f"{name}_{layer}_{slice_index}"
            is_sensitive = material in (SILICON, GAS)
            solid = create_solid(front_mm, front_mm + thickness_mm)
            volumes.append(volume(slice_name, material, solid, sensitive=is_sensitive))
            center_cm = (front_mm + (thickness_mm - module_depth_mm) / 2) / 10
            volume_id = f"layer={layer}" if is_sensitive else ""
            slice_placements.append(place(slice_name, (0, 0, center_cm), volume_id=volume_id))
            front_mm += thickness_mm
    return [*volumes, volume(name, stack.absorber, create_solid(0, module_depth_mm), *slice_placements)]


def _place_staves(volume_name: str, layout: Layout, center_radius_mm: float) -> list[XmlElement]:
    radius_cm = center_radius_mm / 10
    placements = []
    for stave, (normal_x, normal_y) in enumerate(layout.face_normals):
        position_cm = (radius_cm * normal_x, radius_cm * normal_y, 0)
        rotation_rad = (math.pi / 2, math.atan2(normal_y, normal_x) + math.pi / 2, 0.0)
        placements.append(place(volume_name, position_cm, rotation_rad, f"stave={stave}"))
    return placements


def _place_endcaps(volume_name: str, face_count: int, calorimeter: CalorimeterLayout) -> list[XmlElement]:
    """Return the forward endcap's placement and, if there is a barrel, the backward endcap's."""
    center_z_mm = calorimeter.endcap_z_mm + calorimeter.back_depths_mm[-1] / 2
    placements = []
    for endcap in range(2 if calorimeter.barrel_radius_mm else 1):
        position_cm = (0, 0, (-1) ** endcap * center_z_mm / 10)
        rotation_rad = (endcap * math.pi, 0.0, math.pi / face_count)
        placements.append(place(volume_name, position_cm, rotation_rad, f"stave={face_count + endcap}"))
    return placements


def _create_stave_solid(face_count: int, radius_mm: float, front_mm: float, back_mm: float) -> XmlElement:
    front_half_width_cm = (radius_mm + front_mm) * math.tan(math.pi / face_count) / 10
    back_half_width_cm = (radius_mm + back_mm) * math.tan(math.pi / face_count) / 10
    half_depth_cm = (back_mm - front_mm) / 20
    return shape("Trd1", x1=front_half_width_cm, x2=back_half_width_cm, y=BARREL_HALF_LENGTH_MM / 10, z=half_depth_cm)


def _create_endcap_solid(face_count: int, radii_mm: tuple[float, float], front_mm: float, back_mm: float) -> XmlElement:
    # Unlike that of other shapes, this shape's dz is the full length.
    solid = shape("PolyhedraRegular", rmin=radii_mm[0] / 10, rmax=radii_mm[1] / 10, dz=(back_mm - front_mm) / 10)
    solid.set("numsides", str(face_count))
    return solid
