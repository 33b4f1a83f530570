"""The metrics `position_resolution` and `angular_resolution` of a single particle's shower.

All selected hits of an event form one shower. Its position is their weighted centroid. Its direction is their weighted
principal axis, or else the direction from a fixed point to the centroid. The primary particle is used only afterwards,
to compute the residual against its straight line. That residual is a vector perpendicular to the line, so it depends
neither on the orientation of the detector nor on the depth of the shower.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import awkward as ak
import numpy as np

from sciglass_opt.compact.metrics.definition import MetricContext, MetricInputs
from sciglass_opt.compact.metrics.event_values import EventValues, add_sample_summary, create_metric_task
from sciglass_opt.compact.metrics.hit_selection import HitSelection
from sciglass_opt.compact.metrics.resolution import estimate_radial_resolution
from sciglass_opt.compact.metrics.settings import CompactMetricSettings
from sciglass_opt.compact.sources.species import is_invisible
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import FloatArray, Measurement, Verdict
from sciglass_opt.evaluation.statistics import compute_quantiles
from sciglass_opt.execution.tasks import Task

_POSITION_FIELDS = ("x_mm", "y_mm", "z_mm")
_MOMENTUM_FIELDS = ("px_gev", "py_gev", "pz_gev")
_MIN_AXIS_LENGTH_MM = 1e-6
_MAX_MEDIAN_ANGLE_MRAD = 1000 * math.pi / 4
"""Above this angle, the principal axis is closer to the transverse plane than to the particle's direction."""


