"""Validation of events from EDM4hep files.

It finds invalid hits and tracks, and detects a detector description that contradicts the hits: a wrong geometry, or
the wrong kind of readout for the hadronic calorimeter (HCAL).
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pfa.arrays import BoolArray, FloatArray
from pfa.event import Event, Hits, Tracks
from pfa.reconstruction.april.pseudo_layers import assign_pseudo_layers, build_layer_geometry
from sciglass_opt.core.errors import UserError

from .description import Description

_MARGIN_MM = 50.0
"""A hit within this distance of its calorimeter counts as inside it."""
_MIN_HIT_COUNT = 50
"""A check of the hits' distribution needs at least this many hits."""
_MAX_OUTSIDE_FRACTION = 0.25
_THRESHOLD_NUMBERS = (1, 2, 3)
SKIP_INVALID_REMEDY = "To skip invalid hits and tracks, set skip_invalid = true at the top of the detector description"


def find_invalid_hits(position_mm: FloatArray, signal: FloatArray) -> BoolArray:
    """Return which hits have a non-finite `position_mm`, or a non-finite or negative `signal`."""
    return np.asarray(~(np.isfinite(position_mm).all(axis=1) & np.isfinite(signal) & (signal >= 0)))


def find_invalid_tracks(tracks: Tracks) -> BoolArray:
    """Return which `tracks` have a non-finite momentum."""
    return np.asarray(~np.isfinite(tracks.momentum_gev).all(axis=1))


def count_skipped_inputs(events: Sequence[Event]) -> Counter[str]:
    """Return the numbers of hits and tracks that the reconstruction skips in `events`, by cause."""
    counts: Counter[str] = Counter()
    for event in events:
        is_invalid = find_invalid_hits(event.hits.position_mm, event.hits.signal)
        counts["hits with zero energy"] += int(np.count_nonzero(event.hits.signal[~is_invalid] == 0))
        counts["invalid hits"] += int(is_invalid.sum())
        counts["invalid tracks"] += int(find_invalid_tracks(event.tracks).sum())
    return +counts  # Unary plus drops the zero counts.


def check_description(events: Sequence[Event], description: Description, path: Path) -> None:
    """Raise `UserError` if the hits of `events`, read from `path`, contradict the `description`."""
    if not events:
        return
    position_mm = np.concatenate([event.hits.position_mm for event in events])
    in_hcal = np.concatenate([event.hits.in_hcal for event in events])
    signal = np.concatenate([event.hits.signal for event in events])
    is_used = ~find_invalid_hits(position_mm, signal) & (signal > 0)
    hits = Hits(position_mm[is_used], in_hcal[is_used], signal[is_used])
    _check_hcal_readout(hits.signal[hits.in_hcal], description, path)
    _check_geometry(hits, description, path)


def _check_hcal_readout(signal: FloatArray, description: Description, path: Path) -> None:
    is_semi_digital = np.isin(signal, _THRESHOLD_NUMBERS).all()
    if description.calibration.alphas_gev and not is_semi_digital:
        raise UserError(f"the HCAL's energies in {path} are not all 1, 2 or 3; remove calibration.alphas_gev")
    if is_semi_digital and len(signal) >= _MIN_HIT_COUNT and not description.calibrates_hcal():
        raise UserError(
            f"the HCAL's energies in {path} are all 1, 2 or 3, so they are threshold numbers and not GeV; "
            "set calibration.alphas_gev to the energy of a hit at each threshold"
        )


def _check_geometry(hits: Hits, description: Description, path: Path) -> None:
    _, hit_depths_mm = assign_pseudo_layers(build_layer_geometry(description), hits.position_mm, hits.in_hcal)
    calorimeters = (
        ("ECAL", description.inner_calorimeter, hit_depths_mm[~hits.in_hcal]),
        ("HCAL", description.hcal, hit_depths_mm[hits.in_hcal]),
    )
    for name, calorimeter, depths_mm in calorimeters:
        is_outside = (depths_mm < -_MARGIN_MM) | (depths_mm > calorimeter.back_depths_mm[-1] + _MARGIN_MM)
        if len(is_outside) >= _MIN_HIT_COUNT and is_outside.mean() > _MAX_OUTSIDE_FRACTION:
            raise UserError(
                f"{is_outside.mean():.0%} of the {name} hits in {path} lie outside the described {name}; "
                "check its barrel_radius_mm, endcap_z_mm and layers"
            )
