"""Decide whether a design is valid from the volume overlaps that ROOT's TGeo finds in its geometry.

Many real detector models already have overlaps. A design is therefore compared with the reference design, which is
the user's original detector, and is invalid only if it has a new overlap or a deeper one.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Verdict
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.geometry import GeometryError, Overlap, find_overlaps

from .documents import DdsimFiles


def find_design_overlaps(
    launcher: Launcher, tolerance_cm: float, reference_files: DdsimFiles, design_files: DdsimFiles
) -> list[Overlap] | Verdict:
    """Return the overlaps of a design, the deepest first, or an invalid `Verdict` if DD4hep cannot build the design.

    Args:
        launcher: The ddsim that builds the geometry.
        tolerance_cm: The depth above which an overlap is reported.
        reference_files: The compact files of the reference design.
        design_files: The compact files of the design.

    Raises:
        UserError: The design is the reference design, and DD4hep cannot build it.
        GeometryError: This worker cannot build the reference design either, so the design is not at fault.
    """
    try:
        [overlaps] = find_overlaps(launcher, [design_files], tolerance_cm)
    except GeometryError as error:
        if design_files == reference_files:
            raise UserError(f"DD4hep cannot build the reference design: {error}") from None
        find_overlaps(launcher, [reference_files], tolerance_cm)
        return Verdict(-1, f"DD4hep cannot build the design: {error}")
    return overlaps


def select_new_overlaps(
    overlaps: Sequence[Overlap], reference_overlaps: Sequence[Overlap], tolerance_cm: float
) -> list[Overlap]:
    """Return those of `overlaps` that have no counterpart among `reference_overlaps`. Both are sorted deepest first.

    A counterpart involves the same volumes and is at most `tolerance_cm` shallower. Each is matched only once.
    """
    # For each pair of volumes, the depths in ascending order, so that the deepest is popped first.
    allowed_depths_cm: defaultdict[str, list[float]] = defaultdict(list)
    for overlap in reversed(reference_overlaps):
        allowed_depths_cm[_get_volume_pair(overlap)].append(overlap.depth_cm + tolerance_cm)
    new_overlaps = []
    for overlap in overlaps:
        unmatched_depths_cm = allowed_depths_cm[_get_volume_pair(overlap)]
        if unmatched_depths_cm and overlap.depth_cm <= unmatched_depths_cm[-1]:
            unmatched_depths_cm.pop()
        else:
            new_overlaps.append(overlap)
    return new_overlaps


def check_new_overlaps(
    tolerance_cm: float, design_files: DdsimFiles, overlaps: Sequence[Overlap], reference_overlaps: Sequence[Overlap]
) -> DdsimFiles | Verdict:
    """Return `design_files` if the design has no new overlap, and otherwise an invalid `Verdict`.

    `select_new_overlaps` compares the design's `overlaps` with `reference_overlaps`, within `tolerance_cm`. The margin
    of the `Verdict` is minus the depth in cm of the deepest new overlap.
    """
    new_overlaps = select_new_overlaps(overlaps, reference_overlaps, tolerance_cm)
    if not new_overlaps:
        return design_files
    deepest_overlap, *other_overlaps = new_overlaps
    reason = str(deepest_overlap)
    if other_overlaps:
        reason += f"; and {len(other_overlaps)} more new overlaps"
    return Verdict(-deepest_overlap.depth_cm, reason)


def describe_reference_overlaps(tolerance_cm: float, max_listed_count: int | None, overlaps: Sequence[Overlap]) -> str:
    """Return the number of the reference's `overlaps` above `tolerance_cm`, and list `max_listed_count` or all."""
    threshold = f"{10 * tolerance_cm:g} mm"
    if not overlaps:
        return f"The reference design has no overlaps above {threshold}."
    noun = "overlap" if len(overlaps) == 1 else "overlaps"
    listed_overlaps = overlaps[:max_listed_count]
    lines = [
        f"The reference design has {len(overlaps)} {noun} above {threshold}. Only a new or deeper one is invalid.",
        *(f"  {overlap}" for overlap in listed_overlaps),
    ]
    omitted_count = len(overlaps) - len(listed_overlaps)
    if omitted_count:
        lines.append(f"  and {omitted_count} more, which `sciglass-opt compact check` lists")
    return "\n".join(lines)


def _get_volume_pair(overlap: Overlap) -> str:
    """Return the description without digits, because DD4hep renumbers the volumes when a design adds or removes any."""
    return re.sub(r"\d+", "", overlap.description)
