"""The EDM4hep reader uses, reports or rejects every track, hit and collection."""

from dataclasses import astuple
from itertools import pairwise
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

import pfa
from pfa.reconstruction.april.helix import propagate_helix
from sciglass_opt import UserError
from sciglass_opt.simulation.io.trees import read_tree

DESCRIPTION_PATH = Path(__file__).parents[2] / "data" / "cases" / "edm4hep-track-location-0" / "detector.toml"
SAMPLE_DIRECTORY = Path(__file__).parents[4] / "shared" / "samples"
OMEGA_PER_MM = 6e-5
PT_GEV = 9.993
PAPER = pfa.April(preset="paper")

requires_samples = pytest.mark.skipif(not SAMPLE_DIRECTORY.is_dir(), reason="requires the public EDM4hep sample files")


def build_state(location=1, path_mm=0.0, **changes):
    """Return the state at `path_mm` of a positive track that leaves the origin along x."""
    point_mm, direction = propagate_helix((0.0, 0.0, 0.0), (1.0, 0.0, 0.0), -OMEGA_PER_MM, path_mm)
    state = {"location": location, "D0": 0.0, "Z0": 0.0, "omega": OMEGA_PER_MM, "tanLambda": 0.0}
    state["phi"] = np.arctan2(direction[1], direction[0])
    return state | {f"referencePoint.{axis}": value for axis, value in zip("xyz", point_mm, strict=True)} | changes


def build_hit(energy=0.5, x_mm=2500.0, y_mm=0.0):
    return {"cellID": 1, "energy": energy, "position.x": x_mm, "position.y": y_mm, "position.z": 0.0}


def write_event(tracks=None, tracks_name="Tracks", **hit_collections):
    """Write one event and return its path. `tracks` has a list of states for each track."""
    tracks = tracks or [[build_state()]]
    offsets = np.cumsum([0, *(len(states) for states in tracks)]).tolist()
    collections = (hit_collections or {"Hits": [build_hit()]}) | {
        tracks_name: [{"trackStates_begin": begin, "trackStates_end": end} for begin, end in pairwise(offsets)],
        f"_{tracks_name}_trackStates": [state for states in tracks for state in states],
    }
    columns = {
        f"{name}.{leaf}": ak.Array([[row[leaf] for row in rows]])
        for name, rows in collections.items()
        for leaf in rows[0]
    }
    with uproot.recreate("events.root") as file:
        file.mktree("events", {name: column.type.content for name, column in columns.items()}).extend(columns)
    return "events.root"


def write_description(prefix="", suffix=""):
    Path("detector.toml").write_text(f"{prefix}\n{DESCRIPTION_PATH.read_text()}\n{suffix}")
    return "detector.toml"


def read_event(path, detector=DESCRIPTION_PATH):
    [event] = pfa.open_events(path, detector).events(range(1))
    return event


@pytest.mark.parametrize("name", ["location0.root", "location1.root"])
def test_reconstruct_gives_one_charged_particle_for_a_track_with_either_location_code(
    edm4hep_directory, read_particles, name, capsys
):
    pfa.reconstruct(edm4hep_directory / name, "particles.root", DESCRIPTION_PATH)
    particles = read_particles()
    assert particles.particle_pdg.tolist() == [[211], [211]]
    assert ak.flatten(particles.particle_energy).tolist() == pytest.approx([9.99, 9.99], abs=0.005)
    assert "hits with zero energy: 2" in capsys.readouterr().err


@pytest.mark.parametrize("location", [0, 2, 3, 4, 17])
def test_events_extrapolates_a_distant_state_back_to_the_beam_line(location):
    tracks = read_event(write_event([[build_state(location, path_mm=2000)]])).tracks
    assert tracks.momentum_gev[0] == pytest.approx([PT_GEV, 0, 0], abs=1e-3)
    assert tracks.last_momentum_gev[0] == pytest.approx([PT_GEV * np.cos(0.12), -PT_GEV * np.sin(0.12), 0], abs=1e-3)


