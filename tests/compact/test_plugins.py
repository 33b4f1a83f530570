"""Tests of `evaluator.plugins`. The wall of the test detector is replaced by a sensitive slab from a plugin."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle
import pytest

from sciglass_opt.core.errors import UserError
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph
from sciglass_opt.simulation import Ddsim

SLAB_SOURCE = """
#include <DD4hep/DetFactoryHelper.h>
#include <fmt/core.h>
#include "slab/size.h"
using namespace dd4hep;

static Ref_t create_slab(Detector& description, xml_h handle, SensitiveDetector sensitive) {
  xml_det_t element = handle;
  DetElement slab(element.nameStr(), element.id());
  Volume volume(fmt::format("slab{}", element.id()), Box(30 * cm, 30 * cm, get_half_depth_cm() * cm),
                description.material("Iron"));
  sensitive.setType("calorimeter");
  volume.setSensitiveDetector(sensitive);
  PlacedVolume placement = description.pickMotherVolume(slab).placeVolume(volume, Position(0, 0, -50 * cm));
  slab.setPlacement(placement.addPhysVolID("system", element.id()));
  return slab;
}
DECLARE_DETELEMENT(TestSlab, create_slab)
"""
PLUGIN_FILES = {
    "src/slab.cpp": SLAB_SOURCE,
    "src/size.cpp": "double get_half_depth_cm() { return 20; }",
    "src/unused.cpp": "#include <podio/Frame.h>\nDECLARE_DETELEMENT(TestUnused, create)",
    "include/slab/size.h": "double get_half_depth_cm();",
}
SLAB_XML = """<lccdd>
  <readouts><readout name="SlabHits">
    <segmentation type="CartesianGridXY" grid_size_x="1*cm" grid_size_y="1*cm"/><id>system:8,x:32:-16,y:-16</id>
  </readout></readouts>
  <detectors><detector id="9" name="Slab" type="TestSlab" readout="SlabHits"/></detectors>
</lccdd>"""
CMAKE_FILES = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.14)
project(Slab LANGUAGES CXX)
find_package(DD4hep REQUIRED COMPONENTS DDCore)
configure_file(depth.h.in depth.h)
file(GLOB sources src/*.cpp)
add_library(Slab SHARED ${sources})
target_include_directories(Slab PRIVATE include ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(Slab PRIVATE FACTOR=2)
target_link_libraries(Slab DD4hep::DDCore)
""",
    "depth.h.in": "#define DEPTH @DEPTH@",
    "src/size.cpp": '#include "depth.h"\ndouble get_half_depth_cm() { return DEPTH * FACTOR; }',
}
GRID_SOURCE = """
#include <DD4hep/Factories.h>
#include <DD4hep/detail/SegmentationsInterna.h>
#include <DDSegmentation/CartesianGridXY.h>
using namespace dd4hep;

struct SingleCell : DDSegmentation::CartesianGridXY {
  using CartesianGridXY::CartesianGridXY;
  DDSegmentation::CellID cellID(const DDSegmentation::Vector3D&, const DDSegmentation::Vector3D&,
                                const DDSegmentation::VolumeID& volume_id) const override { return volume_id; }
};
static SegmentationObject* create_grid(const BitFieldCoder* coder) {
  return new SegmentationWrapper<SingleCell>(coder);
}
DECLARE_SEGMENTATION(TestSingleCell, create_grid)
"""
ACTION_SOURCE = """
#include <DDG4/Factories.h>
#include <DDG4/Geant4SteppingAction.h>
#include <G4Step.hh>

namespace dd4hep::sim {
struct TestKillPhotons : Geant4SteppingAction {
  using Geant4SteppingAction::Geant4SteppingAction;
  void operator()(const G4Step* step, G4SteppingManager*) override {
    G4Track* track = step->GetTrack();
    if (track->GetDefinition()->GetPDGEncoding() == 22) track->SetTrackStatus(fKillTrackAndSecondaries);
  }
};
}
DECLARE_GEANT4ACTION(TestKillPhotons)
"""
SLAB_OVERRIDES = (
    "samples.electrons.theta_deg=[178, 180]",
    "samples.electrons.events=4",
    "measure.resolution.collections=SlabHits",
    "vary.layers.integer=[9, 10]",
)
DIGEST_KEY = "source a source or library of evaluator.plugins"


@pytest.fixture(scope="module")
def build_cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("builds")


@pytest.fixture
def load_slab(detector_directory, write_files, load_evaluator, build_cache_directory, monkeypatch):
    """Return a function that loads the test detector with the slab. The tests use one cache of builds."""
    monkeypatch.setenv("SCIGLASS_OPT_CACHE", str(build_cache_directory))
    write_files(PLUGIN_FILES, detector_directory / "my plugin")
    write_files({"slab.xml": SLAB_XML}, detector_directory)
    main_path = detector_directory / "détecteur 100%.xml"
    main_path.write_text(main_path.read_text().replace("</lccdd>", '<include ref="slab.xml"/></lccdd>'))
    return lambda plugins='["my plugin"]', *overrides: load_evaluator(f"plugins={plugins}", *SLAB_OVERRIDES, *overrides)


