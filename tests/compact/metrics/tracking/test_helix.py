"""The helix fit, on tracks whose shape is known exactly."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from sciglass_opt.compact.metrics.tracking.helix import MeasuredPoints, TrackEnvironment, fit_inverse_pt

GEV_PER_TESLA_MM = 0.299792458e-3


def fit_exact_points(positions_mm, z_mm, field_tesla, point_step=1):
    """Fit every `point_step`th point of a track in vacuum. `field_tesla` has a row (Bx, By, Bz) for each point."""
    zeros = np.zeros(len(positions_mm))
    bx_tesla, by_tesla, bz_tesla = np.transpose(field_tesla) + zeros
    environment = TrackEnvironment(positions_mm, zeros, zeros, bx_tesla + 1j * by_tesla, bz_tesla)
    columns = (positions_mm, z_mm, zeros + 0.01, zeros)
    return fit_inverse_pt(MeasuredPoints(*(column[::point_step] for column in columns)), environment)


@settings(max_examples=30)
@given(
    pt_gev=st.floats(0.1, 1e4),
    charge=st.sampled_from([-1, 1]),
    bz_tesla=st.sampled_from([-3.5, 0.5, 2]),
    phi=st.floats(-math.pi, math.pi),
    cot_theta=st.floats(-10, 10),
)
def test_fit_inverse_pt_recovers_charge_and_momentum_of_a_helix(pt_gev, charge, bz_tesla, phi, cot_theta):
    curvature_per_mm = -charge * GEV_PER_TESLA_MM * bz_tesla / pt_gev
    arcs_mm = np.array([0.05, 0.1, 0.5, 0.51, 1]) * min(1000, 3 / abs(curvature_per_mm))
    positions_mm = 3 + np.exp(1j * phi) * np.expm1(1j * curvature_per_mm * arcs_mm) / (1j * curvature_per_mm)
    inverse_pt = fit_exact_points(positions_mm, cot_theta * arcs_mm, [[0, 0, bz_tesla]])
    assert inverse_pt == pytest.approx(charge / pt_gev, rel=1e-6)


@pytest.mark.parametrize(("field_tesla", "expected"), [([0, 0, 2], 0), ([0, 0, 0], math.nan)])
def test_fit_inverse_pt_of_a_straight_line(field_tesla, expected):
    positions_mm = np.array([100, 200, 300], dtype=complex)
    assert fit_exact_points(positions_mm, np.zeros(3), [field_tesla]) == pytest.approx(expected, abs=1e-9, nan_ok=True)


def test_fit_inverse_pt_accounts_for_the_fringe_field_of_a_solenoid():
    """Bz falls by 25% along the track, and the radial field is that which div B = 0 requires."""

    def compute_field_tesla(position_mm):
        x, y, z = position_mm / 2000
        return 2 * np.array([x * z, y * z, 1 - z**2])

    def compute_derivatives(_path_mm, state):
        position_mm, momentum_gev = state[:3], state[3:]
        direction = momentum_gev / np.linalg.norm(momentum_gev)
        return [*direction, *GEV_PER_TESLA_MM * np.cross(direction, compute_field_tesla(position_mm))]

    paths_mm = np.linspace(100, 1100, 41)
    states = solve_ivp(compute_derivatives, (0, 1100), [0, 0, 0, 3, 4, 10], t_eval=paths_mm, rtol=1e-9, atol=1e-9).y
    field_tesla = compute_field_tesla(states[:3]).T
    inverse_pt = fit_exact_points(states[0] + 1j * states[1], states[2], field_tesla, point_step=10)
    assert inverse_pt == pytest.approx(1 / 5, rel=2e-3)


def test_fit_inverse_pt_ignores_a_kink_in_a_thick_scatterer():
    """A 10 GeV track is deflected by 1 mrad in one radiation length, between the third and the fourth point."""
    arcs_mm = np.linspace(100, 600, 6)
    curvature_per_mm = GEV_PER_TESLA_MM * 2 / 10
    positions_mm = np.expm1(1j * curvature_per_mm * np.append(arcs_mm, 350)) / (1j * curvature_per_mm)
    positions_mm, kink_mm = positions_mm[:-1], positions_mm[-1:]
    positions_mm[3:] = kink_mm + (positions_mm[3:] - kink_mm) * np.exp(1e-3j)
    points = MeasuredPoints(positions_mm, np.zeros(6), np.full(6, 0.001), np.zeros(6))

    def fit_with_thickness(radiation_lengths):
        columns = ([1.0], [radiation_lengths], [0j], [2.0])
        return fit_inverse_pt(points, TrackEnvironment(kink_mm, *map(np.array, columns)))

    assert fit_with_thickness(1.0) == pytest.approx(-0.1, rel=1e-3)
    assert fit_with_thickness(0.0) < -0.104
