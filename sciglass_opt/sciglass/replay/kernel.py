"""Deposit stored showers in the glass towers of the SciGlass barrel calorimeter. The loops are compiled with numba.

A stored shower is a list of spots, point-like energy deposits that were simulated in solid glass. A ray is the axis of
one use of that shower: the point at which the particle enters the towers, and its direction there.

A spot's depth counts only the glass that the ray has crossed, so each gap moves the remaining spots further along the
ray. A spot in a gap is assigned to the nearest tower, where the particles that cross the gap would stop. A spot in a
sector's aluminium wall, or outside the towers, is lost.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.sciglass.geometry.families import SIDE_Z_SIGNS, IntArray
from sciglass_opt.sciglass.geometry.towers import Towers

from .library import MAX_DEPTH_CM

# The regions in which a point can lie.
OUTSIDE, GLASS, GAP, WALL = range(4)

# The columns of a ray: φ and z of the entry point, and cos and sin of two angles of the direction. The deflection is
# its angle from the radius in the transverse plane, and the dip is its angle from that plane.
RAY_COLUMN_COUNT = 6
_ENTRY_PHI, _ENTRY_Z, _COS_DEFLECTION, _SIN_DEFLECTION, _COS_DIP, _SIN_DIP = range(RAY_COLUMN_COUNT)
# The columns of `ShowerLibrary.spots`.
_ENERGY, _DEPTH, _PHI_OFFSET, _ETA_OFFSET = range(4)
# The columns of `TowerLayout.tower_table`: the centre of the front face (u is its distance from the beam), the tilt of
# the axis, the length, the flare angle, and the half-width at that centre with its slopes along the axis and along z.
_FRONT_U, _FRONT_Z, _COS_TILT, _SIN_TILT, _LENGTH, _TAN_FLARE, _HALF_WIDTH, _AXIAL_SLOPE, _FACE_SLOPE = range(9)

_TRACE_STEP_COUNT = 2 * MAX_DEPTH_CM  # A ray is traced in steps of 1 cm.
# Each step is displaced from the ray, by a distance that grows with the glass crossed up to the radius of a shower's
# core, so that a ray cannot run along a thin gap. The displacements fill the unit disc evenly, as complex numbers.
_JITTER_PER_GLASS_CM = 0.1
_MAX_JITTER_CM = 1.0
_STEP_INDICES = np.arange(_TRACE_STEP_COUNT)
_UNIT_JITTERS = np.exp(2.39996j * _STEP_INDICES) * np.sqrt((0.618034 * _STEP_INDICES + 0.5) % 1)
# The glass that 1 cm of wall is equivalent to: the radiation length is 2.6 cm in this glass and 8.9 cm in aluminium.
_WALL_GLASS_EQUIVALENT_CM = 0.3
# Spots up to this far beyond the last glass on the ray are still located, since off the axis they may lie in towers.
_DEPTH_MARGIN_CM = 5.0
# A ray that leaves the towers after this much glass has ended. Before that, it may only have grazed an edge.
_ENTRY_DEPTH_CM = 10.0
# Spots are sorted from the axis outwards, so any that exceed this limit are the outermost ones.
_MAX_HITS_PER_EVENT = 64

_compile_inline = njit(inline="always")


class TowerLayout(NamedTuple):
    """One design, in a form that numba can read.

    Attributes:
        tower_table: One row for each tower of a row of the barrel, sorted by z. Lengths are in cm.
        backward_count: The number of towers at z < 0.
        half_height_cm: Half the size of a front face along the row.
        gap_cm: The gap between neighbouring towers of a row.
        front_radius_cm: The radius at which rays start.
        outer_radius_cm: The radius at which rays end.
        rows_per_sector: The number of rows in a sector.
        sector_count: The number of sectors.
        row_pitch_rad: The azimuthal angle between neighbouring rows.
        wall_offset_cm: The distance from a sector's boundary to the middle of its wall.
        wall_thickness_cm: The thickness of that wall.
    """

    tower_table: FloatArray
    backward_count: int
    half_height_cm: float
    gap_cm: float
    front_radius_cm: float
    outer_radius_cm: float
    rows_per_sector: int
    sector_count: int
    row_pitch_rad: float
    wall_offset_cm: float
    wall_thickness_cm: float

    @classmethod
    def from_towers(cls, towers: Towers) -> TowerLayout:
        """Return the layout of `towers`, which must contain exactly one design."""
        barrel = towers.barrel
        z_sign = np.array(SIDE_Z_SIGNS)[:, None]
        half_height_cm = towers.front_half_height_cm.item()
        front_u_cm, front_z_cm = towers.compute_point(0.0, 0.0)
        front_inner_cm, front_outer_cm, back_inner_cm, back_outer_cm = towers.half_widths_cm
        columns = [
            front_u_cm,
            z_sign * front_z_cm,
            np.cos(towers.tilt_rad),
            z_sign * np.sin(towers.tilt_rad),
            towers.length_cm,
            np.tan(towers.flare_rad),
            (front_inner_cm + front_outer_cm) / 2,
            (back_inner_cm + back_outer_cm - front_inner_cm - front_outer_cm) / 2 / towers.length_cm,
            z_sign * (front_outer_cm - front_inner_cm) / 2 / half_height_cm,
        ]
        forward_table, backward_table = np.stack(columns, axis=-1)[0]
        forward_count, backward_count = towers.tower_count[0].tolist()
        # The conversions to float give every layout the same numba type, so that the kernel is compiled only once.
        return cls(
            tower_table=np.concatenate([backward_table[:backward_count][::-1], forward_table[:forward_count]]),
            backward_count=backward_count,
            half_height_cm=half_height_cm,
            gap_cm=float(barrel.gap_cm),
            front_radius_cm=float(barrel.front_radius_cm),
            outer_radius_cm=float(barrel.supports.aluminium_r_min_cm),
            rows_per_sector=barrel.rows,
            sector_count=barrel.sectors,
            row_pitch_rad=2 * barrel.half_pitch_rad,
            wall_offset_cm=float(barrel.wedge_box.wall_offset_cm),
            wall_thickness_cm=float(barrel.wedge_box.thickness_cm),
        )


@_compile_inline
def locate_point(
    layout: TowerLayout, x_cm: float, y_cm: float, z_cm: float, frame_phi_rad: float, tower_index: int
) -> tuple[int, int, int]:
    """Find the region in which a point lies, and the nearest tower.

    Args:
        layout: The design.
        x_cm: The point's coordinate along the radius at the azimuth `frame_phi_rad`.
        y_cm: Its transverse coordinate perpendicular to that radius.
        z_cm: Its coordinate along the beam.
        frame_phi_rad: The azimuth of the x axis. The point must lie within about 35° of it.
        tower_index: The row of `layout.tower_table` at which the search starts.

    Returns:
        The region, such as `GLASS`; the index of the nearest row of the barrel, which is not wrapped around the beam
        and so may be negative; and the nearest tower's row in `layout.tower_table`.
    """
    radius_cm = math.sqrt(x_cm * x_cm + y_cm * y_cm)
    sector_rad = 2 * math.pi / layout.sector_count
    # This is the series of 2 arctan(tan(φ/2)), which is faster than atan2 and accurate to 1e-4 up to 35°.
    tan_half_phi = y_cm / (abs(x_cm) + radius_cm + 1e-9)
    phi_rad = frame_phi_rad + 2 * tan_half_phi * (1 - tan_half_phi**2 * (1 / 3 - tan_half_phi**2 / 5))
    sector_index = math.floor(phi_rad * (1 / sector_rad) + 0.5)
    phi_in_sector_rad = phi_rad - sector_index * sector_rad
    row_index = math.floor(phi_in_sector_rad * (1 / layout.row_pitch_rad) + layout.rows_per_sector / 2)
    row_index = min(max(row_index, 0), layout.rows_per_sector - 1)
    phi_in_row_rad = phi_in_sector_rad - (row_index - (layout.rows_per_sector - 1) / 2) * layout.row_pitch_rad
    u_cm = radius_cm * (1 - phi_in_row_rad**2 / 2)

    # Move from tower to tower along the row, until the point is within half a gap of one or the direction reverses.
    table = layout.tower_table
    last_index = len(table) - 1
    previous_step = 0
    while True:
        delta_u_cm = u_cm - table[tower_index, _FRONT_U]
        delta_z_cm = z_cm - table[tower_index, _FRONT_Z]
        depth_cm = delta_u_cm * table[tower_index, _COS_TILT] + delta_z_cm * table[tower_index, _SIN_TILT]
        axis_offset_cm = delta_z_cm * table[tower_index, _COS_TILT] - delta_u_cm * table[tower_index, _SIN_TILT]
        beyond_edge_cm = abs(axis_offset_cm) - layout.half_height_cm - depth_cm * table[tower_index, _TAN_FLARE]
        step = 1 if axis_offset_cm > 0 else -1
        if beyond_edge_cm <= layout.gap_cm / 2 or step == -previous_step:
            break
        if not 0 <= tower_index + step <= last_index:
            return OUTSIDE, 0, tower_index
        tower_index += step
        previous_step = step

    if not 0 <= depth_cm <= table[tower_index, _LENGTH]:
        return OUTSIDE, 0, tower_index
    half_width_cm = (
        table[tower_index, _HALF_WIDTH]
        + depth_cm * table[tower_index, _AXIAL_SLOPE]
        + axis_offset_cm * table[tower_index, _FACE_SLOPE]
    )
    boundary_distance_cm = radius_cm * (sector_rad / 2 - abs(phi_in_sector_rad))
    is_in_wall = abs(boundary_distance_cm - layout.wall_offset_cm) < layout.wall_thickness_cm / 2
    is_in_glass = (beyond_edge_cm <= 0) & (abs(radius_cm * phi_in_row_rad) <= half_width_cm)
    region_outside_glass = WALL if is_in_wall else GAP
    region = GLASS if is_in_glass else region_outside_glass
    return region, sector_index * layout.rows_per_sector + row_index, tower_index


@_compile_inline
def _convert_to_barrel_frame(
    entry_radius_cm: float, ray: FloatArray, path_cm: float, phi_offset_cm: float, eta_offset_cm: float
) -> tuple[float, float, float]:
    """Return x, y and z in cm of a point at `path_cm` along `ray`. The x axis passes through the ray's entry point."""
    transverse_cm = path_cm * ray[_COS_DIP] - eta_offset_cm * ray[_SIN_DIP]
    x_cm = entry_radius_cm + transverse_cm * ray[_COS_DEFLECTION] - phi_offset_cm * ray[_SIN_DEFLECTION]
    y_cm = transverse_cm * ray[_SIN_DEFLECTION] + phi_offset_cm * ray[_COS_DEFLECTION]
    z_cm = ray[_ENTRY_Z] + path_cm * ray[_SIN_DIP] + eta_offset_cm * ray[_COS_DIP]
    return x_cm, y_cm, z_cm


