"""The tower shapes of many designs of the SciGlass barrel calorimeter, as arrays.

A row of glass towers runs along the beam. It has a forward side (z > 0) and a backward side (z < 0), and each side
consists of families of identical towers, from z = 0 outwards. A tower is a tapered block whose front faces the beam.
Its height, along the row, grows towards the back by the flare angle on either edge, so each tower is tilted from the
radial direction by twice that angle more than the one before it. Its width is across the row. A tower's inner edge is
the one nearer to z = 0, and its outer edge is the other one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import DesignColumns, FloatArray
from sciglass_opt.sciglass.barrel import FORWARD_FAMILY_COUNT, Barrel
from sciglass_opt.sciglass.design import BarrelDesign

IntArray = NDArray[np.int64]
SIDE_NAMES = ("forward", "backward")
SIDE_Z_SIGNS = (1, -1)


@dataclass(frozen=True)
class Families:
    """The families of many designs. Each array broadcasts to the shape (design, side, family).

    Attributes:
        tower_count: The number of towers of the family in one row.
        flare_rad: The flare angle.
        length_cm: The distance from the front face to the back face.
        half_height_cm: Half the height of the front face.
        half_width_cm: Half the width of the front face, at its outer edge.
    """

    tower_count: IntArray
    flare_rad: FloatArray
    length_cm: FloatArray
    half_height_cm: FloatArray
    half_width_cm: FloatArray

    @classmethod
    def from_designs(cls, barrel: Barrel, designs: Sequence[BarrelDesign]) -> Families:
        """Return the families of `designs`. A size that a design does not set is taken from `barrel`."""

        def collect_values(key: str) -> NDArray[Any]:
            return np.array([getattr(design, key) or getattr(barrel, key) for design in designs])

        return cls._from_values(collect_values)

    @classmethod
    def from_columns(cls, barrel: Barrel, columns: DesignColumns) -> Families:
        """Return the families of unvalidated designs, several times faster than `from_designs`.

        Args:
            barrel: The barrel, which supplies the sizes that have no column.
            columns: For each flat parameter, such as `flare_deg_1`, an array with its value in each design.
        """
        design_count = len(columns["flare_deg_1"])

        def collect_values(key: str) -> NDArray[Any]:
            family_names = sorted(name for name in columns if name.startswith(f"{key}_"))
            if family_names:
                return np.stack([columns[name] for name in family_names], axis=1)
            if key in columns:
                return columns[key]
            return np.array([getattr(barrel, key)]).repeat(design_count, axis=0)

        return cls._from_values(collect_values)

    @classmethod
    def _from_values(cls, collect_values: Callable[[str], NDArray[Any]]) -> Families:
        """`collect_values` maps a field of `BarrelDesign` to an array of shape (design, family) or (design,)."""
        backward_count = collect_values("towers_backward")
        tower_count = np.stack([np.zeros_like(backward_count), backward_count], axis=1)
        tower_count[:, 0, :FORWARD_FAMILY_COUNT] = collect_values("towers_forward")
        return cls(
            tower_count=tower_count,
            flare_rad=np.radians(collect_values("flare_deg"))[:, None].repeat(2, axis=1),
            length_cm=collect_values("length_cm")[:, None].repeat(2, axis=1),
            half_height_cm=collect_values("half_height_cm")[:, None, None],
            half_width_cm=collect_values("half_width_cm")[:, None, None],
        )

    def __getitem__(self, design_selection: NDArray[np.bool_] | IntArray) -> Families:
        """Return the designs that `design_selection`, a mask or an array of indices, selects."""
        return Families(*(getattr(self, field.name)[design_selection] for field in fields(self)))

    @cached_property
    def end_tilt_rad(self) -> FloatArray:
        """The tilt of the outer edge of each family's last tower."""
        return np.cumsum(2 * self.flare_rad * self.tower_count, axis=-1)

    def compute_half_widths_cm(self, front_radius_cm: float) -> list[FloatArray]:
        """Return the half-widths in cm at four edges: front inner, front outer, back inner and back outer.

        As in the ePIC experiment's geometry, a tower's width grows in proportion to the distance from the beam for the
        tilt of the family's last tower, whose front outer edge is at `front_radius_cm`.
        """
        half_height_cm, length_cm = self.half_height_cm, self.length_cm
        last_tilt_rad = self.end_tilt_rad - self.flare_rad
        width_per_radius = self.half_width_cm / front_radius_cm
        # The half-width grows by `face_slope` per cm along the front face, from its outer to its inner edge.
        face_slope = np.tan(np.arcsin(np.clip(width_per_radius * np.sin(last_tilt_rad), -1, 1)))
        front_inner_cm = self.half_width_cm + 2 * half_height_cm * face_slope
        front_outer_cm = self.half_width_cm + np.zeros_like(front_inner_cm)
        # It grows by `axial_slope` per cm along the axis. The flare adds or subtracts `flare_slope` at the two edges.
        flare_slope = np.tan(self.flare_rad) * face_slope
        radial_gain = np.cos(last_tilt_rad) + 2 * half_height_cm / length_cm * np.sin(last_tilt_rad)
        axial_slope = width_per_radius * radial_gain - (front_inner_cm - front_outer_cm) / length_cm - flare_slope
        back_inner_cm = front_inner_cm + length_cm * (axial_slope + flare_slope)
        back_outer_cm = front_outer_cm + length_cm * (axial_slope - flare_slope)
        return [front_inner_cm, front_outer_cm, back_inner_cm, back_outer_cm]

    def compute_row_volume_cm3(self, front_radius_cm: float) -> FloatArray:
        """Return the volume of glass in one row of each design, whose front faces are at `front_radius_cm`."""
        front_inner_cm, front_outer_cm, back_inner_cm, back_outer_cm = self.compute_half_widths_cm(front_radius_cm)
        front_width_cm = front_inner_cm + front_outer_cm
        back_width_cm = back_inner_cm + back_outer_cm
        front_height_cm = 2 * self.half_height_cm
        back_height_cm = front_height_cm + 2 * self.length_cm * np.tan(self.flare_rad)
        # The prismoid formula: volume = length / 6 × (front area + 4 × middle area + back area).
        four_middle_areas_cm2 = (front_width_cm + back_width_cm) * (front_height_cm + back_height_cm)
        area_sum_cm2 = front_width_cm * front_height_cm + four_middle_areas_cm2 + back_width_cm * back_height_cm
        return np.asarray((self.tower_count * self.length_cm / 6 * area_sum_cm2).sum(axis=(1, 2)))
