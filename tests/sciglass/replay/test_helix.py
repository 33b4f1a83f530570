import numpy as np
import pytest
from scipy.integrate import solve_ivp

from sciglass_opt.sciglass.replay.helix import compute_entry_points


def test_compute_entry_points_matches_the_integrated_equation_of_motion():
    pt_gev, eta, charge, field_tesla, radius_cm = 0.4, 1.0, -1, 1.7, 80

    def compute_derivative(_transverse_path_cm, state):
        direction = state[3:]
        return [*direction, *(charge * np.cross(direction, [0, 0, field_tesla]) * 0.00299792458 / pt_gev)]

    def compute_distance_to_cylinder(_transverse_path_cm, state):
        return np.hypot(state[0], state[1]) - radius_cm

    initial_state = [0, 0, 0, 1, 0, np.sinh(eta)]
    solution = solve_ivp(compute_derivative, (0, 100), initial_state, events=compute_distance_to_cylinder, rtol=1e-9)
    x_cm, y_cm, z_cm = solution.y_events[0][0, :3]

    entry = compute_entry_points(np.array(pt_gev), np.array(eta), charge, field_tesla, radius_cm)
    assert entry.z_cm == pytest.approx(z_cm, rel=1e-5)
    assert entry.deflection_rad == pytest.approx(np.arctan2(y_cm, x_cm), rel=1e-5)
