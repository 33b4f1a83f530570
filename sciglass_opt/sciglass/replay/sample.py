"""Turn a library of stored showers into events, and compute their E/p in a design of the SciGlass barrel calorimeter.

An event is one use of a stored shower, at a random azimuth φ and at nearly the pseudorapidity η at which Geant4
simulated it. E/p is the event's cluster energy divided by the momentum of the shower's particle.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.sciglass.analysis.clusters import TowerHits, compute_cluster_energy_gev
from sciglass_opt.sciglass.barrel import Barrel
from sciglass_opt.sciglass.geometry.families import IntArray
from sciglass_opt.sciglass.geometry.towers import Towers
from sciglass_opt.simulation.sources.guns import Gun

from .helix import compute_entry_points
from .kernel import RAY_COLUMN_COUNT, TowerLayout, deposit_showers
from .library import PARTICLE_CHARGE, ShowerLibrary

# Steps of this fraction of a turn spread the uses of one shower evenly in φ, whatever their number.
_GOLDEN_RATIO_FRACTION = (5**0.5 - 1) / 2
# This limits the memory that one call of the kernel allocates.
_MAX_BLOCK_EVENT_COUNT = 20_000


@dataclass(frozen=True)
class ReplaySample:
    """Events that can be replayed in any design.

    Attributes:
        library: The stored showers.
        shower_indices: The showers of `library` that the sample uses.
        rays: The shower axis of each event, with shape (shower, use, ray column), as `deposit_showers` reads it.
    """

    library: ShowerLibrary
    shower_indices: IntArray
    rays: FloatArray

    def compute_e_over_p(self, towers: Towers, threshold_gev: float, min_total_e_over_p: float = 0.0) -> FloatArray:
        """Return the E/p of each event, with shape (shower, use).

        Args:
            towers: The stacked towers of one design.
            threshold_gev: The energy above which a tower contributes to a cluster.
            min_total_e_over_p: A shower whose total energy divided by its momentum is below this is skipped, and its
                events have E/p = 0.
        """
        shower_count, use_count, _ = self.rays.shape
        e_over_p = np.zeros((shower_count, use_count))
        layout = TowerLayout.from_towers(towers)
        replayed_rows = np.flatnonzero(self._total_e_over_p >= min_total_e_over_p)
        block_size = max(_MAX_BLOCK_EVENT_COUNT // use_count, 1)
        for start in range(0, len(replayed_rows), block_size):
            rows = replayed_rows[start : start + block_size]
            rays = self.rays[rows].reshape(-1, RAY_COLUMN_COUNT)
            spot_ranges = self._spot_ranges[rows].repeat(use_count, axis=0)
            hits = TowerHits(*deposit_showers(layout, rays, spot_ranges, self.library.spots))
            energy_gev = compute_cluster_energy_gev(hits, towers.barrel, threshold_gev).reshape(-1, use_count)
            e_over_p[rows] = energy_gev / self.library.momentum_gev[self.shower_indices[rows], None]
        return e_over_p

    @cached_property
    def _spot_ranges(self) -> IntArray:
        """The start and the end of each shower's rows in `library.spots`."""
        ends = np.cumsum(self.library.spot_counts)
        starts = ends - self.library.spot_counts
        return np.stack([starts, ends], axis=1)[self.shower_indices]

    @cached_property
    def _total_e_over_p(self) -> FloatArray:
        """The energy of all spots of each shower, divided by its momentum: an upper bound on its E/p."""
        cumulative_gev = np.append(0, np.cumsum(self.library.spots[:, 0], dtype=float))
        starts, ends = self._spot_ranges.T
        total_gev = cumulative_gev[ends] - cumulative_gev[starts]
        return np.asarray(total_gev / self.library.momentum_gev[self.shower_indices])


def draw_sample(
    gun: Gun, library: ShowerLibrary, event_count: int, barrel: Barrel, rng: np.random.Generator
) -> ReplaySample:
    """Return events that are uniform and stratified in η, and uniform in φ.

    Args:
        gun: The particle gun with which `library` was simulated.
        library: The stored showers, sorted by η.
        event_count: The number of events. Above the library's size, it is rounded to a multiple of that size.
        barrel: The barrel, which supplies the magnetic field and the radius at which the particles enter the towers.
        rng: The source of random numbers.
    """
    library_size = len(library.eta)
    shower_count = min(event_count, library_size)
    use_count = max(round(event_count / library_size), 1)
    stratum_index = np.arange(shower_count)
    use_index = np.arange(use_count)
    # Stratum i of the η range receives a shower from the i-th part of the sorted library, which has nearly that η.
    shower_indices = ((stratum_index + rng.random(shower_count)) * library_size / shower_count).astype(int)
    position_in_stratum = (use_index + rng.random((shower_count, use_count))) / use_count
    eta = gun.eta_min + (gun.eta_max - gun.eta_min) * (stratum_index[:, None] + position_in_stratum) / shower_count
    phi_rad = 2 * np.pi * ((rng.random((shower_count, 1)) + _GOLDEN_RATIO_FRACTION * use_index) % 1)

    pt_gev = gun.compute_momentum_gev(eta) / np.cosh(eta)
    entry = compute_entry_points(pt_gev, eta, PARTICLE_CHARGE, barrel.field_tesla, barrel.front_radius_cm)
    cos_deflection, sin_deflection = np.cos(entry.deflection_rad), np.sin(entry.deflection_rad)
    cos_dip, sin_dip = 1 / np.cosh(eta), np.tanh(eta)
    rays = np.stack([phi_rad, entry.z_cm, cos_deflection, sin_deflection, cos_dip, sin_dip], axis=-1)
    return ReplaySample(library, shower_indices, rays)
