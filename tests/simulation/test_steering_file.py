from dataclasses import replace
from pathlib import Path

import pytest

from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation import Physics
from sciglass_opt.simulation.steering_file import MAX_SIZE_MB, SteeringFile


def read_steering(texts, physics=None, extra_paths=()):
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return SteeringFile.from_path(Path("main.py").absolute(), physics or Physics(), extra_paths)


def test_from_path_includes_imported_modules_and_named_inputs_only():
    main_code = """
import os, common
def set_up(kernel):
    from optics.physics import add
if __name__ == "__main__":
    SIM.ui.commandsPreRun = ["/control/execute macros/cuts.mac"]
    SIM.physics.pdgfile = "my particles.tbl"
    SIM.outputFile = "sim.root"
    open("../outside.txt")
"""
    used_texts = {
        "main.py": main_code,
        "common.py": "import main",
        "optics/__init__.py": "",
        "optics/physics.py": "from . import tables",
        "optics/tables.py": "",
        "macros/cuts.mac": "/control/execute macros/more.mac",
        "macros/more.mac": "",
        "my particles.tbl": "",
        "efficiency.bin": "",
    }
    texts = used_texts | {"sim.root": "", "unused.py": ""}
    steering = read_steering(texts, extra_paths=[Path("efficiency.bin").absolute(), Path("/elsewhere/field.map")])
    assert steering.contents.keys() == used_texts.keys()


def test_digest_ignores_comments_but_not_code_data_physics_or_settings():
    texts = {"main.py": "import common\nopen('table.txt')", "common.py": "x = 1", "table.txt": "1"}
    steering = read_steering(texts)
    assert read_steering(texts | {"common.py": "x  = 1  # A comment"}).digest == steering.digest
    variants = [
        steering,
        read_steering(texts | {"common.py": "x = 2"}),
        read_steering(texts | {"table.txt": "2"}),
        read_steering(texts, Physics(list="FTFP_BERT")),
        replace(steering, settings_digest="other"),
    ]
    assert len({variant.digest for variant in variants}) == len(variants)


def test_only_specified_physics_settings_override_the_file():
    assert read_steering({"main.py": ""}).physics_overrides == {}
    assert read_steering({"main.py": ""}, Physics(range_cut_mm=0.7)).physics_overrides == {"rangecut": 0.7}


@pytest.mark.parametrize(
    ("code", "expected"),
    [("if __name__ == '__main__':\n    SIM.run()", True), ("subprocess.run(['x'])\n'SIM.run()'", False)],
)
def test_is_script_detects_call_of_run(code, expected):
    assert read_steering({"main.py": code}).is_script == expected


def test_list_physics_lists_ignores_other_strings():
    code = 'SIM.physics.list = "QGSP_BERT_HP"\nregion = "Shielding"'
    assert read_steering({"main.py": code}).list_physics_lists() == ["QGSP_BERT_HP"]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({}, r"there is no file .*main\.py"),
        ({"main.py": "import common", "common.py": "\nx = ("}, r"line 2 of common\.py is not valid Python"),
        ({"main.py": "'map.txt'", "map.txt": "0" * MAX_SIZE_MB * 10**6}, r"with map\.txt, .* exceed 10 MB"),
    ],
    ids=["missing", "syntax", "size"],
)
def test_from_path_rejects_invalid_file(texts, message):
    with pytest.raises(UserError, match=message):
        read_steering(texts)
