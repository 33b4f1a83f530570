import numpy as np

import pfa
from pfa.energy.calibration import load_shipped_calibration


def test_build_perfect_particles_assigns_each_hit_to_its_true_particle(dijets):
    event, truth = dijets[0]
    layout = pfa.Detector().build_layout()
    particles = pfa.build_perfect_particles(event, truth, layout, load_shipped_calibration("ild"))
    index_pairs = set(zip(truth.hit_particle, particles.hit_particle, strict=True))
    assert len(index_pairs) == len(set(truth.hit_particle)) == len(set(particles.hit_particle))

    is_tracked = truth.hit_particle < len(event.tracks.charge)
    expected_tracks = np.where(is_tracked, truth.hit_particle, -1)
    np.testing.assert_array_equal(particles.track[particles.hit_particle], expected_tracks)
    is_electromagnetic = np.isin(abs(truth.pdg), (11, 22))[truth.hit_particle]
    np.testing.assert_array_equal(particles.pdg[particles.hit_particle] == 22, is_electromagnetic & ~is_tracked)
