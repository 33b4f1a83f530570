import awkward as ak
import numpy as np
import pytest

from sciglass_opt.sciglass import Barrel
from sciglass_opt.sciglass.analysis.clusters import TowerHits, compute_cluster_energy_gev

THRESHOLD_GEV = 0.0073


def encode_cell_id(row_index, tower_id):
    sector_index, row_in_sector = divmod(row_index, 5)
    return 1 | sector_index << 8 | row_in_sector << 16 | (tower_id % 256) << 24


def compute_cluster_energies(*events):
    """Each event is a list of hits: (row index from 0 to 119, tower ID, energy in GeV)."""
    hits = [hit for event in events for hit in event]
    cell_ids = np.array([encode_cell_id(row_index, tower_id) for row_index, tower_id, _ in hits], np.uint64)
    energies_gev = np.array([energy_gev for _, _, energy_gev in hits], np.float32)
    flat_hits = ak.zip({"cell_id": cell_ids, "energy_gev": energies_gev})
    tower_hits = TowerHits.from_geant4_hits(ak.unflatten(flat_hits, [len(event) for event in events]), Barrel())
    return compute_cluster_energy_gev(tower_hits, Barrel(), THRESHOLD_GEV).tolist()


def test_cluster_energy_includes_only_the_eight_neighbors_of_the_seed():
    halo = [(row, tower, 0.01) for row in range(2, 9) for tower in range(3, 10) if (row, tower) != (5, 6)]
    assert compute_cluster_energies([*halo, (5, 6, 1.0)]) == pytest.approx([1.08])


@pytest.mark.parametrize(
    "event",
    [[(0, 0, 1.0), (119, -1, 0.1), (118, 0, 0.2), (0, -2, 0.4)], [(119, -1, 1.0), (0, 0, 0.1), (1, 0, 0.2)]],
    ids=["seed in first row", "seed in last row"],
)
def test_cluster_energy_wraps_around_the_beam_and_crosses_the_center(event):
    assert compute_cluster_energies(event) == pytest.approx([1.1])


def test_cluster_energy_excludes_towers_below_the_threshold():
    assert compute_cluster_energies([(7, 7, 1.0), (7, 8, 0.0072), (8, 7, 0.0074)]) == pytest.approx([1.0074])


def test_cluster_energy_uses_the_seed_of_each_event():
    assert compute_cluster_energies([(3, 3, 0.5), (9, 9, 0.25)], [(3, 3, 0.25), (9, 9, 1.0)]) == [0.5, 1.0]


def test_cluster_energy_is_zero_for_an_event_without_hits():
    assert compute_cluster_energies([], [(3, 3, 0.5)], [(3, 3, 0.001)]) == [0, 0.5, 0]
    assert compute_cluster_energies([], []) == [0, 0]
