"""Read primary events from an event generator's file.

HepMC2, HepMC3 and HEPEvt text is parsed here, and `ddsim_readers` reads the other formats.

A malformed file is an error that names the event. It is never read partly without a warning, because missing events
or particles would bias every metric.
"""

import gzip
import logging
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.simulation.ddsim.launcher import Launcher

from .ddsim_readers import read_with_ddsim
from .decay_trees import MAX_PARTICLE_COUNT, GeneratorRecord, PrimaryEvent, build_event, build_particles
from .formats import PAIRS, find_ddsim_format
from .samples import SampleSettings

# The short HEPEvt format has 8 columns and the long one 15. Both start with the status and the PDG code.
_SHORT_COLUMN_COUNT, _LONG_COLUMN_COUNT = 8, 15
_PRIMARY_COLUMNS = {_SHORT_COLUMN_COUNT: [1, 4, 5, 6, 7], _LONG_COLUMN_COUNT: [1, 6, 7, 8, 10, 11, 12, 13, 14]}
_DAUGHTER_COLUMNS = {_SHORT_COLUMN_COUNT: [2, 3], _LONG_COLUMN_COUNT: [4, 5]}
_MAX_HEPEVT_LINE_LENGTH = 1000
# HepMC3's parser ignores the end of a malformed number, and replaces an unknown unit by GEV or CM. These lines are
# therefore validated first. Each entry is a line's prefix, its pattern, and its description for an error message.
_HEPMC_LINE_FORMATS = {
    b"U ": (re.compile(rb"U (GEV|MEV) (MM|CM)\s*"), "U, then GEV or MEV, then MM or CM"),
    b"P ": (re.compile(rb"P( +[-+.\deE]+){9,}\s*"), "P and at least 9 numbers"),
}
logger = logging.getLogger(__name__)


def read_events(path: Path, sample: SampleSettings, max_event_count: int, launcher: Launcher) -> list[PrimaryEvent]:
    """Return the first events of a file, and log the number of particles in them that Geant4 will not track.

    Args:
        path: The file. Its suffix, in any letter case, determines the format, and an unknown one means HepMC text. The
            name of a `.pairs` file may be a glob pattern.
        sample: The settings of the sample that uses the file, for the meaning of its status codes.
        max_event_count: The number of events after which reading stops.
        launcher: The ddsim installation whose readers are used for the formats other than HepMC and HEPEvt text.

    Raises:
        UserError: The file is missing or corrupt, ddsim lacks its reader, or an event cannot be simulated.
    """
    records = _read_records(path, sample, max_event_count, launcher)
    events: list[PrimaryEvent] = []
    untracked_counts: Counter[str] = Counter()
    particle_count = 0
    try:
        for record in islice(records, max_event_count):
            particle_count += len(record.particles)
            if particle_count > MAX_PARTICLE_COUNT:
                raise ValueError(f"the limit is {MAX_PARTICLE_COUNT:,} particles; lower the sample's events")
            events.append(build_event(record, sample, untracked_counts))
        if not events:
            raise ValueError(
                "the file has no event. It is read as HepMC text unless its name ends in .hepevt, .hepevt.gz, .pairs, "
                ".stdhep, .slcio, .hepmc3.tree.root, or .root or .sio for EDM4hep"
            )
    except (OSError, ValueError, EOFError, RuntimeError, zlib.error) as error:
        raise UserError(f"cannot read event {len(events) + 1} of {path}: {error}") from None
    if not any(len(event.final_particles) for event in events):
        raise UserError(f"{path} has no final particle; set the sample's stable_statuses if their status is not 1")
    for description, count in untracked_counts.items():
        if count:
            logger.warning("%s: as in ddsim, these are not tracked: %s (%d)", path.name, description, count)
    return events


def _read_records(
    path: Path, sample: SampleSettings, max_event_count: int, launcher: Launcher
) -> Iterator[GeneratorRecord]:
    """Return an iterator over the events of `path`, from the reader for its suffix. See `read_events`."""
    file_format = find_ddsim_format(path.name)
    paths = [path]
    if file_format == PAIRS and not path.exists():
        paths = sorted(path.parent.glob(path.name))
    if not (paths and all(map(Path.is_file, paths))):
        raise UserError(f"there is no file {path}")
    if file_format:
        return read_with_ddsim(launcher, file_format, paths, sample, max_event_count)
    is_hepevt = path.name.lower().removesuffix(".gz").endswith(".hepevt")
    return _read_hepevt(path) if is_hepevt else _read_hepmc(path, max_event_count)


def _read_hepevt(path: Path) -> Iterator[GeneratorRecord]:
    """Yield the events of a HEPEvt file. Each is a line with its particle count, and then a line for each particle."""
    token_rows = _tokenize_hepevt(path)
    for header in token_rows:
        if len(header) != 1 or not header[0].isdigit():
            raise ValueError(f"an event should start with its number of particles, not {' '.join(header)[:40]!r}")
        particle_count = int(header[0])
        particle_rows = list(islice(token_rows, min(particle_count, MAX_PARTICLE_COUNT)))
        yield _parse_hepevt_event(particle_rows, particle_count)


