"""Measure a design of the SciGlass barrel calorimeter by replaying stored showers instead of running Geant4.

Each particle gun has a library of showers, which Geant4 simulates once. To replay a shower is to deposit its energy in
the towers of a design. The result is each event's E/p: its cluster energy divided by the particle's momentum.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sciglass_opt.execution.tasks import Task
from sciglass_opt.sciglass.analysis.e_over_p import EOverPByGun
from sciglass_opt.sciglass.design import BarrelDesign
from sciglass_opt.sciglass.geant4 import Geant4Engine
from sciglass_opt.sciglass.geometry.validity import stack_design
from sciglass_opt.simulation.rejection import compute_e_over_p_cuts
from sciglass_opt.simulation.sources.guns import Gun

from .library import ShowerLibrary, create_library_task

if TYPE_CHECKING:
    from .sample import ReplaySample


@dataclass(frozen=True)
class ReplayEngine:
    """Creates the tasks and functions that replay showers.

    Attributes:
        geant4: The engine that replay approximates. It supplies the barrel, the physics and the tower threshold.
        library_sizes: The number of showers for each gun. The last two guns must be the electrons and the pions from
            which the pion rejection is computed.
        library_seed: The seed with which the libraries are simulated.
        efficiency: The fraction of those electrons that the E/p cut keeps.
    """

    geant4: Geant4Engine
    library_sizes: Mapping[Gun, int]
    library_seed: int
    efficiency: float

    def create_library_tasks(self) -> list[Task]:
        """Return one task for each gun, whose result is its `ShowerLibrary`."""
        return [
            create_library_task(self.geant4, gun, shower_count, self.library_seed)
            for gun, shower_count in self.library_sizes.items()
        ]

    def create_task(self, design: BarrelDesign, event_counts: Sequence[int], seed: int) -> Task:
        """Return a task that replays `event_counts` events of the guns with `seed`, and returns E/p in `design`."""
        replay_design = partial(self._replay_design, design, event_counts, seed)
        return Task("replay", replay_design, tuple(self.create_library_tasks()))

    def create_replay_function(
        self, libraries: Sequence[ShowerLibrary], event_counts: Sequence[int], seed: int
    ) -> Callable[[BarrelDesign], EOverPByGun]:
        """Return a function that replays the same events in any design, and returns their E/p.

        Args:
            libraries: The results of `create_library_tasks`.
            event_counts: The number of events for each gun.
            seed: The seed that selects the showers and their directions.
        """
        from .sample import draw_sample  # This imports numba, which is slow.

        rng = np.random.default_rng(seed)
        samples = [
            draw_sample(gun, library, event_count, self.geant4.barrel, rng)
            for gun, library, event_count in zip(self.library_sizes, libraries, event_counts, strict=True)
        ]
        return partial(self._replay_samples, samples)

    def _replay_design(
        self, design: BarrelDesign, event_counts: Sequence[int], seed: int, *libraries: ShowerLibrary
    ) -> EOverPByGun:
        replay_design = self.create_replay_function(libraries, event_counts, seed)
        return replay_design(design)

    def _replay_samples(self, samples: Sequence[ReplaySample], design: BarrelDesign) -> EOverPByGun:
        towers = stack_design(self.geant4.barrel, design)
        threshold_gev = self.geant4.threshold_gev
        *electron_samples, pion_sample = samples
        electron_values = [sample.compute_e_over_p(towers, threshold_gev) for sample in electron_samples]
        # A pion whose entire shower has too little energy to pass any positive cut need not be replayed.
        cuts = compute_e_over_p_cuts([electron_values[-1]], self.efficiency)
        min_positive_cut = cuts[cuts > 0].min(initial=np.inf)
        pion_values = pion_sample.compute_e_over_p(towers, threshold_gev, min_total_e_over_p=min_positive_cut)
        return list(zip(self.library_sizes, [*electron_values, pion_values], strict=True))
