import numpy as np
import pytest

from fcal.metrics.peaks import fit_peak

WINDOW_GEV = (0.09, 0.18)


def test_fit_peak_quotes_an_error_that_matches_the_scatter():
    rng = np.random.default_rng(0)
    pulls = []
    for _ in range(100):
        masses_gev = np.append(rng.normal(0.135, 0.008, 2000), rng.random(9000))
        mass_mev = fit_peak(masses_gev, WINDOW_GEV).mass_mev
        pulls.append((mass_mev.value - 135) / mass_mev.error)
    assert np.mean(pulls) == pytest.approx(0, abs=0.3)
    assert np.std(pulls) == pytest.approx(1, abs=0.2)


def test_fit_peak_returns_none_for_too_few_entries():
    assert fit_peak(np.full(10, 0.135), WINDOW_GEV) is None
