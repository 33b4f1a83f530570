"""The calorimeter's readout: it sums the light in each block, smears its energy and time, and applies a threshold."""

from dataclasses import dataclass

import numpy as np

from fcal.geometry import GRID_SIZE
from fcal.reconstruction.clustering import Hits
from sciglass_opt.evaluation import FloatArray

from .light import LightDeposits

_STOCHASTIC_TERM = 0.05
_CONSTANT_TERM = 0.03
"""A block's relative energy resolution is `_STOCHASTIC_TERM` / √(E / GeV) ⊕ `_CONSTANT_TERM`."""
_TIME_RESOLUTION_NS = 0.4
_THRESHOLD_GEV = 0.015
_GAIN_SPREAD = 0.03
"""The residual miscalibration between blocks. Without it, a shower's constant term is below GlueX's measured one."""
_BLOCK_COUNT = GRID_SIZE**2
_BLOCK_GAINS = np.random.default_rng(0).normal(1, _GAIN_SPREAD, _BLOCK_COUNT)


@dataclass(frozen=True)
class Readout:
    """The measured hits of many events, with their true origin.

    Attributes:
        hits: The blocks above the threshold.
        particle_fractions: For each hit, the fraction of its light from each thrown particle of its event.
    """

    hits: Hits
    particle_fractions: FloatArray


def simulate_readout(light: LightDeposits) -> Readout:
    """Return the hits of the events in `light`, with random numbers from `light.seed`."""
    deposits = light.deposits
    deposit_keys = deposits["event"].astype(np.int64) * _BLOCK_COUNT + deposits["block"]
    hit_keys, hit_indices = np.unique(deposit_keys, return_inverse=True)
    events, blocks = np.divmod(hit_keys, _BLOCK_COUNT)

    max_particle_count = np.bincount(light.particles["event"]).max()
    particle_gev = np.zeros((len(hit_keys), max_particle_count))
    particle_gev[hit_indices, deposits["particle"]] = deposits["gev"]
    true_gev = particle_gev.sum(axis=1)
    true_time_ns = np.bincount(hit_indices, deposits["gev"] * deposits["time_ns"]) / true_gev

    rng = np.random.default_rng(light.seed)
    time_ns = rng.normal(true_time_ns, _TIME_RESOLUTION_NS)
    resolution_gev = np.hypot(_STOCHASTIC_TERM * np.sqrt(true_gev), _CONSTANT_TERM * true_gev)
    energy_gev = rng.normal(true_gev, resolution_gev) * _BLOCK_GAINS[blocks]

    is_hit = energy_gev > _THRESHOLD_GEV
    hits = Hits(events[is_hit], blocks[is_hit], energy_gev[is_hit], time_ns[is_hit])
    return Readout(hits, particle_gev[is_hit] / true_gev[is_hit, None])
