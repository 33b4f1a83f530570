"""The metrics `momentum_resolution` and `tracking_efficiency`.

Each reduces a chunk (the events of one Geant4 run) to one number per charged primary, and then the numbers of all
chunks to a value with a standard error. Tracks are treated as independent, and have the weight of their event.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self, override

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from sciglass_opt.compact.metrics.definition import MetricContext, MetricInputs
from sciglass_opt.compact.metrics.event_values import add_sample_summary
from sciglass_opt.compact.metrics.resolution import estimate_rms90_resolution
from sciglass_opt.compact.metrics.settings import CompactMetricSettings
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import FloatArray, Measurement, Verdict
from sciglass_opt.evaluation.statistics import estimate_fraction, estimate_weighted_mean
from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation.io.hits import TRAJECTORIES_FIELD

from .helix import MeasuredPoints, TrackEnvironment, fit_inverse_pt
from .tracks import PerfectTrackFinder, Records, Track

_MIN_TRACK_COUNT = 2
_MM_PER_UM = 1e-3


@dataclass(frozen=True)
class TrackValues:
    """One number for each track of a chunk.

    Attributes:
        event_count: The number of events in the chunk.
        event_indices: The index of each track's event in the chunk.
        has_enough_layers: Whether each track has hits in enough layers to be fitted.
        values: The metric's number for each track, or NaN if it has none.
    """

    event_count: int
    event_indices: NDArray[np.int64]
    has_enough_layers: NDArray[np.bool_]
    values: FloatArray


@dataclass(frozen=True)
class _TrackMetric(ABC):
    """A metric of the tracks that `finder` finds in the sample `sample_name`. A fit needs `min_layer_count` layers."""

    sample_name: str
    finder: PerfectTrackFinder
    min_layer_count: int

    @property
    def extra_hit_fields(self) -> Mapping[str, frozenset[str]]:
        """What the metric reads of a hit besides its cell ID, energy and position, by the name of the sample."""
        return {self.sample_name: self.finder.time_window.extra_hit_fields | {"particle", TRAJECTORIES_FIELD}}

    def create_task(self, inputs: MetricInputs) -> Task:
        """Return the task that computes the metric's `Measurement` from `inputs`, or else an invalid `Verdict`."""
        sample = inputs.samples[self.sample_name]
        value_tasks = []
        for chunk_input, chunk_task in zip(sample.chunk_inputs, sample.chunk_tasks, strict=True):
            chunk_seed, _ = chunk_input.chunk.create_random_state()
            value_tasks.append(Task("track_values", partial(self.compute_track_values, chunk_seed), (chunk_task,)))
        return Task("tracking", partial(self.measure_sample, sample.weights), tuple(value_tasks))

    def compute_track_values(self, seed: int, events: ak.Array) -> TrackValues:
        """Return the numbers for the tracks of one chunk's `events`. `seed` determines the smearing of the hits."""
        tracks = self.finder.find_tracks(events)
        has_enough_layers = np.array([len(track.hits) >= self.min_layer_count for track in tracks], dtype=bool)
        values = np.full(len(tracks), math.nan)
        for index in np.flatnonzero(has_enough_layers):
            values[index] = self._compute_track_value(tracks[index], seed)
        event_indices = np.array([track.event_index for track in tracks], dtype=np.int64)
        return TrackValues(len(events), event_indices, has_enough_layers, values)

    def measure_sample(self, event_weights: FloatArray | None, *chunks: TrackValues) -> Measurement | Verdict:
        """Return the metric of a sample, or an invalid `Verdict` if too few of its tracks can be fitted.

        Args:
            event_weights: The weight of each event of the sample, or None if all are equal.
            chunks: The result of `compute_track_values` for each chunk of the sample.

        Raises:
            UserError: The sample has fewer than two charged primaries in the kinematic range.
        """
        offsets = np.cumsum([0, *(chunk.event_count for chunk in chunks)])
        event_indices = np.concatenate([chunk.event_indices + offsets[index] for index, chunk in enumerate(chunks)])
        weights = np.ones(len(event_indices)) if event_weights is None else event_weights[event_indices]
        if np.count_nonzero(weights) < _MIN_TRACK_COUNT:
            raise UserError(
                f"the sample {self.sample_name} has {np.count_nonzero(weights)} charged primaries within min_pt_gev "
                f"and max_abs_eta, but a tracking metric requires {_MIN_TRACK_COUNT}; change the sample or those keys"
            )
        has_enough_layers = np.concatenate([chunk.has_enough_layers for chunk in chunks])
        values = np.concatenate([chunk.values for chunk in chunks])
        return self._estimate_statistic(values, has_enough_layers, weights)

    @abstractmethod
    def _compute_track_value(self, track: Track, seed: int) -> float:
        """Return the metric's number for a track that has enough layers."""

    @abstractmethod
    def _estimate_statistic(
        self, values: FloatArray, has_enough_layers: NDArray[np.bool_], weights: FloatArray
    ) -> Measurement | Verdict:
        """Return the metric from the arrays of `TrackValues` and the weights of all tracks."""


