import numpy as np
import pytest

from fcal.simulation.light import LIGHT_RECORD_DTYPE, PARTICLE_RECORD_DTYPE, LightDeposits
from fcal.simulation.readout import simulate_readout

EVENT_COUNT = 4000


def simulate_one_block(light_gev):
    particles, deposits = np.zeros(EVENT_COUNT, PARTICLE_RECORD_DTYPE), np.zeros(EVENT_COUNT, LIGHT_RECORD_DTYPE)
    particles["event"] = deposits["event"] = np.arange(EVENT_COUNT)
    deposits["gev"], deposits["time_ns"] = light_gev, 20
    return simulate_readout(LightDeposits(particles, deposits, seed=1)).hits


def test_simulate_readout_smears_energy_and_time():
    hits = simulate_one_block(1)
    assert hits.energy_gev.std() / hits.energy_gev.mean() == pytest.approx(np.hypot(0.05, 0.03), rel=0.05)
    assert hits.time_ns.std() == pytest.approx(0.4, rel=0.05)


def test_simulate_readout_keeps_half_of_the_hits_at_the_threshold():
    hits = simulate_one_block(0.015)
    assert len(hits.energy_gev) == pytest.approx(EVENT_COUNT / 2, rel=0.05)
    assert hits.energy_gev.min() == pytest.approx(0.015, rel=0.005)
