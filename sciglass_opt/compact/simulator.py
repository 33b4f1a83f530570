"""The Geant4 settings of the `compact` evaluator, which apply to every design and every sample.

The base class `CompactDetector` turns a design (a value for each parameter) into compact XML. The subclass in
evaluator.py adds the event samples and the metrics.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import override

from pydantic import Field

from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation import Physics
from sciglass_opt.simulation.geometry import Readout, SensitiveTypes
from sciglass_opt.simulation.steering_checks import SteeringSettings, detect_optical_physics, read_steering_settings
from sciglass_opt.simulation.steering_file import SteeringFile

from .chunk_tasks import ChunkTaskBuilder
from .detector import CompactDetector, format_revision_versions, format_source_versions
from .geometry.optical import (
    OPTICAL_PHYSICS_REMEDY,
    check_collections_not_optical,
    check_detector_not_only_optical,
    describe_optical_collection,
)
from .metrics.settings import CompactMetricSettings
from .steering_summary import describe_steering

_STEERING_KEY = "evaluator.steering_file"


class CompactSimulator(CompactDetector):
    """A detector, with the settings that Geant4 simulates it with."""

    measure: Mapping[str, CompactMetricSettings]
    chunk_events: int = Field(default=250, ge=2, le=10**5)
    """The number of events in a chunk, which is one Geant4 run and one cache entry."""
    physics: Physics = Physics()
    steering_file: str | None = Field(default=None, min_length=1, exclude_if=lambda name: name is None)
    """Your ddsim steering file, for optical physics, actions, filters or a crossing angle. See
    [Steering files](steering.md)."""

    @override
    def prepare(self) -> dict[str, str]:
        is_affected = {"optical": self._has_user_metric and bool(self._unsimulated_collections)}
        versions = super().prepare() | format_revision_versions(is_affected)
        if self._steering:
            versions |= format_source_versions({"the steering file or its physics": self._steering.digest})
        return versions

    @override
    def describe_detector(self) -> str:
        lines = [
            describe_optical_collection(name, evidence) for name, evidence in self._unsimulated_collections.items()
        ]
        return "\n".join([super().describe_detector(), *lines])

    @override
    def remarks(self, max_overlap_count: int | None = 5) -> list[Task]:
        """Return the tasks that describe the steering file, and that list up to `max_overlap_count` overlaps."""
        overlap_tasks = super().remarks(max_overlap_count)
        if not (self._steering and self._steering_settings):
            return overlap_tasks
        readouts = self._detector_info.readouts
        summary = describe_steering(self._steering, self._steering_settings, self._has_optical_physics(), readouts)
        return [Task("steering_message", partial(str, summary)), *overlap_tasks]

    def _create_chunk_builder(self, extra_hit_fields: frozenset[str]) -> ChunkTaskBuilder:
        return ChunkTaskBuilder(
            self._launcher, self.physics, self.chunk_events, self._readouts, extra_hit_fields, self._steering
        )

    @override
    def _get_physics(self) -> Physics:
        if not self._steering_snapshot or "list" in self.physics.model_fields_set:
            return self.physics
        candidates = [Physics.model_construct(list=name) for name in self._steering_snapshot.list_physics_lists()]
        return next((physics for physics in candidates if physics.needs_neutron_data), self.physics)

    @override
    def _get_sensitive_types(self) -> SensitiveTypes | None:
        return self._steering_settings.sensitive_types if self._steering_settings else None

    @override
    def _has_optical_physics(self) -> bool:
        return self._tracks_optical_photons

    @override
    def _list_steering_texts(self) -> list[str]:
        return list(self._steering_snapshot.python_texts.values()) if self._steering_snapshot else []

    @property
    def _has_user_metric(self) -> bool:
        return any(settings.runs_user_code for settings in self.measure.values())

    @cached_property
    def _steering_snapshot(self) -> SteeringFile | None:
        """The steering file as it was read, before ddsim has executed it."""
        if not self.steering_file:
            return None
        dependency_paths = [source_file.path for source_file in self._dependency_files]
        with prefix_errors(_STEERING_KEY):
            return SteeringFile.from_path(self.resolve_path(self.steering_file), self.physics, dependency_paths)

    @cached_property
    def _steering_settings(self) -> SteeringSettings | None:
        if not self._steering_snapshot:
            return None
        launcher = self._launcher
        with prefix_errors(_STEERING_KEY):
            return read_steering_settings(launcher, self._steering_snapshot)

    @cached_property
    def _steering(self) -> SteeringFile | None:
        if not (self._steering_snapshot and self._steering_settings):
            return None
        return replace(self._steering_snapshot, settings_digest=self._steering_settings.digest)

    @cached_property
    def _tracks_optical_photons(self) -> bool:
        """This initialises Geant4 with the steering file, which also reveals the file's remaining errors."""
        if not self._steering:
            return False
        files = self._build_ddsim_files(self.reference_design())
        with prefix_errors(_STEERING_KEY):
            return detect_optical_physics(self._launcher, self._steering, files)

    @property
    def _unsimulated_collections(self) -> Mapping[str, str]:
        """The collections of optical photons if Geant4 does not track those, each with the evidence that it is one."""
        return {} if self._tracks_optical_photons else self._detector_info.optical_collections

    @cached_property
    def _readouts(self) -> Sequence[Readout]:
        """The hit collections that metrics may use."""
        readouts, unsimulated_collections = self._detector_info.readouts, self._unsimulated_collections
        check_detector_not_only_optical(readouts, unsimulated_collections)
        for name, settings in self.measure.items():
            with prefix_errors(f"evaluator.measure.{name}"):
                check_collections_not_optical(settings.collections, unsimulated_collections)
                if settings.kind == "photon_yield" and not self._tracks_optical_photons:
                    raise UserError(f"photon_yield needs optical photons. {OPTICAL_PHYSICS_REMEDY}")
        if not self._has_user_metric:
            return readouts
        # User code does not declare the collections that it reads, so it does not receive the optical ones.
        for collection, evidence in unsimulated_collections.items():
            log_message(f"{describe_optical_collection(collection, evidence)}, so `events.hits` has no {collection}")
        return [readout for readout in readouts if readout.collection not in unsimulated_collections]
