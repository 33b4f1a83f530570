"""Reads calorimeter hits and tracks from EDM4hep, Key4hep's event data model, with uproot alone.

An EDM4hep file has a TTree or an RNTuple `events`, in which each member of a collection is a column named
COLLECTION.LEAF. A track's helix parameters are in a second collection, that of its track states. A detector description
selects the collections.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pfa.event import Event, Hits, Tracks
from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation.io.trees import get_columns

from .description import Description
from .root import Columns, read_event_tables, stack_vectors
from .track_states import RANGE_LEAVES, STATE_LEAVES, build_tracks
from .validation import SKIP_INVALID_REMEDY, check_description, find_invalid_hits, find_invalid_tracks

_HIT_LEAVES = ("position.x", "position.y", "position.z", "energy")
# podio named a track's states NAME_1, or by another number, before it named them _NAME_trackStates.
_STATE_COLLECTION_PATTERN = re.compile(r"_(?P<new>.+)_trackStates|(?P<old>.+)_\d+")


class CollectionSelection(NamedTuple):
    """The collections to read, spelled as in the file.

    Attributes:
        is_hcal: For each hit collection, by name, whether it belongs to the hadronic calorimeter.
        tracks: The track collection, or None.
    """

    is_hcal: dict[str, bool]
    tracks: str | None


class CollectionCatalog:
    """The hit and track collections of an open uproot `file`.

    Attributes:
        hit_names: The collections of calorimeter hits.
        simulated_hit_names: Those of them that have Geant4's energy deposits, and not digitised hits.
        state_names: For each track collection, by name, the collection of its track states.
    """

    def __init__(self, file: Any) -> None:
        self._branches = get_columns(file["events"])
        prefixes = {name.partition(".")[0] for name in self._branches}
        # In a file that uproot wrote, nNAME.LEAF is the counter of NAME.LEAF.
        names = sorted(prefixes - {f"n{prefix}" for prefix in prefixes})
        self.hit_names = [name for name in names if self._has_leaves(name, ("cellID", *_HIT_LEAVES))]
        self.simulated_hit_names = [name for name in self.hit_names if self._has_leaves(name, ("contributions_begin",))]
        self.state_names: dict[str, str] = {}
        for name in names:
            match = _STATE_COLLECTION_PATTERN.fullmatch(name)
            if match and self._has_leaves(name, STATE_LEAVES):
                self.state_names[match["new"] or match["old"]] = name

    def __str__(self) -> str:
        hit_list, track_list = ", ".join(self.hit_names), ", ".join(self.state_names)
        return f"calorimeter hits: {hit_list or 'none'}; tracks: {track_list or 'none'}"

    def select_collections(self, description: Description, path: Path) -> CollectionSelection:
        """Return the file's collections that `description` names, ignoring letter case.

        Raises:
            UserError: The file at `path` lacks a collection that is not optional, or a collection has simulated
                deposits that `description` does not calibrate.
        """
        collections = description.collections
        optional_names = {name.lower() for name in collections.optional}
        is_hcal: dict[str, bool] = {}
        missing_names = []
        for described_name in (*collections.ecal, *collections.hcal):
            name = _match_letter_case(described_name, self.hit_names)
            if name in self.hit_names:
                is_hcal[name] = described_name in collections.hcal
            elif name.lower() not in optional_names:
                missing_names.append(name)
        tracks_name = _match_letter_case(collections.tracks, list(self.state_names)) if collections.tracks else None
        if tracks_name and tracks_name not in self.state_names:
            missing_names.append(tracks_name)
        if missing_names:
            raise UserError(f"{path} lacks {', '.join(missing_names)}. It has {self}")
        for name, in_hcal in is_hcal.items():
            if name in self.simulated_hit_names:
                _check_calibrated(f"{name} in {path}", in_hcal, description)
        return CollectionSelection(is_hcal, tracks_name)

    def list_unread_collections(self, selection: CollectionSelection) -> list[str]:
        """Return the digitised hit collections that `selection` omits and, if it has no tracks, the track ones."""
        digitized_names = [name for name in self.hit_names if name not in self.simulated_hit_names]
        unread_names = [name for name in digitized_names if name not in selection.is_hcal]
        return unread_names if selection.tracks else [*unread_names, *self.state_names]

    def read_collection(self, name: str, leaves: tuple[str, ...], entries: range) -> list[Columns]:
        """Return the `leaves` of the collection `name`, as a table for each of the consecutive `entries`."""
        return read_event_tables({leaf: self._branches[f"{name}.{leaf}"] for leaf in leaves}, entries)

    def _has_leaves(self, name: str, leaves: tuple[str, ...]) -> bool:
        return all(f"{name}.{leaf}" in self._branches for leaf in leaves)


def read_events(file: Any, path: Path, description: Description, entries: range) -> list[Event]:
    """Return the consecutive `entries` of the open uproot `file`, with all hits and tracks that `description` selects.

    Raises:
        UserError: The hits contradict `description`, or a hit or track is invalid and `description.skip_invalid` is
            not set. The message names `path`.
    """
    catalog = CollectionCatalog(file)
    selection = catalog.select_collections(description, path)

    hit_tables = {name: catalog.read_collection(name, _HIT_LEAVES, entries) for name in selection.is_hcal}
    if not description.skip_invalid:
        for name, tables in hit_tables.items():
            _check_hits(tables, f"{name} in {path}", entries.start)
    is_hcal = list(selection.is_hcal.values())
    event_hits = [_concatenate_hits(tables, is_hcal) for tables in zip(*hit_tables.values(), strict=True)]

    if selection.tracks is None:
        no_vectors = np.empty((0, 3))
        event_tracks = [Tracks(no_vectors, np.empty(0), no_vectors, no_vectors)] * len(event_hits)
    else:
        event_tracks = _read_tracks(catalog, selection.tracks, description.field_tesla, entries)
    if not description.skip_invalid:
        _check_tracks(event_tracks, f"{selection.tracks} in {path}", entries.start)

    events = list(map(Event, event_hits, event_tracks, strict=True))
    check_description(events, description, path)
    return events


def _match_letter_case(name: str, file_names: list[str]) -> str:
    """Return the only one of `file_names` that equals `name` except for letter case, or else `name`."""
    matches = [file_name for file_name in file_names if file_name.lower() == name.lower()]
    return matches[0] if len(matches) == 1 else name


def _read_tracks(catalog: CollectionCatalog, name: str, field_tesla: float, entries: range) -> list[Tracks]:
    range_tables = catalog.read_collection(name, RANGE_LEAVES, entries)
    state_tables = catalog.read_collection(catalog.state_names[name], STATE_LEAVES, entries)
    return [build_tracks(*tables, field_tesla) for tables in zip(range_tables, state_tables, strict=True)]


def _concatenate_hits(collection_tables: tuple[Columns, ...], is_hcal: list[bool]) -> Hits:
    """Return the hits of one event, from a table and an `is_hcal` flag for each collection."""
    hit_counts = [len(table["energy"]) for table in collection_tables]
    return Hits(
        position_mm=np.vstack([stack_vectors(table, "position.") for table in collection_tables]),
        in_hcal=np.repeat(is_hcal, hit_counts),
        signal=np.concatenate([table["energy"] for table in collection_tables], dtype=np.float64),
    )


def _check_calibrated(collection_label: str, is_hcal: bool, description: Description) -> None:
    is_calibrated = description.calibrates_hcal() if is_hcal else description.calibrates_ecal()
    if not is_calibrated:
        keys = "hcal_hadron" if is_hcal else "ecal_photon and ecal_hadron"
        raise UserError(
            f"{collection_label} contains simulated hits, whose energy is only the deposit in the sensors; "
            f"specify a digitised collection, or set {keys} in [calibration] to the inverse sampling fraction"
        )


def _check_hits(event_tables: list[Columns], collection_label: str, first_entry: int) -> None:
    for entry, table in enumerate(event_tables, first_entry):
        position_mm, energy = stack_vectors(table, "position."), table["energy"]
        is_invalid = find_invalid_hits(position_mm, energy)
        if is_invalid.any():
            index = is_invalid.argmax()
            raise UserError(
                f"{collection_label}: hit {index} of event {entry} has energy {energy[index]:g} and position "
                f"{position_mm[index].tolist()}; both must be finite, and the energy not negative. "
                f"{SKIP_INVALID_REMEDY}"
            )


def _check_tracks(event_tracks: list[Tracks], collection_label: str, first_entry: int) -> None:
    for entry, tracks in enumerate(event_tracks, first_entry):
        is_invalid = find_invalid_tracks(tracks)
        if is_invalid.any():
            raise UserError(
                f"{collection_label}: track {is_invalid.argmax()} of event {entry} has no track state with finite "
                f"parameters and a non-zero omega. {SKIP_INVALID_REMEDY}"
            )
