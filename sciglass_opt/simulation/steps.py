"""Simulate a chunk of events, and return Geant4's steps instead of hits.

A step is a segment of a track in a sensitive volume. Each step is attributed to a particle: the nearest ancestor of its
track that started in the tracker region, the cylinder inside the calorimeter. `ddsim/steering/steps.h` writes both
tables as flat arrays of doubles, in the column order of the dtypes below.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import uproot
from numpy.typing import NDArray

from .chunks import Chunk, check_event_count, run_chunk
from .ddsim.launcher import Launcher
from .ddsim.server_pool import OUTPUT_FILE_NAME

STEP_DTYPE = np.dtype(
    [
        ("cell_id", np.float64),
        ("track", np.float64),  # Geant4's track ID.
        ("particle", np.float64),  # An index into the event's particles.
        ("charge", np.float64),
        ("energy_mev", np.float64),  # The deposited energy.
        ("length_mm", np.float64),
        ("time_ns", np.float64),  # At the end of the step.
        ("position_mm", np.float64, 3),
        ("mass_mev", np.float64),
        ("momentum_mev", np.float64),  # At the end of the step.
    ]
)
"""One step. Within a cell, the steps of one track are consecutive."""

PARTICLE_DTYPE = np.dtype(
    [
        ("parent", np.float64),  # The index of an earlier particle of the event, or −1 for a primary.
        ("pdg", np.float64),
        ("charge", np.float64),
        ("mass_mev", np.float64),
        ("kinetic_mev", np.float64),  # At the start of the track.
        ("direction", np.float64, 3),  # At the start of the track.
        ("start_mm", np.float64, 3),
        ("end_mm", np.float64, 3),
    ]
)
"""A particle that started in the tracker region, as did all its ancestors."""


def compute_momenta_gev(particles: NDArray[np.void]) -> NDArray[np.float64]:
    """Return the initial momenta in GeV, with shape (particle, 3), of `particles`, an array of `PARTICLE_DTYPE`."""
    kinetic_gev = particles["kinetic_mev"] / 1000
    mass_gev = particles["mass_mev"] / 1000
    momentum_gev = np.sqrt(kinetic_gev * (kinetic_gev + 2 * mass_gev))
    return np.asarray(particles["direction"] * momentum_gev[:, None])


def simulate_steps(
    launcher: Launcher, chunk: Chunk[Any], compact_xml: str, hepevt: str, slice_ns: float = 0
) -> Iterator[tuple[NDArray[np.void], NDArray[np.void]]]:
    """Simulate a chunk in a detector that has one hit collection.

    Args:
        launcher: The ddsim installation to run.
        chunk: The chunk, which supplies Geant4's seed, the physics settings and the number of events.
        compact_xml: The detector.
        hepevt: The chunk's primary particles in the short HEPEvt format.
        slice_ns: If positive, steps of electrons and photons are merged if they have the same cell, particle and time
            slice of this length. The first of those steps receives the energy of all.

    Yields:
        For each event, its particles (`PARTICLE_DTYPE`) and its steps (`STEP_DTYPE`).

    Raises:
        InfrastructureError: ddsim fails, exceeds its timeout, or does not write every event.
    """
    with (
        run_chunk(launcher, chunk, compact_xml, hepevt, slice_ns) as scratch,
        (scratch.path / OUTPUT_FILE_NAME).open("rb") as stream,
        uproot.open(stream) as file,
    ):
        tree = file["events"]
        check_event_count(scratch, chunk, tree.num_entries)
        particles_by_event = tree["particles"].array(library="np")
        steps_by_event = tree["steps"].array(library="np")
    for particles, steps in zip(particles_by_event, steps_by_event, strict=True):
        yield particles.astype(np.float64).view(PARTICLE_DTYPE), steps.astype(np.float64).view(STEP_DTYPE)
