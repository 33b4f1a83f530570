"""Build the tasks that pass each chunk of a sample through the reconstruction stages, one task for each stage.

The first stage reads one of three inputs, and every stage may read the design's compact files:

    hits:       the chunk's events -> first stage -> second stage ...
    ddsim:      a plain ddsim run  -> first stage -> second stage ...
    primaries:                        first stage -> second stage ...

The cache key of a stage contains that of its input, so an edit to a stage repeats it and the later ones only.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak

from sciglass_opt.compact.chunk_tasks import ChunkInput
from sciglass_opt.compact.events import concatenate_chunks
from sciglass_opt.compact.geometry.documents import DdsimFiles
from sciglass_opt.compact.sample_tasks import SampleTasks
from sciglass_opt.compact.sources.samples import SampleSettings
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Design
from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation.chunks import Chunk, check_event_count, create_chunk_tasks
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.geometry import Readout
from sciglass_opt.simulation.plain_ddsim import run_plain_ddsim

from .files import count_file_events, read_stage_file, write_hits_file
from .settings import HITS_INPUT, StageSettings
from .stage import Stage

_VERSION = 1
"""Part of the cache keys. Increment it when a change to this package changes the file that a stage reads."""
_DEFAULT_DDSIM_SUFFIX = ".edm4hep.root"


def check_chain(stages: Mapping[str, StageSettings], samples: Mapping[str, SampleSettings]) -> None:
    """Raise `UserError` if `stages` are misnamed or out of order, or the first cannot read one of `samples`."""
    if HITS_INPUT in stages:
        raise UserError(f"stages.{HITS_INPUT}: that name stands for the simulated hits; rename the stage")
    for name, settings in list(stages.items())[1:]:
        for key in ("input", "hit_fields"):
            if getattr(settings, key):
                raise UserError(
                    f"stages.{name}: {key} is only for the first stage, which is {next(iter(stages))}; remove the key, "
                    "or reorder the tables"
                )
    reads_hepevt = any(settings.input in ("ddsim", "primaries") for settings in stages.values())
    for name, sample in samples.items():
        if reads_hepevt and sample.particle == "chargedgeantino":
            raise UserError(
                f"samples.{name}: a plain ddsim cannot read a chargedgeantino from a file; use another particle, or "
                f'a first stage with input = "{HITS_INPUT}"'
            )


@dataclass(frozen=True)
class StageChain:
    """The reconstruction stages of a campaign.

    Attributes:
        stages: The stages in their order. There may be none.
        readouts: The hit collections in the first stage's file of hits.
    """

    stages: Sequence[Stage]
    readouts: Sequence[Readout]

    @property
    def hit_fields(self) -> frozenset[str]:
        """What the first stage reads of a hit besides its cell ID, energy and position."""
        settings = self.stages[0].settings
        return frozenset({"time_ns", *settings.hit_fields} if settings.input in (None, HITS_INPUT) else ())

    def create_tasks(self, design: Design, geometry_task: Task, sample: SampleTasks) -> dict[str, SampleTasks]:
        """Return a copy of `sample` for each stage, by name, whose `chunk_tasks` return the content of its output.

        Args:
            design: The parameter values.
            geometry_task: The task that returns the design's compact files.
            sample: The chunks, and the tasks that return their hits. Those run only if the first stage reads hits.
        """
        if not self.stages:
            return {}
        chains = [
            self._create_chunk_chain(design, geometry_task, chunk_input, hits_task)
            for chunk_input, hits_task in zip(sample.chunk_inputs, sample.chunk_tasks, strict=True)
        ]
        return {
            stage.name: replace(sample, chunk_tasks=[chain[index] for chain in chains])
            for index, stage in enumerate(self.stages)
        }

    def _create_chunk_chain(
        self, design: Design, geometry_task: Task, chunk_input: ChunkInput, hits_task: Task
    ) -> list[Task]:
        """Return the task of each stage for one chunk."""
        first_stage = self.stages[0]
        # The hits that other metrics request must not change the key of a chain that does not read them.
        chunk = replace(chunk_input.chunk, collections=(), fields=())
        write_input: Callable[..., Path]
        input_task: Task | None
        match first_stage.settings.input:
            case "primaries":
                input_task, write_input = None, partial(_write_primaries, chunk_input)
            case "ddsim":
                suffix = first_stage.settings.input_suffix or _DEFAULT_DDSIM_SUFFIX
                launcher = first_stage.launcher
                simulate_chunk = partial(_simulate_to_file, launcher, chunk_input, suffix)
                versions: dict[str, str | int] = {**launcher.versions(), "format": _VERSION, "suffix": suffix}
                [input_task] = create_chunk_tasks([chunk], simulate_chunk, geometry_task, versions, "ddsim_output")
                write_input = partial(_write_content, suffix)
            case _:
                input_task, write_input = hits_task, partial(_write_hits, self.readouts)

        tasks = []
        for stage in self.stages:
            values = {name: design[name] for name in stage.parameter_names}
            input_task = Task(
                f"stage_{stage.name}",
                partial(_run_stage, stage, values, chunk, write_input),
                needs=(geometry_task, input_task) if input_task else (geometry_task,),
                identity={"stage": stage.digest, "values": values, "format": _VERSION, **chunk.get_cache_key_fields()},
                events=0 if input_task else chunk.event_count,
                runs_user_code=True,
                is_shared=bool(stage.settings.version),
                continues_chunk=input_task is not None,
            )
            tasks.append(input_task)
            write_input = partial(_write_content, stage.settings.output_suffix)
        return tasks


def _run_stage(
    stage: Stage, values: Design, chunk: Chunk[Any], write_input: Callable[..., Path], files: DdsimFiles, *inputs: Any
) -> bytes:
    """Run `stage`. `write_input` takes `inputs`, the value of the previous task if there is one, and a directory."""
    return stage.process_chunk(values, chunk, files, partial(write_input, *inputs))


def _simulate_to_file(
    launcher: Launcher, chunk_input: ChunkInput, suffix: str, chunk: Chunk[Any], files: DdsimFiles
) -> bytes:
    """Return the content of the file that a plain ddsim writes for `chunk`, under a name that ends in `suffix`."""
    file_name = f"output{suffix}"
    with run_plain_ddsim(launcher, chunk, files, _format_primaries(chunk_input), file_name) as scratch:
        path = scratch.path / file_name
        if not path.is_file():
            raise scratch.create_error(f"ddsim exited without writing {file_name}")
        try:
            event_count = count_file_events(path)
        except UserError as error:
            raise scratch.create_error(f"ddsim wrote no readable file: {error}") from None
        if event_count is not None:
            check_event_count(scratch, chunk, event_count)
        return read_stage_file(path, "ddsim")


def _format_primaries(chunk_input: ChunkInput) -> str:
    return "".join(event.format_hepevt() for event in chunk_input.get_primaries())


def _write_primaries(chunk_input: ChunkInput, directory: Path) -> Path:
    path = directory / "input.hepevt"  # ddsim reads the long format from a file with this lowercase suffix.
    path.write_text(_format_primaries(chunk_input), encoding="utf-8")
    return path


def _write_hits(readouts: Sequence[Readout], events: ak.Array, directory: Path) -> Path:
    path = directory / "input.root"
    write_hits_file(concatenate_chunks([events], readouts), path)
    return path


def _write_content(suffix: str, content: bytes, directory: Path) -> Path:
    path = directory / f"input{suffix}"
    path.write_bytes(content)
    return path