def test_events_keeps_the_direction_of_a_state_at_a_displaced_vertex():
    tracks = read_event(write_event([[build_state(5, path_mm=500)]])).tracks
    assert tracks.momentum_gev[0, 1] == pytest.approx(-PT_GEV * np.sin(0.03), abs=1e-3)


def test_events_uses_the_innermost_state_if_none_has_a_preferred_location():
    after_energy_loss = [build_state(code, path_mm=2000, omega=2 * OMEGA_PER_MM) for code in (0, 4)]
    tracks = read_event(write_event([[*after_energy_loss, build_state(0)]])).tracks
    assert np.linalg.norm(tracks.momentum_gev[0]) == pytest.approx(PT_GEV, abs=1e-3)
    assert np.linalg.norm(tracks.last_momentum_gev[0]) == pytest.approx(PT_GEV / 2, abs=1e-3)


def test_events_replaces_an_invalid_state_by_another_of_the_same_track():
    tracks = read_event(write_event([[build_state(1), build_state(4, omega=0.0)]])).tracks
    assert tracks.last_momentum_gev[0] == pytest.approx([PT_GEV, 0, 0], abs=1e-3)


@pytest.mark.parametrize("changes", [None, {"omega": 0.0}, {"omega": np.inf}, {"phi": np.nan}, {"Z0": np.inf}])
def test_events_rejects_a_track_without_a_valid_state(changes):
    path = write_event([[build_state()], [build_state(**changes)] if changes else []])
    with pytest.raises(UserError, match=r"Tracks in .*events.root: track 1 of event 0 .*skip_invalid = true"):
        read_event(path)


@pytest.mark.parametrize("changes", [{"energy": np.nan}, {"energy": np.inf}, {"energy": -0.1}, {"y_mm": np.nan}])
def test_events_rejects_an_invalid_hit(changes):
    path = write_event(Hits=[build_hit(), build_hit(**changes)])
    with pytest.raises(UserError, match=r"Hits in .*events.root: hit 1 of event 0 .*skip_invalid = true"):
        read_event(path)


def test_skip_invalid_keeps_the_indices_and_reports_the_counts(read_particles, capsys):
    hits = [build_hit(np.nan), build_hit(-1.0), build_hit()]
    path = write_event([[build_state(omega=0.0)], [build_state()]], Hits=hits)
    pfa.reconstruct(path, "particles.root", write_description("skip_invalid = true"), PAPER)
    assert read_particles().particle_track.tolist() == [[1]]
    assert read_particles().hit_particle[0, :2].tolist() == [-1, -1]
    assert "Skipped invalid hits: 2, invalid tracks: 1\n" in capsys.readouterr().err


def test_reconstruct_reports_the_collections_that_the_description_omits(capsys):
    Path("detector.toml").write_text(DESCRIPTION_PATH.read_text().replace('tracks = "Tracks"', ""))
    simulated_hits = [build_hit() | {"contributions_begin": 0}]
    path = write_event(Hits=[build_hit()], Endcap=[build_hit()], SimulatedHits=simulated_hits)
    pfa.reconstruct(path, "particles.root", "detector.toml", PAPER)
    assert "omits them: Endcap, Tracks\n" in capsys.readouterr().err


@pytest.mark.parametrize(("ring", "expected_gev"), [({}, 1.0), ({"HCALOther": [build_hit(3.0)]}, 4.0)])
def test_cld_description_reads_the_hcal_ring_if_the_file_has_it(ring, expected_gev):
    collections = {name: [build_hit()] for name in ("ECALBarrel", "ECALEndcap", "HCALBarrel", "HCALEndcap")}
    hits = read_event(write_event(None, "SiTracks_Refitted", **collections, **ring), "cld").hits
    assert hits.signal[hits.in_hcal].sum() == expected_gev


