"""The files that pass between stages. A task's value is a file's content, so workers need no common disk."""

from pathlib import Path

import awkward as ak
import uproot

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import read_bytes
from sciglass_opt.simulation.io.hits import build_hit_branches
from sciglass_opt.simulation.io.root import extend_tree, open_root_file
from sciglass_opt.simulation.io.trees import list_tree_names

MAX_FILE_SIZE_MB = 500
EVENT_TREE_NAMES = ("events", "EVENT")
"""The names that podio and DD4hep's native format give the tree with one entry for each event."""


def write_hits_file(events: ak.Array, path: Path) -> None:
    """Write `events` to the ROOT file `path`, as a TTree named `events` with a branch for each field."""
    branches = {name: events[name] for name in events.fields if name not in ("hits", "deposit_gev")}
    branches |= build_hit_branches(events.hits)
    branches |= {f"deposit_gev_{detector}": events.deposit_gev[detector] for detector in events.deposit_gev.fields}
    with path.open("w+b") as stream, uproot.recreate(stream, compression=None) as file:
        extend_tree(file, "events", branches)


def count_file_events(path: Path) -> int | None:
    """Return the number of events in `path`, or None unless it is a ROOT file with one of `EVENT_TREE_NAMES`.

    Raises:
        UserError: The name ends in `.root`, but the file is truncated or has another format.
    """
    if path.suffix != ".root":
        return None
    with open_root_file(path) as file:
        tree_names = list_tree_names(file)
        return next((file[name].num_entries for name in EVENT_TREE_NAMES if name in tree_names), None)


def read_stage_file(path: Path, producer_label: str) -> bytes:
    """Return the content of `path`. If it exceeds the size limit, raise a `UserError` that names `producer_label`."""
    size_mb = path.stat().st_size / 10**6
    if size_mb > MAX_FILE_SIZE_MB:
        raise UserError(
            f"{producer_label} wrote {size_mb:.0f} MB for one chunk, and the limit is {MAX_FILE_SIZE_MB} MB; "
            "lower evaluator.chunk_events, or write fewer collections"
        )
    return read_bytes(path, MAX_FILE_SIZE_MB)
