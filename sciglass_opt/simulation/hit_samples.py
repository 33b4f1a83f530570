"""Simulate a detector's hits: the interface to Geant4 for evaluators that are written in Python.

A sample of events is split into chunks. Each chunk is one Geant4 run, one task and one cache entry.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sciglass_opt.execution.tasks import Task

from .chunks import Chunk, Hits, create_chunk_tasks, read_chunk_hits, run_chunk, split_sample
from .ddsim.launcher import Launcher
from .physics import Physics, Shortcuts
from .sources.protocol import Source

HitReducer = Callable[[Chunk[Source], Hits], Any]
"""A picklable function that reduces the hits of a chunk to a smaller result."""


@dataclass(frozen=True)
class Simulation:
    """A detector in Geant4, with the settings that all its samples have in common.

    Attributes:
        launcher: The ddsim installation to run, from `Ddsim().launcher()`.
        compact: The task that returns the detector's compact XML as text.
        collections: The names of the hit collections to read.
        fields: The fields to read of each hit: any of `cell_id`, `energy_gev`, `x_mm`, `y_mm` and `z_mm`.
        physics: Geant4's physics settings.
        chunk_events: The maximum number of events in a chunk.
        shortcuts: Faster settings that override `physics`, if any.
    """

    launcher: Launcher
    compact: Task
    collections: tuple[str, ...]
    fields: tuple[str, ...]
    physics: Physics
    chunk_events: int
    shortcuts: Shortcuts | None = None

    def sample(self, source: Source, events: int, seed: int) -> list[Task]:
        """Return the cached tasks that simulate a sample. A larger sample reuses a smaller one's complete chunks.

        Args:
            source: The source of primary particles, such as a `Gun`.
            events: The number of events.
            seed: The seed of the primaries and of Geant4.

        Returns:
            One task per chunk. Its result maps each collection's name to an array with one list of hits per event.
        """
        return self.create_hit_tasks(self.split_sample(source, events, seed))

    def split_sample(self, source: Source, event_count: int, seed: int, repeat_count: int = 1) -> list[Chunk[Source]]:
        """Return the chunks of `repeat_count` times `event_count` events from `source`, for `seed`."""
        return split_sample(
            source,
            event_count,
            seed,
            max_chunk_size=self.chunk_events,
            physics=self.physics,
            shortcuts=self.shortcuts,
            collections=self.collections,
            fields=self.fields,
            repeat_count=repeat_count,
        )

    def create_hit_tasks(self, chunks: Sequence[Chunk[Source]]) -> list[Task]:
        """Return a cached task for each of `chunks`, whose result is the chunk's hits."""
        return create_chunk_tasks(chunks, partial(simulate_hits, self.launcher), self.compact, self.launcher.versions())

    def create_summary_tasks(
        self, chunks: Sequence[Chunk[Source]], task_name: str, reduce_hits: HitReducer, format_version: int
    ) -> list[Task]:
        """Return a task for each chunk that caches a summary of its hits instead of the hits.

        Args:
            chunks: The chunks to simulate.
            task_name: The name of the tasks, which is part of each cache key.
            reduce_hits: The function that computes the summary from a chunk and its hits.
            format_version: The version of `reduce_hits`, which is part of each cache key.
        """
        simulate_chunk = partial(_simulate_and_reduce, self.launcher, reduce_hits)
        versions: dict[str, str | int] = {**self.launcher.versions(), "format": format_version}
        return create_chunk_tasks(chunks, simulate_chunk, self.compact, versions, task_name)


def simulate_hits(launcher: Launcher, chunk: Chunk[Source], compact_xml: str) -> Hits:
    """Simulate `chunk` in the detector `compact_xml` with the ddsim of `launcher`, and return its hits.

    Raises:
        UserError: DD4hep reports an error in the detector description.
        InfrastructureError: ddsim fails, exceeds its timeout, or writes an incomplete file.
    """
    _, rng = chunk.create_random_state()
    hepevt = chunk.source.generate_hepevt(chunk.event_count, rng)
    with run_chunk(launcher, chunk, compact_xml, hepevt) as scratch:
        return read_chunk_hits(scratch, chunk)


def _simulate_and_reduce(launcher: Launcher, reduce_hits: HitReducer, chunk: Chunk[Source], compact_xml: str) -> Any:
    return reduce_hits(chunk, simulate_hits(launcher, chunk, compact_xml))
