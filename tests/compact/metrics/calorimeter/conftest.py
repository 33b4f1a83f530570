import numpy as np
import pytest


@pytest.fixture(params=[pytest.param("unweighted", marks=pytest.mark.slow), "weighted"])
def draw_weights(request):
    """A function of a generator and an event count. It returns None, or unequal weights of which 5% are negative."""

    def draw_event_weights(rng, event_count):
        if request.param == "unweighted":
            return None
        return rng.lognormal(0, 0.5, event_count) * np.where(rng.random(event_count) < 0.05, -1, 1)

    return draw_event_weights


@pytest.fixture(scope="session")
def repeat_measurement():
    """Return a function that calls `measure(rng)` many times, and returns the arrays of the values and the errors."""

    def collect_measurements(measure, repeat_count=200):
        rng = np.random.default_rng(0)
        measurements = [measure(rng) for _ in range(repeat_count)]
        return np.array([(measurement.value, measurement.error) for measurement in measurements]).T

    return collect_measurements


@pytest.fixture(scope="session")
def assert_calibrated(repeat_measurement):
    """Return a function that asserts that `measure(rng)` gives `expected`, with an error that equals its scatter."""

    def assert_bias_and_error(measure, expected, repeat_count=200):
        values, errors = repeat_measurement(measure, repeat_count)
        assert values.mean() == pytest.approx(expected, abs=3.5 * values.std() / np.sqrt(repeat_count))
        assert values.std() == pytest.approx(errors.mean(), rel=3.5 / np.sqrt(2 * repeat_count))

    return assert_bias_and_error
