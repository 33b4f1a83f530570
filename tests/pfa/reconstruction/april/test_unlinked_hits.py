import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN

from pfa.reconstruction.april.unlinked_hits import cluster_unlinked_hits, run_dbscan
from pfa.settings import UnlinkedHitSettings


def test_cluster_unlinked_hits_joins_near_hits_clusters_dense_ones_and_skips_isolated_ones():
    position_mm = np.array([[x_mm, 0.0, 0.0] for x_mm in (0, 150, 1000, 1010, 1020, 1030, 1400, 5000)])
    hit_cluster = np.array([0, *[-1] * 7])
    new_hit_cluster = cluster_unlinked_hits(position_mm, hit_cluster, 3, UnlinkedHitSettings(join_mm=(200, 600)))
    assert new_hit_cluster.tolist() == [0, 0, 3, 3, 3, 3, 3, -1]


@given(st.integers(0, 1000), st.integers(1, 6))
def test_run_dbscan_agrees_with_scikit_learn(seed, min_point_count):
    points_mm = np.random.default_rng(seed).uniform(0, 200, (100, 3))
    expected_labels = DBSCAN(40, min_samples=min_point_count).fit_predict(points_mm)
    assert run_dbscan(points_mm, 40, min_point_count).tolist() == expected_labels.tolist()
