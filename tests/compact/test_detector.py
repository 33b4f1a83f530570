"""The simulated detector is the one that DD4hep builds, or else an error names the cause. All tests run DD4hep."""

import shlex
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph
from sciglass_opt.simulation import Ddsim

pytestmark = pytest.mark.xdist_group("compact")
BLOCK_XML = """<lccdd>
  <info name="block" title="" author="" url="" status="" version=""><comment/></info>
  <includes><gdmlFile ref="${tables}/elements.xml"/><gdmlFile ref="${tables}/materials.xml"/></includes>
  <define>
    <constant name="world_x" value="2*m"/><constant name="world_y" value="2*m"/><constant name="world_z" value="2*m"/>
    <constant name="layer_thickness" value="10*mm"/><constant name="unused" value="1"/>
    <constant name="layer_material" value="Polystyrene" type="string"/>
    <constant name="rear_file" value="near.xml" type="string"/>
    <constant name="tables" value="${DD4hepINSTALL}/DDDetectors/compact" type="string"/>
  </define>
  <properties><matrix name="index" coldim="2" values="1*eV 1.02 7*eV 1.02"/></properties>
  <materials>
    <material name="Aerogel">
      <D value="0.1" unit="g/cm3"/><fraction n="1" ref="Si"/><property name="RINDEX" ref="index"/>
    </material>
  </materials>
  <readouts>
    <readout name="CaloHits">
      <segmentation type="CartesianGridXY" grid_size_x="1*cm" grid_size_y="1*cm" grid_size_z="1*cm"/>
      <id>system:8,barrel:3,layer:8,slice:5,x:32:-16,y:-16</id>
    </readout>
    <readout name="OtherHits">
      <segmentation type="NoSegmentation"/><id>system:8,side:-2,barrel:3,layer:8,slice:5,sensor:4</id>
    </readout>
  </readouts>
  <detectors>
    <!--first-->
    <detector id="1" name="Calo" type="DD4hep_CylindricalEndcapCalorimeter" readout="CaloHits" reflect="false">
      <dimensions inner_r="0" outer_r="50*cm" inner_z="10*cm" outer_z="1*m"/>
      <layer repeat="10"><slice material="${layer_material}" thickness="layer_thickness" sensitive="yes"/></layer>
    </detector>
    <!--last-->
  </detectors>
</lccdd>"""
REAR = """<detector id="2" name="Rear" type="DD4hep_CylindricalEndcapCalorimeter" readout="OtherHits" reflect="false">
  <dimensions inner_r="0" outer_r="50*cm" inner_z="50*cm"/>
  <layer repeat="2"><slice material="Polystyrene" thickness="1*cm" sensitive="yes"/></layer>
</detector>"""
RICH = """<detector id="2" name="Rich" type="DD4hep_DiskTracker" readout="OtherHits" reflect="false">
  <layer id="1" inner_r="0" outer_r="5*cm" inner_z="2*cm">
    <slice material="Aerogel" thickness="3*cm"/><slice material="Silicon" thickness="1*mm" sensitive="yes"/>
  </layer>
</detector>"""
REFLECTED = """<detector id="2" name="Reflected" type="DD4hep_ReflectedDetector" sensitive="true" sdref="Calo"
  readout="OtherHits"><sensitive type="calorimeter"/><reflect type="Z"/><position z="-50*cm"/></detector>"""