@dataclass(frozen=True)
class ShowerResolution:
    """The metric `position_resolution` or `angular_resolution`, resolved against one detector.

    Attributes:
        kind: Which metric it is.
        sample_name: The sample that it is measured on.
        selection: The hits that form a shower.
        hit_weights: Whether a hit has the weight max(0, `w0` + ln(E_hit / E_shower)), or else E_hit.
        w0: The parameter of the logarithmic weights.
        origin_mm: The point from which the shower's direction is measured, or None to use its principal axis.
        has_field: Whether the detector has a field, in which a charged particle has no straight line.
    """

    kind: str
    sample_name: str
    selection: HitSelection
    hit_weights: Literal["log", "linear"]
    w0: float
    origin_mm: tuple[float, float, float] | None
    has_field: bool

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the metric that `settings` declares for the detector and the samples of `context`.

        Raises:
            UserError: The collections are invalid, or the gun's particle is charged and the detector has a field.
        """
        assert settings.kind
        name = context.get_sample_name(settings)
        selection = HitSelection.from_settings(settings, context)
        metric = cls(
            settings.kind, name, selection, settings.hit_weights, settings.w0, settings.origin_mm, context.has_field
        )
        if not context.samples[name].file:
            metric._check_straight_line(context.samples[name].create_gun().pdg)
        return metric

    @property
    def extra_hit_fields(self) -> Mapping[str, frozenset[str]]:
        """The hit fields that the time window needs, by sample name."""
        return {self.sample_name: self.selection.time_window.extra_hit_fields}

    def create_task(self, inputs: MetricInputs) -> Task:
        """Return the task that measures the metric on the sample in `inputs`."""
        samples = [inputs.samples[self.sample_name]]
        return create_metric_task(self.kind, samples, self.compute_residuals, self.measure_sample)

    def compute_residuals(self, events: ak.Array) -> FloatArray:
        """Return the distance in mm, or the angle in mrad, between each event's shower and its primary's line.

        It is infinite if the shower cannot be reconstructed, and NaN for an event without a visible particle.

        Raises:
            UserError: One of `events` has several visible particles, or a charged one in a detector with a field.
        """
        vertices_mm, directions = self._get_primary_lines(events.primaries)
        centroids_mm, covariances_mm2 = self._compute_moments(events)
        if self.kind == "position_resolution":
            residuals = np.linalg.norm(np.cross(centroids_mm - vertices_mm, directions), axis=1)
        elif self.origin_mm:
            residuals = 1000 * _compute_angles_rad(centroids_mm - self.origin_mm, directions)
        else:
            angles_rad = _compute_angles_rad(_compute_principal_axes(covariances_mm2), directions)
            residuals = 1000 * np.minimum(angles_rad, math.pi - angles_rad)  # An axis has no sign.
        has_primary = ~np.isnan(directions[:, 0])
        return np.where(has_primary & np.isnan(residuals), np.inf, residuals)

    def measure_sample(self, sample: EventValues) -> Measurement | Verdict:
        """Return the metric from the `compute_residuals` of `sample`, or an invalid `Verdict` if it is undefined."""
        residuals, weights = sample.select_defined_events()
        measurement = estimate_radial_resolution(residuals, weights)
        uses_axis = self.kind == "angular_resolution" and not self.origin_mm
        if measurement is None:
            required_hits = "two hits" if uses_axis else "a hit"
            remedy = " and raise w0" if self.hit_weights == "log" else ""
            return Verdict(
                -1,
                f"10% of the events or more lack {required_hits} of positive weight in "
                f"{', '.join(self.selection.collections)}; check the sample's direction{remedy}",
            )
        [median_residual] = compute_quantiles(residuals, weights, [0.5])
        if uses_axis and median_residual > _MAX_MEDIAN_ANGLE_MRAD:
            return Verdict(-1, "the showers' principal axes are transverse, as in a single layer; set origin_mm")
        return add_sample_summary(measurement, weights)

    def _compute_moments(self, events: ak.Array) -> tuple[FloatArray, FloatArray]:
        """Return the weighted mean and covariance of each event's hit positions, or NaN if no hit has a weight."""
        hits = self.selection.select_hits(events, _POSITION_FIELDS)
        weights = hits.energy_gev
        if self.hit_weights == "log":
            weights = np.maximum(self.w0 + np.log(hits.energy_gev / ak.sum(hits.energy_gev, axis=1)), 0)
        weight_sums = np.asarray(ak.sum(weights, axis=1))
        weight_sums = np.where(weight_sums > 0, weight_sums, np.nan)

        def compute_means(values: ak.Array) -> FloatArray:
            return np.asarray(np.asarray(ak.sum(weights * values, axis=1)) / weight_sums)

        centroids_mm = [compute_means(hits[field]) for field in _POSITION_FIELDS]
        offsets_mm = [hits[field] - mean for field, mean in zip(_POSITION_FIELDS, centroids_mm, strict=True)]
        covariances_mm2 = [[compute_means(row * column) for column in offsets_mm] for row in offsets_mm]
        return np.transpose(centroids_mm), np.transpose(covariances_mm2)

    def _get_primary_lines(self, primaries: ak.Array) -> tuple[FloatArray, FloatArray]:
        """Return the vertex in mm and the unit direction of each event's visible particle, or NaN if it has none."""
        particles = ak.to_numpy(ak.flatten(primaries))
        is_visible = np.array([not is_invisible(pdg) for pdg in particles["pdg"].tolist()], dtype=bool)
        event_indices = np.repeat(np.arange(len(primaries)), ak.to_numpy(ak.num(primaries)))[is_visible]
        particles = particles[is_visible]
        max_particle_count = np.bincount(event_indices).max(initial=0)
        if max_particle_count > 1:
            raise UserError(
                f"{self.kind} requires one visible particle in each event, but an event of the sample "
                f"{self.sample_name} has {max_particle_count}; use a gun"
            )
        for pdg in np.unique(particles["pdg"]).tolist():
            self._check_straight_line(pdg)
        vertices_mm, momenta_gev = np.full((2, len(primaries), 3), np.nan)
        vertices_mm[event_indices] = np.column_stack([particles[field] for field in _POSITION_FIELDS])
        momenta_gev[event_indices] = np.column_stack([particles[field] for field in _MOMENTUM_FIELDS])
        return vertices_mm, momenta_gev / np.linalg.norm(momenta_gev, axis=1, keepdims=True)

    def _check_straight_line(self, pdg: int) -> None:
        from particle import PDGID

        if self.has_field and PDGID(pdg).charge:
            raise UserError(
                f"{self.kind} compares a shower with a straight line, but the sample {self.sample_name} has a charged "
                f"particle (PDG code {pdg}) and the detector has a field; use a neutral particle, such as gamma"
            )


def _compute_principal_axes(covariances_mm2: FloatArray) -> FloatArray:
    """Return the eigenvector with the largest eigenvalue of each matrix, or NaN if the matrix is NaN or zero."""
    eigenvalues_mm2, eigenvectors = np.linalg.eigh(np.nan_to_num(covariances_mm2))
    has_axis = eigenvalues_mm2[:, -1:] > _MIN_AXIS_LENGTH_MM**2
    return np.where(has_axis, eigenvectors[:, :, -1], np.nan)


def _compute_angles_rad(vectors: FloatArray, directions: FloatArray) -> FloatArray:
    cross_products = np.cross(vectors, directions)
    return np.asarray(np.arctan2(np.linalg.norm(cross_products, axis=1), np.sum(vectors * directions, axis=1)))
