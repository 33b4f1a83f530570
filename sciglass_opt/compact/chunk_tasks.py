"""Build the cached tasks that simulate the chunks of a sample in one design of the user's detector.

A sample is a number of events from one source of primary particles. A chunk is a part of a sample, and is one Geant4
run and one cache entry.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import awkward as ak

from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation import Physics
from sciglass_opt.simulation.chunks import Chunk, create_chunk_tasks, split_sample
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.geometry import Readout
from sciglass_opt.simulation.steering_file import SteeringFile

from .events import simulate_events
from .geometry.documents import DdsimFiles
from .sources.decay_trees import PrimaryEvent

VERSION = 1
"""Part of every cache key. Increment it when a change to this package changes a chunk's events or an analysis."""
_BASIC_HIT_FIELDS = ("cell_id", "energy_gev", "x_mm", "y_mm", "z_mm")


@dataclass(frozen=True)
class ChunkInput:
    """A chunk, and a picklable function that returns the primary particles of each of its events."""

    chunk: Chunk[object]
    get_primaries: Callable[[], Sequence[PrimaryEvent]]


@dataclass(frozen=True)
class ChunkTaskBuilder:
    """Creates the chunks of one sample, and the tasks that simulate them.

    Attributes:
        launcher: The ddsim installation to run.
        physics: Geant4's physics settings.
        max_chunk_size: The maximum number of events in a chunk.
        readouts: The hit collections to read.
        extra_hit_fields: What to record of each hit besides its cell ID, energy and position.
        steering: The user's steering file, if any.
    """

    launcher: Launcher
    physics: Physics
    max_chunk_size: int
    readouts: Sequence[Readout]
    extra_hit_fields: frozenset[str] = frozenset()
    steering: SteeringFile | None = None

    def split_sample[S](self, source: S, event_count: int, seed: int, repeat_count: int) -> list[Chunk[S]]:
        """Return the chunks for `repeat_count` times `event_count` events of `source`, with the sample's `seed`."""
        return split_sample(
            source,
            event_count,
            seed,
            max_chunk_size=self.max_chunk_size,
            physics=self.physics,
            steering=self.steering,
            collections=tuple(sorted({readout.collection for readout in self.readouts})),
            fields=(*_BASIC_HIT_FIELDS, *sorted(self.extra_hit_fields)),
            repeat_count=repeat_count,
        )

    def create_tasks(self, chunk_inputs: Iterable[ChunkInput], geometry_task: Task) -> list[Task]:
        """Return a task for each of `chunk_inputs`, which simulates it in the compact files from `geometry_task`."""
        versions: dict[str, str | int] = {**self.launcher.versions(), "format": VERSION}
        tasks = []
        for chunk_input in chunk_inputs:
            simulate_chunk = partial(_simulate_chunk, self.launcher, chunk_input.get_primaries)
            tasks += create_chunk_tasks([chunk_input.chunk], simulate_chunk, geometry_task, versions, "events")
        return tasks


def _simulate_chunk(
    launcher: Launcher, get_primaries: Callable[[], Sequence[PrimaryEvent]], chunk: Chunk[object], files: DdsimFiles
) -> ak.Array:
    return simulate_events(launcher, get_primaries(), chunk, files)
