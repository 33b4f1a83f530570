"""Stack the glass towers of the SciGlass barrel calorimeter along a row, for many designs at once.

All coordinates lie in the plane that contains the beam and the middle of the row: u is the distance from the beam, and
z is the distance from the barrel's centre, which is positive on both the forward and the backward side. A tower's tilt
is the angle of its axis from the u direction, and depth is measured along that axis from its front face. Its inner edge
is the one nearer to z = 0. A frame is the carbon sheet beside a tower, between its row and the next.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.sciglass.barrel import FAMILY_COUNT, Barrel

from .families import Families, IntArray


@dataclass(frozen=True)
class Towers:
    """One row of each of many designs. The arrays have the shape (design, side, tower) unless stated otherwise.

    A side with fewer towers than the longest is padded with copies of its last tower.

    Attributes:
        barrel: The dimensions that are the same for all designs.
        tower_count: The number of towers without padding, with shape (design, side).
        front_half_height_cm: Half the size of the front face along the row, with shape (design, 1, 1).
        family_index: The family to which the tower belongs, from 0.
        flare_rad: The angle between the tower's axis and its inner or outer edge.
        tilt_rad: The tilt of the tower's axis.
        length_cm: The depth of the back face.
        outer_front_z_cm: The z of the front face's outer edge, whose u is `barrel.front_radius_cm`.
        half_widths_cm: Half the size across the row, with an additional first axis for the four edges: front inner,
            front outer, back inner and back outer.
    """

    barrel: Barrel
    tower_count: IntArray
    front_half_height_cm: FloatArray
    family_index: IntArray
    flare_rad: FloatArray
    tilt_rad: FloatArray
    length_cm: FloatArray
    outer_front_z_cm: FloatArray
    half_widths_cm: FloatArray

    @cached_property
    def _axis_direction(self) -> tuple[FloatArray, FloatArray]:
        return np.cos(self.tilt_rad), np.sin(self.tilt_rad)

    @property
    def frame_depths_cm(self) -> tuple[FloatArray, FloatArray]:
        """The depths of the front and the back edge of each tower's frame."""
        frames = self.barrel.frames
        return np.full_like(self.length_cm, -frames.before_front_cm), self.length_cm + frames.behind_back_cm

    def compute_point(
        self, depth_cm: FloatArray | float, outward_cm: FloatArray | float
    ) -> tuple[FloatArray, FloatArray]:
        """Return (u, z) in cm of the point at `depth_cm` in each tower, `outward_cm` from its axis towards larger z."""
        cos_tilt, sin_tilt = self._axis_direction
        from_outer_edge_cm = outward_cm - self.front_half_height_cm
        u_cm = self.barrel.front_radius_cm + depth_cm * cos_tilt - from_outer_edge_cm * sin_tilt
        z_cm = self.outer_front_z_cm + depth_cm * sin_tilt + from_outer_edge_cm * cos_tilt
        return u_cm, z_cm

    def compute_half_height_cm(self, depth_cm: FloatArray | float) -> FloatArray:
        """Return half the size of each tower along the row, in cm, at `depth_cm`."""
        return self.front_half_height_cm + depth_cm * np.tan(self.flare_rad)

    def compute_frame_half_height_cm(self, depth_cm: FloatArray | float) -> FloatArray:
        """Return half the size of each frame along the row at `depth_cm`. It extends half a gap past its tower."""
        return self.compute_half_height_cm(depth_cm) + self.barrel.gap_cm / 2 / np.cos(self.flare_rad)

    def compute_tower_corners(self) -> tuple[FloatArray, FloatArray]:
        """Return (u, z) in cm of each tower's four edges across the row, in the shape and order of `half_widths_cm`."""
        depths_cm = np.stack([np.zeros_like(self.length_cm), self.length_cm])
        return self._compute_corners(depths_cm, self.compute_half_height_cm(depths_cm))

    def compute_frame_corners(self) -> tuple[FloatArray, FloatArray]:
        """Return (u, z) in cm of each frame's four corners, in the shape and order of `half_widths_cm`."""
        depths_cm = np.stack(self.frame_depths_cm)
        return self._compute_corners(depths_cm, self.compute_frame_half_height_cm(depths_cm))

    def compute_z_span_cm(self) -> FloatArray:
        """Return, for each design, the distance in z between the centres of the towers at the two ends of the row."""
        _, center_z_cm = self.compute_point(self.length_cm / 2, 0.0)
        return np.asarray(center_z_cm[..., -1].sum(axis=-1))

    def _compute_corners(self, depths_cm: FloatArray, half_heights_cm: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The first axis of both arguments is (front, back)."""
        front_cm, back_cm = half_heights_cm
        outward_cm = np.stack([-front_cm, front_cm, -back_cm, back_cm])
        return self.compute_point(depths_cm.repeat(2, axis=0), outward_cm)


def stack_towers(barrel: Barrel, families: Families) -> Towers:
    """Position the towers of `families` in `barrel`. Each design must have towers on both sides, tilted below 90°."""
    cumulative_count = np.cumsum(families.tower_count, axis=-1)
    tower_count = cumulative_count[..., -1]
    padded_index = np.arange(tower_count.max())
    tower_index = np.minimum(padded_index, tower_count[..., None] - 1)
    family_index = sum(tower_index >= cumulative_count[..., index, None] for index in range(FAMILY_COUNT))
    # With this index into a flattened (design, side, family) array, `take` returns the value for each tower.
    flat_index = np.arange(0, cumulative_count.size, FAMILY_COUNT).reshape(*tower_count.shape, 1) + family_index

    flare_rad = families.flare_rad.take(flat_index)
    remaining_count = cumulative_count.take(flat_index) - tower_index
    inner_edge_tilt_rad = families.end_tilt_rad.take(flat_index) - 2 * flare_rad * remaining_count
    z_pitch_cm = (barrel.gap_cm + 2 * families.half_height_cm * np.cos(flare_rad)) / np.cos(inner_edge_tilt_rad)
    z_step_cm = np.where(padded_index == tower_index, z_pitch_cm, 0.0)
    family_half_widths_cm = families.compute_half_widths_cm(barrel.front_radius_cm)
    return Towers(
        barrel=barrel,
        tower_count=tower_count,
        front_half_height_cm=families.half_height_cm,
        family_index=flat_index % FAMILY_COUNT,
        flare_rad=flare_rad,
        tilt_rad=inner_edge_tilt_rad + flare_rad,
        length_cm=families.length_cm.take(flat_index),
        outer_front_z_cm=np.cumsum(z_step_cm, axis=-1),
        half_widths_cm=np.stack([half_width_cm.take(flat_index) for half_width_cm in family_half_widths_cm]),
    )
