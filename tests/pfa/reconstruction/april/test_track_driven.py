from pfa.reconstruction.april.track_driven import connect_hits_to_tracks
from pfa.settings import TrackDrivenSettings


def test_connect_hits_to_tracks_skips_hits_off_the_helix_and_after_a_gap(build_prepared_event, get_hcal_point):
    helix_points = [(1807.2 + 6.235 * layer, 1, -1) for layer in range(10)]
    off_helix_point, point_after_gap = (1820, 40, 0), get_hcal_point(5)
    straight_track = (1, (1e5, 0, 0))
    event = build_prepared_event([*helix_points, off_helix_point, point_after_gap], [straight_track])
    hit_track = connect_hits_to_tracks(event, TrackDrivenSettings())
    assert sorted(event.hit_order[hit_track == 0]) == list(range(10))
