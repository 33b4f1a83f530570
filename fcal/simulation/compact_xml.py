"""The GlueX forward calorimeter and the material in front of it, as a DD4hep detector description (compact XML)."""

from typing import NamedTuple

import numpy as np

from fcal.geometry import (
    BACK_Z_CM,
    BLOCK_CENTERS_CM,
    BLOCK_LENGTH_CM,
    BLOCK_WIDTH_CM,
    FACE_Z_CM,
    FIELD_END_Z_CM,
    FIELD_TESLA,
    IS_BLOCK_ACTIVE,
)
from sciglass_opt.simulation import Material
from sciglass_opt.simulation.assembly import Calorimeter, place, shape, volume
from sciglass_opt.simulation.materials import AIR

CELL_LAYOUT = "system:8,block:16"
"""The bit fields of a hit's cell ID."""
_LEAD_GLASS = Material("LeadGlass", 3.61, {"Pb": 0.6803, "Si": 0.0877, "K": 0.0593, "Na": 0.0060, "O": 0.1667})
_SCINTILLATOR = Material("Scintillator", 1.032, {"C": 0.915, "H": 0.085})
_ACRYLIC = Material("Acrylic", 1.19, {"C": 0.5998, "H": 0.0805, "O": 0.3197})
_MYLAR = Material("Mylar", 1.4, {"C": 0.625, "H": 0.042, "O": 0.333})

_WALL_HALF_WIDTH_CM = 126.0
_BEAM_HOLE_RADIUS_CM = 6.0
_CHAMBER_THICKNESS_CM = 0.017 * 28.54 / 4
"""Each of the four drift chambers is a quarter of 1.7% of the radiation length of Mylar."""


class _Disc(NamedTuple):
    """A passive layer around the beam, with one copy at each of `z_positions_cm`."""

    name: str
    material: Material
    thickness_cm: float
    inner_radius_cm: float
    outer_radius_cm: float
    z_positions_cm: tuple[float, ...]


_UPSTREAM_DISCS = (
    _Disc("chamber", _MYLAR, _CHAMBER_THICKNESS_CM, 1.3, 60.0, (115.0, 174.0, 233.0, 292.0)),
    _Disc(
        "time_of_flight",
        _SCINTILLATOR,
        2.54,
        _BEAM_HOLE_RADIUS_CM,
        _WALL_HALF_WIDTH_CM,
        (FACE_Z_CM - 18, FACE_Z_CM - 15),
    ),
    _Disc("plate", _ACRYLIC, 1.27, _BEAM_HOLE_RADIUS_CM, _WALL_HALF_WIDTH_CM, (FACE_Z_CM - 2,)),
)


def build_compact_xml() -> str:
    """Return the detector description. Its text is part of the cache key of every simulated chunk of events."""
    block_placements = []
    for block in np.flatnonzero(IS_BLOCK_ACTIVE):
        x_cm, y_cm = BLOCK_CENTERS_CM[block]
        block_placements.append(place("block", (x_cm, y_cm, 0), volume_id=f"block={block}"))
    half_length_cm = BLOCK_LENGTH_CM / 2
    block_shape = shape("Box", dx=BLOCK_WIDTH_CM / 2, dy=BLOCK_WIDTH_CM / 2, dz=half_length_cm)
    wall_shape = shape("Box", dx=_WALL_HALF_WIDTH_CM, dy=_WALL_HALF_WIDTH_CM, dz=half_length_cm)
    volumes = [
        volume("block", _LEAD_GLASS, block_shape, sensitive=True),
        volume("wall", AIR, wall_shape, *block_placements),
    ]
    placements = [place("wall", (0, 0, FACE_Z_CM + half_length_cm))]
    for disc in _UPSTREAM_DISCS:
        disc_shape = shape("Tube", rmin=disc.inner_radius_cm, rmax=disc.outer_radius_cm, dz=disc.thickness_cm / 2)
        volumes.append(volume(disc.name, disc.material, disc_shape))
        placements += [place(disc.name, (0, 0, z_cm)) for z_cm in disc.z_positions_cm]
    calorimeter = Calorimeter(
        name="ForwardCalorimeter",
        collection="Blocks",
        cell_layout=CELL_LAYOUT,
        materials=[_LEAD_GLASS, _SCINTILLATOR, _ACRYLIC, _MYLAR],
        volumes=volumes,
        placements=placements,
        world_half_size_cm=(_WALL_HALF_WIDTH_CM + 4, _WALL_HALF_WIDTH_CM + 4, BACK_Z_CM + 5),
        # Each deposit is attributed to its ancestor in this region, which is so small that only thrown particles
        # start in it.
        tracker_region_cm=(1e-6, 1e-6),
        field_tesla=FIELD_TESLA,
        field_half_length_cm=FIELD_END_Z_CM,
    )
    return calorimeter.compact_xml()
