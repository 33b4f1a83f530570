"""The metrics `radiation_lengths` and `interaction_lengths`: the material along the directions of a sample.

A ray is the straight line from a primary particle's vertex, along its momentum, to the edge of the world. The primaries
are those that a simulation of the sample would get, but none is simulated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from sciglass_opt.compact.chunk_tasks import ChunkInput
from sciglass_opt.compact.geometry.documents import DdsimFiles
from sciglass_opt.compact.metrics.definition import MetricContext, MetricInputs
from sciglass_opt.compact.metrics.event_values import EventValues
from sciglass_opt.compact.metrics.settings import CompactMetricSettings
from sciglass_opt.compact.sources.gun import VERTEX_FIELDS
from sciglass_opt.compact.sources.species import is_invisible
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.stored_names import serialize_dataclass
from sciglass_opt.evaluation import FloatArray, Measurement, Verdict
from sciglass_opt.evaluation.statistics import estimate_weighted_mean
from sciglass_opt.execution.tasks import Task

from .selection import MaterialSelection

_COLUMNS_BY_KIND = {"radiation_lengths": 0, "interaction_lengths": 1}
_MAX_QUERY_RAY_COUNT = 10**5
_ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True)
class MaterialLengths:
    """The mean over a sample's events of the material along their rays.

    Attributes:
        kind: The unit of the material, `radiation_lengths` or `interaction_lengths`.
        sample_name: The sample that supplies the rays.
        selection: The volumes that count.
    """

    kind: str
    sample_name: str
    selection: MaterialSelection

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the metric that `settings` declares. Raise `UserError` if `context` lacks a name that it lists."""
        assert settings.kind
        return cls(settings.kind, context.get_sample_name(settings), MaterialSelection.from_settings(settings, context))

    @property
    def extra_hit_fields(self) -> Mapping[str, frozenset[str]]:
        """No field, since the metric reads no hit."""
        return {}

    def create_task(self, inputs: MetricInputs) -> Task:
        """Return the task that measures the design of `inputs`. Both kinds use one cached scan of its geometry."""
        sample = inputs.samples[self.sample_name]
        chunks = [chunk_input.chunk for chunk_input in sample.chunk_inputs]
        primary_keys = [[serialize_dataclass(chunk.source), chunk.seed, chunk.event_count] for chunk in chunks]
        key_fields = {**self.selection.get_cache_key_fields(), "primaries": primary_keys}
        scan_design = partial(self._scan_events, sample.chunk_inputs)
        scan_task = Task("material_scan", scan_design, (inputs.geometry_task,), key_fields, is_chunk=False)
        return Task(self.kind, partial(self._estimate_mean, sample.weights), (scan_task,))

    def _scan_events(self, chunk_inputs: Sequence[ChunkInput], files: DdsimFiles) -> FloatArray:
        """Return a row for each event, with the means of `trace_rays` over its visible particles, or NaN if none."""
        events = [event.final_particles for chunk_input in chunk_inputs for event in chunk_input.get_primaries()]
        particles = np.concatenate(events)
        event_indices = np.repeat(np.arange(len(events)), list(map(len, events)))
        vertices_mm = structured_to_unstructured(particles[list(VERTEX_FIELDS)])
        momenta_gev = structured_to_unstructured(particles[["px_gev", "py_gev", "pz_gev"]])
        is_visible = np.array([not is_invisible(pdg) for pdg in particles["pdg"].tolist()], dtype=bool)
        has_ray = is_visible & momenta_gev.any(axis=1)

        sums = np.zeros((len(events), len(_COLUMNS_BY_KIND)))
        lengths = trace_rays(self.selection, files, vertices_mm[has_ray], momenta_gev[has_ray])
        np.add.at(sums, event_indices[has_ray], lengths)
        ray_counts = np.bincount(event_indices[has_ray], minlength=len(events))
        return np.asarray(sums / np.where(ray_counts, ray_counts, np.nan)[:, np.newaxis])

    def _estimate_mean(self, weights: FloatArray | None, event_lengths: FloatArray) -> Measurement | Verdict:
        """Return the mean of this kind's column of `event_lengths`, with the events' `weights` if they have any."""
        values, weights = EventValues([event_lengths[:, _COLUMNS_BY_KIND[self.kind]]], weights).select_defined_events()
        if not (values.any() or self.selection.materials):
            detectors = ", ".join(self.selection.detectors) or "a detector"
            return Verdict(-1, f"no particle of {self.sample_name} points at {detectors}; check the sample's direction")
        mean = estimate_weighted_mean(values, weights)
        has_equal_values = np.ptp(values) <= _ROUNDING_TOLERANCE * values.max()
        return Measurement(mean.value, 0.0) if has_equal_values else mean


def trace_rays(
    selection: MaterialSelection, files: DdsimFiles, starts_mm: FloatArray, directions: FloatArray
) -> FloatArray:
    """Return a row for each ray, with the radiation lengths and the nuclear interaction lengths that it crosses.

    Args:
        selection: The volumes that count.
        files: The compact files of the detector.
        starts_mm: The start (x, y, z) of each ray.
        directions: The direction of each ray, as a vector of any nonzero length.

    Raises:
        UserError: A ray starts outside the world volume, or crosses a shape that TGeo does not support.
    """
    unit_directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    rays = np.hstack([starts_mm, unit_directions])
    lengths = []
    for first_index in range(0, len(rays), _MAX_QUERY_RAY_COUNT):
        batch = rays[first_index : first_index + _MAX_QUERY_RAY_COUNT]
        lengths += selection.run_query(files, "material_lengths", rays=batch.tolist())["lengths"]
    if [] in lengths:
        start_mm = starts_mm[lengths.index([])].round(3).tolist()
        raise UserError(f"a particle starts outside the world volume, at {start_mm} mm; correct the sample's position")
    return np.reshape(lengths, (len(rays), len(_COLUMNS_BY_KIND)))
