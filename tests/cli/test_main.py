"""The error messages, exit codes and start-up of the program."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest


def test_version_option_prints_the_installed_version(cli):
    assert cli("--version").stdout == f"{version('sciglass-opt')}\n"


def test_init_without_arguments_lists_the_templates(cli):
    template_names = {line.split()[0] for line in cli("init").stdout.splitlines()}
    expected_names = {"quick", "sciglass", "paper-nsga2", "paper-saasbo", "slurm", "pfa-algorithm", "pfa-detector"}
    assert expected_names <= template_names


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("init quik a.toml", "did you mean 'quick'?"),
        ("init quick", "FILE is required"),
        ("run absent.toml --dir a", "cannot read absent.toml"),
        ("run quadratic.toml --dir quadratic.toml", "cannot use quadratic.toml: File exists"),
        ("run quadratic.toml", "--dir is required unless --dry-run is specified"),
        ("status .", "there is no campaign in ."),
        ("ui absent", "there is no campaign in absent"),
        ("export . --output a.xls", "unknown table format of a.xls"),
        ("cache prune", "at least one of --max-gb and --unused-days is required"),
        ("check reference --config quadratic.toml", "this command is for the sciglass evaluator, not quadratic"),
        ("evaluate reference --set cluster.kind=slurm", "cluster.kind=in-process, not 'cluster.kind=slurm'"),
    ],
)
@pytest.mark.usefixtures("campaign_file")
def test_invalid_input_prints_one_line_and_writes_no_file(cli, command_line, expected_message):
    completed = cli(*command_line.split(), exit_code=2)
    [error_line] = completed.stderr.splitlines()
    assert expected_message in error_line
    assert completed.stdout == ""
    assert {path.name for path in Path().iterdir()} - {"cache"} == {"quadratic.toml"}


def test_check_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "sciglass_opt", "check", "reference"]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "numpy" in imported_modules
    assert imported_modules & {"awkward", "distributed", "matplotlib", "mlflow", "pandas", "pymoo", "scipy"} == set()