# Arm sorts before Calo, which it contains. zdc sorts after the world, and has a readout but no sensitive slice.
NESTED_DETECTORS = {
    "<!--first-->": '<detector id="9" name="Arm" type="DD4hep_SubdetectorAssembly"><composite name="Calo"/></detector>',
    "<!--last-->": REAR.replace("Rear", "zdc").replace(' sensitive="yes"', "").replace('repeat="2"', 'repeat="10"'),
    "</lccdd>": '<sensitive_detectors><sd name="zdc" type="calorimeter"/></sensitive_detectors></lccdd>',
}
VARY_MATERIAL = "vary.material={choice = ['Polystyrene', 'Lead'], constant = 'layer_material'}"
CAMPAIGN_TOML = """
[evaluator]
name = "compact"
file = "block.xml"
check_overlaps = false
vary.layer_mm = {real = [5, 20], unit = "mm", constant = "layer_thickness"}
samples.muons = {particle = "mu-", momentum_gev = 5, theta_deg = 1, events = 8}
measure.hit_count.collections = "CaloHits"
"""
# A 5 GeV muon loses about 2 MeV/cm in polystyrene and 15 MeV/cm in lead, and crosses 10 cm.
POLYSTYRENE_GEV, LEAD_GEV = pytest.approx(0.020, rel=0.15), pytest.approx(0.15, rel=0.15)


def load_block(replacements=None, *overrides, directory=Path()):
    """Write block.xml with the text `replacements`, and load its evaluator with `overrides` of its table."""
    text = BLOCK_XML
    for old_text, new_text in (replacements or {}).items():
        assert old_text in text
        text = text.replace(old_text, new_text)
    (directory / "block.xml").write_text(text)
    (directory / "block.toml").write_text(CAMPAIGN_TOML)
    return sciglass_opt.load(directory / "block.toml", [f"evaluator.{override}" for override in overrides]).evaluator


def simulate_events(evaluator, **values):
    """Return the events of the reference design with the parameter `values` changed."""
    graph = build_graph(evaluator, evaluator.reference_design() | values, 0)
    [chunk_task] = [task for task in graph.list_tasks() if task.events]
    return execute_graph(chunk_task, Cache(enabled=False)).value


def compute_median(values):
    return np.median(ak.to_numpy(values))


def get_revisions(evaluator):
    return [key for key in evaluator.prepare() if key.startswith("revision ")]


@pytest.fixture(scope="module")
def nested_lead_events(tmp_path_factory):
    """Muons through `NESTED_DETECTORS`, in a design that sets the material of Calo to lead by a string constant."""
    evaluator = load_block(NESTED_DETECTORS, VARY_MATERIAL, directory=tmp_path_factory.mktemp("nested"))
    return simulate_events(evaluator, material="Lead")


# These tests come first, because the ddsim server answers geometry queries faster once it has run Geant4.


def test_geant4_simulates_material_from_string_constant(nested_lead_events):
    assert compute_median(ak.sum(nested_lead_events.hits.CaloHits.energy_gev, axis=1)) == LEAD_GEV


def test_deposit_belongs_to_innermost_detector(nested_lead_events):
    assert compute_median(nested_lead_events.deposit_gev.Calo) == LEAD_GEV
    assert compute_median(nested_lead_events.deposit_gev.zdc) == POLYSTYRENE_GEV
    assert ak.sum(nested_lead_events.deposit_gev.Arm) == 0


def test_readout_without_sensitive_volume_has_no_hits(nested_lead_events):
    assert ak.count(nested_lead_events.hits.OtherHits.energy_gev) == 0


def test_includes_before_define_resolve_and_need_no_revision():
    evaluator = load_block()
    assert evaluator.reference_design() == {"layer_mm": 10}
    assert get_revisions(evaluator) == []


def test_design_sets_string_constant_before_it_is_expanded():
    evaluator = load_block({}, VARY_MATERIAL)
    assert get_revisions(evaluator) == ["revision variables"]
    assert '<slice material="Lead"' in evaluator.files({"layer_mm": 10, "material": "Lead"})["compact/block.xml"]


def test_nested_detectors_need_revision_of_deposits():
    assert get_revisions(load_block(NESTED_DETECTORS)) == ["revision deposits"]


