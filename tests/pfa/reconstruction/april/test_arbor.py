import numpy as np
import pytest

from pfa.reconstruction.april.arbor import label_trees, link_hits
from pfa.settings import ArborSettings


def find_parents(event, **settings):
    """Return each hit's parent, or −1, with the indices that the hits have in the input event."""
    no_tracks = np.full(len(event.hit_order), -1)
    parents = link_hits(event, no_tracks, ArborSettings(radius_mm=(30, 60), **settings))
    return dict(zip(event.hit_order, np.append(event.hit_order, -1)[parents], strict=True))


def test_link_hits_respects_the_limits_and_the_calorimeter_boundary(build_prepared_event, get_hcal_point):
    last_ecal_point = (2009, 0, 0)
    hcal_points = [get_hcal_point(*point) for point in [(0,), (1,), (1, 10), (3,), (6,), (7, 50)]]
    parents = find_parents(build_prepared_event([last_ecal_point, *hcal_points]))
    assert parents == {0: -1, 1: -1, 2: 1, 3: 1, 4: 2, 5: -1, 6: -1}


@pytest.mark.parametrize(
    ("settings", "expected_parent"),
    [
        ({"angle_power": 0}, 0),
        ({"distance_power": 1, "backward_weight": 0}, 1),
        ({"distance_power": 1, "backward_weight": 1, "forward_weight": 0}, 0),
    ],
)
def test_link_hits_weighs_angle_against_distance(build_prepared_event, get_hcal_point, settings, expected_parent):
    """Hit 0 is the nearest backward neighbour of hit 2, but hit 1 is in line with its forward link to hit 3."""
    event = build_prepared_event([get_hcal_point(*point) for point in [(0, 5), (0, -20), (1, 0), (2, 20)]])
    assert find_parents(event, layers_ahead=1, **settings)[2] == expected_parent


def test_label_trees_assigns_a_tree_to_the_track_of_its_root():
    hit_parent = np.array([-1, -1, -1, 0, 1, 3])
    hit_track = np.array([1, -1, -1, -1, -1, -1])
    assert label_trees(hit_parent, hit_track, 2).tolist() == [1, 2, -1, 1, 2, 1]
