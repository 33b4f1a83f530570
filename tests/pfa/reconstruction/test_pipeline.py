from dataclasses import replace

import numpy as np
import pytest

import pfa
from sciglass_opt import UserError

for_each_preset = pytest.mark.parametrize("preset", ["default", "paper", "rough"])


def select_rows(table, rows):
    return type(table)(*(column[rows] for column in vars(table).values()))


def assert_same_kinematics(particles, expected):
    for name in ("pdg", "energy_gev", "momentum_gev", "calorimeter_gev"):
        np.testing.assert_array_equal(getattr(particles, name), getattr(expected, name), err_msg=name)


@for_each_preset
def test_reconstruction_is_independent_of_the_order_of_hits_tracks_and_events(dijets, create_reconstruction, preset):
    reconstruct = create_reconstruction(preset=preset)
    rng = np.random.default_rng(0)
    events = [event for event, _ in dijets[:4]]
    expected_particles = [reconstruct(event) for event in events]
    for event, expected in zip(reversed(events), reversed(expected_particles), strict=True):
        hit_order = rng.permutation(len(event.hits.signal))
        track_order = rng.permutation(len(event.tracks.charge))
        particles = reconstruct(pfa.Event(select_rows(event.hits, hit_order), select_rows(event.tracks, track_order)))
        assert_same_kinematics(particles, expected)
        np.testing.assert_array_equal(particles.hit_particle, expected.hit_particle[hit_order])
        np.testing.assert_array_equal(np.append(track_order, -1)[particles.track], expected.track)


@for_each_preset
def test_reconstruction_of_an_empty_event_has_no_particles(create_reconstruction, build_event, preset):
    assert len(create_reconstruction(preset=preset)(build_event([])).pdg) == 0


@for_each_preset
def test_reconstruction_leaves_a_single_hit_unassigned(create_reconstruction, build_event, preset):
    assert create_reconstruction(preset=preset)(build_event([(1810, 0, 0)])).hit_particle.tolist() == [-1]


@for_each_preset
def test_reconstruction_without_hits_has_one_particle_per_track(dijets, create_reconstruction, preset):
    event, _ = dijets[0]
    particles = create_reconstruction(preset=preset)(replace(event, hits=select_rows(event.hits, slice(0))))
    assert sorted(particles.track) == list(range(len(event.tracks.charge)))


@for_each_preset
def test_reconstruction_without_tracks_has_only_neutral_particles(dijets, create_reconstruction, preset):
    event, _ = dijets[0]
    particles = create_reconstruction(preset=preset)(replace(event, tracks=select_rows(event.tracks, slice(0))))
    assert set(particles.pdg) == {22, 130}
    assert particles.energy_gev.sum() == pytest.approx(91.2, rel=0.15)


def test_reconstruction_skips_invalid_hits_and_tracks(dijets, create_reconstruction):
    event, _ = dijets[0]
    # Two copies of the first row are prepended to each table, and made invalid.
    hits = select_rows(event.hits, np.r_[0, 0, : len(event.hits.signal)])
    hits.position_mm[0], hits.signal[1] = np.nan, 0
    tracks = select_rows(event.tracks, np.r_[0, 0, : len(event.tracks.charge)])
    tracks.momentum_gev[0], tracks.last_momentum_gev[1] = np.inf, 0
    reconstruct = create_reconstruction()
    particles, expected = reconstruct(pfa.Event(hits, tracks)), reconstruct(event)
    assert_same_kinematics(particles, expected)
    assert particles.hit_particle.tolist() == [-1, -1, *expected.hit_particle]


def test_reconstruction_rejects_too_many_tracks(create_reconstruction, build_event):
    with pytest.raises(UserError, match="5,001 tracks, and the limit is 5,000"):
        create_reconstruction()(build_event([], [(1, (1, 0, 0))] * 5001))


@pytest.mark.parametrize("estimator", ["linear", "density"])
def test_neutral_particle_is_massless_and_has_the_energy_of_its_hits(dijets, create_reconstruction, estimator):
    event, _ = dijets[1]
    reconstruct = create_reconstruction(energy=estimator)
    particles, prepared = reconstruct(event), reconstruct.cluster_hits(event).event
    is_neutral = particles.track < 0
    assert set(particles.pdg[is_neutral]) == {22, 130}
    for index in np.flatnonzero(is_neutral):
        hit_gev = prepared.photon_gev if particles.pdg[index] == 22 else prepared.hadron_gev
        is_member = particles.hit_particle[prepared.hit_order] == index
        assert particles.energy_gev[index] == pytest.approx(hit_gev[is_member].sum())
        assert np.linalg.norm(particles.momentum_gev[index]) == pytest.approx(particles.energy_gev[index])


def get_hit_labels(particles):
    """Return the absolute PDG code of each hit's particle, or 0 for an unassigned hit."""
    return np.append(abs(particles.pdg), 0)[particles.hit_particle]


def test_full_reclustering_reduces_the_mislabeled_energy(dijets, create_reconstruction):
    paper, default = create_reconstruction(preset="paper", energy="density"), create_reconstruction()
    mislabeled_gev = []
    for event, truth in dijets:
        true_labels = get_hit_labels(pfa.build_perfect_particles(event, truth, paper.layout, paper.calibration))
        prepared = paper.cluster_hits(event).event
        is_mislabeled = [get_hit_labels(reconstruct(event)) != true_labels for reconstruct in (paper, default)]
        mislabeled_gev.append([prepared.hadron_gev[mask[prepared.hit_order]].sum() for mask in is_mislabeled])
    paper_gev, default_gev = np.mean(mislabeled_gev, axis=0)
    assert paper_gev < 17
    assert default_gev < 3