@pytest.mark.slow
def test_design_selects_include_through_string_constant():
    Path("near.xml").write_text(REAR)
    Path("far.xml").write_text(REAR.replace('inner_z="50*cm"', 'inner_z="150*cm"'))
    override = "vary.rear={choice = ['near.xml', 'far.xml'], constant = 'rear_file'}"
    evaluator = load_block({"<!--last-->": '<include ref="${rear_file}"/>'}, override)
    assert evaluator.reference_design()["rear"] == "near.xml"
    assert "source far.xml" in evaluator.prepare()
    assert ak.min(simulate_events(evaluator, rear="far.xml").hits.OtherHits.z_mm) == pytest.approx(1505)
    Path("far.xml").write_text(REAR.replace("Rear", "Other"))
    with pytest.raises(
        UserError, match=r"with rear = far\.xml: the readout OtherHits .* differs from the reference design"
    ):
        load_block({"<!--last-->": '<include ref="${rear_file}"/>'}, override).prepare()


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        pytest.param(
            {
                "<!--last-->": REAR,
                "</lccdd>": '<sensitive_detectors><sd name="Rear" type="FibreSD"/></sensitive_detectors></lccdd>',
            },
            "the detector Rear has the sensitive type 'FibreSD', for which ddsim has no default action",
            id="unknown-sensitive-type",
        ),
        pytest.param(
            {"<!--last-->": REFLECTED},
            "the sensitive volumes of the detector Reflected belong to Calo.* writes no OtherHits",
            id="reflected-detector",
        ),
        pytest.param(
            {"<!--last-->": REFLECTED.replace("OtherHits", "CaloHits")},
            "the sensitive volumes of the detector Reflected belong to Calo.* writes no CaloHits for it",
            id="reflected-detector-with-shared-readout",
        ),
        pytest.param(
            {"layer:8,slice:5,x": "layer:8,x"},
            r"^DD4hep cannot build block\.xml: [^\n]*This ID descriptor has no field with the name: slice$",
            id="missing-readout-field",
        ),
        pytest.param(
            {"<!--first-->": RICH + "<!--", "<!--last-->": "-->"},
            r"OtherHits records optical photons \(Rich is a tracker whose Aerogel has RINDEX\)",
            id="optical-detector",
        ),
    ],
)
def test_prepare_rejects_unsupported_detector(replacements, message):
    with pytest.raises(UserError, match=message):
        load_block(replacements).prepare()


@pytest.mark.slow
def test_reflected_detector_without_readout_has_its_own_deposit():
    reflected = REFLECTED.replace('readout="OtherHits"', "").replace('sensitive="true"', "")
    events = simulate_events(load_block({"<!--last-->": reflected}, "samples.muons.theta_deg=179"))
    assert compute_median(events.deposit_gev.Reflected) == POLYSTYRENE_GEV
    assert compute_median(events.deposit_gev.Calo) == 0


def test_optical_collection_is_rejected_only_where_it_is_measured():
    replacements = {"<!--first-->": RICH, '"Polystyrene"': '"Aerogel"'}
    assert get_revisions(load_block(replacements)) == []
    with pytest.raises(UserError, match=r"measure\.hit_count: OtherHits records optical photons"):
        load_block(replacements, "measure.hit_count.collections=OtherHits").prepare()


@pytest.mark.slow
def test_calorimeter_with_optical_tables_runs_and_user_code_receives_no_optical_hits():
    Path("analysis.py").write_text("def count(events):\n    return 1\n")
    override = "measure.photons={function = 'analysis.py:count', goal = 'maximize'}"
    evaluator = load_block({"<!--first-->": RICH, '"Polystyrene"': '"Aerogel"'}, override)
    assert get_revisions(evaluator) == ["revision optical"]
    events = simulate_events(evaluator)
    assert events.hits.fields == ["CaloHits"]
    assert compute_median(ak.num(events.hits.CaloHits)) == pytest.approx(10, abs=1)


