import os
import shutil
from pathlib import Path

import pytest
import uproot

import pfa
import sciglass_opt
from pfa.settings import SHIPPED_NETWORK_PATH

RECONSTRUCT = "reconstruct location1.root --detector detector.toml --output"
DISPLAY = "display location1.root --detector detector.toml --output"


def read_event_tree(path):
    with uproot.open(path) as file:
        return file["events"].arrays().tolist()


def test_resolution_prints_json_and_writes_a_plot(cli, dijets_path):
    result = cli.run_json("pfa", "resolution", dijets_path, "--preset", "paper", "--workers", 1, "--plot", "jets.svg")
    expected = pfa.resolution(dijets_path, pfa.April(preset="paper"))
    assert result["events"] == 12
    assert result["april"] == vars(expected.april)
    assert result["perfect"] == vars(expected.perfect)
    assert result["ms_per_event"] > 0
    assert "Perfect PFA" in Path("jets.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--ecm 91 --pair 5", "--ecm, --particle and --pair are mutually exclusive"),
        ("--momentum 50", "--momentum requires --particle or --pair"),
    ],
)
def test_simulate_rejects_conflicting_options_in_one_line(cli, options, message):
    [line] = cli("pfa", "simulate", *options.split(), "--output", "events.root", exit_code=2).stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("command", "input_name"),
    [
        *((RECONSTRUCT, name) for name in ("location1.root", "detector.toml", "network", "config")),
        *((DISPLAY, name) for name in ("location1.root", "detector.toml", "network", "config")),
        *(("resolution dijets.root --plot", name) for name in ("dijets.root", "network", "config")),
        *(("train --output", name) for name in ("network", "config")),
        ("simulate --output", "config"),
    ],
)
def test_command_rejects_an_output_that_links_to_an_input(cli, dijets_path, edm4hep_directory, command, input_name):
    shutil.copytree(edm4hep_directory, ".", dirs_exist_ok=True)
    shutil.copy(dijets_path, "dijets.root")
    shutil.copy(SHIPPED_NETWORK_PATH, "network")
    Path("config").write_text('[evaluator]\nname = "pfa"\napril.sharing.model = "network"')
    original_content = Path(input_name).read_bytes()
    for create_link, output_name in ((os.symlink, "symbolic.png"), (os.link, "hard.png")):
        create_link(input_name, output_name)
        stderr_text = cli("pfa", *command.split(), output_name, "--config", "config", exit_code=2).stderr
        assert "would replace" in stderr_text
        assert Path(output_name).read_bytes() == original_content


def test_reconstruct_accepts_a_detector_setting_only_if_it_matches_the_file(cli, dijets_path):
    command = ("pfa", "reconstruct", dijets_path, "--preset", "paper", "--workers", 1, "--output", "particles.root")
    stderr_text = cli(*command, "--set", "evaluator.detector.hcal_cell_mm=30", exit_code=2).stderr
    assert "hcal_cell_mm=30.0 cannot change the detector" in stderr_text
    stderr_text = cli(*command, "--set", "evaluator.detector.hcal_cell_mm=10").stderr
    assert "Wrote the particles of 12 events to particles.root" in stderr_text


@pytest.mark.slow
def test_simulate_and_reconstruct_are_independent_of_the_worker_count(cli_process):
    options = ["--particle", 211, "--momentum", 0.5, "--events", 600, "--no-cache"]
    for worker_count in (1, 2):
        events_path = f"events{worker_count}.root"
        cli_process("pfa", "simulate", *options, "--workers", worker_count, "--output", events_path)
        runner = sciglass_opt.Workers(worker_count, max_serial_duration_s=0)
        pfa.reconstruct(events_path, f"particles{worker_count}.root", runner=runner)
    for stem in ("events", "particles"):
        expected_entries = read_event_tree(f"{stem}1.root")
        assert len(expected_entries) == 600
        assert read_event_tree(f"{stem}2.root") == expected_entries


@pytest.mark.slow
def test_separation_recovers_a_distant_neutral_hadron(cli):
    cli("pfa", "simulate", "--pair", 30, "--prototype", "--events", 40, "--output", "pairs.root")
    result = cli.run_json("pfa", "separation", "pairs.root")
    assert result["efficiency"]["value"] > 0.95
    assert result["purity"]["value"] > 0.95
    assert cli("pfa", "display", "pairs.root").stdout == "pairs-0.png\n"
    assert Path("pairs-0.png").stat().st_size > 10_000
