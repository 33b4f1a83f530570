import numpy as np
import pytest

from fcal.geometry import BLOCK_PITCH_CM
from fcal.reconstruction.pipeline import reconstruct_showers
from fcal.reconstruction.tracks import Tracks

SHOWER_X_CM = 11 * BLOCK_PITCH_CM
SHOWER_CELLS = [(29, 40, 1), (29, 41, 0.1), (29, 39, 0.1), (30, 40, 0.1), (28, 40, 0.1)]
# Its momentum is so high that it is straight.
TRACK_TO_SHOWER = Tracks(np.zeros(1, np.int64), 100 * np.array([[SHOWER_X_CM, 0, 573, 574.7]]), np.ones(1))
NO_TRACKS = Tracks(np.empty(0, np.int64), np.empty((0, 4)), np.empty(0))


def test_reconstruct_showers_matches_only_the_shower_that_a_track_reaches(create_hits):
    hits = create_hits([*SHOWER_CELLS, (32, 44, 0.5), (32, 45, 0.05)])
    assert reconstruct_showers(hits, TRACK_TO_SHOWER, 5).is_track_matched.tolist() == [True, False]


def test_reconstruct_showers_matches_nothing_without_tracks(create_hits):
    assert reconstruct_showers(create_hits(SHOWER_CELLS), NO_TRACKS, 5).is_track_matched.tolist() == [False]


def test_reconstruct_showers_locates_a_shower_at_its_maximum(create_hits):
    [position_cm] = reconstruct_showers(create_hits(SHOWER_CELLS), NO_TRACKS, 5).showers.position_cm
    assert position_cm == pytest.approx([SHOWER_X_CM, 0, 574.8], abs=0.1)


def test_reconstruct_showers_accepts_no_hits(create_hits):
    assert len(reconstruct_showers(create_hits([]), TRACK_TO_SHOWER, 5).showers) == 0
