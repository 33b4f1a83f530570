import numpy as np
import pytest

import pfa
from pfa.simulation.sources import ECM_LIMITS_GEV


def simulate_events(source, event_count, evaluator=None):
    """Return the simulated file, and the event and the truth of each of its entries."""
    pfa.simulate(source, event_count, 1, "events.root", evaluator)
    file = pfa.open_events("events.root")
    entries = range(event_count)
    return file, list(zip(file.events(entries), file.read_truths(entries), strict=True))


def test_dijets_at_the_minimum_energy_conserve_energy():
    ecm_gev, _ = ECM_LIMITS_GEV
    file, events = simulate_events(pfa.Dijets(ecm_gev), 6)
    measured_gev = []
    for event, truth in events:
        assert abs(truth.cos_theta) < 0.7
        assert truth.energy_gev.sum() == pytest.approx(ecm_gev, abs=0.1)
        measured_gev.append(pfa.build_perfect_particles(event, truth, file.layout, file.calibration).energy_gev.sum())
    assert np.mean(measured_gev) == pytest.approx(ecm_gev, rel=0.05)


def test_muon_hits_lie_on_the_helix_in_the_barrel_and_both_endcaps():
    file, events = simulate_events(pfa.Singles(13, (8, 8), (-0.95, 0.95)), 30)
    cosines = [truth.cos_theta for _, truth in events]
    assert min(cosines) < -0.8
    assert max(cosines) > 0.8
    for event, _ in events:
        prepared, hit_track, _ = pfa.Reconstruction(file.layout, file.calibration).cluster_hits(event)
        assert np.count_nonzero(hit_track[~prepared.in_hcal] == 0) >= 10


@pytest.mark.slow
def test_pion_of_a_pair_strikes_its_target_on_the_barrel_despite_the_field():
    _, events = simulate_events(pfa.Pairs((5, 5), (3, 3), (0, 0)), 5)
    offsets_mm = []
    for event, truth in events:
        in_first_layer = abs(event.hits.position_mm[:, 0] - 1807.2) < 0.5
        offsets_mm.append(event.hits.position_mm[in_first_layer & (truth.hit_particle == 0), 1:])
    assert np.median(np.abs(np.vstack(offsets_mm))) < 6


@pytest.mark.slow
def test_pion_hit_count_in_the_prototype_matches_the_test_beam():
    _, events = simulate_events(pfa.Singles(-211, (30, 30)), 60, pfa.ParticleFlow(detector={"kind": "prototype"}))
    assert np.mean([len(event.hits.signal) for event, _ in events]) == pytest.approx(471, rel=0.1)
