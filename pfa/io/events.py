"""One interface to both kinds of event file: the output of `pfa simulate`, and EDM4hep with a detector description."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pfa.energy.calibration import Calibration
from pfa.event import Event, Truth
from pfa.layout import Layout
from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation.io.root import open_root_file
from sciglass_opt.simulation.io.trees import list_tree_names

from . import edm4hep, sample
from .description import Description, find_description, list_shipped_detectors, load_description


@dataclass(frozen=True)
class EventFile:
    """A file of events. It keeps no file open, so it can be sent to a worker that can access the same path.

    Attributes:
        path: The file's absolute path.
        event_count: The number of events.
        layout: The detector's geometry. For an EDM4hep file it is the `Description`.
        calibration: The detector's calibration.
        has_truth: Whether the file has the simulation's truth.
        metadata: How a file from `pfa simulate` was generated: its `source`, `seed`, `detector` and `versions`.
        description_path: The TOML file that the description was read from, if any.
        unread_collections: The collections of digitised hits or of tracks that the description omits.
        batch_size: The number of events that one task reads.
    """

    path: Path
    event_count: int
    layout: Layout
    calibration: Calibration
    has_truth: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)
    description_path: Path | None = None
    unread_collections: tuple[str, ...] = ()
    batch_size: int = 100

    def split_into_batches(self) -> list[range]:
        """Return the indices of all events, as consecutive ranges of at most `batch_size`."""
        entries = range(self.event_count)
        return [entries[start : start + self.batch_size] for start in entries[:: self.batch_size]]

    def events(self, entries: range) -> list[Event]:
        """Return the events with the indices `entries`, up to the file's end. Raise `UserError` for invalid data."""
        _check_consecutive(entries)
        with open_root_file(self.path) as file:
            if isinstance(self.layout, Description):
                return edm4hep.read_events(file, self.path, self.layout, entries)
            return sample.read_events(file, entries)

    def read_truths(self, entries: range) -> list[Truth]:
        """Return the truth of the events with the indices `entries`, up to the file's end. It requires `has_truth`."""
        _check_consecutive(entries)
        with open_root_file(self.path) as file:
            return sample.read_truths(file, entries)


def open_events(path: EventFile | Path | str, detector: Description | Path | str | None = None) -> EventFile:
    """Open a file from `pfa simulate`, or an EDM4hep file.

    Args:
        path: The file. An `EventFile` is returned unchanged, unless `detector` replaces its description.
        detector: For an EDM4hep file, its description: an object, a TOML file, or a shipped name such as `cld`.

    Raises:
        UserError: The file is unreadable, or does not match `detector`.
    """
    if isinstance(path, EventFile):
        return path if detector is None else open_events(path.path, detector)
    path = Path(path).absolute()
    with open_root_file(path) as file:
        _check_event_tree(file, path)
        if sample.METADATA_KEY not in file:
            return _describe_edm4hep_file(file, path, detector)
        if detector is not None:
            raise UserError(f"{path} comes from `pfa simulate` and describes its own detector; omit --detector")
        return _describe_simulated_file(file, path)


def _describe_simulated_file(file: Any, path: Path) -> EventFile:
    metadata = sample.read_metadata(file, path)
    return EventFile(
        path,
        file["events"].num_entries,
        Layout.parse_table(metadata["layout"], str(path)),
        Calibration.parse_table(metadata["calibration"], str(path)),
        has_truth="truth" in file,
        metadata=metadata,
    )


def _describe_edm4hep_file(file: Any, path: Path, detector: Description | Path | str | None) -> EventFile:
    catalog = edm4hep.CollectionCatalog(file)
    if detector is None:
        raise UserError(
            f"{path} needs a description of its detector: specify --detector with a TOML file, or with "
            f"{' or '.join(list_shipped_detectors())}. It has {catalog}"
        )
    description = load_description(detector)
    selection = catalog.select_collections(description, path)
    return EventFile(
        path,
        file["events"].num_entries,
        description,
        description.calibration,
        description_path=None if isinstance(detector, Description) else find_description(detector),
        unread_collections=tuple(catalog.list_unread_collections(selection)),
    )


def _check_event_tree(file: Any, path: Path) -> None:
    if "events" not in list_tree_names(file):
        contents = ", ".join(f"{name} ({class_name})" for name, class_name in file.classnames(cycle=False).items())
        raise UserError(f"{path} has no TTree or RNTuple named events; it has {contents or 'nothing'}")


def _check_consecutive(entries: range) -> None:
    if entries.step != 1:
        raise UserError(f"entries must be a range with step 1 (got {entries})")