def get_compact_files(evaluator):
    return execute_graph(evaluator.create_geometry_task(evaluator.reference_design()), Cache()).value


def measure_slab_energy_gev(evaluator, simulate_chunks):
    [metric_task] = evaluator.tasks(evaluator.reference_design(), seed=1)
    events = simulate_chunks(metric_task)
    return sum(map(sum, events.hits["SlabHits"].energy_gev.tolist())) / len(events)


@pytest.mark.parametrize(
    ("plugins", "expected_message"),
    [
        ('["absent"]', r"evaluator\.plugins: absent: there is no directory or file .*/absent"),
        ('["${ABSENT_PATH}/src"]', "the variable ABSENT_PATH is not set"),
        ('["pièces détachées"]', r"evaluator\.plugins: .*détachées: the path must be a directory with C\+\+ sources"),
        ('["slab.xml"]', "the path must be a directory with"),
        ('[{path = "my plugin", sources = "*.cpp"}]', r"sources: '\*\.cpp' matches no source"),
        ('[{path = "my plugin", cmake_options = "-DA=1"}]', "there is no CMakeLists.txt"),
        ('[{path = "my plugin", flags = ["-I", "include"]}]', "one complete option"),
        ('[{path = "my plugin", variable = "${A}"}]', "variable: String should match"),
    ],
)
def test_prepare_rejects_an_invalid_entry(load_slab, plugins, expected_message):
    with pytest.raises(UserError, match=expected_message):
        load_slab(plugins).prepare()


def test_files_expands_the_variable_of_an_entry(load_slab, detector_directory):
    (detector_directory / "slab.xml").rename(detector_directory / "my plugin/geometry.xml")
    (detector_directory / "slab.xml").write_text('<lccdd><include ref="${SLAB_PATH}/geometry.xml"/></lccdd>')
    evaluator = load_slab('[{path = "my plugin", variable = "SLAB_PATH"}]')
    assert "TestSlab" in evaluator.files({})["compact/geometry.xml"]


@pytest.mark.slow
def test_sources_are_built_once_and_identified_by_content(load_slab, detector_directory, simulate_chunks, capsys):
    evaluator = load_slab()
    versions, files = evaluator.prepare(), get_compact_files(evaluator)
    assert measure_slab_energy_gev(evaluator, simulate_chunks) == pytest.approx(0.1, rel=0.05)
    assert "unused.cpp" not in capsys.readouterr().err

    directory = (detector_directory / "my plugin").rename(detector_directory / "moved")
    (directory / "src/unused.cpp").write_text("an edit")
    moved_evaluator = load_slab('["moved"]')
    assert (moved_evaluator.prepare(), get_compact_files(moved_evaluator)) == (versions, files)
    assert "Compiling" not in capsys.readouterr().err

    (directory / "src/size.cpp").write_text("double get_half_depth_cm() { return 0.01; }")
    edited_evaluator = load_slab('["moved"]')
    assert edited_evaluator.prepare()[DIGEST_KEY] != versions[DIGEST_KEY]
    assert get_compact_files(edited_evaluator) != files
    assert capsys.readouterr().err.count("Compiling") == 1
    assert measure_slab_energy_gev(edited_evaluator, simulate_chunks) < 0.01


@pytest.mark.slow
def test_task_runs_on_a_worker_without_the_sources_and_the_cache(load_slab, detector_directory, monkeypatch):
    evaluator = load_slab('["my plugin"]', "check_overlaps=false")
    [metric_task] = evaluator.tasks(evaluator.reference_design(), seed=1)
    graph = cloudpickle.dumps(next(task for task in metric_task.list_tasks() if task.events))
    shutil.rmtree(detector_directory)
    monkeypatch.setenv("SCIGLASS_OPT_CACHE", "worker-cache")
    script = (
        "import pickle, sys; from sciglass_opt.execution.tasks import run_serially; "
        "[events] = run_serially([pickle.load(sys.stdin.buffer)]); "
        "print(sum(map(sum, events.hits['SlabHits'].energy_gev.tolist())) / len(events))"
    )
    energy_gev = float(subprocess.check_output([sys.executable, "-c", script], input=graph))
    assert energy_gev == pytest.approx(0.1, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size_source", "expected_message"),
    [
        (
            "double get_half_depth_cm() { return depth; }",
            r"size\.cpp does not compile:\n.*size\.cpp:1:\d+: error: .depth",
        ),
        (
            "double get_half_depth_cm(int) { return 1; }",
            r"(?s)do not link.*undefined reference to .get_half_depth_cm\(\)",
        ),
    ],
)
def test_prepare_shows_the_compiler_errors(load_slab, detector_directory, size_source, expected_message):
    (detector_directory / "my plugin/src/size.cpp").write_text(size_source)
    with pytest.raises(UserError, match=expected_message):
        load_slab().prepare()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("TestSlab", "TestSlap", r"type TestSlap \(did you mean TestSlab\?\)"),
        ("CartesianGridXY", "Hexagons", "type Hexagons"),
        ("</detectors>", '</detectors><plugins><plugin name="Sorter"/></plugins>', "type Sorter"),
    ],
)
def test_prepare_names_a_missing_factory(load_slab, detector_directory, old_text, new_text, expected_message):
    (detector_directory / "slab.xml").write_text(SLAB_XML.replace(old_text, new_text))
    with pytest.raises(UserError, match=rf"no plugin has a factory for the {expected_message}.*evaluator\.plugins"):
        load_slab().prepare()


