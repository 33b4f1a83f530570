import numpy as np
import pytest

from fcal.simulation.light import convert_steps_to_light
from sciglass_opt.simulation.steps import STEP_DTYPE

ELECTRON_STEP = {"energy_mev": 10, "charge": 1, "mass_mev": 0.511, "time_ns": 19, "position_mm": (0, 0, 5735)}


@pytest.mark.parametrize(
    ("step_fields", "expected_mev"),
    [
        pytest.param({}, 10, id="electron at the shower maximum"),
        pytest.param({"position_mm": (0, 0, 6035)}, 10 * np.exp(0.3), id="30 cm nearer to the back face"),
        pytest.param({"mass_mev": 140, "momentum_mev": 110}, 15.5, id="pion above the threshold"),
        pytest.param({"mass_mev": 140, "momentum_mev": 100}, 0, id="pion below the threshold"),
        pytest.param({"mass_mev": 140, "momentum_mev": 0, "length_mm": 20}, 15.5, id="fast pion that interacts"),
        pytest.param({"mass_mev": 140, "momentum_mev": 0, "length_mm": 2}, 0, id="slow pion that stops"),
        pytest.param({"time_ns": 2000}, 0, id="after the readout window"),
    ],
)
def test_convert_steps_to_light_weights_a_deposit(step_fields, expected_mev):
    steps = np.zeros(1, STEP_DTYPE)
    for name, value in (ELECTRON_STEP | step_fields).items():
        steps[name] = value
    assert 1000 * convert_steps_to_light(0, steps)["gev"].sum() == pytest.approx(expected_mev, rel=1e-3)
