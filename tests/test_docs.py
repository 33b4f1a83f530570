"""The manual: its generated pages, its links and its examples."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from myst_parser.mdit_to_docutils.base import default_slugify
from sphinx.cmd.build import build_main

ROOT_DIRECTORY = Path(__file__).parents[1]
DOCS_DIRECTORY = ROOT_DIRECTORY / "docs"


def read_code_blocks(page_name, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS_DIRECTORY / page_name).read_text(), flags=re.DOTALL)


def run_script(source):
    Path("example.py").write_text(source)
    return subprocess.check_output([sys.executable, "example.py"], text=True)


def test_settings_page_matches_the_code():
    format_page = runpy.run_path(DOCS_DIRECTORY / "write_settings.py")["format_page"]
    assert (DOCS_DIRECTORY / "settings.md").read_text() == format_page() + "\n", "run `make docs`"


# Sphinx's own extensions use interfaces that it has deprecated.
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_manual_builds_without_warnings_and_includes_the_api():
    assert build_main(["--fail-on-warning", "--quiet", str(DOCS_DIRECTORY), "site"]) == 0
    api_page = Path("site/api.html").read_text()
    for name in ("sciglass_opt.run", "sciglass_opt.evaluation.Evaluator.reduce", "pfa.reconstruct", "fcal.classify"):
        assert f'id="{name}"' in api_page


def test_readme_links_have_targets():
    links = re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", (ROOT_DIRECTORY / "README.md").read_text())
    assert links
    for file_name, anchor in links:
        target = ROOT_DIRECTORY / file_name
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), flags=re.MULTILINE)
            assert anchor in map(default_slugify, headings)


@pytest.mark.slow
def test_example_function_finds_a_winner():
    function_example, _ = read_code_blocks("evaluators.md", "python")
    assert run_script(function_example).startswith("The winner is trial")


@pytest.mark.slow
def test_example_evaluator_class_measures_the_contained_energy():
    _, class_example = read_code_blocks("evaluators.md", "python")
    energy_gev, error_gev = map(float, run_script(class_example).split(" ± "))
    assert 0.8 < energy_gev < 1
    assert 0 < error_gev < 0.05


@pytest.mark.slow
def test_tutorial_commands_find_a_winner(cli_process):
    for line in "".join(read_code_blocks("tutorial.md", "sh")).splitlines():
        if " ui " not in line:
            print(cli_process(*shlex.split(line)[1:]).stdout)
    status = cli_process.run_json("status", "calorimeter")
    assert status["completed"] == 30
    assert status["winner"]["better"]
