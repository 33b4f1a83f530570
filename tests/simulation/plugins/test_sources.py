from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation.plugins.sources import (
    SourceScanner,
    find_definition_candidates,
    list_project_files,
    select_factory_units,
)

PROJECT_FILES = {
    "src/barrel.cpp": '#include "geo/layers.h"\n#include <math.h>\nDECLARE_DETELEMENT(Barrel, create)',
    "src/endcap.cpp": 'auto type = "Grid"; double x = geo::get_depth();\nDECLARE_DETELEMENT( Endcap , create)',
    "src/grid.cpp": "DECLARE_SEGMENTATION(Grid, create<Grid>)",
    "src/layers.cpp": "namespace geo { double get_depth() { return 1; } }",
    "include/geo/layers.h": '#include "units.h"',
    "include/geo/units.h": '#include "layers.h"',
    "include/unused.h": "",
}


def scan_project(files, directory=Path("project"), flags=()):
    """Write `files`, and return the translation units by the stem of their source."""
    directory = directory.absolute()
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    paths = list_project_files(directory)
    scanner = SourceScanner(directory, flags, paths)
    return {path.stem: scanner.create_unit(path) for path in paths if path.suffix == ".cpp"}


@pytest.mark.parametrize(
    ("code", "expected_names"),
    [
        ("DECLARE_DETELEMENT(A, f)\nDECLARE_APPLY(\n  B, g)", {"A", "B"}),
        ("DECLARE_GEANT4ACTION_NS(dd4hep::sim, A)", {"A"}),
        ("#define DD4HEP_USE_SURFACEINSTALL_HELPER A", {"A"}),
        ("// DECLARE_DETELEMENT(A, f)\n/* DECLARE_DETELEMENT(B, f)\n*/", set()),
        ('auto url = "http://x/*"; char quote = \'"\'; DECLARE_DETELEMENT(A, f) /* "*/', {"A"}),
    ],
)
def test_create_unit_finds_declared_factories(code, expected_names):
    assert scan_project({"a.cpp": code})["a"].factory_names == expected_names


@given(st.text(st.characters(codec="utf-8", exclude_characters="\n\r/")))
def test_create_unit_ignores_any_comment(tmp_path_factory, comment):
    code = f"//{comment} DECLARE_APPLY(A, f)\n/*{comment} */ DECLARE_APPLY(B, f)"
    assert scan_project({"a.cpp": code}, tmp_path_factory.mktemp("project"))["a"].factory_names == {"B"}


def test_create_unit_follows_cyclic_includes_and_infers_their_directory():
    unit = scan_project(PROJECT_FILES)["barrel"]
    assert [header.file.path.name for header in unit.headers] == ["layers.h", "units.h"]
    assert unit.search_flags == (f"-iquote{Path('project/include').absolute()}",)


def test_create_unit_follows_an_include_directory_outside_the_project():
    unit = scan_project({"a.cpp": "#include <shared.h>", "../common/shared.h": ""}, flags=["-I../common"])["a"]
    assert [header.file.path.name for header in unit.headers] == ["shared.h"]


def test_digest_depends_on_included_files_and_flags_but_not_on_the_directory():
    digest = scan_project(PROJECT_FILES)["barrel"].digest
    assert scan_project(PROJECT_FILES | {"include/unused.h": "int x;"}, Path("moved"))["barrel"].digest == digest
    assert scan_project(PROJECT_FILES | {"include/geo/units.h": "int x;"})["barrel"].digest != digest
    assert scan_project(PROJECT_FILES, flags=["-DTHICK"])["barrel"].digest != digest


def test_list_project_files_skips_hidden_and_build_directories():
    files = {"a.cpp": "", ".git/b.cpp": "", "build/CMakeCache.txt": "", "build/generated/c.cpp": ""}
    assert list(scan_project(files)) == ["a"]


def test_select_factory_units_adds_factories_that_a_selected_source_names():
    units = scan_project(PROJECT_FILES)
    assert select_factory_units(list(units.values()), {"Barrel", "Tube"}) == [units["barrel"]]
    assert select_factory_units(list(units.values()), {"Endcap"}) == [units["endcap"], units["grid"]]


def test_select_factory_units_rejects_a_used_factory_with_two_declarations():
    units = list(scan_project(PROJECT_FILES | {"old/grid2.cpp": PROJECT_FILES["src/grid.cpp"]}).values())
    assert len(select_factory_units(units, {"Barrel"})) == 1
    with pytest.raises(UserError, match=r"both old/grid2\.cpp and src/grid\.cpp declare the factory Grid"):
        select_factory_units(units, {"Grid"})


@pytest.mark.parametrize(
    ("symbol", "expected_stems"),
    [
        ("geo::get_depth()", ["layers"]),
        ("geo::get_depth[abi:cxx11](std::vector<int> const&)", ["layers"]),
        ("vtable for geo::Shape", ["shape"]),
        ("geo::Shape::operator<(geo::Shape const&) const", ["shape"]),
        ("gsl_sf_erf", []),
    ],
)
def test_find_definition_candidates_prefers_sources_without_factories(symbol, expected_stems):
    units = scan_project(PROJECT_FILES | {"src/shape.cpp": "Shape::~Shape() {}"})
    assert find_definition_candidates(list(units.values()), [symbol]) == [units[stem] for stem in expected_stems]