@pytest.mark.parametrize(
    "table",
    [
        "choice = [1, 2], constant = 'unused'",
        pytest.param("real = [1, 2], unit = 'm', xpath = '//dimensions/@outer_z'", marks=pytest.mark.slow),
        pytest.param("integer = [1, 2], unit = 'cm', xpath = '//segmentation/@grid_size_z'", marks=pytest.mark.slow),
    ],
)
def test_prepare_rejects_parameter_that_changes_nothing(table):
    with pytest.raises(UserError, match=r"evaluator\.vary\.inert: the parameter sets <.*, but that changes no shape"):
        load_block({}, f"vary.inert={{{table}}}").prepare()


@pytest.mark.slow
def test_prepare_accepts_parameters_of_readouts_materials_fields_and_absent_layers():
    field = '<fields><field name="B" type="ConstantField" field="magnetic"><strength x="0" y="0" z="1*tesla"/></field>'
    replacements = {
        "</lccdd>": field + "</fields></lccdd>",
        "</layer>": '</layer><layer repeat="0"><slice material="Aerogel" thickness="1*mm"/></layer>',
    }
    evaluator = load_block(
        replacements,
        "vary.cell_cm={real = [1, 2], unit = 'cm', xpath = '//segmentation/@grid_size_x'}",
        "vary.field_tesla={real = [1, 2], unit = 'tesla', xpath = '//strength/@z'}",
        "vary.density={real = [0.1, 0.2], xpath = \"//material[@name='Aerogel']/D/@value\"}",
        "vary.extra_layers={integer = [0, 2], xpath = '//layer[2]/@repeat'}",
    )
    assert get_revisions(evaluator) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("replacements", "values", "message"),
    [
        ({"x:32:-16,y:-16": "y:32:-16"}, {}, "cell ID it cannot encode: .*unknown name: x"),
        ({"x:32:-16,y:-16": "x:32:-2,y:-2", '"1*cm" grid': '"0.1*mm" grid'}, {}, "cannot encode: .*out of range"),
        ({}, {"material": "Typo"}, r"^DD4hep cannot simulate the detector: [^\n]*Typo[^\n]*$"),
        ({"<!--last-->": REAR, '<segmentation type="NoSegmentation"/>': ""}, {}, "each calorimeter a <segmentation>"),
    ],
    ids=["missing-cell-field", "cell-field-overflow", "unknown-material", "missing-segmentation"],
)
def test_error_of_dd4hep_during_simulation_is_a_user_error(replacements, values, message):
    override = "vary.material={choice = ['Polystyrene', 'Typo'], constant = 'layer_material'}"
    with pytest.raises(UserError, match=message):
        simulate_events(load_block(replacements, override), **values)


@pytest.mark.slow
def test_rebuilt_plugin_library_changes_versions_and_cache_key(tmp_path):
    """A copy of DD4hep's detector library, in which a factory is renamed, serves as the user's plugin."""
    launcher = Ddsim().launcher()
    library_directory = Path(launcher.get_environment()["DD4hepINSTALL"], "lib")
    library = tmp_path / "libMine.so"
    content = (library_directory / "libDDDetectors.so").read_bytes()
    library.write_bytes(content.replace(b"DD4hep_Cylindric", b"Custom_Cylindric"))
    Path("libMine.components").write_text("v2::libMine.so:Custom_CylindricalEndcapCalorimeter\n")
    command = shlex.join(
        [*launcher.get_command_prefix(), "env", f"LD_LIBRARY_PATH={tmp_path}:{library_directory}", "ddsim"]
    )

    def get_digest_and_files():
        evaluator = load_block({"DD4hep_Cylindric": "Custom_Cylindric"})
        evaluator = evaluator.model_copy(update={"ddsim": Ddsim(command=command)})
        files = execute_graph(evaluator.create_geometry_task({"layer_mm": 10}), Cache()).value
        return evaluator.prepare()["source the plugin library libMine.so"], files

    old_digest, old_files = get_digest_and_files()
    library.write_bytes(library.read_bytes() + b"\0")
    new_digest, new_files = get_digest_and_files()
    assert new_digest != old_digest
    assert new_files != old_files
