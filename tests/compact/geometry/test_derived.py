"""Derived attributes, and boolean and conditional parameters, in real DD4hep on the detector of conftest.py."""

import pytest

from sciglass_opt import UserError

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("compact")]
# The wall is at z = 21 cm, and the pipe at 22.8 cm.
WALL_XPATH = "xpath = \"//detector[@name='Wall']/position/@z\""
PIPE_XPATH = "xpath = \"//detector[@name='Pipe']/position/@z\""
VARY_WALL = f"vary.wall_cm={{real = [20, 30], unit = 'cm', {WALL_XPATH}}}"
DERIVE_PIPE = f"derive.pipe_mm={{formula = '10 * wall_cm + 18', unit = 'mm', {PIPE_XPATH}}}"
VARY_SHIFT = "vary.shift_cm={real = [0, 5], baseline = 0}"
DERIVE_WALL = f"derive.wall_cm={{formula = '21 + shift_cm', unit = 'cm', {WALL_XPATH}}}"


def format_detectors(evaluator, **values):
    return evaluator.files(evaluator.parse_design(values, "design"))["compact/detectors.xml"]


def test_derived_attributes_follow_a_parameter_that_has_no_target(load_evaluator):
    evaluator = load_evaluator(VARY_SHIFT, DERIVE_WALL, DERIVE_PIPE)
    evaluator.prepare()
    text = format_detectors(evaluator, shift_cm=2.5)
    assert 'z="23.5*cm"' in text
    assert 'z="253*mm"' in text
    assert 'pipe_mm = 228.0 mm\n  <position z="22.8*cm">' in evaluator.describe_detector()


def test_derived_attribute_follows_a_baseline_that_differs_from_the_file(load_evaluator):
    assert 'z="268*mm"' in format_detectors(load_evaluator(VARY_WALL, "vary.wall_cm.baseline=25", DERIVE_PIPE))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            [VARY_SHIFT, "vary.shift_cm.baseline=1", DERIVE_WALL],
            r"derive\.wall_cm: the formula '21 \+ shift_cm' gives 22 cm for shift_cm = 1.0, but the XML has 21 cm in",
        ),
        ([VARY_WALL, DERIVE_PIPE, "derive.pipe_mm.unit=cm"], "gives 228 cm for wall_cm = 21.0, but the XML has 22.8"),
        ([VARY_WALL, DERIVE_PIPE, "derive.pipe_mm.unit=''"], r'derive\.pipe_mm: unit is required, such as unit = "cm"'),
        (["derive.double={formula = '5', unit = 'mm', constant = 'plate'}"], "the parameter plate_mm also sets"),
        (["derive.depth_mm='layers * plate_mm'"], r"derive\.depth_mm: nothing uses this value; add constant or xpath"),
    ],
)
def test_prepare_rejects_an_invalid_derived_value(load_evaluator, overrides, message):
    with pytest.raises(UserError, match=message):
        load_evaluator(*overrides).prepare()


def test_boolean_has_the_spelling_of_the_file_and_deactivates_a_parameter(load_evaluator):
    evaluator = load_evaluator(
        "vary.mirrored={choice = [true, false], xpath = \"//detector[@name='Calo']/@reflect\"}",
        "vary.sensitive={choice = [true, false], xpath = \"//slice[@material='Silicon']/@sensitive\"}",
        "vary.layers.when=sensitive",
    )
    assert evaluator.reference_design() == {"plate_mm": 5, "layers": 10, "mirrored": False, "sensitive": True}
    text = format_detectors(evaluator, mirrored=True, sensitive=False, layers=4)
    assert 'readout="CaloHits" reflect="true"' in text
    assert 'thickness="0.3*mm" sensitive="no"' in text
    assert 'repeat="10"' in text
