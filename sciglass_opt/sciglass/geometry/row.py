"""Build the DD4hep volumes of one row of glass towers in the SciGlass barrel calorimeter.

There are two volumes of air. `row` contains the towers and the cross frames, the carbon sheets between neighbouring
towers. `row_boundary` is the thin layer between two rows, and contains one side frame for each tower. The faces of both
are the limits that `validity` checks, so ROOT's overlap check finds the same violations at the same depths. No solid is
boolean: the window of a frame is a daughter volume of air.

Positions are computed in (u, z), the distance from the beam and the distance from the barrel's centre on either side.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.sciglass.barrel import TOLERANCE_CM
from sciglass_opt.simulation.assembly import Triple, XmlElement, create_prism, place, shape, volume
from sciglass_opt.simulation.materials import AIR, Material

from .families import SIDE_NAMES, SIDE_Z_SIGNS
from .towers import Towers
from .validity import compute_row_clearance_cm


class _Tower(NamedTuple):
    array_index: tuple[int, int, int]
    """The tower's (design, side, tower) index in the arrays of `Towers`."""
    z_sign: int
    tower_id: int
    """The tower's field in a cell ID: 0, 1, … on the forward side, and −1, −2, … on the backward side."""
    family_name: str
    """The name of the volume that all towers of this side and family use."""


def compute_radial_rotation(angle_rad: float) -> Triple:
    """Return the rotation that turns a solid's z axis to `angle_rad` in its mother's xy plane, and its y axis to z."""
    return math.pi / 2, angle_rad + math.pi / 2, 0.0


