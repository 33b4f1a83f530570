"""Tasks that simulate a source's events with Geant4. Each task simulates one chunk of events, and is cached."""

from dataclasses import dataclass
from functools import partial

from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation import Physics, Shortcuts
from sciglass_opt.simulation.chunks import Chunk, create_chunk_tasks, split_sample
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.physics import COARSE_TRACKING
from sciglass_opt.simulation.sources.pythia import get_pythia_version
from sciglass_opt.simulation.steps import simulate_steps

from .compact_xml import build_compact_xml
from .detector import Detector
from .simulated_event import READOUT_WINDOW_NS, SimulatedEvent, condense_geant4_event
from .simulated_event import VERSION as SIMULATED_EVENT_VERSION
from .sources import Dijets, Source

_CHUNK_ENERGY_GEV = 5000
"""The approximate total energy of a chunk's events, so that chunks of all sources take a similar time."""
_MAX_CHUNK_SIZE = 500


@dataclass(frozen=True)
class Geant4Simulator:
    """The Geant4 simulation of one detector.

    Attributes:
        launcher: The ddsim installation that runs Geant4 and Pythia.
        detector: The detector.
        physics: The physics list and the range cut.
        uses_shortcuts: Whether to save time by dropping neutrons below 1 MeV and by coarser tracking in the field.
    """

    launcher: Launcher
    detector: Detector
    physics: Physics
    uses_shortcuts: bool = True

    def create_simulation_tasks(self, source: Source, event_count: int, seed: int) -> list[Task]:
        """Return tasks that each return a list of `SimulatedEvent`, for `event_count` events from `source` in total.

        A larger sample with the same `seed` starts with the same complete chunks.
        """
        chunk_size = min(max(round(_CHUNK_ENERGY_GEV / source.typical_energy_gev), 1), _MAX_CHUNK_SIZE)
        chunks = split_sample(
            source,
            event_count,
            seed,
            max_chunk_size=chunk_size,
            physics=self.physics,
            shortcuts=self._build_physics_overrides(),
        )
        geometry_task = Task("compact", partial(build_compact_xml, self.detector))
        versions: dict[str, str | int] = {**self.get_versions(source), "showers": SIMULATED_EVENT_VERSION}
        return create_chunk_tasks(chunks, self._simulate_chunk, geometry_task, versions)

    def get_versions(self, source: Source) -> dict[str, str]:
        """Return the versions of the programs that simulate the events of `source`, by name."""
        generator_versions = {"pythia": get_pythia_version(self.launcher)} if isinstance(source, Dijets) else {}
        return self.launcher.versions() | generator_versions

    def _build_physics_overrides(self) -> Shortcuts:
        # The time limit is no approximation, since nothing that a later neutron causes would be read out.
        commands = [f"/physics_engine/neutron/timeLimit {READOUT_WINDOW_NS} ns"]
        if self.uses_shortcuts:
            commands.append("/physics_engine/neutron/energyLimit 1 MeV")
        tracking = COARSE_TRACKING if self.uses_shortcuts else {}
        return Shortcuts(self.physics.list, self.physics.range_cut_mm, tracking, tuple(commands))

    def _simulate_chunk(self, chunk: Chunk[Source], compact_xml: str) -> list[SimulatedEvent]:
        _, rng = chunk.create_random_state()
        primaries = chunk.source.generate_primaries(self.launcher, chunk.event_count, rng)
        ecal_layer_count = self.detector.build_layout().ecal_layer_count
        geant4_events = simulate_steps(self.launcher, chunk, compact_xml, primaries.hepevt)
        events = []
        for (all_particles, steps), cos_theta in zip(geant4_events, primaries.cos_theta, strict=True):
            particles, crossings = condense_geant4_event(all_particles, steps, ecal_layer_count)
            events.append(SimulatedEvent(particles, crossings, float(cos_theta), seed=int(rng.integers(2**63))))
        return events
