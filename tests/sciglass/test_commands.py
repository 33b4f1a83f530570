import json
import os
from pathlib import Path

import pytest
from lxml import etree

from sciglass_opt.sciglass import REFERENCE

REFERENCE_TABLE = REFERENCE.model_dump(exclude_none=True)
OVERLAPPING_TABLE = REFERENCE_TABLE | {"towers_forward": [10, 6, 5, 5, 5]}
UNSTACKABLE_TABLE = REFERENCE_TABLE | {"towers_forward": [0] * 5}


def write_design_file(content):
    Path("design.json").write_text(json.dumps(content))
    return "design.json"


def test_check_prints_a_list_for_a_single_design(cli):
    [row] = cli.run_json("check", "reference")
    assert row["valid"] is True
    assert row["reason"] == ""
    assert row["z_span_cm"] == pytest.approx(428.0, abs=0.01)


def test_check_prints_an_empty_list_for_no_designs(cli):
    assert cli.run_json("check", write_design_file([])) == []


@pytest.mark.xdist_group("ddsim")
def test_check_with_tgeo_counts_the_overlaps_of_stackable_designs(cli):
    rows = cli.run_json("check", write_design_file([REFERENCE_TABLE, OVERLAPPING_TABLE, UNSTACKABLE_TABLE]), "--tgeo")
    assert [row["valid"] for row in rows] == [True, False, False]
    assert [row["tgeo_overlaps"] for row in rows] == [0, 5, None]
    assert rows[2]["z_span_cm"] is None


def test_check_uses_the_barrel_from_the_settings(cli):
    stdout = cli("check", "reference", "--set", "evaluator.barrel.envelope.z_max_cm=180").stdout
    assert "past the envelope's end plane" in stdout


def test_geometry_writes_xml_that_unmodified_ddsim_simulates(cli, cli_process):
    cli("geometry", "reference", "--xml", "barrel.xml")
    gun_options = ["--enableGun", "--gun.particle", "e-", "--gun.energy", "1*GeV", "--gun.direction", "1 0 0.1"]
    ddsim_command = ["ddsim", "--compactFile", "barrel.xml", *gun_options, "-N", "2", "--outputFile", "out.root"]
    log_text = cli_process("exec", "--", *ddsim_command).stdout
    assert "Finished run 0 after 2 events" in log_text
    assert "G4Exception" not in log_text


def test_geometry_writes_a_png_side_view(cli):
    cli("geometry", "reference", "--plot", "side.png")
    assert Path("side.png").read_bytes().startswith(b"\x89PNG")


def test_geometry_writes_one_epic_element_for_each_family_with_towers(cli):
    cli("geometry", write_design_file(REFERENCE_TABLE | {"towers_forward": [10, 0, 5, 5, 3]}), "--epic", "epic.xml")
    lines = Path("epic.xml").read_text().splitlines()
    assert lines[0] == (
        '<family dir_sign="+1" x1="1.925*cm" y1="2*cm" z_length="40*cm" number="10" flare_angle_azimuthal="auto" '
        'flare_angle_polar="1.16*degree" flare_angle_at_face="auto" vis="family1"/>'
    )
    families = [(element.get("dir_sign"), element.get("vis")) for element in map(etree.fromstring, lines)]
    forward_families = [("+1", f"family{number}") for number in (1, 3, 4, 5)]
    backward_families = [("-1", f"family{number}") for number in range(1, 8)]
    assert families == forward_families + backward_families


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
@pytest.mark.parametrize("input_name", ["design.json", "config"])
@pytest.mark.parametrize("option", ["--xml", "--epic", "--plot"])
def test_geometry_rejects_an_output_that_is_one_of_its_inputs(cli, option, input_name, create_link):
    write_design_file(REFERENCE_TABLE)
    Path("config").write_text('[evaluator]\nname = "sciglass"')
    original_content = Path(input_name).read_bytes()
    create_link(input_name, "output.svg")
    completed = cli("geometry", "design.json", "--config", "config", option, "output.svg", exit_code=2)
    assert "would replace" in completed.stderr
    assert Path("output.svg").read_bytes() == original_content


@pytest.mark.parametrize("option", ["--epic", "--plot"])
def test_geometry_rejects_two_outputs_with_the_same_path(cli, option):
    Path("subdirectory").mkdir()
    completed = cli("geometry", "reference", "--xml", "output.svg", option, "subdirectory/../output.svg", exit_code=2)
    assert "would replace" in completed.stderr
    assert not Path("output.svg").exists()


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("check absent.json", "cannot read absent.json: No such file"),
        ("geometry reference", "at least one of --xml, --epic and --plot is required"),
        ("geometry reference --xml absent/a.xml", "cannot write absent/a.xml: its directory does not exist"),
        ("geometry design.json --xml a.xml", "cannot be built: the forward side has no towers"),
        ("evaluate design.json", "the design is invalid: the forward side has no towers"),
        ("evaluate reference --pions 0", "evaluator.pions: should be greater than or equal to 2"),
        ("evaluate reference --set seed=3", "--set only for evaluator.* and cache.*"),
        ("evaluate reference --engine fast", "evaluator.engine: should be 'geant4' or 'replay'"),
        ("evaluate reference --engine replay --in-full", "cannot be combined with --engine replay"),
        ("evaluate reference --workers 0", "workers: should be greater than or equal to 1"),
    ],
)
def test_commands_report_invalid_input_in_one_line(cli, command_line, message):
    write_design_file(UNSTACKABLE_TABLE)
    completed = cli(*command_line.split(), exit_code=2)
    [error_line] = completed.stderr.splitlines()
    assert message in error_line
    assert completed.stdout == ""
