"""The ROOT file format of `pfa simulate`.

The tree `events` has the hits and tracks. The simulation's truth is in a separate tree `truth`, which the
reconstruction never reads. A JSON string has the metadata: the format version, the detector's layout and calibration,
and how the events were generated.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pfa.energy.calibration import Calibration
from pfa.event import Event, Hits, Tracks, Truth
from pfa.layout import Layout
from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation.io.root import extend_tree

from .root import Columns, build_jagged_array, create_root_file, read_event_tables, split_vectors, stack_vectors

METADATA_KEY = "sciglass_opt_pfa"
_FORMAT_VERSION = 1
# The columns of each table. A column's branch is named TABLE_COLUMN, such as `hit_signal`.
_HIT_DTYPES = {**dict.fromkeys(("x", "y", "z", "signal"), np.float32), "in_hcal": np.bool_}
_TRACK_DTYPES = dict.fromkeys(
    ("charge", "px", "py", "pz", "last_x", "last_y", "last_z", "last_px", "last_py", "last_pz"), np.float64
)
_TRUE_HIT_DTYPES = {"particle": np.int32}
_TRUE_PARTICLE_DTYPES = {"pdg": np.int64, "energy": np.float64}


def write_sample(
    path: Path,
    layout: Layout,
    calibration: Calibration,
    provenance: Mapping[str, Any],
    chunks: Iterable[list[tuple[Event, Truth]]],
) -> None:
    """Write `chunks` of events atomically to `path`, with the detector's `layout` and `calibration`.

    `provenance` is JSON data that describes how the events were generated. Its keys are added to the metadata.
    """
    metadata = {"format": _FORMAT_VERSION, "layout": layout.model_dump(), "calibration": calibration.model_dump()}
    with create_root_file(path) as file:
        file[METADATA_KEY] = json.dumps({**metadata, **provenance})
        for chunk in chunks:
            events, truths = zip(*chunk, strict=True)
            extend_tree(file, "events", _build_event_branches(events))
            extend_tree(file, "truth", _build_truth_branches(truths))


def read_metadata(file: Any, path: Path) -> dict[str, Any]:
    """Return the metadata of the open uproot `file`. Raise `UserError`, naming `path`, if its format is too new."""
    metadata = dict(json.loads(file[METADATA_KEY]))
    if metadata["format"] > _FORMAT_VERSION:
        raise UserError(f"{path} has format {metadata['format']}, from a later release; upgrade sciglass-opt")
    return metadata


def read_events(file: Any, entries: range) -> list[Event]:
    """Return the events with the consecutive indices `entries` from the open uproot `file`."""
    tree = file["events"]
    hit_tables = _read_tables(tree, "hit", _HIT_DTYPES, entries)
    track_tables = _read_tables(tree, "track", _TRACK_DTYPES, entries)
    return [
        Event(_parse_hit_table(hit_table), _parse_track_table(track_table))
        for hit_table, track_table in zip(hit_tables, track_tables, strict=True)
    ]


def read_truths(file: Any, entries: range) -> list[Truth]:
    """Return the truth of the events with the consecutive indices `entries` from the open uproot `file`."""
    tree = file["truth"]
    hit_tables = _read_tables(tree, "hit", _TRUE_HIT_DTYPES, entries)
    particle_tables = _read_tables(tree, "particle", _TRUE_PARTICLE_DTYPES, entries)
    cosines = tree["cos_theta"].array(entry_start=entries.start, entry_stop=entries.stop).tolist()
    neutrino_energies_gev = tree["neutrino_energy"].array(entry_start=entries.start, entry_stop=entries.stop).tolist()
    rows = zip(hit_tables, particle_tables, cosines, neutrino_energies_gev, strict=True)
    return [
        Truth(hits["particle"].astype(np.int64), particles["pdg"], particles["energy"], cos_theta, neutrino_gev)
        for hits, particles, cos_theta, neutrino_gev in rows
    ]


def _build_event_branches(events: Sequence[Event]) -> dict[str, Any]:
    return {
        "hit": build_jagged_array([_build_hit_table(event.hits) for event in events], _HIT_DTYPES),
        "track": build_jagged_array([_build_track_table(event.tracks) for event in events], _TRACK_DTYPES),
    }


def _build_truth_branches(truths: Sequence[Truth]) -> dict[str, Any]:
    hit_tables = [{"particle": truth.hit_particle} for truth in truths]
    particle_tables: list[Columns] = [{"pdg": truth.pdg, "energy": truth.energy_gev} for truth in truths]
    return {
        "hit": build_jagged_array(hit_tables, _TRUE_HIT_DTYPES),
        "particle": build_jagged_array(particle_tables, _TRUE_PARTICLE_DTYPES),
        "cos_theta": np.array([truth.cos_theta for truth in truths]),
        "neutrino_energy": np.array([truth.neutrino_gev for truth in truths]),
    }


def _build_hit_table(hits: Hits) -> Columns:
    return {**split_vectors("", hits.position_mm), "signal": hits.signal, "in_hcal": hits.in_hcal}


def _parse_hit_table(table: Columns) -> Hits:
    return Hits(stack_vectors(table, ""), table["in_hcal"], table["signal"].astype(np.float64))


def _build_track_table(tracks: Tracks) -> Columns:
    return {
        "charge": tracks.charge,
        **split_vectors("p", tracks.momentum_gev),
        **split_vectors("last_", tracks.last_point_mm),
        **split_vectors("last_p", tracks.last_momentum_gev),
    }


def _parse_track_table(table: Columns) -> Tracks:
    return Tracks(
        momentum_gev=stack_vectors(table, "p"),
        charge=table["charge"],
        last_point_mm=stack_vectors(table, "last_"),
        last_momentum_gev=stack_vectors(table, "last_p"),
    )


def _read_tables(tree: Any, table_name: str, column_names: Iterable[str], entries: range) -> list[Columns]:
    return read_event_tables({name: tree[f"{table_name}_{name}"] for name in column_names}, entries)
