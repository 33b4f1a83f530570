"""Read hits from a ROOT file: the output of this package's simulations, or EDM4hep, which has the same branches.

A simulation writes the fields `time_ns`, `particle` and `contributions` only on request; see `steering/truth.h`.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import awkward as ak

from sciglass_opt.core.errors import UserError

from .root import open_root_file

_BRANCH_SUFFIXES = {
    "cell_id": "cellID",
    "energy_gev": "energy",
    "x_mm": "position.x",
    "y_mm": "position.y",
    "z_mm": "position.z",
}
TRAJECTORIES_FIELD = "trajectories"
"""The entry of a chunk's fields that requests the data of `read_trajectories`."""
_OPTIONAL_FIELDS = frozenset({"time_ns", "particle", "contributions", TRAJECTORIES_FIELD})


def read_hits(path: Path | str, collection: str, fields: Sequence[str] = tuple(_BRANCH_SUFFIXES)) -> ak.Array:
    """Return an array with one list of hits per event.

    Args:
        path: A ROOT file with a tree named `events`.
        collection: The name of the hit collection.
        fields: The fields of each hit: any of `cell_id`, `energy_gev`, `x_mm`, `y_mm` and `z_mm`, which are the
            default, and `time_ns`. `particle` stands for `time_ns`, `pdg`, `px_gev`, `py_gev`, `pz_gev`, `track_id`,
            `primary_index` and `is_primary`. `contributions` adds `time_ns`, and a list of records with those fields
            and `energy_gev`. `primary_index` counts all particles of the HEPEvt event, including decayed ones.

    Raises:
        UserError: The file is unreadable or truncated, or has no such collection.
    """
    with open_root_file(Path(path)) as file:
        branches = {branch.name: branch for branch in file["events"].itervalues()}
        collection_names = _list_hit_collections(branches)
        if collection not in collection_names:
            raise UserError(f"{path} has no hits named {collection!r}; it has {', '.join(collection_names) or 'none'}")
        columns = {
            field: branches[f"{collection}.{_BRANCH_SUFFIXES[field]}"].array()
            for field in fields
            if field not in _OPTIONAL_FIELDS
        }
        if not _OPTIONAL_FIELDS.isdisjoint(fields):
            columns["time_ns"] = branches[f"{collection}.time"].array()
        if "particle" in fields:
            columns |= _read_columns(branches, f"{collection}.particle.")
        if "contributions" in fields:
            columns["contributions"] = _read_contributions(branches, collection)
        return ak.zip(columns, depth_limit=2)


def read_trajectories(path: Path) -> ak.Array:
    """Return, for each event of the ROOT file `path`, the list of steps that `steering/trajectories.h` describes.

    Raises:
        UserError: The file is unreadable or truncated.
    """
    with open_root_file(path) as file:
        branches = {branch.name: branch for branch in file["events"].itervalues()}
        return ak.zip(_read_columns(branches, f"{TRAJECTORIES_FIELD}."))


def build_hit_branches(hits_by_collection: ak.Array) -> dict[str, ak.Array]:
    """Return the hits as one list of records per event and name, which is what uproot can write to a TTree.

    Args:
        hits_by_collection: One record per event, with a list of hits for each collection.

    Returns:
        The hits under the name of their collection. Their contributions are under `COLLECTION_contributions`, and have
        the additional field `hit_index`.
    """
    branches = {}
    for collection in hits_by_collection.fields:
        hits = hits_by_collection[collection]
        if "contributions" not in hits.fields:
            branches[collection] = hits
            continue
        contributions = ak.with_field(hits.contributions, ak.local_index(hits, axis=1), "hit_index")
        branches[collection] = ak.without_field(hits, "contributions")
        branches[f"{collection}_contributions"] = ak.flatten(contributions, axis=2)
    return branches


def _read_columns(branches: Mapping[str, Any], prefix: str) -> dict[str, ak.Array]:
    """Return the arrays of the `branches` whose names start with `prefix`, by the remainder of the name."""
    columns = {name.removeprefix(prefix): branches[name].array() for name in branches if name.startswith(prefix)}
    if "is_primary" in columns:
        columns["is_primary"] = columns["is_primary"] != 0
    return columns


def _read_contributions(branches: Mapping[str, Any], collection: str) -> ak.Array:
    """Return a list of contributions for each hit of each event. The file has one list per event."""
    contributions = ak.flatten(ak.zip(_read_columns(branches, f"{collection}.contributions.")))
    counts = branches[f"{collection}.contribution_count"].array()
    return ak.unflatten(ak.unflatten(contributions, ak.flatten(counts)), ak.num(counts))


def _list_hit_collections(branch_names: Collection[str]) -> list[str]:
    """Return the sorted names of the collections that have a branch for every field of a hit."""

    def has_hit_branches(name: str) -> bool:
        return all(f"{name}.{suffix}" in branch_names for suffix in _BRANCH_SUFFIXES.values())

    candidate_names = {branch_name.removesuffix(".cellID") for branch_name in branch_names}
    return sorted(filter(has_hit_branches, candidate_names))
