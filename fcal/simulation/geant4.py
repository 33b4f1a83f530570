"""Tasks that simulate events in the GlueX forward calorimeter with Geant4.

A sample is divided into chunks of events. Each chunk is one task, whose result is cached.
"""

from functools import partial

import numpy as np

from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation import Physics, Shortcuts
from sciglass_opt.simulation.chunks import Chunk, create_chunk_tasks, split_sample
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.physics import COARSE_TRACKING
from sciglass_opt.simulation.steps import simulate_steps

from .compact_xml import build_compact_xml
from .gun import Gun
from .light import LIGHT_VERSION, READOUT_WINDOW_NS, LightDeposits, build_particle_records, convert_steps_to_light
from .omega import Omega

FcalSource = Gun | Omega
_STEP_MERGE_INTERVAL_NS = 0.05
"""Electrons' steps in a block are merged within this time, in which a shower advances 1.5 cm."""


def create_light_tasks(
    launcher: Launcher, physics: Physics, uses_shortcuts: bool, source: FcalSource, event_count: int, seed: int
) -> list[Task]:
    """Return a task for each chunk of a sample, whose result is the chunk's `LightDeposits`.

    Args:
        launcher: The ddsim installation to run.
        physics: Geant4's physics list and production cut.
        uses_shortcuts: Whether faster, approximate physics settings override `physics`.
        source: The generator of the thrown particles.
        event_count: The number of events to throw. A larger sample starts with the same complete chunks.
        seed: The seed of the sample.
    """
    chunks = split_sample(
        source,
        event_count,
        seed,
        max_chunk_size=source.max_chunk_size,
        physics=physics,
        shortcuts=_create_physics_overrides(physics, uses_shortcuts),
    )
    versions: dict[str, str | int] = {**launcher.versions(), "light": LIGHT_VERSION}
    return create_chunk_tasks(chunks, partial(_simulate_chunk, launcher), Task("compact", build_compact_xml), versions)


def _create_physics_overrides(physics: Physics, uses_shortcuts: bool) -> Shortcuts:
    # The time limit is no approximation, since the readout ignores all later deposits.
    neutron_time_limit = f"/physics_engine/neutron/timeLimit {READOUT_WINDOW_NS} ns"
    if not uses_shortcuts:
        return Shortcuts(physics.list, physics.range_cut_mm, tracking={}, commands=(neutron_time_limit,))
    neutron_energy_limit = "/physics_engine/neutron/energyLimit 5 MeV"
    return Shortcuts("FTFP_BERT_EMV", 3.0, COARSE_TRACKING, commands=(neutron_time_limit, neutron_energy_limit))


def _simulate_chunk(launcher: Launcher, chunk: Chunk[FcalSource], compact_xml: str) -> LightDeposits:
    _, rng = chunk.create_random_state()
    hepevt = chunk.source.generate_hepevt(chunk.event_count, rng)
    events = simulate_steps(launcher, chunk, compact_xml, hepevt, _STEP_MERGE_INTERVAL_NS)
    particle_records, light_records = [], []
    for event, (particles, steps) in enumerate(events):
        particle_records.append(build_particle_records(event, particles))
        light_records.append(convert_steps_to_light(event, steps))
    return LightDeposits(np.concatenate(particle_records), np.concatenate(light_records), int(rng.integers(2**62)))
