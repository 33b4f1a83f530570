"""Read the event files that only DD4hep's own readers understand: GuineaPig, stdhep, LCIO, HepMC3 trees and EDM4hep.

The steering script `event_reader` runs the reader that ddsim would select, and converts the events to plain numbers.
Which readers exist depends on the libraries that the user's ddsim was built with.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.core.scratch import open_scratch_directory
from sciglass_opt.evaluation import FloatArray
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.io.root import open_root_file

from .decay_trees import MAX_PARTICLE_COUNT, GeneratorRecord, build_particles
from .formats import EDM4HEP, PAIRS, DdsimFormat
from .gun import PRIMARY_DTYPE
from .samples import SampleSettings

_COLUMN_COUNT = 1 + len(PRIMARY_DTYPE.names or ())
_EDM4HEP_WEIGHT_BRANCH = "EventHeader.weight"
# DD4hep's reader uses stale values for a malformed line, and ignores a last line that does not end. It skips NaN.
_PAIRS_LINE_PATTERN = re.compile(
    rb"(?:[ \t]*[-+]?(?:(?:\d++\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan)(?=\s)){7}.*\n", re.IGNORECASE
)
_MAX_PAIRS_LINE_LENGTH = 1000


def read_with_ddsim(
    launcher: Launcher, file_format: DdsimFormat, paths: Sequence[Path], sample: SampleSettings, max_event_count: int
) -> Iterator[GeneratorRecord]:
    """Yield the events of `paths`, in order.

    Args:
        launcher: The ddsim installation whose reader is used.
        file_format: The format of the files.
        paths: The files. Only GuineaPig's format may have several.
        sample: The settings of the sample, for `particles_per_event` and `collection`.
        max_event_count: The number of events after which reading stops.

    Raises:
        UserError: ddsim lacks the reader or fails, or a line of a GuineaPig file is malformed.
        ValueError: The reader reports an error in the next event, or the event has a value that is not finite.
    """
    if file_format == PAIRS:
        for path in paths[:max_event_count]:
            _check_pairs_file(path)
    settings = {"ParticlesPerEvent": sample.particles_per_event, "MCParticleCollectionName": sample.collection}
    job = {
        "reader": file_format.reader,
        "parameters": {name: str(value) for name, value in settings.items() if value},
        "paths": [str(path.absolute()) for path in paths],
        "max_event_count": max_event_count,
        "max_particle_count": MAX_PARTICLE_COUNT,
    }
    with open_scratch_directory(launcher.settings.scratch_dir) as scratch:
        output_path = scratch.path / "events.bin"
        try:
            result = launcher.run_query("event_reader", {**job, "output_path": str(output_path)})
        except InfrastructureError as error:
            raise UserError(f"ddsim's {file_format.reader} cannot read {paths[0]}: {error}") from None
        values = np.fromfile(output_path)
    if result.get("is_reader_missing"):
        raise UserError(
            f"{paths[0].name} is in the {file_format.name} format, but this ddsim was built without "
            f"{file_format.library}. Set evaluator.ddsim.command to a ddsim that has it, or convert the file to HepMC "
            "text"
        )
    weights = iter(read_edm4hep_weights(paths[0], max_event_count) if file_format == EDM4HEP else ())
    for record in _parse_events(values):
        yield replace(record, weight=next(weights, record.weight))
    if "error" in result:
        raise ValueError(f"ddsim's {file_format.reader} fails: {result['error']}")


def read_edm4hep_weights(path: Path, max_event_count: int) -> list[float]:
    """Return the header weights of the first `max_event_count` events of the EDM4hep file `path`, or [] if unset."""
    if path.suffix.lower() != ".root":
        return []
    with open_root_file(path) as file:
        if not any(key.endswith(_EDM4HEP_WEIGHT_BRANCH) for key in file["events"].keys()):  # noqa: SIM118 - not a dict
            return []
        header_weights = file["events"][_EDM4HEP_WEIGHT_BRANCH].array(entry_stop=max_event_count).tolist()
    weights = [event_weights[0] if event_weights else 0.0 for event_weights in header_weights]
    return weights if any(weights) else []


def _check_pairs_file(path: Path) -> None:
    """Raise `UserError` if DD4hep would misread a line of the GuineaPig file `path`."""
    with path.open("rb") as stream:
        lines = iter(lambda: stream.readline(_MAX_PAIRS_LINE_LENGTH), b"")
        for line_number, line in enumerate(lines, start=1):
            if not _PAIRS_LINE_PATTERN.fullmatch(line):
                raise UserError(
                    f"{path}: line {line_number} should be 7 numbers (energy, velocity and position) and end with a "
                    f"newline, not {line.decode('latin-1')[:80]!r}"
                )


def _parse_events(values: FloatArray) -> Iterator[GeneratorRecord]:
    """Yield the events of `values`, each of which is laid out by `flatten_event` in event_reader.h."""
    while len(values):
        (weight, particle_count, link_count), values = np.split(values, [3])
        table, values = np.split(values, [int(particle_count) * _COLUMN_COUNT])
        links, values = np.split(values, [int(link_count) * 2])
        table = table.reshape(-1, _COLUMN_COUNT)
        daughters: list[list[int]] = [[] for _ in table]
        for parent_index, daughter_index in links.astype(int).reshape(-1, 2).tolist():
            daughters[parent_index].append(daughter_index)
        yield GeneratorRecord(build_particles(table[:, 1:]), table[:, 0].astype(int).tolist(), daughters, float(weight))
