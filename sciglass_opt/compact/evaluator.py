"""The `compact` evaluator: it simulates a design of the user's DD4hep detector in Geant4, and measures its metrics.

The base classes turn a design (a value for each parameter) into compact XML, and hold the settings of Geant4. This
module adds the samples, which are the events that each design is simulated with, and the metrics that are computed from
their hits or from the output of the user's reconstruction stages. The tasks of one design form this graph:

    compact files -> overlaps -> geometry -> chunks of each sample -> stages, if any -> metrics
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self, override

from pydantic import BeforeValidator, Field, model_validator

from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.core.settings import Lowercase
from sciglass_opt.declarative.evaluator import MAX_METRIC_COUNT, IdentifierKeys
from sciglass_opt.evaluation import Design, Measurement
from sciglass_opt.evaluation.evaluator import build_metrics_task
from sciglass_opt.evaluation.propagation import EventSources
from sciglass_opt.execution.source_files import EDITABLE_KEY_PREFIX
from sciglass_opt.execution.tasks import Task, hash_json
from sciglass_opt.simulation.physics import get_engine_label

from .chunk_tasks import VERSION
from .detector import format_revision_versions, format_source_versions
from .metrics.definition import MetricContext, MetricDefinition, MetricInputs
from .metrics.event_sources import find_event_sources
from .metrics.factory import check_sample_names, create_builtin_metric
from .metrics.settings import CompactMetricSettings, ResolutionEstimator, infer_metric_kinds
from .metrics.user_analysis import UserAnalysis
from .metrics.user_inputs import HitReader
from .metrics.user_loader import AnalysisLoader, check_metric_inputs
from .sample_tasks import Purpose, Sample
from .simulator import CompactSimulator
from .sources.samples import SampleSettings
from .sources.species import ELECTRON_PDG, PHOTON_PDG
from .stages.chain import StageChain, check_chain
from .stages.settings import MAX_STAGE_COUNT, StageSettings
from .stages.stage import Stage

MAX_SAMPLE_COUNT = 50
MAX_CHUNK_COUNT = 10**4


class Compact(CompactSimulator):
    """Your own DD4hep detector. Its files are read, and never modified."""

    name: Literal["compact"] = "compact"
    """The evaluator's entry point."""
    first_trial_alone: ClassVar[bool] = True
    earlier_settings: ClassVar[Mapping[str, Any]] = {
        "resolution_estimator": "std",
        "sum_calorimeters": True,
        "hit_times": False,
    }
    samples: Annotated[Mapping[str, SampleSettings], IdentifierKeys] = Field(default={}, max_length=MAX_SAMPLE_COUNT)
    stages: Annotated[Mapping[str, StageSettings], IdentifierKeys] = Field(default={}, max_length=MAX_STAGE_COUNT)
    measure: Annotated[Mapping[str, CompactMetricSettings], BeforeValidator(infer_metric_kinds), IdentifierKeys] = (
        Field(min_length=1, max_length=MAX_METRIC_COUNT)
    )
    resolution_estimator: Annotated[ResolutionEstimator, Lowercase] = "rms90"
    """The width that `resolution` uses: `rms90`, which ignores the outer 10% of the events, or `std`, the standard
    deviation of all events."""
    sum_calorimeters: bool = False
    """Whether a built-in metric without `collections` sums all calorimeters. If false, there must be exactly one."""
    hit_times: bool = True
    """Whether functions and commands receive the `time_ns` of each hit."""

    @model_validator(mode="after")
    def _validate_samples(self) -> Self:
        for name, sample in self.samples.items():
            if name in self.vary:
                raise ValueError(f"{name} is the name of both a sample and a parameter")
            if sample.total_event_count > MAX_CHUNK_COUNT * self.chunk_events:
                raise ValueError(
                    f"samples.{name}: events ({sample.total_event_count}) would need more than {MAX_CHUNK_COUNT} "
                    f"chunks; raise chunk_events ({self.chunk_events})"
                )
        for name, settings in self.measure.items():
            with prefix_errors(f"measure.{name}"):
                check_sample_names(settings, list(self.samples))
        check_chain(self.stages, self.samples)
        check_metric_inputs(self.measure, self.stages)
        return self

    @override
    def prepare(self) -> dict[str, str]:
        """Check the detector, the event files and the user's code, and return their versions and digests.

        Raises:
            UserError: One of them is invalid, or a parameter has no effect on any of them.
        """
        _ = self._builtin_metrics  # Creating them checks their settings against the detector.
        argument_names = {name for analysis in self._analyses for name in analysis.parameter_names}
        argument_names |= {name for stage in self._chain.stages for name in stage.parameter_names}
        for name in self.vary:
            if not (self._variants.list_affected_targets(name) or name in argument_names):
                raise UserError(
                    f"evaluator.vary.{name}: constant or xpath is required, since no function or command has an "
                    f"argument {name}, and no derived attribute reads it"
                )
        digests = {
            f"the file of {name}": sample.hash_file() for name, sample in self._samples.items() if sample.file_events
        }
        for analysis in self._analyses:
            digests |= {f"the code of {name}": analysis.code_digest for name in analysis.metric_names}
        versions = {"compact": str(VERSION), **super().prepare(), **self._get_sample_revisions()}
        return versions | self._get_stage_versions() | format_source_versions(digests)

    @override
    def tasks(self, design: Design, seed: int) -> list[Task]:
        return self._create_metric_tasks(design, seed, repeat_count=1, purpose="search")

    @override
    def repeated_plan(self, design: Design, seed: int, repeats: int) -> Task:
        return build_metrics_task(self, design, self._create_metric_tasks(design, seed, repeats, purpose="search"))

    @override
    def larger_plan(self, design: Design, seed: int, factor: int) -> Task:
        return build_metrics_task(self, design, self._create_metric_tasks(design, seed, factor, purpose="verification"))

    @override
    def reduce(self, results: Sequence[Any]) -> dict[str, Measurement]:
        simulated_metric_names = [name for name, settings in self.measure.items() if not settings.formula]
        return dict(zip(simulated_metric_names, results, strict=True))

    @override
    def engine_name(self) -> str:
        return get_engine_label(uses_shortcuts=False)

    def _create_metric_tasks(self, design: Design, seed: int, repeat_count: int, purpose: Purpose) -> list[Task]:
        """Return a task for each metric that is not a formula, with `repeat_count` times the events of each sample."""
        geometry_task = self.create_geometry_task(design)
        samples = {}
        for name, sample in self._samples.items():
            builder = self._create_chunk_builder(self._get_extra_hit_fields(name))
            samples[name] = sample.create_tasks(builder, geometry_task, seed, repeat_count, purpose)

        inputs = MetricInputs(design, geometry_task, samples, seed)
        tasks = {name: metric.create_task(inputs) for name, metric in self._builtin_metrics.items()}
        outputs = {name: self._chain.create_tasks(design, geometry_task, sample) for name, sample in samples.items()}
        for analysis in self._analyses:
            stage_name = analysis.stage_name
            analyzed_samples = {name: outputs[name][stage_name] for name in samples} if stage_name else samples
            tasks |= analysis.create_tasks(design, analyzed_samples)
        return [tasks[name] for name in self.measure if name in tasks]

    def _get_extra_hit_fields(self, sample_name: str) -> frozenset[str]:
        """Return what the metrics and the first stage read of a hit besides its cell ID, energy and position."""
        field_sets = [
            metric.extra_hit_fields.get(sample_name, frozenset()) for metric in self._builtin_metrics.values()
        ]
        for analysis in self._analyses:
            if sample_name in analysis.sample_names:
                reader = analysis.reader
                field_sets.append(reader.hit_fields if isinstance(reader, HitReader) else self._chain.hit_fields)
        return frozenset[str]().union(*field_sets)

    @cached_property
    def _samples(self) -> dict[str, Sample]:
        samples = {}
        for name, settings in self.samples.items():
            with prefix_errors(f"evaluator.samples.{name}"):
                samples[name] = Sample.from_settings(settings, self.folder, self._launcher)
        return samples

    @cached_property
    def _metric_context(self) -> MetricContext:
        return MetricContext(
            self._launcher,
            self._readouts,
            self.samples,
            self.resolution_estimator,
            self.sum_calorimeters,
            has_field=self._detector_info.has_field,
            reference_files=self._geometry_builder.reference_files,
        )

    @cached_property
    def _builtin_metrics(self) -> dict[str, MetricDefinition]:
        """The object that computes each built-in metric, by metric name."""
        definitions = {}
        for name, settings in self.measure.items():
            if settings.kind:
                context = self._metric_context
                with prefix_errors(f"evaluator.measure.{name}"):
                    definitions[name] = create_builtin_metric(settings, context)
        return definitions

    @cached_property
    def _analyses(self) -> list[UserAnalysis]:
        """The user's functions and commands, each with the metrics that it returns."""
        hit_fields = frozenset({"time_ns"} if self.hit_times else ())
        loader = AnalysisLoader(self._metric_context, self.folder, list(self.vary), self.stages, hit_fields)
        return loader.load_analyses(self.measure)

    @cached_property
    def _chain(self) -> StageChain:
        stages = []
        launcher = self._launcher
        for name, settings in self.stages.items():
            with prefix_errors(f"evaluator.stages.{name}"):
                stages.append(Stage.from_settings(name, settings, self.folder, self.vary, launcher))
        return StageChain(stages, self._readouts)

    def _get_stage_versions(self) -> dict[str, str]:
        """Return the digest of the stages and of the code that reads their files, which may be edited between runs."""
        if not self.stages:
            return {}
        digests = [stage.digest for stage in self._chain.stages]
        digests += [analysis.code_digest for analysis in self._analyses if analysis.stage_name]
        return {f"{EDITABLE_KEY_PREFIX}stages": hash_json([list(self.stages), digests])}

    def _get_sample_name(self, settings: CompactMetricSettings) -> str:
        return settings.sample or next(iter(self.samples))

    @override
    def _get_event_sources(self, metric_name: str) -> EventSources:
        return self._event_sources[metric_name]

    @cached_property
    def _event_sources(self) -> dict[str, EventSources]:
        """The events of each metric that is not a formula, which are the same for all designs and seeds."""
        metric_names = [name for name, settings in self.measure.items() if not settings.formula]
        return dict(zip(metric_names, map(find_event_sources, self.tasks(self.reference_design(), 0)), strict=True))

    def _get_sample_revisions(self) -> dict[str, str]:
        """Return the entries for corrected defects in event files, and in energy ratios of guns other than e- and γ."""
        energy_ratio_particles = {
            self.samples[self._get_sample_name(settings)].particle
            for settings in self.measure.values()
            if settings.kind in ("response", "resolution", "containment")
        }
        is_affected = {
            "event files": any(sample.file for sample in self.samples.values()),
            "available energy": not energy_ratio_particles <= {None, ELECTRON_PDG, PHOTON_PDG},
        }
        return format_revision_versions(is_affected)
