"""The task that runs the user's function or command on the events of one design, once for all of its metrics."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from sciglass_opt.compact.chunk_tasks import VERSION
from sciglass_opt.compact.sample_tasks import SampleTasks
from sciglass_opt.declarative.user_function import UserFunction
from sciglass_opt.evaluation import Design, FloatArray, Measurement, Verdict
from sciglass_opt.evaluation.statistics import is_uniform
from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.execution.tasks import Task, hash_json

from .external_command import ExternalCommand
from .user_inputs import HitReader, StageReader, add_weights
from .user_measurements import Samples, UserMeasurer


class SampleInfo(NamedTuple):
    """The size of a sample, and the weights of its events if they come from a file."""

    chunk_count: int
    event_count: int
    weights: FloatArray | None = None


@dataclass(frozen=True)
class UserAnalysis:
    """The metrics that one function or command of the user computes.

    Attributes:
        metric_names: The names of the metrics.
        code: The function or command.
        samples_by_argument: For each argument of `code` that receives events, the name of their sample.
        parameter_names: The arguments of `code` that receive parameter values.
        source_files: The other files on which the result depends.
        reader: Turns the chunks of a sample into an argument of `code`.
    """

    metric_names: Sequence[str]
    code: UserFunction | ExternalCommand
    samples_by_argument: Mapping[str, str]
    parameter_names: Sequence[str]
    source_files: Sequence[SourceFile]
    reader: HitReader | StageReader

    @property
    def code_digest(self) -> str:
        """A hash of `code` and of the contents of `source_files`."""
        return hash_json([self.code.digest, *(source_file.digest for source_file in self.source_files)])

    @property
    def sample_names(self) -> list[str]:
        """The sorted names of the samples that `code` receives."""
        return sorted(set(self.samples_by_argument.values()))

    @property
    def stage_name(self) -> str | None:
        """The stage whose output `code` reads, or None if it reads the hits."""
        return self.reader.stage_name if isinstance(self.reader, StageReader) else None

    def create_tasks(self, design: Design, samples: Mapping[str, SampleTasks]) -> dict[str, Task]:
        """Return the task of each metric of `design`, by name. `samples` has the chunks that `reader` reads."""
        chunk_tasks: list[Task] = []
        infos = {}
        for name in self.sample_names:
            sample = samples[name]
            chunk_tasks += sample.chunk_tasks
            event_count = sum(chunk_input.chunk.event_count for chunk_input in sample.chunk_inputs)
            infos[name] = SampleInfo(len(sample.chunk_tasks), event_count, sample.weights)

        key_fields = {
            "code": [*self.metric_names, self.code_digest],
            "samples": self.samples_by_argument,
            "values": {name: design[name] for name in self.parameter_names},
            "version": VERSION,
            "weights": hash_json({name: weights.tolist() for name, weights in _get_weights(infos).items()}),
            **self.reader.get_cache_key_fields(),
        }
        run_analysis = partial(_run_analysis, self, dict(design), infos)
        task = Task("analysis", run_analysis, tuple(chunk_tasks), key_fields, is_chunk=False, runs_user_code=True)
        if len(self.metric_names) == 1:
            return {self.metric_names[0]: task}
        return {name: Task("select_metric", itemgetter(name), (task,)) for name in self.metric_names}

    def measure_chunks(
        self, design: Design, infos: Mapping[str, SampleInfo], chunks: Sequence[Any]
    ) -> dict[str, Measurement] | Verdict:
        """Run `code` on complete samples, and return its metrics by name, or the invalid `Verdict` that it returns.

        Args:
            design: The parameter values.
            infos: The size and the weights of each of `sample_names`.
            chunks: The chunks of those samples, in the order of `infos`.

        Raises:
            UserError: The code fails, returns something that is not a measurement, or ignores unequal weights.
            SourceChangedError: One of its files has been edited since the run began.
        """
        remaining_chunks = iter(chunks)
        samples = {
            name: self.reader.read_sample(list(islice(remaining_chunks, info.chunk_count)), info.event_count)
            for name, info in infos.items()
        }
        weights_by_sample = _get_weights(infos)
        unequal_weights = {name: weights for name, weights in weights_by_sample.items() if not is_uniform(weights)}
        measurer = UserMeasurer(self.metric_names, self.code.label, partial(self._run_code, design))
        result = measurer.measure_samples(add_weights(samples, weights_by_sample), unequal_weights)
        for source_file in self.source_files:
            source_file.check_unchanged()
        return result

    def _run_code(self, design: Design, samples: Samples) -> Any:
        arguments: dict[str, Any] = {name: design[name] for name in self.parameter_names}
        with ExitStack() as resources:
            for argument_name, sample_name in self.samples_by_argument.items():
                arguments[argument_name] = self.reader.create_argument(samples[sample_name], resources)
            return self.code(arguments)


def _get_weights(infos: Mapping[str, SampleInfo]) -> dict[str, FloatArray]:
    return {name: info.weights for name, info in infos.items() if info.weights is not None}


def _run_analysis(
    analysis: UserAnalysis, design: Design, infos: Mapping[str, SampleInfo], *chunks: Any
) -> dict[str, Measurement] | Measurement | Verdict:
    """Run `analysis`. A single metric is returned without its name, which is how the cache stores it."""
    result = analysis.measure_chunks(design, infos, chunks)
    if isinstance(result, dict) and len(result) == 1:
        return result[analysis.metric_names[0]]
    return result
