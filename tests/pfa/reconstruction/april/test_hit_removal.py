import numpy as np
import pytest

from pfa import April
from pfa.reconstruction.april.hit_removal import remove_excess_hits


def test_remove_excess_hits_keeps_the_nearest_hits_up_to_the_momentum(build_prepared_event, get_hcal_point):
    points = [get_hcal_point(layer, y_mm) for layer in range(20) for y_mm in range(0, 100, 10)]
    event = build_prepared_event(points, [(1, (2, 0, 0))], field_tesla=0)
    hit_cluster = remove_excess_hits(event, np.zeros(len(points), int), April())
    assert set(hit_cluster) == {0, 1}
    assert event.hadron_gev[hit_cluster == 0].sum() == pytest.approx(2, abs=event.hadron_gev[0])
    y_mm = event.hits.position_mm[:, 1]
    assert y_mm[hit_cluster == 0].max() <= y_mm[hit_cluster == 1].min()
