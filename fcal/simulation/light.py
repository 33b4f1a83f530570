"""The conversion of Geant4's energy deposits in the lead-glass blocks to Cherenkov light, and its cached form.

No optical photon is tracked. Instead, each deposit is weighted by its particle's Cherenkov yield, and is attenuated and
delayed on its path to the block's back face. Light is measured in GeV: an electron's deposit at the maximum of a 1 GeV
shower gives light equal to the deposit.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fcal.geometry import BACK_Z_CM, BLOCK_LENGTH_CM, LIGHT_SPEED_IN_GLASS_CM_PER_NS, compute_shower_depth_cm
from sciglass_opt.core.stored_names import moved_from, stored_as
from sciglass_opt.evaluation import FloatArray
from sciglass_opt.simulation.io.cell_ids import decode_cell_ids
from sciglass_opt.simulation.steps import compute_momenta_gev

from .compact_xml import CELL_LAYOUT

Records = NDArray[np.void]

LIGHT_VERSION = 1
"""Part of a chunk's cache key. Increment it when a change to this module changes the contents of `LightDeposits`."""
READOUT_WINDOW_NS = 100.0
"""The readout ignores deposits later than this after the collision."""
PARTICLE_RECORD_DTYPE = np.dtype(
    [("event", np.int32), ("pdg", np.int32), ("momentum_gev", np.float64, 3), ("flight_cm", np.float32)]
)
"""A thrown particle. `flight_cm` is the distance from the target at which it decayed, interacted or left the world."""
LIGHT_RECORD_DTYPE = np.dtype(
    [("event", np.int32), ("block", np.int16), ("particle", np.int8), ("gev", np.float32), ("time_ns", np.float32)]
)
"""The light of one thrown particle in one block, and its mean arrival time. `particle` is an index within the event."""
_PARTICLE_INDEX_COUNT = 256
_ATTENUATION_LENGTH_CM = 100.0
_HADRON_YIELD = 1.55
_CHERENKOV_THRESHOLD_BETA = 0.6
_THRESHOLD_ENERGY_LOSS_MEV_PER_MM = 0.87
"""The ionisation loss of a particle of unit charge in this glass at the Cherenkov threshold."""
_MIN_LIGHT_GEV = 0.0005


@moved_from("fcal.events.light.Light")
@stored_as("Light", "seed", particles="thrown", deposits="light")
@dataclass(frozen=True)
class LightDeposits:
    """The cached result of simulating one chunk of events, which are numbered from 0.

    Attributes:
        particles: The thrown particles, as `PARTICLE_RECORD_DTYPE`, sorted by event.
        deposits: The light in the blocks, as `LIGHT_RECORD_DTYPE`.
        seed: The seed of the readout's random numbers. It is also the identifier of the chunk's first event.
    """

    particles: Records
    deposits: Records
    seed: int


def build_particle_records(event: int, particles: Records) -> Records:
    """Return Geant4's thrown `particles` of the event with the index `event` as `PARTICLE_RECORD_DTYPE`."""
    records = np.empty(len(particles), PARTICLE_RECORD_DTYPE)
    records["event"] = event
    records["pdg"] = particles["pdg"]
    records["momentum_gev"] = compute_momenta_gev(particles)
    records["flight_cm"] = np.linalg.norm(particles["end_mm"], axis=1) / 10
    return records


def convert_steps_to_light(event: int, steps: Records) -> Records:
    """Return the light of Geant4's `steps` in the event with the index `event` as `LIGHT_RECORD_DTYPE`."""
    steps = steps[steps["time_ns"] < READOUT_WINDOW_NS]
    light_path_cm = BACK_Z_CM - steps["position_mm"][:, 2] / 10
    reference_path_cm = BLOCK_LENGTH_CM - compute_shower_depth_cm(1.0)
    attenuation = np.exp((reference_path_cm - light_path_cm) / _ATTENUATION_LENGTH_CM)
    light_gev = steps["energy_mev"] / 1000 * _compute_cherenkov_yield(steps) * attenuation
    arrival_time_ns = steps["time_ns"] + light_path_cm / LIGHT_SPEED_IN_GLASS_CM_PER_NS

    # The steps are summed for each pair of a block and a thrown particle.
    blocks = decode_cell_ids(steps["cell_id"].astype(np.uint64), CELL_LAYOUT)["block"]
    step_keys = blocks * _PARTICLE_INDEX_COUNT + steps["particle"].astype(np.int64)
    pair_keys, pair_indices = np.unique(step_keys, return_inverse=True)
    total_gev = np.bincount(pair_indices, light_gev)
    weighted_time_sums = np.bincount(pair_indices, light_gev * arrival_time_ns)
    is_kept = total_gev > _MIN_LIGHT_GEV

    records = np.empty(is_kept.sum(), LIGHT_RECORD_DTYPE)
    records["event"] = event
    records["block"], records["particle"] = np.divmod(pair_keys[is_kept], _PARTICLE_INDEX_COUNT)
    records["gev"] = total_gev[is_kept]
    records["time_ns"] = weighted_time_sums[is_kept] / total_gev[is_kept]
    return records


def _compute_cherenkov_yield(steps: Records) -> FloatArray:
    """Return 1 for electrons and photons, 1.55 for other charged particles above the threshold, and otherwise 0."""
    mass_mev, momentum_mev = steps["mass_mev"], steps["momentum_mev"]
    is_above_threshold = momentum_mev > _CHERENKOV_THRESHOLD_BETA * np.hypot(momentum_mev, mass_mev)
    # A step that ends in a nuclear interaction records no momentum, but its ionisation loss shows the velocity.
    has_low_ionization = steps["energy_mev"] < _THRESHOLD_ENERGY_LOSS_MEV_PER_MM * steps["length_mm"]
    is_above_threshold |= (momentum_mev == 0) & has_low_ionization
    is_radiating = is_above_threshold & (steps["charge"] != 0)
    is_electromagnetic = mass_mev < 1
    return np.where(is_electromagnetic, 1, _HADRON_YIELD * is_radiating)
