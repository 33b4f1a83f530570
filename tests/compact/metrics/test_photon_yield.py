import awkward as ak
import numpy as np
import pytest

from sciglass_opt.compact.metrics.event_values import EventValues
from sciglass_opt.compact.metrics.hit_selection import TimeWindow
from sciglass_opt.compact.metrics.photon_yield import PhotonYield, estimate_photon_yield


def test_count_photons_counts_only_optical_hits_and_contributions():
    ring_hits = [[{"pdg": -22}, {"pdg": 22}, {"pdg": 13}], []]
    fibre_hits = [[{"contributions": [{"pdg": -22}, {"pdg": -22}]}, {"contributions": [{"pdg": 11}]}], []]
    events = ak.Array({"hits": ak.Array({"Ring": ring_hits, "Fibres": fibre_hits})})
    metric = PhotonYield("muons", ("Ring",), ("Fibres",), TimeWindow())
    assert metric.count_photons(events).tolist() == [3, 0]


def test_estimate_photon_yield_has_the_error_of_its_scatter():
    rng = np.random.default_rng(1)
    measurements = [estimate_photon_yield(EventValues([rng.poisson(20, 50).astype(float)])) for _ in range(300)]
    values, errors = np.array([(measurement.value, measurement.error) for measurement in measurements]).T
    assert values.mean() == pytest.approx(20, abs=0.15)
    assert errors.mean() == pytest.approx(values.std(), rel=0.15)


def test_estimate_photon_yield_without_photons_has_a_nonzero_error():
    measurement = estimate_photon_yield(EventValues([np.zeros(50)]))
    assert (measurement.value, measurement.error) == pytest.approx((0, 0.02))
