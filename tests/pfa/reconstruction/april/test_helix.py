import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from pfa import Detector
from pfa.reconstruction.april.helix import extrapolate_tracks, propagate_helix
from pfa.reconstruction.april.pseudo_layers import assign_pseudo_layers, build_layer_geometry

GEOMETRY = build_layer_geometry(Detector().build_layout())


def build_direction(phi_rad, cos_theta):
    sin_theta = np.sqrt(1 - cos_theta**2)
    return sin_theta * np.cos(phi_rad), sin_theta * np.sin(phi_rad), cos_theta


@given(st.floats(-3, 3), st.floats(-0.9, 0.9), st.floats(-0.01, 0.01), st.floats(0, 2000))
def test_propagate_helix_solves_the_equation_of_motion(phi_rad, cos_theta, turn_rad_per_mm, path_mm):
    def compute_derivative(_, state):
        dx, dy, dz = state[3:]
        return dx, dy, dz, -turn_rad_per_mm * dy, turn_rad_per_mm * dx, 0

    start_mm, direction = (1.0, 2.0, 3.0), build_direction(phi_rad, cos_theta)
    solution = solve_ivp(compute_derivative, (0, path_mm), [*start_mm, *direction], "DOP853", rtol=1e-8, atol=1e-9)
    end_state = np.ravel(propagate_helix(start_mm, direction, turn_rad_per_mm, path_mm))
    assert end_state == pytest.approx(solution.y[:, -1], abs=1e-3)


@given(st.floats(-3, 3), st.floats(-0.95, 0.95), st.floats(0.3, 200), st.sampled_from([-1.0, 1.0]))
def test_extrapolate_tracks_returns_one_point_in_each_reached_layer(phi_rad, cos_theta, momentum_gev, charge):
    momenta_gev = momentum_gev * np.array([build_direction(phi_rad, cos_theta)])
    paths = extrapolate_tracks(GEOMETRY, np.zeros((1, 3)), momenta_gev, np.array([charge]))
    reached_layers = np.arange(paths.layer_count[0])
    in_hcal = reached_layers >= GEOMETRY.ecal_layer_count
    layers, _ = assign_pseudo_layers(GEOMETRY, paths.point_mm[0, reached_layers], in_hcal)
    assert layers.tolist() == reached_layers.tolist()
    if momentum_gev >= 5:
        assert len(reached_layers) == 30 + 48
