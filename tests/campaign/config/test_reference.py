"""The trial of the reference design."""

from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.campaign.config.reference import create_reference_trial


def test_create_reference_trial_adds_the_defaults_of_optional_parameters():
    space = sciglass_opt.load({"evaluator": {"name": "sciglass"}}, ["parameters.length_cm_7=[40, 50]"]).space()
    design = create_reference_trial(space).design
    assert list(design) == space.parameter_names
    assert design["length_cm_7"] == 45.5


@pytest.mark.parametrize(
    ("reference_x", "message"),
    [(2, "has x = 2.0, outside 0 to 1"), (0, "is invalid with these settings: outside the radius")],
)
def test_run_rejects_an_invalid_reference_before_it_creates_the_directory(campaign_file, reference_x, message):
    with pytest.raises(UserError, match=message):
        sciglass_opt.run(campaign_file, "a", [f"evaluator.reference_x={reference_x}"])
    assert not Path("a").exists()