def _tokenize_hepevt(path: Path) -> Iterator[list[str]]:
    """Yield the tokens of each line that is not blank."""
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    with open_file(path, "rt", encoding="utf-8-sig") as stream:
        while line := stream.readline(_MAX_HEPEVT_LINE_LENGTH):
            # Fortran writes an exponent with a D.
            tokens = line.upper().replace("D", "E").split()
            if tokens:
                yield tokens


def _parse_hepevt_event(rows: Sequence[Sequence[str]], particle_count: int) -> GeneratorRecord:
    column_count = len(rows[0]) if rows else _SHORT_COLUMN_COUNT
    has_valid_columns = column_count in _PRIMARY_COLUMNS and all(len(row) == column_count for row in rows)
    if len(rows) < particle_count or not has_valid_columns:
        raise ValueError(f"the event should have {particle_count} lines, all of 8 or all of 15 numbers")
    table = np.array(rows, dtype=float).reshape(-1, column_count)

    integer_columns = table[:, [0, 1, *_DAUGHTER_COLUMNS[column_count]]]
    if not (np.isfinite(integer_columns).all() and (integer_columns == integer_columns.round()).all()):
        raise ValueError("a status, a PDG code or a daughter index is not an integer")
    statuses, _, first_lines, last_lines = integer_columns.astype(np.int64).T.tolist()
    daughters = [
        _list_daughters(first_line, last_line, particle_count)
        for first_line, last_line in zip(first_lines, last_lines, strict=True)
    ]
    return GeneratorRecord(build_particles(table[:, _PRIMARY_COLUMNS[column_count]]), statuses, daughters)


def _list_daughters(first_line: int, last_line: int, line_count: int) -> list[int]:
    """Return the indices that HEPEvt's two daughter columns denote: a range, or else up to two single lines."""
    if 1 <= first_line <= last_line <= line_count:
        return list(range(first_line - 1, last_line))
    return [line - 1 for line in (first_line, last_line) if 1 <= line <= line_count]


def _read_hepmc(path: Path, max_event_count: int) -> Iterator[GeneratorRecord]:
    """Yield the events of a HepMC file.

    pyhepmc's own iterator stops without an error at an empty or corrupt event. The events are therefore counted first,
    and then read one by one through pyhepmc's private reader.
    """
    import pyhepmc

    with pyhepmc.open(path) as file, prefix_errors(str(path)):
        file._file.seek(0)
        event_count, is_truncated = _count_hepmc_events(file._file, max_event_count + 1)
    with pyhepmc.open(path) as file:
        has_weight_values = set()
        for index in range(event_count):
            event = pyhepmc.GenEvent()
            is_last = index == event_count - 1
            is_complete = file._reader.read_event(event) and not (is_last and is_truncated)
            if is_complete:
                has_weight_values.add(bool(event.weights))
                if len(has_weight_values) > 1:
                    raise ValueError("only some events have a readable weight; give each event a W line with a number")
                yield _convert_hepmc_event(event)
            elif is_last and index > 0:
                logger.warning("%s: event %d, the last, is incomplete and is not used", path.name, event_count)
            else:
                raise ValueError("HepMC3 cannot parse it; fix or remove that event")


def _count_hepmc_events(lines: Iterable[bytes], max_event_count: int) -> tuple[int, bool]:
    """Return the number of events in `lines`, up to `max_event_count`, and whether the file ends inside a line.

    Raises:
        UserError: HepMC3 would misread a line.
    """
    event_count = 0
    for line_number, line in enumerate(lines, start=1):
        event_count += line.startswith(b"E ")
        if event_count == max_event_count:
            break
        pattern, description = _HEPMC_LINE_FORMATS.get(line[:2], (None, ""))
        if pattern and not pattern.fullmatch(line):
            if not line.endswith(b"\n"):
                return event_count, True
            raise UserError(f"line {line_number} should be {description}, not {line.decode('latin-1').strip()[:80]!r}")
    return event_count, False


def _convert_hepmc_event(event: Any) -> GeneratorRecord:
    """Convert a `pyhepmc.GenEvent` to GeV and mm. Its own `set_units` would skip the event's position."""
    import pyhepmc

    rows, statuses, daughters = [], [], []
    for particle in event.particles:
        px, py, pz, _ = particle.momentum
        position = particle.production_vertex.position if particle.production_vertex else event.event_pos()
        rows.append([particle.pid, px, py, pz, particle.generated_mass, *position])
        statuses.append(particle.status)
        daughters.append([daughter.id - 1 for daughter in particle.children])

    gev_per_unit = 1.0 if event.momentum_unit == pyhepmc.Units.GEV else 0.001
    mm_per_unit = 1.0 if event.length_unit == pyhepmc.Units.MM else 10.0
    column_scales = [1, *[gev_per_unit] * 4, *[mm_per_unit] * 4]
    table = np.array(rows).reshape(-1, len(column_scales)) * column_scales
    weight = event.weights[0] if event.weights else 1.0
    if not np.isfinite(weight):
        raise ValueError(f"the event weight is {weight}")
    return GeneratorRecord(build_particles(table), statuses, daughters, weight)
