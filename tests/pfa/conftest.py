from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

import pfa
from pfa.constants import GEV_PER_TESLA_MM
from pfa.energy.calibration import load_shipped_calibration
from pfa.io.track_states import AT_CALORIMETER, AT_IP

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
HCAL_RADIUS_MM = 2058
FIELD_TESLA = 3.5
ILD_DESCRIPTION = """\
field_tesla = 3.5
sides = 8
[collections]
ecal = ["Ecal"]
hcal = ["Hcal"]
tracks = "Tracks"
[ecal]
barrel_radius_mm = 1804.8
endcap_z_mm = 2411.8
cell_mm = 5
layers = [{count = 20, pitch_mm = 6.235, absorber_mm = 2.1}, {count = 10, pitch_mm = 8.335, absorber_mm = 4.2}]
[hcal]
barrel_radius_mm = 2058
endcap_z_mm = 2650
cell_mm = 10
layers = [{count = 48, pitch_mm = 26.5, absorber_mm = 20}]
[calibration]
ecal_photon = 31.5
ecal_hadron = 36
alphas_gev = [0.036, 0.094, 0.098]
"""


def pytest_itemcollected(item):
    """Run these tests on one xdist worker, so that the numba kernels are compiled once."""
    item.add_marker(pytest.mark.xdist_group("pfa"))


@pytest.fixture(scope="session")
def dijets_path():
    """A file of 12 dijets at 91.2 GeV, as `pfa simulate` wrote it in format 1."""
    return DATA_DIRECTORY / "pfa_dijets_format_1.root"


@pytest.fixture(scope="session")
def dijets(dijets_path):
    """The event and the truth of each entry in `dijets_path`."""
    file = pfa.open_events(dijets_path)
    entries = range(file.event_count)
    return list(zip(file.events(entries), file.read_truths(entries), strict=True))


@pytest.fixture(scope="session")
def edm4hep_directory():
    """A directory with detector.toml, and location0.root and location1.root, which each have two one-track events."""
    return DATA_DIRECTORY / "cases" / "edm4hep-track-location-0"


@pytest.fixture(scope="session")
def create_reconstruction():
    """A function that returns the default detector's `Reconstruction`, with the specified fields of `April`."""
    layout, calibration = pfa.Detector().build_layout(), load_shipped_calibration("ild")
    return lambda **settings: pfa.Reconstruction(layout, calibration, pfa.April(**settings))


@pytest.fixture(scope="session")
def build_event():
    """A function that returns an event in the default detector, from hits near the x axis and tracks from the origin.

    A track is a pair of a charge and a momentum vector in GeV. An ECAL hit has 10 MeV, and an HCAL hit threshold 1.
    """

    def build_test_event(positions_mm, tracks=()):
        positions_mm = np.reshape(positions_mm, (-1, 3)).astype(float)
        in_hcal = positions_mm[:, 0] > HCAL_RADIUS_MM
        hits = pfa.Hits(positions_mm, in_hcal, np.where(in_hcal, 1.0, 0.01 / 31.5))
        charges = np.array([charge for charge, _ in tracks], float)
        momenta_gev = np.reshape([momentum_gev for _, momentum_gev in tracks], (-1, 3)).astype(float)
        return pfa.Event(hits, pfa.Tracks(momenta_gev, charges, np.zeros_like(momenta_gev), momenta_gev))

    return build_test_event


@pytest.fixture(scope="session")
def read_particles():
    """A function that returns the branches of a file from `pfa reconstruct`."""

    def read_branches(path="particles.root"):
        with uproot.open(path) as file:
            return file["events"].arrays(filter_name=["particle_*", "hit_*"])

    return read_branches


@pytest.fixture
def description_path():
    """A description of the default detector, for the files of `write_edm4hep`."""
    path = Path("detector.toml")
    path.write_text(ILD_DESCRIPTION)
    return path


@pytest.fixture(scope="session")
def write_edm4hep():
    """A function that writes events with EDM4hep's branches. Each track has a state for each of `locations`."""

    def write_file(path, events, locations=(1, 2, 3, 4), states_name="_Tracks_trackStates"):
        event_tables = [_build_edm4hep_branches(event, locations, states_name) for event in events]
        branches = {}
        for name in event_tables[0]:
            arrays = [table[name] for table in event_tables]
            branches[name] = ak.unflatten(np.concatenate(arrays), [len(array) for array in arrays])
        with uproot.recreate(path) as file:
            types = {name: array.type.content for name, array in branches.items()}
            file.mktree("events", types, counter_name=lambda name: name.replace(".", "_")).extend(branches)
        return path

    return write_file


def _build_edm4hep_branches(event, locations, states_name):
    branches = {}
    for name, is_selected in (("Ecal", ~event.hits.in_hcal), ("Hcal", event.hits.in_hcal)):
        branches[f"{name}.cellID"] = np.arange(is_selected.sum())
        branches[f"{name}.energy"] = event.hits.signal[is_selected]
        for index, axis in enumerate("xyz"):
            branches[f"{name}.position.{axis}"] = event.hits.position_mm[is_selected, index]
    first_states = len(locations) * np.arange(len(event.tracks.charge))
    branches["Tracks.trackStates_begin"] = first_states
    branches["Tracks.trackStates_end"] = first_states + len(locations)
    state_tables = [_build_track_states(event.tracks, location) for location in locations]
    for leaf in state_tables[0]:
        branches[f"{states_name}.{leaf}"] = np.column_stack([table[leaf] for table in state_tables]).ravel()
    return branches


def _build_track_states(tracks, location):
    """Return each track's state at `location`. A state that the reader must not select has half of the momentum."""
    px_gev, py_gev, pz_gev = (tracks.momentum_gev if location == AT_IP else tracks.last_momentum_gev).T
    pt_gev = np.hypot(px_gev, py_gev)
    stored_pt_gev = pt_gev if location in (AT_IP, AT_CALORIMETER) else pt_gev / 2
    reference_mm = np.zeros_like(tracks.last_point_mm) if location == AT_IP else tracks.last_point_mm
    return {
        "location": np.full_like(pt_gev, location),
        "D0": np.zeros_like(pt_gev),
        "Z0": np.zeros_like(pt_gev),
        "phi": np.arctan2(py_gev, px_gev),
        "omega": tracks.charge * GEV_PER_TESLA_MM * FIELD_TESLA / stored_pt_gev,
        "tanLambda": pz_gev / pt_gev,
        **{f"referencePoint.{axis}": reference_mm[:, index] for index, axis in enumerate("xyz")},
    }
