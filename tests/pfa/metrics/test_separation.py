from types import SimpleNamespace

import numpy as np

from pfa.metrics.separation import compute_efficiency_and_purity


def test_compute_efficiency_and_purity_counts_the_hits_of_all_neutral_particles():
    truth = SimpleNamespace(hit_particle=np.array([0, 0, 0, 1, 1, 1, 1, 1]))
    particles = SimpleNamespace(track=np.array([0, -1, -1]), hit_particle=np.array([0, 0, 1, 1, 2, 2, 0, -1]))
    assert compute_efficiency_and_purity(particles, truth) == (3 / 5, 3 / 4)
