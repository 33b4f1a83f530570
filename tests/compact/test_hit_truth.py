"""The times, particles and contributions of hits in real Geant4, in a silicon disc and a calorimeter behind it."""

from collections import Counter
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

from sciglass_opt.compact.events import concatenate_chunks, simulate_events
from sciglass_opt.compact.sample_tasks import FileSource
from sciglass_opt.compact.sources.decay_trees import GeneratorRecord, build_event
from sciglass_opt.compact.sources.gun import PRIMARY_DTYPE
from sciglass_opt.compact.sources.samples import SampleSettings
from sciglass_opt.simulation import Ddsim, Physics
from sciglass_opt.simulation.chunks import Chunk
from sciglass_opt.simulation.geometry import Readout
from sciglass_opt.simulation.io.hits import build_hit_branches
from sciglass_opt.simulation.io.root import extend_tree

pytestmark = pytest.mark.slow
XML_PATH = Path(__file__).parents[1] / "data/disc-and-calorimeter.xml"
BASIC_FIELDS = ("cell_id", "energy_gev", "x_mm", "y_mm", "z_mm")
READOUTS = [
    Readout("CaloHits", "Calo", True, "system:8,barrel:3,layer:8,slice:5,x:32:-16,y:-16"),
    Readout("DiscHits", "Disc", False, "system:8,barrel:3,layer:4,slice:4"),
]
SPEED_OF_LIGHT_MM_PER_NS = 299.792458
# A kaon crosses the disc, and decays at z = 70 mm. The electron is last in the record, but second in the HEPEvt text.
DECAY_RECORD = GeneratorRecord(
    np.array(
        [
            (321, 0, 0, 5, 0.493677, 0, 0, 0, 0),
            (14, 0, 0, -0.011599, 0, 0, 0, 70, 70.34),
            (-13, 0, 0, 5.011599, 0.105658, 0, 0, 70, 70.34),
            (11, 0, 0, 0.1, 0.000511, 100, 0, 0, 10 * SPEED_OF_LIGHT_MM_PER_NS),
        ],
        PRIMARY_DTYPE,
    ),
    statuses=[2, 1, 1, 1],
    daughters=[[1, 2], [], [], []],
)
MUON_INDEX, ELECTRON_INDEX = 1, 2
NEUTRINO_RECORD = GeneratorRecord(np.array([(12, 0, 0, 1, 0, 0, 0, 0, 0)], PRIMARY_DTYPE), [1], [[]])


def simulate_records(records, extra_fields):
    launcher = Ddsim().launcher()
    xml_text = XML_PATH.read_text().replace("${DD4hepINSTALL}", launcher.get_environment()["DD4hepINSTALL"])
    primary_events = [build_event(record, SampleSettings(file="unused"), Counter()) for record in records]
    chunk = Chunk(FileSource(""), len(records), 1, 0, Physics(), ("CaloHits", "DiscHits"), BASIC_FIELDS + extra_fields)
    return concatenate_chunks([simulate_events(launcher, primary_events, chunk, {"compact.xml": xml_text})], READOUTS)


@pytest.fixture(scope="module")
def events():
    """Two decays, and between them an event without hits."""
    return simulate_records([DECAY_RECORD, NEUTRINO_RECORD, DECAY_RECORD], ("contributions", "particle"))


def test_tracker_hit_has_time_of_flight_and_momentum_of_its_particle(events):
    hits = ak.flatten(events.hits.DiscHits)
    electron_hits = hits[hits.is_primary]
    assert electron_hits.pdg.tolist() == [11, 11]
    assert electron_hits.primary_index.tolist() == [ELECTRON_INDEX] * 2
    # A hit has the time at which its step ends. DD4hep_DiskTracker uses `thickness` as the half thickness.
    exit_times_ns = 10 + (electron_hits.z_mm + 0.3) / SPEED_OF_LIGHT_MM_PER_NS
    assert electron_hits.time_ns.tolist() == pytest.approx(exit_times_ns.tolist(), abs=1e-4)
    assert electron_hits.pz_gev.tolist() == pytest.approx([0.1, 0.1], rel=0.05)


def test_hit_of_a_decayed_parent_has_no_primary(events):
    hits = ak.flatten(events.hits.DiscHits)
    kaon_hits = hits[hits.pdg == 321]
    assert kaon_hits.primary_index.tolist() == [-1, -1]
    assert kaon_hits.is_primary.tolist() == [False, False]


def test_contributions_point_to_the_final_particle_that_they_descend_from(events):
    contributions = ak.flatten(ak.flatten(events.hits.CaloHits.contributions))
    assert events.primaries.pdg[0].tolist() == [14, -13, 11]
    is_late = contributions.time_ns > 10
    assert set(contributions.primary_index[is_late].tolist()) == {ELECTRON_INDEX}
    assert set(contributions.primary_index[~is_late].tolist()) == {MUON_INDEX}
    assert set(contributions.pdg[contributions.is_primary & ~is_late].tolist()) == {-13}
    assert ak.any(is_late & ~contributions.is_primary)


@pytest.mark.parametrize("collection", ["CaloHits", "DiscHits"])
def test_hit_has_summed_energy_earliest_time_and_largest_particle_of_its_contributions(events, collection):
    hits = ak.flatten(events.hits[collection])
    contributions = hits.contributions
    largest = ak.flatten(contributions[ak.argmax(contributions.energy_gev, axis=1, keepdims=True)])
    assert hits.energy_gev.tolist() == pytest.approx(ak.sum(contributions.energy_gev, axis=1).tolist(), rel=1e-5)
    assert hits.time_ns.tolist() == ak.min(contributions.time_ns, axis=1).tolist()
    for field in ("pdg", "track_id", "pz_gev", "primary_index", "is_primary"):
        assert hits[field].tolist() == largest[field].tolist()


def test_build_hit_branches_writes_contributions_with_the_index_of_their_hit(events):
    with uproot.recreate("events.root") as file:
        extend_tree(file, "events", build_hit_branches(events.hits))
    with uproot.open("events.root") as file:
        branches = file["events"].arrays()
    assert ak.num(branches.CaloHits_time_ns).tolist() == ak.num(events.hits.CaloHits).tolist()
    event = branches[2]
    summed_gev = np.bincount(event.CaloHits_contributions_hit_index, weights=event.CaloHits_contributions_energy_gev)
    assert summed_gev == pytest.approx(event.CaloHits_energy_gev.tolist(), rel=1e-5)


def test_chunk_without_hits_has_the_requested_fields(events):
    empty_events = simulate_records([NEUTRINO_RECORD] * 2, ("contributions", "particle"))
    assert empty_events.hits.type.content == events.hits.type.content


@pytest.mark.parametrize(("extra_fields", "expected"), [((), set()), (("time_ns",), {"time_ns"})])
def test_extra_fields_change_no_hit_and_appear_only_on_request(events, extra_fields, expected):
    hits = simulate_records([DECAY_RECORD, NEUTRINO_RECORD, DECAY_RECORD], extra_fields).hits.CaloHits
    assert set(hits.fields) & {"time_ns", "pdg", "contributions"} == expected
    assert hits.energy_gev.tolist() == events.hits.CaloHits.energy_gev.tolist()
