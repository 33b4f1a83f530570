"""Split a sample of events into chunks, and simulate each chunk in a cached task.

A sample is a number of events from one source of primary particles, for one seed. A chunk is a part of a sample, and is
one Geant4 run and one cache entry. Its random numbers depend only on the source, the seed and its index, so all designs
of a detector see the same primaries, and a larger sample reuses the complete chunks of a smaller one.

Every detector calls `split_sample` and then `create_chunk_tasks`, with a function that calls `run_chunk`.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.scratch import ScratchDirectory
from sciglass_opt.core.stored_names import serialize_dataclass, stored_as
from sciglass_opt.execution.tasks import Task, hash_json

from .ddsim.launcher import Launcher
from .ddsim.server_pool import OUTPUT_FILE_NAME, run_server_job
from .geometry import Compact, get_compact_files
from .physics import Physics, Shortcuts
from .steering_file import SteeringFile

if TYPE_CHECKING:
    import awkward as ak

VERSION = 1
"""Part of every chunk's cache key. Increment it when a change to this package changes the hits of a chunk."""
Hits = dict[str, "ak.Array"]
"""For each hit collection, by name, an array with one list of hits per event."""


@stored_as(
    "Chunk",
    "source",
    "seed",
    "index",
    "physics",
    "collections",
    "fields",
    "shortcuts",
    "steering",
    event_count="events",
)
@dataclass(frozen=True)
class Chunk[S]:
    """Everything that determines the result of one Geant4 run, except the geometry and the software versions.

    Attributes:
        source: A dataclass that describes the primary particles.
        event_count: The number of events in the chunk.
        seed: The seed of the sample.
        index: The position of the chunk in its sample, from 0.
        physics: Geant4's physics settings.
        collections: The names of the hit collections that `read_chunk_hits` returns.
        fields: The fields of each hit that `read_chunk_hits` returns, named as in `io.hits.read_hits`.
        shortcuts: Settings that override `physics`, if any.
        steering: The user's steering file, if any. It replaces `physics` and `shortcuts`.
    """

    source: S
    event_count: int
    seed: int
    index: int
    physics: Physics
    collections: tuple[str, ...]
    fields: tuple[str, ...]
    shortcuts: Shortcuts | None = None
    steering: SteeringFile | None = None

    def get_cache_key_fields(self) -> dict[str, Any]:
        """Return the chunk's fields under their stored names, and `VERSION`, as values that JSON can represent."""
        _, key_fields = serialize_dataclass(self)
        key_fields["source"] = serialize_dataclass(self.source)
        key_fields["physics"] = self.physics.model_dump()
        key_fields["version"] = VERSION
        if self.shortcuts:
            _, key_fields["shortcuts"] = serialize_dataclass(self.shortcuts)
        else:
            del key_fields["shortcuts"]
        if self.steering:
            key_fields["steering"] = self.steering.digest
        else:
            del key_fields["steering"]
        return key_fields

    def create_random_state(self) -> tuple[int, np.random.Generator]:
        """Return Geant4's seed and a new generator for the primaries. Each call returns the same state."""
        source_json = json.dumps(serialize_dataclass(self.source), sort_keys=True)
        source_hash = zlib.crc32(source_json.encode())
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(source_hash, self.index)))
        geant4_seed = int(rng.integers(1, 2**31))
        return geant4_seed, rng


def split_sample[S](
    source: S,
    event_count: int,
    seed: int,
    *,
    max_chunk_size: int,
    physics: Physics,
    shortcuts: Shortcuts | None = None,
    steering: SteeringFile | None = None,
    collections: tuple[str, ...] = (),
    fields: tuple[str, ...] = (),
    repeat_count: int = 1,
) -> list[Chunk[S]]:
    """Return the chunks of a sample, in order of their index.

    Args:
        source: A dataclass that describes the primary particles.
        event_count: The number of events in the sample.
        seed: The seed of the sample.
        max_chunk_size: The maximum number of events in a chunk.
        physics: Geant4's physics settings.
        shortcuts: Settings that override `physics`, if any.
        steering: The user's steering file, if any.
        collections: The hit collections to read, if the chunks are read with `read_chunk_hits`.
        fields: The fields to read of each hit in those collections.
        repeat_count: How many times `event_count` events are simulated. Each repeat appends independent chunks.
    """
    chunk_sizes = [min(max_chunk_size, event_count - start) for start in range(0, event_count, max_chunk_size)]
    return [
        Chunk(source, chunk_size, seed, index, physics, collections, fields, shortcuts, steering)
        for index, chunk_size in enumerate(chunk_sizes * repeat_count)
    ]