def test_events_requires_an_explicit_calibration_for_simulated_hits():
    path = write_event(Hits=[build_hit(0.01) | {"contributions_begin": 0}])
    with pytest.raises(UserError, match=r"Hits in .* contains simulated hits.*hcal_hadron"):
        read_event(path)
    assert read_event(path, write_description(suffix="[calibration]\nhcal_hadron = 45")).hits.signal.tolist() == [0.01]


def test_events_requires_alphas_for_threshold_numbers():
    path = write_event(Hits=[build_hit(1.0 + index % 3) for index in range(60)])
    with pytest.raises(UserError, match=r"threshold numbers and not GeV; set calibration\.alphas_gev"):
        read_event(path)
    description = write_description(suffix="[calibration]\nalphas_gev = [0.04, 0.08, 0.4]")
    assert len(read_event(path, description).hits.signal) == 60


@pytest.mark.parametrize(
    "file_options",
    [{}, {"locations": (4, 3, 1, 2)}, {"states_name": "Tracks_1"}],
    ids=["default", "shuffled states", "old podio naming"],
)
def test_events_round_trips_hits_and_tracks(dijets, build_event, write_edm4hep, description_path, file_options):
    expected_events = [dijets[0][0], build_event([]), dijets[1][0]]
    path = write_edm4hep("events.root", expected_events, **file_options)
    events = pfa.open_events(path, description_path).events(range(3))
    for event, expected in zip(events, expected_events, strict=True):
        ecal_first_order = np.argsort(expected.hits.in_hcal, kind="stable")
        for name, column in vars(expected.hits).items():
            np.testing.assert_array_equal(getattr(event.hits, name), column[ecal_first_order])
        for name, column in vars(expected.tracks).items():
            np.testing.assert_allclose(getattr(event.tracks, name), column, atol=1e-9)


def test_events_extrapolates_from_the_origin_without_a_calorimeter_state(dijets, write_edm4hep, description_path):
    tracks = read_event(write_edm4hep("events.root", [dijets[0][0]], locations=(1,)), description_path).tracks
    np.testing.assert_array_equal(tracks.last_momentum_gev, tracks.momentum_gev)
    np.testing.assert_array_equal(tracks.last_point_mm, 0)


@requires_samples
def test_reconstruct_agrees_with_pandora_on_a_cld_event(read_particles):
    pfa.reconstruct(SAMPLE_DIRECTORY / "cld_mumuH_rec.edm4hep.root", "particles.root", "cld")
    [particles] = read_particles()
    energy_gev, pdg = np.array(particles.particle_energy), np.array(particles.particle_pdg)
    assert energy_gev.sum() == pytest.approx(236.3, rel=0.02)
    assert energy_gev[abs(pdg) == 211].sum() == pytest.approx(164.4, rel=0.02)
    assert energy_gev[pdg == 22].sum() == pytest.approx(62.6, rel=0.1)
    assert len(pdg) == pytest.approx(64, rel=0.1)


@requires_samples
def test_open_events_lists_the_collections_of_a_file_with_only_simulated_hits():
    with pytest.raises(UserError, match=r"lacks ECALBarrel.*ECalBarrelCollection.*tracks: none"):
        pfa.open_events(SAMPLE_DIRECTORY / "sim_hits.edm4hep.root", "cld")


@pytest.mark.parametrize("name", ["location0.root", "location1.root"])
def test_open_events_reads_rntuple_like_ttree(edm4hep_directory, name):
    with uproot.open(edm4hep_directory / name) as file, uproot.recreate("rntuple.root") as rntuple_file:
        collections = read_tree(file["events"])
        names = [field for field in collections.fields if not field.startswith("n")]  # uproot adds the counters.
        rntuple_file.mkrntuple("events", collections[names])
    [expected] = pfa.open_events(edm4hep_directory / name, DESCRIPTION_PATH).events(range(1, 2))
    [event] = pfa.open_events("rntuple.root", DESCRIPTION_PATH).events(range(1, 2))
    np.testing.assert_equal(astuple(event), astuple(expected))
