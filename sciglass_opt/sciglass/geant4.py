"""Measure a design of the SciGlass barrel calorimeter with Geant4.

Each chunk of events gives two tasks. The first simulates the chunk and caches its hits. The second, which is not
cached, computes each event's E/p: the energy of its tower cluster divided by the momentum of its primary particle. A
change to the analysis therefore simulates nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation import Gun, Physics, Shortcuts, Simulation
from sciglass_opt.simulation.chunks import Chunk, Hits
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.sources.protocol import Source

from .analysis.clusters import TowerHits, compute_cluster_energy_gev
from .analysis.e_over_p import EOverPByGun
from .barrel import COLLECTION, Barrel
from .design import BarrelDesign
from .geometry.compact_xml import build_compact_xml


@dataclass(frozen=True)
class Geant4Engine:
    """Creates the tasks that simulate and analyse barrel designs.

    Attributes:
        launcher: The ddsim installation that runs Geant4.
        barrel: The dimensions and materials that are the same for all designs.
        physics: Geant4's physics settings.
        shortcuts: Faster settings that override `physics`, if any.
        max_chunk_size: The maximum number of events in one Geant4 run.
        threshold_gev: The energy above which a tower contributes to a cluster.
    """

    launcher: Launcher
    barrel: Barrel
    physics: Physics
    shortcuts: Shortcuts | None
    max_chunk_size: int
    threshold_gev: float

    def create_tasks(
        self, design: BarrelDesign, event_counts: Mapping[Gun, int], seed: int, repeat_count: int = 1
    ) -> list[Task]:
        """Return one task for each chunk of events, whose result is an `EOverPByGun`.

        Args:
            design: The design to simulate.
            event_counts: The number of events for each particle gun.
            seed: The seed of all samples.
            repeat_count: How many times those events are simulated. Each repeat appends independent chunks.
        """
        simulation = Simulation(
            self.launcher,
            compact=Task("compact", partial(build_compact_xml, self.barrel, design)),
            collections=(COLLECTION,),
            fields=("cell_id", "energy_gev"),
            physics=self.physics,
            chunk_events=self.max_chunk_size,
            shortcuts=self.shortcuts,
        )
        tasks = []
        for gun, event_count in event_counts.items():
            chunks = simulation.split_sample(gun, event_count, seed, repeat_count)
            for chunk, hit_task in zip(chunks, simulation.create_hit_tasks(chunks), strict=True):
                tasks.append(Task("e_over_p", partial(self._compute_e_over_p, gun, chunk), (hit_task,)))
        return tasks

    def _compute_e_over_p(self, gun: Gun, chunk: Chunk[Source], hits: Hits) -> EOverPByGun:
        # The cache stores no primaries, so they are generated again from the chunk's random state.
        _, rng = chunk.create_random_state()
        momentum_gev, _, _ = gun.draw_kinematics(chunk.event_count, rng)
        tower_hits = TowerHits.from_geant4_hits(hits[COLLECTION], self.barrel)
        energy_gev = compute_cluster_energy_gev(tower_hits, self.barrel, self.threshold_gev)
        return [(gun, energy_gev / momentum_gev)]
