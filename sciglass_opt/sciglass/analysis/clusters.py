"""Compute each event's cluster energy in the SciGlass barrel calorimeter.

The towers form a grid: rows around the beam, and towers along each row. An event's seed is its most energetic tower,
and its cluster is the 3×3 towers centred on the seed.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.sciglass.barrel import CELL_LAYOUT, Barrel
from sciglass_opt.sciglass.geometry.families import IntArray
from sciglass_opt.simulation.io.cell_ids import decode_cell_ids

if TYPE_CHECKING:
    import awkward as ak


@dataclass(frozen=True)
class TowerHits:
    """The hits of many events, concatenated in event order. Each hit is the total energy in one tower.

    Attributes:
        hit_counts: The number of hits in each event.
        row_index: The row of each hit, counted around the entire barrel.
        tower_id: The tower of each hit within its row: 0, 1, … at z > 0, and −1, −2, … at z < 0.
        energy_gev: The energy of each hit.
    """

    hit_counts: IntArray
    row_index: IntArray
    tower_id: IntArray
    energy_gev: FloatArray

    @classmethod
    def from_geant4_hits(cls, hits: ak.Array, barrel: Barrel) -> TowerHits:
        """Convert `hits` in `barrel`, an array with one list per event and the fields `cell_id` and `energy_gev`."""
        import awkward as ak

        id_fields = decode_cell_ids(ak.to_numpy(ak.flatten(hits.cell_id)), CELL_LAYOUT)
        return cls(
            hit_counts=ak.to_numpy(ak.num(hits)),
            row_index=id_fields["sector"] * barrel.rows + id_fields["row"],
            tower_id=id_fields["tower"],
            energy_gev=ak.to_numpy(ak.flatten(hits.energy_gev)).astype(float),
        )


def compute_cluster_energy_gev(hits: TowerHits, barrel: Barrel, threshold_gev: float) -> FloatArray:
    """Return the cluster energy in GeV of each event.

    Args:
        hits: The hits of all events.
        barrel: The barrel, whose last row is adjacent to its first.
        threshold_gev: The energy above which a tower contributes. An event without such a tower has the energy 0.
    """
    event_count = len(hits.hit_counts)
    above_threshold = np.flatnonzero(hits.energy_gev > threshold_gev)
    event_index = np.repeat(np.arange(event_count), hits.hit_counts)[above_threshold]
    row_index = hits.row_index[above_threshold]
    tower_id = hits.tower_id[above_threshold]
    energy_gev = hits.energy_gev[above_threshold]

    seed_index = _find_seed_hits(event_index, energy_gev, event_count)[event_index]
    is_near_in_row = (row_index - row_index[seed_index] + 1) % barrel.total_row_count <= 2
    is_near_in_tower = abs(tower_id - tower_id[seed_index]) <= 1
    return np.bincount(event_index, energy_gev * (is_near_in_row & is_near_in_tower), event_count).astype(float)


def _find_seed_hits(event_index: IntArray, energy_gev: FloatArray, event_count: int) -> IntArray:
    """Return the index of each event's most energetic hit. Of equal hits, the last is the seed."""
    max_energy_gev = np.zeros(event_count)
    np.maximum.at(max_energy_gev, event_index, energy_gev)
    candidate_indices = np.flatnonzero(energy_gev == max_energy_gev[event_index])
    seed_index = np.zeros(event_count, int)
    np.maximum.at(seed_index, event_index[candidate_indices], candidate_indices)
    return seed_index
