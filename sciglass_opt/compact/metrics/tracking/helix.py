"""Fit a helix to the measured points of one track, by generalised least squares with multiple scattering.

The transverse momentum follows from the curvature in the x-y plane. The fit is linear in the distances of the points
from a reference circle through three of them. Their covariance has a diagonal term for the measurement errors, and a
correlated term for the scattering in the material between them. The fit does not correct for energy loss.

A transverse position is the complex number x + iy, in mm. An arc length is measured in the x-y plane. A positive
curvature is counterclockwise, and a positive distance is to the left of the direction of motion.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray

type Positions = NDArray[np.complex128]

GEV_PER_TESLA_MM = 0.299792458e-3
"""The transverse momentum of a unit charge on a circle of radius 1 mm in a field of 1 T."""
MIN_FIELD_TESLA = 1e-3
_PION_MASS_GEV = 0.13957
_MIN_CURVATURE_PER_MM = 1e-12
_MIN_ERROR_MM = 1e-4
"""The precision of a position that is stored as a 32-bit float. It keeps the covariance positive definite."""
_FIELD_SAMPLE_COUNT = 200
_GAUSS_FRACTIONS = 0.5 + np.array([-1, 1]) / math.sqrt(12)
"""Two thin scatterers at these fractions of a uniform step give the same covariance as the step."""


@dataclass(frozen=True)
class MeasuredPoints:
    """At least three points of a track, in order of time.

    Attributes:
        positions_mm: The transverse positions.
        z_mm: The longitudinal positions.
        azimuthal_errors_mm: The standard deviation of each point along r·φ, as for a hit on a cylinder.
        isotropic_errors_mm: Its standard deviation in every transverse direction, as for a vertex.
    """

    positions_mm: Positions
    z_mm: FloatArray
    azimuthal_errors_mm: FloatArray
    isotropic_errors_mm: FloatArray


@dataclass(frozen=True)
class TrackEnvironment:
    """The material and the magnetic field along a track, as consecutive segments.

    Attributes:
        starts_mm: The transverse position at which each segment starts.
        lengths_mm: Its length in space.
        radiation_lengths: Its thickness x / X0.
        transverse_field_tesla: Bx + iBy at its start.
        bz_tesla: Bz at its start.
    """

    starts_mm: Positions
    lengths_mm: FloatArray
    radiation_lengths: FloatArray
    transverse_field_tesla: Positions
    bz_tesla: FloatArray


@dataclass(frozen=True)
class _Circle:
    """A circle through `origin_mm` with the unit tangent `direction` there. Its formulas hold for a straight line."""

    origin_mm: complex
    direction: complex
    curvature_per_mm: float

    @classmethod
    def from_points(cls, positions_mm: Positions) -> Self:
        """Return the circle through the first point, the last point, and the point that is farthest from both."""
        end_distances_mm = np.minimum(abs(positions_mm - positions_mm[0]), abs(positions_mm - positions_mm[-1]))
        origin_mm = positions_mm[np.argmax(end_distances_mm)]
        # An inversion about the origin maps the circle to a line, which is parallel to the conjugate of the tangent.
        inverse_first, inverse_last = 1 / (positions_mm[[0, -1]] - origin_mm)
        direction = np.conj(inverse_last - inverse_first) / abs(inverse_last - inverse_first)
        return cls(origin_mm, direction, -2 * (direction * inverse_last).imag or _MIN_CURVATURE_PER_MM)

    def project_points(self, positions_mm: Positions) -> tuple[FloatArray, FloatArray]:
        """Return the arc length from the origin to each of `positions_mm`, and its signed distance from the circle."""
        local_mm = (positions_mm - self.origin_mm) / self.direction
        rotations = 1 + 1j * self.curvature_per_mm * local_mm
        distances_mm = (2 * local_mm.imag - self.curvature_per_mm * abs(local_mm) ** 2) / (1 + abs(rotations))
        return np.angle(rotations) / self.curvature_per_mm, distances_mm

    def compute_tangents(self, arcs_mm: FloatArray) -> Positions:
        """Return the unit tangent at each of `arcs_mm`."""
        return self.direction * np.exp(1j * self.curvature_per_mm * arcs_mm)

    def compute_lever_arms(self, arcs_mm: FloatArray, kink_arcs_mm: FloatArray) -> FloatArray:
        """Return the displacement at each of `arcs_mm` (rows) per radian of a kink at each of `kink_arcs_mm`."""
        separations_mm = np.maximum(arcs_mm[:, np.newaxis] - kink_arcs_mm, 0)
        return np.asarray(np.sin(self.curvature_per_mm * separations_mm) / self.curvature_per_mm)


def fit_inverse_pt(points: MeasuredPoints, environment: TrackEnvironment) -> float:
    """Return the fitted q / pT of a track in 1 / GeV, or NaN if the mean bending field is below `MIN_FIELD_TESLA`.

    Args:
        points: The track's measurements.
        environment: The material, which determines the weights, and the field, which converts curvature to momentum.
    """
    circle = _Circle.from_points(points.positions_mm)
    arcs_mm, distances_mm = circle.project_points(points.positions_mm)
    cot_theta = float(np.polyfit(arcs_mm, points.z_mm, 1)[0])
    measurement_covariance = np.diag(_compute_measurement_variances(points, circle.compute_tangents(arcs_mm)))
    scattering_covariance = _compute_scattering_covariance(circle, arcs_mm, environment, cot_theta)

    # The first pass ignores scattering, and supplies the momentum for the scattering angles of the second.
    covariance = measurement_covariance
    inverse_pt = math.nan
    for _ in range(2):
        weights = _compute_curvature_weights(circle.curvature_per_mm, arcs_mm, covariance)
        field_tesla = _average_bending_field(circle, arcs_mm, weights, environment, cot_theta)
        if abs(field_tesla) < MIN_FIELD_TESLA:
            return math.nan
        curvature_per_mm = circle.curvature_per_mm + float(weights @ distances_mm)
        inverse_pt = -curvature_per_mm / (GEV_PER_TESLA_MM * field_tesla)
        inverse_momentum = abs(inverse_pt) / math.hypot(1, cot_theta)
        inverse_beta = math.hypot(1, _PION_MASS_GEV * inverse_momentum)
        covariance = measurement_covariance + (inverse_beta * inverse_momentum) ** 2 * scattering_covariance
    return inverse_pt


def _compute_measurement_variances(points: MeasuredPoints, tangents: Positions) -> FloatArray:
    """Return the variance of each point perpendicular to the track, in mm²."""
    incidence_cosines = np.cos(np.angle(tangents) - np.angle(points.positions_mm))
    variances = (points.azimuthal_errors_mm * incidence_cosines) ** 2 + points.isotropic_errors_mm**2
    return np.asarray(variances + _MIN_ERROR_MM**2)


def _compute_scattering_covariance(
    circle: _Circle, arcs_mm: FloatArray, environment: TrackEnvironment, cot_theta: float
) -> FloatArray:
    """Return the covariance in mm² that multiple scattering gives the distances at `arcs_mm`, for βp = 1 GeV.

    The scattering angle follows Highland's formula, θ0 = (13.6 MeV / βp) √(x/X0) (1 + 0.038 ln(x/X0)). Its logarithm is
    evaluated for the mean thickness per point. The azimuth changes by θ0 / sin θ.
    """
    sin_theta = 1 / math.hypot(1, cot_theta)
    start_arcs_mm, _ = circle.project_points(environment.starts_mm)
    kink_arcs_mm = start_arcs_mm + np.outer(_GAUSS_FRACTIONS, environment.lengths_mm * sin_theta)
    kink_thicknesses = np.tile(environment.radiation_lengths / 2, 2)
    mean_thickness = max(kink_thicknesses.sum() / len(arcs_mm), 1e-5)
    kink_variances = (0.0136 * (1 + 0.038 * math.log(mean_thickness)) / sin_theta) ** 2 * kink_thicknesses
    lever_arms_mm = circle.compute_lever_arms(arcs_mm, kink_arcs_mm.ravel())
    return np.asarray((lever_arms_mm * kink_variances) @ lever_arms_mm.T)


def _compute_curvature_weights(curvature_per_mm: float, arcs_mm: FloatArray, covariance: FloatArray) -> FloatArray:
    """Return the weights whose product with the points' distances is the fitted correction to `curvature_per_mm`."""
    angles = curvature_per_mm * arcs_mm
    # These are the derivatives of the distances by the circle's offset, direction and curvature.
    derivatives = [np.cos(angles), np.sin(angles) / curvature_per_mm, 2 * (np.sin(angles / 2) / curvature_per_mm) ** 2]
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    return np.asarray(np.linalg.pinv(whitening @ np.column_stack(derivatives))[2] @ whitening)


def _average_bending_field(
    circle: _Circle, arcs_mm: FloatArray, weights: FloatArray, environment: TrackEnvironment, cot_theta: float
) -> float:
    """Return the field in T that bends the track in azimuth, weighted with its effect on the fitted curvature."""
    start_arcs_mm, _ = circle.project_points(environment.starts_mm)
    tangential_tesla = (environment.transverse_field_tesla / circle.compute_tangents(start_arcs_mm)).real
    bending_tesla = environment.bz_tesla - cot_theta * tangential_tesla
    sample_arcs_mm = np.linspace(arcs_mm[0], arcs_mm[-1], _FIELD_SAMPLE_COUNT)
    sensitivities = weights @ circle.compute_lever_arms(arcs_mm, sample_arcs_mm)
    return float(np.average(np.interp(sample_arcs_mm, start_arcs_mm, bending_tesla), weights=sensitivities))
