import numpy as np
import pytest

from pfa import April
from pfa.reconstruction.april.merging import compute_angle_and_distance, merge_clusters
from pfa.reconstruction.april.shapes import compute_shapes


@pytest.fixture
def shapes(build_prepared_event, get_hcal_point):
    """Three clusters: 12 hits along x, 12 hits at 45° to them and 70 mm away in z, and one hit at y = 100 mm."""
    straight_points = [get_hcal_point(layer) for layer in range(12)]
    slanted_points = [get_hcal_point(layer, y_mm=26.5 * layer, z_mm=70) for layer in range(12)]
    event = build_prepared_event([*straight_points, *slanted_points, get_hcal_point(5.5, y_mm=100)])
    return compute_shapes(event, event.hit_order // 12, 3)


def test_compute_angle_and_distance_compares_the_axes_of_large_clusters(shapes):
    assert compute_angle_and_distance(shapes, 0, 1, 10) == pytest.approx((np.pi / 4, 70))


def test_compute_angle_and_distance_compares_the_centers_for_a_fragment(shapes, get_hcal_point):
    center_x_mm, _, _ = get_hcal_point(5.5)
    assert compute_angle_and_distance(shapes, 0, 2, 10) == pytest.approx((np.arctan(100 / center_x_mm), 100))


@pytest.mark.parametrize(("momentum_gev", "expected_clusters"), [(8, {0}), (1.5, {0, 1})])
def test_merge_clusters_requires_the_energy_to_match_the_momentum(
    build_prepared_event, get_hcal_point, momentum_gev, expected_clusters
):
    track_points = [get_hcal_point(layer) for layer in range(20)]
    neighbor_points = [get_hcal_point(layer, y_mm) for layer in range(20) for y_mm in range(20, 120, 10)]
    event = build_prepared_event(track_points + neighbor_points, [(1, (momentum_gev, 0, 0))], field_tesla=0)
    hit_cluster = (event.hit_order >= len(track_points)).astype(int)
    assert set(merge_clusters(event, hit_cluster, April())) == expected_clusters