@dataclass(frozen=True)
class RowBuilder:
    """Builds the volumes `row` and `row_boundary`.

    Attributes:
        towers: The stacked towers of one design.
        glass: The material of the towers.
        carbon: The material of the frames.
    """

    towers: Towers
    glass: Material
    carbon: Material

    @property
    def u_range_cm(self) -> tuple[float, float]:
        """The extent in u of the volume `row`, whose flat faces must stay between the sector's two cylinders."""
        barrel = self.towers.barrel
        return barrel.wedge_box.r_max_cm, barrel.supports.aluminium_r_min_cm * math.cos(barrel.half_pitch_rad)

    @property
    def center_u_cm(self) -> float:
        """The u of the origin of the volume `row`."""
        return sum(self.u_range_cm) / 2

    @cached_property
    def side_frame_thickness_cm(self) -> float:
        """The nominal thickness, reduced if towers penetrate it within the tolerance: Geant4 allows no overlap."""
        nominal_cm = self.towers.barrel.frames.thickness_cm
        penetration_cm = -float(compute_row_clearance_cm(self.towers).min())
        return nominal_cm - 2 * penetration_cm if 0 < penetration_cm <= TOLERANCE_CM else nominal_cm

    def build_row_volumes(self) -> list[XmlElement]:
        """Return the volume `row`, preceded by all its descendants. Its x is across the row, and its z is radial."""
        towers = self.towers
        center_u_cm, center_z_cm = towers.compute_point(towers.length_cm / 2, 0.0)
        frame_corners_cm = np.stack(towers.compute_frame_corners(), axis=1)
        tower_volumes: dict[str, XmlElement] = {}
        frame_volumes: list[XmlElement] = []
        placements = []
        for tower in self._iterate_towers():
            index, name = tower.array_index, tower.family_name
            if name not in tower_volumes:
                tower_volumes[name] = volume(name, self.glass, self._build_tower_solid(tower), sensitive=True)
            z_cm = tower.z_sign * center_z_cm[index]
            tilt_rad = tower.z_sign * towers.tilt_rad[index]
            placements.append(self._place_in_row(name, center_u_cm[index], z_cm, tilt_rad, f"tower={tower.tower_id}"))

            cross_frame = self._build_cross_frame(tower, frame_corners_cm[:, :, *index])
            if cross_frame is not None:
                cross_frame_volumes, cross_frame_placement = cross_frame
                frame_volumes += cross_frame_volumes
                placements.append(cross_frame_placement)
        return [*tower_volumes.values(), *frame_volumes, volume("row", AIR, self._build_row_solid(), *placements)]

    def build_boundary_volumes(self) -> list[XmlElement]:
        """Return the volume `row_boundary`, preceded by all its descendants. Its x is radial, and its y is the beam."""
        towers, barrel = self.towers, self.towers.barrel
        front_depth_cm, back_depth_cm = towers.frame_depths_cm
        center_u_cm, center_z_cm = towers.compute_point((front_depth_cm + back_depth_cm) / 2, 0.0)
        length_cm = back_depth_cm - front_depth_cm
        front_half_cm = towers.compute_frame_half_height_cm(front_depth_cm)
        back_half_cm = towers.compute_frame_half_height_cm(back_depth_cm)
        thickness_cm = self.side_frame_thickness_cm

        frame_names = set()
        frame_volumes = []
        placements = []
        for tower in self._iterate_towers():
            index, name = tower.array_index, f"side_frame_{tower.family_name}"
            if name not in frame_names:
                frame_names.add(name)
                frame_volumes += self._build_frame_volumes(
                    name, length_cm[index], front_half_cm[index], back_half_cm[index], thickness_cm / 2
                )
            position_cm = (center_u_cm[index], tower.z_sign * center_z_cm[index], 0.0)
            placements.append(place(name, position_cm, compute_radial_rotation(tower.z_sign * towers.tilt_rad[index])))
        outline_cm = barrel.envelope.compute_outline(barrel.wedge_box.r_max_cm, barrel.supports.aluminium_r_min_cm)
        return [*frame_volumes, volume("row_boundary", AIR, create_prism(outline_cm, thickness_cm), *placements)]

    def _iterate_towers(self) -> Iterator[_Tower]:
        for side_index, z_sign in enumerate(SIDE_Z_SIGNS):
            for tower_index in range(self.towers.tower_count[0, side_index]):
                array_index = (0, side_index, tower_index)
                tower_id = tower_index if z_sign > 0 else -1 - tower_index
                family_name = f"{SIDE_NAMES[side_index]}_family{self.towers.family_index[array_index] + 1}"
                yield _Tower(array_index, z_sign, tower_id, family_name)

    def _compute_row_half_width_cm(self, u_cm: float) -> float:
        """Return half the distance between the side frames on the row's two boundaries, at `u_cm`."""
        half_pitch_rad = self.towers.barrel.half_pitch_rad
        return u_cm * math.tan(half_pitch_rad) - self.side_frame_thickness_cm / 2 / math.cos(half_pitch_rad)

    def _place_in_row(self, name: str, u_cm: float, z_cm: float, tilt_rad: float, volume_id: str = "") -> XmlElement:
        """Return a placement in the volume `row`. Here `z_cm` and `tilt_rad` are negative on the backward side."""
        position_cm = (0.0, z_cm - self.towers.barrel.envelope.center_z_cm, u_cm - self.center_u_cm)
        return place(name, position_cm, (-tilt_rad, 0.0, 0.0), volume_id)

    def _build_row_solid(self) -> XmlElement:
        min_u_cm, max_u_cm = self.u_range_cm
        return shape(
            "Trd1",
            x1=self._compute_row_half_width_cm(min_u_cm),
            x2=self._compute_row_half_width_cm(max_u_cm),
            y=self.towers.barrel.envelope.half_length_cm,
            z=(max_u_cm - min_u_cm) / 2,
        )

    def _build_tower_solid(self, tower: _Tower) -> XmlElement:
        towers, index = self.towers, tower.array_index
        # Each face of a Trap lists its half-width at negative y first: the inner edge forward, the outer edge backward.
        front_half_widths_cm, back_half_widths_cm = towers.half_widths_cm[:, *index].reshape(2, 2)[:, :: tower.z_sign]
        return shape(
            "Trap",
            z=towers.length_cm[index] / 2,
            y1=towers.front_half_height_cm.item(),
            x1=front_half_widths_cm[0],
            x2=front_half_widths_cm[1],
            y2=towers.compute_half_height_cm(towers.length_cm)[index],
            x3=back_half_widths_cm[0],
            x4=back_half_widths_cm[1],
        )

    def _build_cross_frame(
        self, tower: _Tower, side_frame_corners_cm: FloatArray
    ) -> tuple[list[XmlElement], XmlElement] | None:
        """Return the volumes and the placement of the frame on a tower's inner edge, or None if it is outside the row.

        The frame lies in the middle of the gap, between the two inner (u, z) corners in `side_frame_corners_cm`.
        """
        (front_u_cm, front_z_cm), _, (back_u_cm, _), _ = side_frame_corners_cm
        tilt_rad = self.towers.tilt_rad[tower.array_index] - self.towers.flare_rad[tower.array_index]
        cos_tilt, sin_tilt = math.cos(tilt_rad), math.sin(tilt_rad)
        half_thickness_cm = self.towers.barrel.frames.thickness_cm / 2
        # Because the frame is tilted, its two surfaces extend this far in u beyond its middle plane.
        surface_offset_cm = half_thickness_cm * sin_tilt
        _, max_u_cm = self.u_range_cm
        length_cm = (min(back_u_cm, max_u_cm - surface_offset_cm) - front_u_cm) / cos_tilt
        if length_cm <= 0:
            return None

        name = f"cross_frame{tower.tower_id}"
        front_half_cm = self._compute_row_half_width_cm(front_u_cm - surface_offset_cm)
        back_half_cm = self._compute_row_half_width_cm(front_u_cm + length_cm * cos_tilt - surface_offset_cm)
        center_u_cm = front_u_cm + length_cm / 2 * cos_tilt
        center_z_cm = front_z_cm + length_cm / 2 * sin_tilt
        placement = self._place_in_row(name, center_u_cm, tower.z_sign * center_z_cm, tower.z_sign * tilt_rad)
        return self._build_frame_volumes(name, length_cm, front_half_cm, back_half_cm, half_thickness_cm), placement

    def _build_frame_volumes(
        self, name: str, length_cm: float, front_half_cm: float, back_half_cm: float, half_thickness_cm: float
    ) -> list[XmlElement]:
        """Return a tapered carbon sheet along z that is thin in y, preceded by its window unless it is too small."""
        frames = self.towers.barrel.frames
        frame_solid = shape("Trd1", x1=front_half_cm, x2=back_half_cm, y=half_thickness_cm, z=length_cm / 2)
        window_start_cm = frames.rim_front_cm
        window_end_cm = length_cm - frames.rim_back_cm
        window_length_cm = window_end_cm - window_start_cm
        frame_halves_cm = np.interp([window_start_cm, window_end_cm], [0, length_cm], [front_half_cm, back_half_cm])
        window_front_cm, window_back_cm = frame_halves_cm - frames.rim_side_cm
        if min(window_length_cm, window_front_cm, window_back_cm) <= 0:
            return [volume(name, self.carbon, frame_solid)]

        window_name = f"{name}_window"
        window_solid = shape("Trd1", x1=window_front_cm, x2=window_back_cm, y=half_thickness_cm, z=window_length_cm / 2)
        window_placement = place(window_name, (0.0, 0.0, (window_start_cm + window_end_cm - length_cm) / 2))
        return [volume(window_name, AIR, window_solid), volume(name, self.carbon, frame_solid, window_placement)]
