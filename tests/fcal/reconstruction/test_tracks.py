import numpy as np
import pytest

from fcal.reconstruction.tracks import extrapolate_tracks


def test_extrapolate_tracks_curves_only_inside_the_solenoid():
    half_turn_pz_gev = 0.00299792458 * 2 * 310 / np.pi
    p4 = np.array([[0.06, 0, half_turn_pz_gev, 1]] * 2)
    (field_end_cm, wall_cm), _ = extrapolate_tracks(np.array([310, 560]), p4, np.ones(2))
    assert field_end_cm == pytest.approx([0, -20.01], abs=0.01)
    assert wall_cm == pytest.approx([-250 * 0.06 / half_turn_pz_gev, -20.01], abs=0.01)
