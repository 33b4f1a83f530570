import inspect
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import h5py
import pandas as pd
import pytest

import fcal
import sciglass_opt

SHIPPED_DIRECTORY = Path(fcal.__file__).parent / "weights"
# A child's peak memory is at least its parent's, so this small process starts the measured command.
PRINT_PEAK_MEMORY_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def test_classify_prints_a_photon_probability_for_each_generated_shower(cli):
    cli("fcal", "generate", "--events", 9000, "--energy", "1:2", "--model", "gan")  # More than one batch.
    table = pd.read_csv(io.StringIO(cli("fcal", "classify", "generated.h5").stdout))
    showers = fcal.open_showers("generated.h5").read()
    assert table.shower.tolist() == list(range(9000))
    assert table.photon_probability.to_numpy() == pytest.approx(fcal.classify(showers), abs=1e-6)
    assert table.photon_probability.median() > 0.99
    assert (showers.thrown_gev.min(), showers.thrown_gev.max()) == pytest.approx((1, 2), abs=0.01)


def test_generate_does_not_replace_its_default_output(cli):
    Path("generated.h5").write_text("earlier result")
    assert "generated.h5 already exists" in cli("fcal", "generate", exit_code=2).stderr
    assert Path("generated.h5").read_text() == "earlier result"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("generate --energy 9", "9 GeV is outside the 0.1 to 4 GeV"),
        ("generate --energy 1,5", "--energy must be a number"),
        ("generate --events 0", "number of showers must be from 1 to 50,000,000, not 0"),
        ("simulate gun --output gun.root", "must end in .h5, not .root"),
        ("simulate gun --output gun.h5 --patch 4", "odd number from 3 to 31, not 4"),
        ("simulate omega --output omega.h5 --photons", "apply to `simulate gun` only"),
        ("train classifier gun.h5 --kind cnn --inputs all", "requires inputs = 'patch', not 'all'"),
        ("score detector gun.h5 --model patch", "do not apply to `score detector`"),
    ],
)
def test_invalid_input_gives_one_message_and_no_file(cli, command, message):
    [line] = cli("fcal", *command.split(), exit_code=2).stderr.splitlines()
    assert message in line
    assert not list(Path().iterdir())


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "input_name"),
    [
        ("classify gun.h5 --model classifier --output", "classifier"),
        ("classify gun.h5 --output", "gun.h5"),
        ("generate --model generator --output", "generator"),
        ("score classifier gun.h5 --model classifier --plot", "classifier"),
        ("score omega gun.h5 --plot", "gun.h5"),
        ("score generator gun.h5 --model generator --plot", "generator"),
        ("score generator gun.h5 --trained-on other.h5 --plot", "other.h5"),
        ("train classifier gun.h5 --output", "gun.h5"),
        ("train classifier gun.h5 --config config --output", "config"),
        ("simulate gun --config config --output", "config"),
    ],
)
def test_command_rejects_an_output_that_is_one_of_its_inputs(
    cli, gun_file, weights_file, command, input_name, create_link
):
    shutil.copy(gun_file, "gun.h5")
    shutil.copy(gun_file, "other.h5")
    shutil.copy(weights_file, "classifier")
    shutil.copy(SHIPPED_DIRECTORY / "generator-gan.safetensors", "generator")
    Path("config").write_text('[evaluator]\nname = "fcal-classifier"')
    original_content = Path(input_name).read_bytes()
    create_link(input_name, "output.png")
    assert "would replace" in cli("fcal", *command.split(), "output.png", exit_code=2).stderr
    assert Path("output.png").read_bytes() == original_content


@pytest.mark.parametrize(
    ("command", "shipped_name"), [("classify gun.h5", "classifier-timing"), ("generate --model gan", "generator-gan")]
)
def test_command_rejects_an_output_that_is_a_shipped_model(cli, gun_file, command, shipped_name):
    shutil.copy(gun_file, "gun.h5")
    # Both commands write atomically, so without the check they would replace only this link.
    Path("output").symlink_to(SHIPPED_DIRECTORY / f"{shipped_name}.safetensors")
    assert "would replace" in cli("fcal", *command.split(), "--output", "output", exit_code=2).stderr


def test_score_detector_prints_the_resolution(cli, gun_file):
    metrics = cli.run_json("fcal", "score", "detector", gun_file)
    assert metrics["showers"] == {"photon": 991, "split_off": 491, "undefined": 19, "track_matched": 987}
    assert metrics["resolution_percent"]["2-3 GeV"] == pytest.approx({"value": 5.578, "error": 0.340}, abs=1e-3)
    assert "resolution_percent\n" in cli("fcal", "score", "detector", gun_file).stdout


def test_score_omega_rejects_a_gun_sample(cli, gun_file):
    assert "requires the thrown charged pions" in cli("fcal", "score", "omega", gun_file, exit_code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "metric"), [("classifier", "auc"), ("generator", "auc"), ("omega", "false_positive_rate")]
)
def test_score_prints_json_and_writes_a_plot(cli, gun_file, omega_file, subject, metric):
    file = omega_file if subject == "omega" else gun_file
    metrics = cli.run_json("fcal", "score", subject, file, "--plot", "plot.png")
    assert metrics[metric].keys() == {"value", "error"}
    assert Path("plot.png").stat().st_size > 10_000


@pytest.mark.slow
def test_train_logs_to_the_ui_and_its_generator_is_tested_for_copies(cli_process, gun_file):
    stderr_text = cli_process("fcal", "train", "generator", gun_file, "--epochs", 2, "--cut", 0.05).stderr
    assert "Epoch 2: " in stderr_text
    assert "INFO" not in stderr_text
    metrics = cli_process.run_json("fcal", "score", "generator", gun_file, "--model", "generator.safetensors")
    assert metrics["showers"] == 124  # The test split only.
    # After two epochs, generated showers are much farther from the training showers than simulated ones are.
    assert metrics["nearer_to_training"]["value"] < 0.4
    with sciglass_opt.ui("generator-training") as url:
        server_url, _, page = url.partition("#")
        run_id = page.split("/")[4]
        with urlopen(f"{server_url}api/2.0/mlflow/runs/get?run_id={run_id}") as response:
            assert b"validation_loss" in response.read()


@pytest.mark.slow
def test_classify_streams_a_million_showers_in_under_a_gigabyte(cli_process, gun_showers):
    with h5py.File("million.h5", "w") as file:
        patches = file.create_dataset("patches", (10**6, 11, 11), "f4")
        for start in range(0, 10**6, 2000):
            patches[start : start + 2000] = gun_showers.patches[:2000]
    command = [*cli_process.command, "fcal", "classify", "million.h5", "--output", "out.csv"]
    peak_memory_kib = int(subprocess.check_output([sys.executable, "-c", PRINT_PEAK_MEMORY_KIB, *command]))
    assert peak_memory_kib < 10**9 / 1024
    assert len(Path("out.csv").read_text().splitlines()) == 10**6 + 1


def test_signatures_of_public_functions_can_be_inspected():
    # joblib.Memory and similar libraries call inspect.signature, which evaluates the annotations.
    functions = list(filter(inspect.isfunction, (getattr(fcal, name) for name in fcal.__all__)))
    assert fcal.simulate in functions
    assert all(inspect.signature(function).parameters for function in functions)
