"""The calorimeter metrics on real Geant4 events, in the tutorial's calorimeter of copper and scintillator."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.campaign.config.templates import init
from sciglass_opt.execution.cache import Cache

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("compact")]
SCAN_GEV = (0.2, 0.5, 1.5)
CAMPAIGN_TOML = """
[evaluator]
name = "compact"
file = "calorimeter.xml"
vary.layers = {integer = [10, 60], constant = "layers"}
"""
FIELD_XML = """<fields>
  <field name="Dipole" type="ConstantField" field="magnetic"><strength x="1*tesla" y="0" z="0"/></field>
</fields>"""


@pytest.fixture
def load_calorimeter(tmp_path):
    """Return a function that loads the evaluator with further lines of TOML, and with replacements in its XML."""
    init("calorimeter", tmp_path / "tutorial.toml")
    xml_path = tmp_path / "calorimeter.xml"

    def load_with_lines(*lines, replacements=None):
        for old_text, new_text in (replacements or {}).items():
            assert old_text in xml_path.read_text()
            xml_path.write_text(xml_path.read_text().replace(old_text, new_text))
        (tmp_path / "campaign.toml").write_text(CAMPAIGN_TOML + "\n".join(lines))
        return sciglass_opt.load(tmp_path / "campaign.toml").evaluator

    return load_with_lines


def measure_layers(evaluator, layer_count, cache_directory):
    result = evaluator({"layers": layer_count}, cache=Cache(dir=cache_directory / "cache"))
    assert result.verdict.valid, result.verdict.reason
    return result.metrics


def test_energy_scan_agrees_with_fit_to_separate_resolutions(load_calorimeter, tmp_path):
    gun = "particle = 'e-', theta_deg = [0, 3], events = 200"
    lines = [f"samples.electrons = {{{gun}, scan_gev = {list(SCAN_GEV)}}}"]
    lines += [f"measure.{kind} = {{}}" for kind in ("stochastic_term", "constant_term", "linearity")]
    lines += ["measure.listed = {kind = 'stochastic_term', scan = ['e0', 'e1', 'e2']}"]
    for index, momentum_gev in enumerate(SCAN_GEV):
        lines += [f"samples.e{index} = {{{gun}, momentum_gev = {momentum_gev}}}"]
        lines += [f"measure.width{index} = {{kind = 'resolution', sample = 'e{index}'}}"]
    metrics = measure_layers(load_calorimeter(*lines), 30, tmp_path)

    widths = [metrics[f"width{index}"] for index in range(len(SCAN_GEV))]
    [expected, _], covariance = curve_fit(
        lambda energy_gev, a, b_squared: np.sqrt(a**2 / energy_gev + b_squared),
        SCAN_GEV,
        [width.value for width in widths],
        p0=[0.2, 0],
        sigma=[width.error for width in widths],
        absolute_sigma=True,
    )
    stochastic = metrics["stochastic_term"]
    assert stochastic == metrics["listed"]
    assert stochastic.value == pytest.approx(expected, abs=stochastic.error / 2)
    assert stochastic.error == pytest.approx(np.sqrt(covariance[0, 0]), rel=0.2)
    assert 0.1 < stochastic.value < 0.25
    assert metrics["constant_term"].value < 3 * metrics["constant_term"].error
    assert metrics["linearity"].value < 4 * metrics["linearity"].error


def test_shower_resolutions_improve_with_smaller_cells(load_calorimeter, tmp_path):
    beam = "theta_deg = [0, 15], position_mm = [[-50, 50], [-50, 50], 0]"
    lines = [
        f"samples.photons = {{particle = 'gamma', momentum_gev = 1, events = 150, {beam}}}",
        "measure.position_resolution = {}",
        "measure.angular_resolution = {}",
    ]
    coarse = measure_layers(load_calorimeter(*lines), 30, tmp_path)
    fine = measure_layers(load_calorimeter(*lines, replacements={'"5*cm"': '"1*cm"'}), 30, tmp_path)
    single_cell_resolution_mm = 50 / np.sqrt(12)
    assert 2 * fine["position_resolution"].value < coarse["position_resolution"].value < single_cell_resolution_mm
    assert 1.3 * fine["angular_resolution"].value < coarse["angular_resolution"].value < 200


def test_position_resolution_rejects_electrons_in_field(load_calorimeter):
    evaluator = load_calorimeter(
        "samples.electrons = {particle = 'e-', momentum_gev = 1, theta_deg = 0}",
        "measure.position_resolution = {}",
        replacements={"</lccdd>": f"{FIELD_XML}</lccdd>"},
    )
    with pytest.raises(UserError, match=r"evaluator\.measure\.position_resolution: .* the detector has a field"):
        evaluator.prepare()


def test_compensation_rises_if_time_window_excludes_late_hadronic_energy(load_calorimeter, tmp_path):
    evaluator = load_calorimeter(
        "samples.electrons = {particle = 'e-', momentum_gev = 5, theta_deg = 0, events = 20}",
        "samples.pions = {particle = 'pi-', momentum_gev = 5, theta_deg = 0, events = 40}",
        "measure.e_over_pi = 'minimize'",
        "measure.e_over_h = 'minimize'",
        "measure.response = {}",
        "measure.prompt_response = {kind = 'response', time_window_ns = 3, subtract_time_of_flight = true}",
        "measure.prompt_ratio = {kind = 'e_over_pi', goal = 'minimize', time_window_ns = 3, "
        "subtract_time_of_flight = true}",
        "measure.unlimited_ratio = {kind = 'e_over_pi', goal = 'minimize', time_window_ns = 1e30}",
        replacements={'value="1*m"': 'value="3*m"', 'outer_r="20*cm"': 'outer_r="80*cm"', "10*mm": "25*mm"},
    )
    metrics = measure_layers(evaluator, 60, tmp_path)
    # Without Birks' law, the recoil protons of neutrons make this calorimeter overcompensate.
    assert 0.6 < metrics["e_over_pi"].value < 1
    hadronic_fraction = 5.002**-0.18
    expected_h_over_e = 1 - (1 - 1 / metrics["e_over_pi"].value) / hadronic_fraction
    assert metrics["e_over_h"].value == pytest.approx(1 / expected_h_over_e, rel=1e-4)
    assert metrics["unlimited_ratio"].value == pytest.approx(metrics["e_over_pi"].value, rel=1e-5)
    assert metrics["prompt_response"].value == pytest.approx(metrics["response"].value, rel=0.01)
    assert metrics["prompt_ratio"].value > 1.2 * metrics["e_over_pi"].value
