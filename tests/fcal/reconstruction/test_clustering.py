import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcal.reconstruction.clustering import compute_shower_profile, find_clusters

ENERGIES_BY_CELL = st.dictionaries(
    st.tuples(st.integers(20, 27), st.integers(35, 42)), st.floats(0.015, 3), max_size=30
)


def list_cross_cells(row, column, center_gev):
    """Return a central cell and its four neighbours, which have a tenth of its energy each."""
    offsets = (0, 1), (0, -1), (1, 0), (-1, 0)
    return [(row, column, center_gev), *((row + dy, column + dx, center_gev / 10) for dy, dx in offsets)]


def compute_cluster_energies(hits):
    cluster_hits = find_clusters(hits)
    return np.bincount(cluster_hits.cluster, cluster_hits.energy_gev).tolist()


def test_compute_shower_profile_follows_the_gluex_formula():
    expected_gev, allowed_gev = compute_shower_profile(0.0, 4.0, np.zeros(2), 1.0, 0.7)
    assert expected_gev == pytest.approx(0.5036, abs=1e-3)
    assert allowed_gev == pytest.approx(0.7050 + 0.4653 * 0.4146, abs=1e-3)


@pytest.mark.parametrize(
    ("cells", "expected_gev"),
    [
        pytest.param([], [], id="no hit"),
        pytest.param([(29, 40, 1)], [], id="one block"),
        pytest.param([(29, 40, 0.03), (29, 41, 0.03)], [], id="below the seed threshold"),
        pytest.param(list_cross_cells(29, 40, 1), [1.4], id="one shower"),
        pytest.param(list_cross_cells(29, 40, 1) + list_cross_cells(29, 44, 0.5), [1.4, 0.7], id="two showers"),
        pytest.param([(29, 40, 1), (29, 41, 0.9)], [1.9], id="adjacent seed candidates"),
        pytest.param([*list_cross_cells(29, 40, 1), (30, 41, 0.03, 40)], [1.4], id="late hit"),
    ],
)
def test_find_clusters_gives_the_expected_energies(create_hits, cells, expected_gev):
    assert compute_cluster_energies(create_hits(cells)) == pytest.approx(expected_gev, abs=1e-3)


def test_find_clusters_divides_a_hit_between_two_seeds_by_their_energies(create_hits):
    hits = create_hits([(29, 40, 2), (29, 39, 0.2), (29, 42, 1.5), (29, 43, 0.15), (29, 41, 0.1)])
    first_gev, second_gev = compute_cluster_energies(hits)
    assert first_gev + second_gev == pytest.approx(3.95)
    assert first_gev - 2.2 == pytest.approx(0.06, abs=0.01)


@given(energies_by_cell=ENERGIES_BY_CELL)
def test_find_clusters_assigns_at_most_each_hits_energy_in_any_order(create_hits, energies_by_cell):
    cells = [(*cell, energy_gev) for cell, energy_gev in energies_by_cell.items()]
    hits = create_hits(cells)
    cluster_hits = find_clusters(hits)
    assigned_gev = np.bincount(cluster_hits.hit, cluster_hits.energy_gev, len(cells))
    assert (assigned_gev <= hits.energy_gev * (1 + 1e-9)).all()
    assert compute_cluster_energies(create_hits(cells[::-1])) == compute_cluster_energies(hits)