@dataclass(frozen=True)
class TrackingEfficiency(_TrackMetric):
    """The fraction of the charged primaries that have hits in enough layers."""

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the metric that `settings` declares. Raise `UserError` if it does not apply in `context`."""
        return cls(context.get_sample_name(settings), _create_finder(settings, context), settings.min_layers)

    @override
    def _compute_track_value(self, track: Track, seed: int) -> float:
        return 1.0

    @override
    def _estimate_statistic(
        self, values: FloatArray, has_enough_layers: NDArray[np.bool_], weights: FloatArray
    ) -> Measurement:
        mean = estimate_weighted_mean(has_enough_layers.astype(float), weights)
        # The error of a mean vanishes if all tracks or none pass, whereas the binomial error does not.
        error = max(mean.error, estimate_fraction(has_enough_layers).error)
        return Measurement(mean.value, error).with_sample(mean.sample)


@dataclass(frozen=True)
class MomentumResolution(_TrackMetric):
    """The relative width of the fitted q / pT, which equals σ(pT) / pT while that is small.

    Attributes:
        hit_errors_mm: The smearing of a hit in r·φ and in z, for each collection of `finder`.
        vertex_error_mm: The smearing of the vertex along each axis, or None if the fit does not use the vertex.
        min_efficiency: The fraction of the tracks that a valid design must fit.
    """

    hit_errors_mm: tuple[float, ...]
    vertex_error_mm: float | None
    min_efficiency: float

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the metric that `settings` declares. Raise `UserError` if it does not apply in `context`."""
        finder = _create_finder(settings, context)
        resolutions_um = settings.hit_resolution_um
        if not resolutions_um:
            raise UserError(
                "hit_resolution_um is required, since Geant4's hit positions are exact; set it to the sensors' "
                "resolution, such as their pitch / √12"
            )
        if len(resolutions_um) == 1:
            resolutions_um *= len(finder.cell_layouts)
        elif len(resolutions_um) != len(settings.collections):
            raise UserError(
                f"hit_resolution_um has {len(resolutions_um)} numbers, but collections has {len(settings.collections)} "
                "names; specify one number, or one for each of collections"
            )
        vertex_um = settings.vertex_resolution_um
        return cls(
            context.get_sample_name(settings),
            finder,
            settings.min_layers,
            hit_errors_mm=tuple(resolution_um * _MM_PER_UM for resolution_um in resolutions_um),
            vertex_error_mm=None if vertex_um is None else vertex_um * _MM_PER_UM,
            min_efficiency=settings.min_efficiency,
        )

    @override
    def _compute_track_value(self, track: Track, seed: int) -> float:
        """Return the fitted q / pT divided by the true one, or NaN if there is no field along the track."""
        # With a generator for each track, a hit that one design lacks does not change the smearing of other tracks.
        rng = np.random.default_rng([seed, track.event_index, track.primary_index])
        steps = track.steps
        environment = TrackEnvironment(
            starts_mm=_get_complex_column(steps, "x_mm", "y_mm"),
            lengths_mm=steps["length_mm"].astype(float),
            radiation_lengths=steps["radiation_lengths"].astype(float),
            transverse_field_tesla=_get_complex_column(steps, "bx_tesla", "by_tesla"),
            bz_tesla=steps["bz_tesla"].astype(float),
        )
        inverse_pt = fit_inverse_pt(self._smear_points(track, rng), environment)
        return inverse_pt * track.true_pt_gev / float(steps["charge"][0])

    def _smear_points(self, track: Track, rng: np.random.Generator) -> MeasuredPoints:
        """Return the smeared vertex, if the fit uses it, and the smeared hits."""
        vertex_deviates = rng.normal(size=3)
        azimuthal_deviates, z_deviates = rng.normal(size=(len(track.hits), 2)).T
        errors_mm = np.take(self.hit_errors_mm, track.hits["collection_index"])
        positions_mm = _get_complex_column(track.hits, "x_mm", "y_mm")
        positions_mm += 1j * np.exp(1j * np.angle(positions_mm)) * errors_mm * azimuthal_deviates
        z_mm = track.hits["z_mm"] + errors_mm * z_deviates
        if self.vertex_error_mm is None:
            return MeasuredPoints(positions_mm, z_mm, errors_mm, np.zeros_like(errors_mm))
        true_vertex_mm = track.steps[["x_mm", "y_mm", "z_mm"]][0].tolist()
        vertex_x_mm, vertex_y_mm, vertex_z_mm = true_vertex_mm + self.vertex_error_mm * vertex_deviates
        return MeasuredPoints(
            positions_mm=np.append(complex(vertex_x_mm, vertex_y_mm), positions_mm),
            z_mm=np.append(vertex_z_mm, z_mm),
            azimuthal_errors_mm=np.append(0, errors_mm),
            isotropic_errors_mm=np.append(self.vertex_error_mm, np.zeros_like(errors_mm)),
        )

    @override
    def _estimate_statistic(
        self, values: FloatArray, has_enough_layers: NDArray[np.bool_], weights: FloatArray
    ) -> Measurement | Verdict:
        is_fitted = ~np.isnan(values)
        if has_enough_layers.any() and not is_fitted.any():
            return Verdict(-1, "no magnetic field bends the tracks in azimuth; add a solenoid to the <fields>")
        efficiency = estimate_weighted_mean(is_fitted.astype(float), weights).value
        if efficiency < self.min_efficiency:
            return Verdict(
                efficiency - self.min_efficiency,
                f"{efficiency:.1%} of the tracks have hits in {self.min_layer_count} layers of "
                f"{', '.join(self.finder.cell_layouts)} and are fitted, but min_efficiency is {self.min_efficiency:g}",
            )
        if np.count_nonzero(weights[is_fitted]) < _MIN_TRACK_COUNT:
            return Verdict(-1, f"fewer than {_MIN_TRACK_COUNT} tracks are fitted")
        resolution = estimate_rms90_resolution(values[is_fitted], weights[is_fitted])
        if resolution is None:
            return Verdict(-1, "the fitted curvature does not measure the tracks' charge")
        return add_sample_summary(resolution, weights[is_fitted])


def _create_finder(settings: CompactMetricSettings, context: MetricContext) -> PerfectTrackFinder:
    """Return the finder for `settings`. Raise `UserError` for a neutral gun, or for invalid `collections`."""
    from particle import PDGID

    sample_name = context.get_sample_name(settings)
    sample = context.samples[sample_name]
    if not sample.file and PDGID(sample.create_gun().pdg).charge == 0:
        raise UserError(f"the particle of the sample {sample_name} ({sample.particle}) is neutral; use a charged one")
    return PerfectTrackFinder.from_settings(settings, context.readouts)


def _get_complex_column(records: Records, real_name: str, imaginary_name: str) -> NDArray[np.complex128]:
    return np.asarray(records[real_name] + 1j * records[imaginary_name], dtype=complex)