def create_chunk_tasks[S](
    chunks: Iterable[Chunk[S]],
    simulate_chunk: Callable[[Chunk[S], Any], Any],
    geometry_task: Task,
    versions: Mapping[str, str | int],
    task_name: str = "ddsim",
) -> list[Task]:
    """Return one cached task for each chunk.

    Args:
        chunks: The chunks to simulate, usually from `split_sample`.
        simulate_chunk: A picklable function of a chunk and the result of `geometry_task`. Its result is cached.
        geometry_task: The task that returns the detector's compact XML.
        versions: The versions of the simulator and of `simulate_chunk`, by name. They are part of each cache key.
        task_name: The name of the tasks, which is also part of each cache key.
    """
    return [
        Task(
            task_name,
            partial(simulate_chunk, chunk),
            needs=(geometry_task,),
            identity={**chunk.get_cache_key_fields(), **versions},
            events=chunk.event_count,
        )
        for chunk in chunks
    ]


def run_chunk(
    launcher: Launcher,
    chunk: Chunk[Any],
    compact: Compact,
    hepevt: str,
    slice_ns: float | None = None,
    record_deposits: bool = False,
    has_vertices: bool = False,
) -> AbstractContextManager[ScratchDirectory]:
    """Return a context manager that simulates a chunk in ddsim and yields the directory that contains `hits.root`.

    Args:
        launcher: The ddsim installation to run.
        chunk: The chunk, which supplies Geant4's seed, the physics, the steering file and the event count.
        compact: The detector's compact XML.
        hepevt: The chunk's primary particles as HEPEvt text.
        slice_ns: If not None, the file contains Geant4's steps instead of hits; see `steps.simulate_steps`.
        record_deposits: Whether the file also contains the total energy deposited in each subdetector.
        has_vertices: Whether `hepevt` is in the long format, which includes vertices, rather than the short one.

    Raises:
        UserError: On entry, if DD4hep reports an error in the detector description.
        InfrastructureError: On entry, if ddsim fails or exceeds its timeout.
    """
    compact_files = get_compact_files(compact)
    physics = chunk.shortcuts or Shortcuts(chunk.physics.list, chunk.physics.range_cut_mm, tracking={}, commands=())
    # The server rebuilds the geometry and the physics tables only if these settings differ from the previous job's.
    detector_settings: dict[str, Any] = {
        "compact_hash": hash_json(compact_files),
        "physics_list": physics.list,
        "range_cut_mm": physics.range_cut_mm,
        "tracking": physics.tracking,
        "commands": physics.commands,
        "fields": chunk.fields,
        "slice_ns": slice_ns,
        "record_deposits": record_deposits,
        "has_vertices": has_vertices,
    }
    input_files: dict[str, str | bytes] = {**compact_files, "primaries.HEPEvt": hepevt}
    if chunk.steering:
        detector_settings["steering"] = chunk.steering.create_job_entry()
        input_files |= chunk.steering.get_input_files()
    geant4_seed, _ = chunk.create_random_state()
    job = {"event_count": chunk.event_count, "seed": geant4_seed, "detector": detector_settings}
    return run_server_job(launcher, input_files, job)


def read_chunk_hits(scratch: ScratchDirectory, chunk: Chunk[Any]) -> Hits:
    """Return the hits of `chunk` from the directory `scratch` that `run_chunk` yields.

    Raises:
        InfrastructureError: The output file is unreadable, or lacks a collection or an event.
    """
    from .io.hits import read_hits

    try:
        hits = {name: read_hits(scratch.path / OUTPUT_FILE_NAME, name, chunk.fields) for name in chunk.collections}
    except UserError as error:
        raise scratch.create_error(f"ddsim wrote no readable hits: {error}") from None
    for events in hits.values():
        check_event_count(scratch, chunk, len(events))
    return hits


def check_event_count(scratch: ScratchDirectory, chunk: Chunk[Any], written_count: int) -> None:
    """Raise `InfrastructureError`, with the log in `scratch`, unless `written_count` is the size of `chunk`."""
    if written_count != chunk.event_count:
        raise scratch.create_error(f"ddsim wrote {written_count} of {chunk.event_count} events")
