"""Divide a sample into chunks, and supply the primary particles of each from a gun or an event file.

A campaign measures designs for two purposes. The search compares many designs on the same events. Verification then
measures the best ones on independent events, because the best of many noisy results is biased. A gun gives independent
events for another seed. An event file cannot, so its events are divided between the two purposes. The
exception is a single bunch crossing in a `.pairs` file, which every event repeats with other random numbers in Geant4.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Literal, Self

import numpy as np

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.evaluation import FloatArray
from sciglass_opt.execution.tasks import Task, hash_json
from sciglass_opt.simulation.chunks import Chunk
from sciglass_opt.simulation.ddsim.launcher import Launcher

from .chunk_tasks import ChunkInput, ChunkTaskBuilder
from .sources.decay_trees import MAX_PARTICLE_COUNT, PrimaryEvent, hash_events
from .sources.event_files import read_events
from .sources.formats import PAIRS, find_ddsim_format
from .sources.gun import UniformGun
from .sources.samples import SampleSettings

type Purpose = Literal["search", "verification"]

MAX_FILE_REPEAT_COUNT = 8
"""For each purpose, at most this many times a sample's `events` are read from its file."""
_FILE_EVENTS_BY_PURPOSE: dict[Purpose, slice] = {"search": slice(0, None, 2), "verification": slice(1, None, 2)}
logger = logging.getLogger(__name__)


@stored_as("Recorded", "digest")
@dataclass(frozen=True)
class FileSource:
    """The source of a chunk whose primaries come from an event file. `digest` is the hash of those primaries."""

    digest: str


@dataclass(frozen=True)
class SampleTasks:
    """The simulation of one sample for one design.

    Attributes:
        chunk_inputs: Each chunk, with its primary particles.
        chunk_tasks: The task that simulates each chunk.
        weights: The weight of each simulated event, or None for a gun. Weights change no hit, so chunks omit them.
    """

    chunk_inputs: Sequence[ChunkInput] = ()
    chunk_tasks: Sequence[Task] = ()
    weights: FloatArray | None = None


@dataclass(frozen=True)
class Sample:
    """A sample whose event file, if it has one, has been read.

    Attributes:
        settings: The sample's table in the campaign file.
        file_events: The events of its file, for both purposes. A gun has none. A single one is repeated.
    """

    settings: SampleSettings
    file_events: Sequence[PrimaryEvent] = ()

    @classmethod
    def from_settings(cls, settings: SampleSettings, base_directory: Path, launcher: Launcher) -> Self:
        """Return the sample that `settings` declares for the ddsim of `launcher`. Paths start at `base_directory`.

        Raises:
            UserError: Its event file is invalid, or has too few events.
        """
        if not settings.file:
            return cls(settings)
        path = base_directory / Path(settings.file).expanduser()
        min_event_count = len(_FILE_EVENTS_BY_PURPOSE) * settings.events
        events = read_events(path, settings, MAX_FILE_REPEAT_COUNT * min_event_count, launcher)
        is_bunch_crossing = find_ddsim_format(path.name) == PAIRS and not settings.particles_per_event
        if is_bunch_crossing and len(events) == 1:
            _check_repeated_crossing(settings, events[0])
        elif len(events) < min_event_count:
            raise UserError(
                f"{settings.file} has {len(events)} complete events, but events = {settings.events} requires "
                f"{min_event_count}, since half are reserved for verification"
            )
        return cls(settings, events)

    def hash_file(self) -> str:
        """Return a digest of the primary particles and the weights of `file_events`."""
        return hash_json([hash_events(self.file_events), [event.weight for event in self.file_events]])

    def create_tasks(
        self, builder: ChunkTaskBuilder, geometry_task: Task, seed: int, repeat_count: int, purpose: Purpose
    ) -> SampleTasks:
        """Return the tasks that simulate this sample.

        Args:
            builder: The settings of the simulation.
            geometry_task: The task that returns the design's compact files.
            seed: The seed of a gun's primaries and of Geant4.
            repeat_count: How many times the sample's `events` are simulated, as far as its file has enough.
            purpose: Which half of a file's events is used.
        """
        if not self.file_events:
            gun_inputs = [
                ChunkInput(chunk, partial(_draw_primaries, chunk))
                for gun in self.settings.create_guns()
                for chunk in builder.split_sample(gun, self.settings.events, seed, repeat_count)
            ]
            return SampleTasks(gun_inputs, builder.create_tasks(gun_inputs, geometry_task))

        purpose_events = self.file_events[_FILE_EVENTS_BY_PURPOSE[purpose]]
        remaining_events = cycle(self.file_events) if len(self.file_events) == 1 else iter(purpose_events)
        chunk_inputs = []
        weights: list[float] = []
        for planned_chunk in builder.split_sample(FileSource(digest=""), self.settings.events, seed, repeat_count):
            events = list(islice(remaining_events, planned_chunk.event_count))
            if not events:
                break
            chunk = replace(planned_chunk, source=FileSource(hash_events(events)), event_count=len(events))
            chunk_inputs.append(ChunkInput(chunk, partial(list, events)))
            weights += [event.weight for event in events]
        return SampleTasks(chunk_inputs, builder.create_tasks(chunk_inputs, geometry_task), np.array(weights))


def _check_repeated_crossing(settings: SampleSettings, crossing: PrimaryEvent) -> None:
    """Warn that the sample with `settings` repeats `crossing`. Raise `UserError` if that gives too many particles."""
    particle_count = len(crossing.final_particles)
    if particle_count * settings.events > MAX_PARTICLE_COUNT:
        raise UserError(
            f"{settings.file} is one bunch crossing of {particle_count:,} particles, and events = {settings.events} "
            f"repeats it beyond the limit of {MAX_PARTICLE_COUNT:,} particles; lower events, or set particles_per_event"
        )
    logger.warning(
        "%s is one bunch crossing of %d particles, which every event repeats, so errors omit the variation between "
        "crossings. To include it, set file to a pattern that matches several, such as *.pairs",
        settings.file,
        particle_count,
    )


def _draw_primaries(chunk: Chunk[UniformGun]) -> list[PrimaryEvent]:
    _, rng = chunk.create_random_state()
    return [PrimaryEvent(particles) for particles in chunk.source.draw_primaries(chunk.event_count, rng)]
