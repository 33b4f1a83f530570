from pathlib import Path

import awkward as ak
import pytest

import sciglass_opt
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph

# A lead calorimeter behind a silicon disc. A wall is 10 cm behind its front face, and a pipe overlaps the wall by 2 mm.
MAIN_XML = """<?xml version="1.0" encoding="UTF-8"?>
<lccdd xmlns:xs="http://www.w3.org/2001/XMLSchema" xs:noNamespaceSchemaLocation="absent.xsd">
  <info name="test" title="" author="" url="" status="" version=""><comment/></info>
  <includes>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/elements.xml"/>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/materials.xml"/>
  </includes>
  <define><include ref="pièces détachées/constants.xml"/></define>
  <readouts>
    <readout name="CaloHits">
      <segmentation type="CartesianGridXY" grid_size_x="2*cm" grid_size_y="2*cm"/>
      <id>system:8,barrel:3,layer:8,slice:5,x:32:-16,y:-16</id>
    </readout>
    <readout name="DiscHits"><id>system:8,side:-2,barrel:3,layer:4,slice:4,sensor:4</id></readout>
  </readouts>
  <include ref="pièces détachées/detectors.xml"/>
</lccdd>
"""
CONSTANTS_XML = """<define>
  <!-- Sizes -->
  <constant name="world_x" value="1*m"/><constant name="world_y" value="1*m"/><constant name="world_z" value="1*m"/>
  <constant name="tracker_region_rmax" value="1*cm"/><constant name="tracker_region_zmax" value="1*cm"/>
  <constant name="quarter" value="0.25*cm"/>
  <constant name="plate" value="2 * quarter"/>
</define>
"""
DETECTORS_XML = """<detectors>
  <detector id="1" name="Calo" type="DD4hep_CylindricalEndcapCalorimeter" readout="CaloHits" reflect="false">
    <dimensions inner_r="0" outer_r="20*cm" inner_z="10*cm"/>
    <layer repeat="10">
      <slice material="Lead" thickness="plate"/>
      <slice material="Polystyrene" thickness="3*mm" sensitive="yes"/>
    </layer>
  </detector>
  <detector id="2" name="Disc" type="DD4hep_DiskTracker" readout="DiscHits" reflect="false">
    <layer id="1" inner_r="0" outer_r="5*cm" inner_z="5*cm">
      <slice material="Silicon" thickness="0.3*mm" sensitive="yes"/>
    </layer>
  </detector>
  <detector id="3" name="Wall" type="DD4hep_BoxSegment">
    <material name="Iron"/><box x="30*cm" y="30*cm" z="1*cm"/>
    <position x="0" y="0" z="21*cm"/><rotation x="0" y="0" z="0"/>
  </detector>
  <detector id="4" name="Pipe" type="DD4hep_BoxSegment">
    <material name="Iron"/><box x="1*cm" y="1*cm" z="1*cm"/>
    <position x="0" y="0" z="22.8*cm"/><rotation x="0" y="0" z="0"/>
  </detector>
</detectors>
"""
CAMPAIGN_TOML = """
[evaluator]
name = "compact"
file = "détecteur 100%.xml"
chunk_events = 10
vary.plate_mm = {real = [1, 9], unit = "mm", constant = "plate"}
vary.layers = {integer = [4, 12], xpath = "//detector[@name='Calo']/layer/@repeat"}
samples.electrons = {particle = "e-", momentum_gev = 0.1, theta_deg = [0, 2], events = 20}
measure.resolution = {}
[tracking]
enabled = false
[cluster]
workers = 1
"""


@pytest.fixture(scope="session")
def write_files():
    """Return a function that writes texts or bytes, by relative path, to a directory (by default the working one)."""

    def write_contents(contents, directory=Path()):
        for name, content in contents.items():
            path = directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    return write_contents


@pytest.fixture(scope="session")
def detector_files():
    """The test detector and its campaign file, by path. The paths have spaces, accents and a percent sign."""
    return {
        "campaign.toml": CAMPAIGN_TOML,
        "détecteur 100%.xml": MAIN_XML,
        "pièces détachées/constants.xml": CONSTANTS_XML,
        "pièces détachées/detectors.xml": DETECTORS_XML,
    }


@pytest.fixture
def detector_directory(tmp_path, write_files, detector_files):
    """A directory with `detector_files`. It is not the working directory."""
    directory = tmp_path / "mes données"
    write_files(detector_files, directory)
    return directory


@pytest.fixture
def load_evaluator(detector_directory):
    """Return a function that loads the evaluator of `detector_directory`, with overrides of keys below `evaluator`."""

    def load_with_overrides(*overrides):
        overrides = [f"evaluator.{override}" for override in overrides]
        return sciglass_opt.load(detector_directory / "campaign.toml", overrides).evaluator

    return load_with_overrides


@pytest.fixture(scope="session")
def simulate_chunks():
    """Return a function that runs the Geant4 tasks of a task graph, and concatenates their events."""

    def simulate_graph_chunks(graph):
        chunk_tasks = [task for task in graph.list_tasks() if task.events]
        return ak.concatenate([execute_graph(task, Cache(enabled=False)).value for task in chunk_tasks])

    return simulate_graph_chunks
