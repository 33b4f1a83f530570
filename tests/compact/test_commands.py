"""The `sciglass-opt compact` commands that simulate no events. They run DD4hep."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("compact")


def test_geometry_writes_files_of_the_design(cli, detector_directory):
    Path("design.json").write_text('{"layers": 7}')
    cli("compact", "geometry", detector_directory / "campaign.toml", "--design=design.json", "--output=xml")
    assert '<layer repeat="7">' in Path("xml/detectors.xml").read_text()
    assert '<constant name="plate" value="5*mm"/>' in Path("xml/constants.xml").read_text()


def test_geometry_rejects_existing_output_directory(cli, detector_directory):
    process = cli("compact", "geometry", detector_directory / "campaign.toml", "--output=.", exit_code=2)
    assert "--output: . already exists" in process.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("plate_mm", "expected_start"), [(5, "valid"), (8, "invalid: TGeo")])
def test_check_lists_targets_and_overlaps_and_prints_validity(cli, detector_directory, plate_mm, expected_start):
    Path("design.json").write_text(f'{{"plate_mm": {plate_mm}}}')
    lines = cli("compact", "check", detector_directory / "campaign.toml", "--design=design.json").stdout.splitlines()
    assert lines[:2] == ["plate_mm = 5.0 mm", '  <constant name="plate" value="2 * quarter"> in constants.xml']
    assert "Hit collections: CaloHits, DiscHits" in lines
    assert any(line.startswith("The reference design has 1 overlap") for line in lines)
    assert lines[-1].startswith(expected_start)


@pytest.mark.slow
def test_evaluate_prints_metrics_as_json(cli, detector_directory):
    result = cli.run_json("compact", "evaluate", detector_directory / "campaign.toml", "--set=cluster.kind=in-process")
    assert result["engine"] == "Geant4"
    assert result["events"] == 20
    # A 0.1 GeV electron gives few hits, so its resolution is poor.
    assert result["metrics"]["resolution"]["value"] == pytest.approx(0.8, abs=0.3)
