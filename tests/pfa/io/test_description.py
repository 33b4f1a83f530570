from importlib import resources
from pathlib import Path

import pytest

import pfa
from sciglass_opt import UserError


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ('"Hcal"', '"HcalBarrel"', "lacks HcalBarrel. It has calorimeter hits: Ecal, Hcal; tracks: Tracks"),
        ('"Tracks"', '"SiTracks"', "lacks SiTracks"),
        ('"Hcal"', '"ecal"', "ecal is listed twice"),
        ("1804.8", "180.48", "of the ECAL hits .* lie outside"),
        ("1804.8", "2100", r"ecal.barrel_radius_mm \(2100\) must be less than hcal.barrel_radius_mm \(2058\)"),
        ("field_tesla = 3.5", "", "field_tesla: is missing"),
        ("sides", "side", "did you mean 'sides'"),
    ],
)
def test_reconstruct_rejects_a_wrong_description_and_preserves_the_output(
    dijets, write_edm4hep, description_path, old_text, new_text, message
):
    event, _ = dijets[0]
    description_path.write_text(description_path.read_text().replace(old_text, new_text))
    Path("particles.root").write_text("previous output")
    with pytest.raises(UserError, match=message):
        pfa.reconstruct(write_edm4hep("events.root", [event]), "particles.root", description_path)
    assert Path("particles.root").read_text() == "previous output"
    assert list(Path().glob(".particles*")) == []


def test_docs_contain_the_shipped_cld_description():
    description = resources.files("pfa.io").joinpath("detectors/cld.toml").read_text()
    assert description in (Path(__file__).parents[3] / "docs" / "pfa.md").read_text()
