import numpy as np
import pytest


@pytest.fixture(scope="session")
def compute_hadron_gev():
    """A function that returns the energy of one hadron, which consists of all specified hits."""

    def compute_energy_gev(calibration, estimator, in_hcal, signal, density):
        _, hit_gev = calibration.compute_hit_energies_gev(estimator, in_hcal, signal, density)
        hit_cluster = np.zeros(len(signal), int)
        [energy_gev] = calibration.compute_hadron_energies_gev(estimator, in_hcal, signal, hit_gev, hit_cluster, 1)
        return energy_gev

    return compute_energy_gev
