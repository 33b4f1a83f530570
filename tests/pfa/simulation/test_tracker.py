import numpy as np
import pytest

from pfa import Detector
from pfa.simulation.tracker import simulate_tracker
from sciglass_opt.simulation.steps import PARTICLE_DTYPE

ORIGIN_MM = (0, 0, 0)


def build_massless_particle(pdg, charge, momentum_gev, start_mm, end_mm, parent=-1):
    displacement_mm = np.subtract(end_mm, start_mm)
    direction = displacement_mm / np.linalg.norm(displacement_mm)
    return parent, pdg, charge, 0, 1000 * momentum_gev, direction, start_mm, end_mm


def run_tracker(particles):
    return simulate_tracker(np.array(particles, PARTICLE_DTYPE), Detector(), np.random.default_rng(0))


def test_simulate_tracker_follows_a_kink_and_replaces_a_decayed_neutral_by_its_daughters():
    kink_mm, vertex_mm = (900, 0, 0), (0, 200, 0)
    tracks, visible_rows, visible_index = run_tracker(
        [
            build_massless_particle(22, 0, 1, ORIGIN_MM, (0, -1810, 0)),
            # A K⁺ that decays to a muon and a neutrino.
            build_massless_particle(321, 1, 5, ORIGIN_MM, kink_mm),
            build_massless_particle(-13, 1, 3, kink_mm, (3000, 300, 0), parent=1),
            build_massless_particle(14, 0, 2, kink_mm, (4000, -300, 0), parent=1),
            # K⁰S → π⁺π⁻, with the π⁻ below the minimum pT.
            build_massless_particle(310, 0, 4, ORIGIN_MM, vertex_mm),
            build_massless_particle(211, 1, 3, vertex_mm, (100, 2000, 0), parent=4),
            build_massless_particle(-211, -1, 0.05, vertex_mm, (-500, 300, 0), parent=4),
        ]
    )
    assert visible_rows[:2].tolist() == [1, 5]
    assert visible_rows[visible_index].tolist() == [0, 1, 1, 1, 4, 5, 6]
    assert np.linalg.norm(tracks.momentum_gev, axis=1) == pytest.approx([5, 3], rel=0.01)
    assert np.linalg.norm(tracks.last_momentum_gev, axis=1) == pytest.approx([3, 3], rel=0.01)
    assert tracks.last_point_mm.tolist() == [list(kink_mm), list(vertex_mm)]


def test_simulate_tracker_has_the_momentum_resolution_of_ild():
    tracks = run_tracker([build_massless_particle(13, -1, 100, ORIGIN_MM, (3000, 0, 0))] * 2000).tracks
    assert np.std(1 / tracks.momentum_gev[:, 0]) == pytest.approx(np.hypot(2e-5, 1e-3 / 100), rel=0.06)
