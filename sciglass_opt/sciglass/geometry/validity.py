"""Check whether designs of the SciGlass barrel calorimeter are valid, from the corners of their towers and frames.

The check has two stages. A design is stackable if each side of a row has between 1 and 127 towers, which tilt by less
than 90°. A stackable design is valid if no clearance is below `-TOLERANCE_CM`. A clearance is the signed distance from
a tower to the carbon frames between rows, or from a frame to the outer support or to an end of the barrel's envelope.

Coordinates are u, the distance from the beam, and z, the distance from the barrel's centre on either side.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import FloatArray, Verdict
from sciglass_opt.sciglass.barrel import MAX_TOWERS_PER_SIDE, TOLERANCE_CM, Barrel
from sciglass_opt.sciglass.design import BarrelDesign

from .families import SIDE_NAMES, Families
from .towers import Towers, stack_towers

# The margin of a stackable design is clipped at this value, so that an unstackable design always ranks below it.
_MIN_STACKABLE_MARGIN_CM = -1000.0
_MAX_TILT_DEG = 90
# Designs are checked in blocks whose arrays fit in the processor's cache.
_BLOCK_SIZE = 128
_CLEARANCE_MESSAGES = (
    "reaches {:.3g} cm into the frame between rows",
    "has a frame {:.3g} cm inside the outer support",
    "has a frame {:.3g} cm past the envelope's end plane",
    "has a frame {:.3g} cm past the envelope's cone",
)


@dataclass(frozen=True)
class BarrelCheckResult(Verdict):
    """The result of checking a design. Its margin is the minimum clearance plus the tolerance, in cm.

    Attributes:
        z_span_cm: The distance in z between the centres of the two end towers, or None if the design is unstackable.
    """

    z_span_cm: float | None = None


def check_designs(barrel: Barrel, designs: Sequence[BarrelDesign]) -> list[BarrelCheckResult]:
    """Return whether each of `designs` is valid in `barrel`, and if not, the constraint that it violates most."""
    check_results = []
    for start in range(0, len(designs), _BLOCK_SIZE):
        families = Families.from_designs(barrel, designs[start : start + _BLOCK_SIZE])
        check_results += _check_block(barrel, families)
    return check_results


def compute_valid_z_spans_cm(barrel: Barrel, families: Families) -> FloatArray:
    """Return the z span in cm of each design in `families`, or minus infinity if it is invalid in `barrel`."""
    z_spans_cm = np.full(len(families.tower_count), -np.inf)
    stackable_indices = np.flatnonzero(~_find_stacking_errors(families).any(axis=(0, 2)))
    for start in range(0, len(stackable_indices), _BLOCK_SIZE):
        block_indices = stackable_indices[start : start + _BLOCK_SIZE]
        towers = stack_towers(barrel, families[block_indices])
        is_valid = _compute_clearances_cm(towers).min(axis=(1, 2, 3)) + TOLERANCE_CM >= 0
        z_spans_cm[block_indices[is_valid]] = towers.compute_z_span_cm()[is_valid]
    return z_spans_cm


def stack_design(barrel: Barrel, design: BarrelDesign) -> Towers:
    """Return the towers of one `design` in `barrel`, valid or not. Raise `UserError` if it is unstackable."""
    families = Families.from_designs(barrel, [design])
    [failed_check] = _check_stackability(families)
    if failed_check is not None:
        raise UserError(f"the design cannot be built: {failed_check.reason}")
    return stack_towers(barrel, families)


def compute_row_clearance_cm(towers: Towers) -> FloatArray:
    """Return the clearance between each of `towers` and the frames between rows, with shape (design, side, tower)."""
    half_pitch_rad = towers.barrel.half_pitch_rad
    u_cm, _ = towers.compute_tower_corners()
    boundary_distance_cm = u_cm * math.sin(half_pitch_rad) - towers.half_widths_cm * math.cos(half_pitch_rad)
    return np.asarray(boundary_distance_cm.min(axis=0) - towers.barrel.frames.thickness_cm / 2)


def _check_block(barrel: Barrel, families: Families) -> list[BarrelCheckResult]:
    failed_checks = _check_stackability(families)
    is_stackable = np.array([failed_check is None for failed_check in failed_checks])
    clearance_results = []
    if is_stackable.any():
        clearance_results = _check_clearances(stack_towers(barrel, families[is_stackable]))
    remaining_results = iter(clearance_results)
    return [failed_check or next(remaining_results) for failed_check in failed_checks]


def _find_stacking_errors(families: Families) -> NDArray[np.bool_]:
    """Return a mask of shape (error, design, side) for three errors: no towers, too much tilt, too many towers."""
    tower_count = families.tower_count.sum(axis=-1)
    end_tilt_deg = np.degrees(families.end_tilt_rad[..., -1])
    return np.stack([tower_count == 0, end_tilt_deg >= _MAX_TILT_DEG, tower_count > MAX_TOWERS_PER_SIDE])


def _check_stackability(families: Families) -> list[BarrelCheckResult | None]:
    """Return the failed check of each unstackable design, and None for each other design."""
    errors_by_design = np.transpose(_find_stacking_errors(families).any(axis=-1)).tolist()
    tower_counts_by_design = families.tower_count.sum(axis=-1).tolist()
    end_tilts_by_design = np.degrees(families.end_tilt_rad[..., -1]).tolist()
    design_rows = zip(errors_by_design, tower_counts_by_design, end_tilts_by_design, strict=True)
    return [_describe_stacking_error(*design_row) for design_row in design_rows]


def _describe_stacking_error(
    errors: list[bool], tower_counts: list[int], end_tilts_deg: list[float]
) -> BarrelCheckResult | None:
    """Return the failed check for the first of one design's `errors`. The other arguments have one value per side."""
    has_empty_side, has_excess_tilt, has_excess_towers = errors
    if has_empty_side:
        side_name = SIDE_NAMES[tower_counts.index(0)]
        return BarrelCheckResult(_MIN_STACKABLE_MARGIN_CM, f"the {side_name} side has no towers")
    if has_excess_tilt:
        tilt_deg = max(end_tilts_deg)
        side_name = SIDE_NAMES[end_tilts_deg.index(tilt_deg)]
        reason = f"the {side_name} towers tilt to {tilt_deg:.1f}°, past {_MAX_TILT_DEG}°"
        return BarrelCheckResult(_MIN_STACKABLE_MARGIN_CM - (tilt_deg - _MAX_TILT_DEG), reason)
    if has_excess_towers:
        tower_count = max(tower_counts)
        side_name = SIDE_NAMES[tower_counts.index(tower_count)]
        reason = f"the {side_name} side has {tower_count} towers; the readout holds {MAX_TOWERS_PER_SIDE}"
        return BarrelCheckResult(_MIN_STACKABLE_MARGIN_CM - (tower_count - MAX_TOWERS_PER_SIDE), reason)
    return None