@_compile_inline
def _trace_ray(layout: TowerLayout, ray: FloatArray, tower_index: int, gap_paths_cm: FloatArray) -> tuple[float, int]:
    """Return the cm of glass on `ray`, and a tower near its entry. The search starts at `tower_index`.

    On return, `gap_paths_cm[n]` is the path outside the glass that the ray has travelled before its n-th cm of glass.
    """
    glass_cm = 0.0
    filled_count = 0
    entry_tower_index = tower_index
    gap_paths_cm[0] = 0.0
    for step_index in range(_TRACE_STEP_COUNT):
        jitter_cm = _UNIT_JITTERS[step_index] * min(_JITTER_PER_GLASS_CM * glass_cm, _MAX_JITTER_CM)
        x_cm, y_cm, z_cm = _convert_to_barrel_frame(
            layout.front_radius_cm, ray, step_index + 0.5, jitter_cm.real, jitter_cm.imag
        )
        if x_cm * x_cm + y_cm * y_cm > layout.outer_radius_cm**2 or glass_cm >= MAX_DEPTH_CM - 1:
            break
        region, _, tower_index = locate_point(layout, x_cm, y_cm, z_cm, ray[_ENTRY_PHI], tower_index)
        if region == OUTSIDE and glass_cm > _ENTRY_DEPTH_CM:
            break
        if region in (GLASS, WALL):
            if glass_cm >= filled_count:
                gap_paths_cm[filled_count] = step_index - glass_cm
                filled_count += 1
            glass_cm += 1.0 if region == GLASS else _WALL_GLASS_EQUIVALENT_CM
            if glass_cm < _ENTRY_DEPTH_CM:
                entry_tower_index = tower_index
    gap_paths_cm[max(filled_count, 1) :] = gap_paths_cm[max(filled_count - 1, 0)]
    return glass_cm, entry_tower_index


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def deposit_showers(
    layout: TowerLayout, rays: FloatArray, spot_ranges: IntArray, spots: NDArray[np.float32]
) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
    """Sum the spots of each event by tower.

    Args:
        layout: The design.
        rays: The ray of each event, with shape (event, `RAY_COLUMN_COUNT`).
        spot_ranges: The start and the end of each event's rows in `spots`, with shape (event, 2).
        spots: The spots of the shower library.

    Returns:
        The fields of a `TowerHits`: the number of hits in each event, and each hit's row, tower ID and energy in GeV.
    """
    event_count = len(rays)
    row_count = layout.sector_count * layout.rows_per_sector
    hit_counts = np.zeros(event_count, np.int64)
    hit_rows = np.empty(event_count * _MAX_HITS_PER_EVENT, np.int64)
    hit_towers = np.empty(event_count * _MAX_HITS_PER_EVENT, np.int64)
    hit_energies_gev = np.empty(event_count * _MAX_HITS_PER_EVENT)
    gap_paths_cm = np.zeros(MAX_DEPTH_CM)
    # Row indices are not wrapped until the end, so this accumulator extends one turn to either side.
    tower_sums_gev = np.zeros((3 * row_count, len(layout.tower_table)))
    hit_end = 0
    entry_tower_index = 0
    for event_index in range(event_count):
        ray = rays[event_index]
        hit_start = hit_end
        glass_cm, entry_tower_index = _trace_ray(layout, ray, entry_tower_index, gap_paths_cm)
        for spot_index in range(spot_ranges[event_index, 0], spot_ranges[event_index, 1]):
            depth_cm = spots[spot_index, _DEPTH]
            if depth_cm > glass_cm + _DEPTH_MARGIN_CM:
                continue
            path_cm = depth_cm + gap_paths_cm[min(max(int(depth_cm), 0), MAX_DEPTH_CM - 1)]
            x_cm, y_cm, z_cm = _convert_to_barrel_frame(
                layout.front_radius_cm, ray, path_cm, spots[spot_index, _PHI_OFFSET], spots[spot_index, _ETA_OFFSET]
            )
            region, row_index, tower_index = locate_point(layout, x_cm, y_cm, z_cm, ray[_ENTRY_PHI], entry_tower_index)
            if region in (OUTSIDE, WALL):
                continue
            is_new_hit = not tower_sums_gev[row_index + row_count, tower_index]
            if is_new_hit:
                if hit_end - hit_start == _MAX_HITS_PER_EVENT:
                    continue
                hit_rows[hit_end] = row_index
                hit_towers[hit_end] = tower_index
                hit_end += 1
            tower_sums_gev[row_index + row_count, tower_index] += spots[spot_index, _ENERGY]

        for hit_index in range(hit_start, hit_end):
            hit_energies_gev[hit_index] = tower_sums_gev[hit_rows[hit_index] + row_count, hit_towers[hit_index]]
            tower_sums_gev[hit_rows[hit_index] + row_count, hit_towers[hit_index]] = 0.0
        hit_counts[event_index] = hit_end - hit_start
    tower_ids = hit_towers[:hit_end] - layout.backward_count
    return hit_counts, hit_rows[:hit_end] % row_count, tower_ids, hit_energies_gev[:hit_end]