@pytest.mark.slow
def test_cmake_project_supplies_definitions_and_generated_headers(
    load_slab, detector_directory, write_files, simulate_chunks
):
    write_files(CMAKE_FILES, detector_directory / "my plugin")
    evaluator = load_slab('[{path = "my plugin", cmake_options = "-DDEPTH=10"}]')
    assert measure_slab_energy_gev(evaluator, simulate_chunks) == pytest.approx(0.1, rel=0.05)

    write_files({"CMakeLists.txt": "project(Slab NONE)\nfind_package(LCIO REQUIRED)"}, detector_directory / "my plugin")
    with pytest.raises(UserError, match=r"(?s)CMake cannot configure.*cmake = false.*LCIO"):
        load_slab().prepare()


@pytest.mark.slow
def test_segmentation_and_action_plugins_apply(load_slab, detector_directory, write_files, simulate_chunks):
    files = {
        "my plugin/grid.cpp": GRID_SOURCE,
        "my plugin/action.cpp": ACTION_SOURCE,
        "slab.xml": SLAB_XML.replace("CartesianGridXY", "TestSingleCell"),
        "steering.py": 'SIM.action.step = "TestKillPhotons"',
    }
    write_files(files, detector_directory)
    evaluator = load_slab('["my plugin"]', "steering_file=steering.py")
    [metric_task] = evaluator.tasks(evaluator.reference_design(), seed=1)
    energies_gev = simulate_chunks(metric_task).hits["SlabHits"].energy_gev.tolist()
    assert list(map(len, energies_gev)) == [1] * 4
    assert sum(map(sum, energies_gev)) / 4 < 0.07


@pytest.mark.slow
@pytest.mark.usefixtures("load_slab")
def test_exec_runs_a_stock_program_with_the_plugins(detector_directory, cli):
    command = [
        "compact",
        "exec",
        detector_directory / "campaign.toml",
        "--set",
        'evaluator.plugins=["my plugin"]',
        "--",
    ]
    cli(*command, "sh", "-c", 'grep -q TestSlab "${LD_LIBRARY_PATH%%:*}"/*.components')
    cli(*command, "sh", "-c", "exit 3", exit_code=3)


@pytest.mark.slow
def test_built_library_is_loaded_and_identified_by_content(load_slab, detector_directory):
    command = [*load_slab().get_command_prefix(), "printenv", "LD_LIBRARY_PATH"]
    [built_path] = Path(subprocess.check_output(command, text=True).split(":")[0]).glob("*.so")
    library_path = detector_directory / "install/lib/libSlab.so.1"
    library_path.parent.mkdir(parents=True)
    library_path.write_bytes(built_path.read_bytes())
    library_path.with_name("libSlab.so").symlink_to(library_path.name)
    digest = load_slab('["install"]').prepare()[DIGEST_KEY]

    library_path.write_bytes(built_path.read_bytes() + bytes(11 * 10**6))  # It is now too large to be copied.
    assert load_slab('["install/lib/libSlab.so"]').prepare()[DIGEST_KEY] != digest

    library_path.write_text("not a library")
    with pytest.raises(UserError, match="DD4hep cannot load the library"):
        load_slab('["install"]').prepare()


@pytest.mark.slow
def test_own_ddsim_builds_plugins_and_resolves_its_installation(load_slab, simulate_chunks, tmp_path, monkeypatch):
    command = [*Ddsim().launcher().get_command_prefix(), "env", "-u", "DD4hepINSTALL", "ddsim"]
    monkeypatch.setenv("SCIGLASS_OPT_DDSIM", shlex.join(command))
    monkeypatch.setenv("DD4hepINSTALL", str(tmp_path))
    assert measure_slab_energy_gev(load_slab(), simulate_chunks) == pytest.approx(0.1, rel=0.05)


def test_stored_settings_have_the_count_of_plugins_but_not_their_paths(load_slab):
    assert load_slab().model_dump(mode="json")["plugins"] == 1
    assert "plugins" not in load_slab("[]").model_dump(mode="json")
