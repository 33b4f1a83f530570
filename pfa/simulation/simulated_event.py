"""The part of a Geant4 event that is cached: its particles, and their crossings of the sensitive layers.

A crossing is a run of consecutive Geant4 steps of one track in one layer. No readout is applied yet, so cell sizes and
thresholds can change without a new simulation.
"""

from dataclasses import dataclass

import numpy as np

from pfa.arrays import IntArray, RecordArray
from sciglass_opt.core.stored_names import moved_from, stored_as
from sciglass_opt.simulation.io.cell_ids import decode_cell_ids

from .compact_xml import CELL_LAYOUT

VERSION = 1
"""Part of each chunk's cache key. Increment it when a change to this module changes the cached events."""
READOUT_WINDOW_NS = 150.0
"""Steps later than this after the collision are not read out."""
_MIN_SECONDARY_KINETIC_MEV = 5.0
_STEP_GAP_TOLERANCE_MM = 0.01
CROSSING_DTYPE = np.dtype(
    [
        ("position_mm", np.float32, 3),
        ("amount", np.float32),
        ("particle", np.int16),
        ("stave", np.uint8),
        ("layer", np.uint8),
    ]
)
"""`amount` is the energy deposit in MeV in silicon, and a charged particle's path in mm in gas. `position_mm` is the
mean over the steps, weighted by `amount`. `particle` is a row of the event's particles."""


@moved_from("pfa.events.showers.Showers")
@stored_as("Showers", "particles", "crossings", "cos_theta", "seed")
@dataclass(frozen=True)
class SimulatedEvent:
    """One event before digitisation.

    Attributes:
        particles: The particles that start in the tracker region, as records of `PARTICLE_DTYPE`, parents first.
        crossings: The crossings, as records of `CROSSING_DTYPE`.
        cos_theta: The cosine of the polar angle of the quark, or of the first primary particle.
        seed: The seed of the tracker's and the digitiser's random numbers.
    """

    particles: RecordArray
    crossings: RecordArray
    cos_theta: float
    seed: int


def condense_geant4_event(
    particles: RecordArray, steps: RecordArray, ecal_layer_count: int
) -> tuple[RecordArray, RecordArray]:
    """Return `particles` without the low-energy secondaries, and `steps` merged into crossings.

    The first `ecal_layer_count` layers have silicon sensors, and the others have gas.
    """
    kept_particles, new_rows = _prune_soft_secondaries(particles)
    cell_fields = decode_cell_ids(steps["cell_id"].astype(np.uint64), CELL_LAYOUT)
    in_gas = cell_fields["layer"] >= ecal_layer_count
    amounts = np.where(in_gas, steps["length_mm"] * (steps["charge"] != 0), steps["energy_mev"])
    detected_steps = np.flatnonzero((amounts > 0) & (steps["time_ns"] < READOUT_WINDOW_NS))
    steps, amounts = steps[detected_steps], amounts[detected_steps]

    first_steps = _find_crossing_starts(steps)
    total_amounts = np.add.reduceat(amounts, first_steps)
    weighted_positions_mm = np.add.reduceat(steps["position_mm"] * amounts[:, None], first_steps)
    crossings = np.empty(len(first_steps), CROSSING_DTYPE)
    crossings["amount"] = total_amounts
    crossings["position_mm"] = weighted_positions_mm / total_amounts[:, None]
    crossings["particle"] = new_rows[steps["particle"][first_steps].astype(np.int64)]
    for name in ("stave", "layer"):
        crossings[name] = cell_fields[name][detected_steps[first_steps]]
    return kept_particles, crossings


def _find_crossing_starts(steps: RecordArray) -> IntArray:
    """Return the indices of the steps that do not continue the previous step's track in the same layer."""
    lengths_mm = steps["length_mm"]
    midpoint_distances_mm = np.linalg.norm(np.diff(steps["position_mm"], axis=0), axis=1)
    is_adjacent = midpoint_distances_mm <= (lengths_mm[1:] + lengths_mm[:-1]) / 2 + _STEP_GAP_TOLERANCE_MM
    continues_previous = is_adjacent & (np.diff(steps["track"]) == 0) & (np.diff(steps["cell_id"]) == 0)
    return np.flatnonzero(np.append(True, ~continues_previous)[: len(steps)])


def _prune_soft_secondaries(particles: RecordArray) -> tuple[RecordArray, IntArray]:
    """Drop low-energy secondaries, such as δ rays, with their descendants.

    Returns:
        The remaining particles, and for each input row its new row, or that of its nearest remaining ancestor.
    """
    parents = particles["parent"].astype(np.int64)
    is_kept = (parents < 0) | (particles["kinetic_mev"] > _MIN_SECONDARY_KINETIC_MEV)
    new_rows = np.empty(len(particles), np.int64)
    kept_count = 0
    for row, parent in enumerate(parents.tolist()):
        if parent >= 0 and not is_kept[parent]:
            is_kept[row] = False
        if is_kept[row]:
            new_rows[row] = kept_count
            kept_count += 1
        else:
            new_rows[row] = new_rows[parent]
    kept_particles = particles[is_kept]
    kept_parents = parents[is_kept]
    kept_particles["parent"] = np.where(kept_parents < 0, -1, new_rows[kept_parents])
    return kept_particles, new_rows