def _compute_clearances_cm(towers: Towers) -> FloatArray:
    """Return an array of shape (design, constraint, side, tower), with constraints as in `_CLEARANCE_MESSAGES`."""
    u_cm, z_cm = towers.compute_frame_corners()
    plane_z_cm, cone_slope = (values[:, None] for values in towers.barrel.envelope.get_end_surfaces())
    support_clearance_cm = towers.barrel.supports.aluminium_r_min_cm - u_cm.max(axis=0)
    plane_clearance_cm = plane_z_cm - z_cm.max(axis=0)
    cone_clearance_cm = (u_cm * cone_slope - z_cm).min(axis=0) / np.hypot(1, cone_slope)
    row_clearance_cm = compute_row_clearance_cm(towers)
    return np.stack([row_clearance_cm, support_clearance_cm, plane_clearance_cm, cone_clearance_cm], axis=1)


def _check_clearances(towers: Towers) -> list[BarrelCheckResult]:
    clearances_cm = _compute_clearances_cm(towers)
    flat_clearances_cm = clearances_cm.reshape(len(clearances_cm), -1)
    min_clearances_cm = flat_clearances_cm.min(axis=1).tolist()
    min_indices = np.transpose(np.unravel_index(flat_clearances_cm.argmin(axis=1), clearances_cm.shape[1:])).tolist()
    z_spans_cm = towers.compute_z_span_cm().tolist()

    check_results = []
    for design_index, clearance_cm in enumerate(min_clearances_cm):
        margin_cm = max(clearance_cm + TOLERANCE_CM, _MIN_STACKABLE_MARGIN_CM)
        reason = ""
        if margin_cm < 0:
            constraint_index, side_index, tower_index = min_indices[design_index]
            family_index = towers.family_index[design_index, side_index, tower_index]
            tower_label = f"{SIDE_NAMES[side_index]} tower {tower_index + 1} (family {family_index + 1})"
            reason = f"{tower_label} {_CLEARANCE_MESSAGES[constraint_index].format(-clearance_cm)}"
        check_results.append(BarrelCheckResult(margin_cm, reason, z_spans_cm[design_index]))
    return check_results
