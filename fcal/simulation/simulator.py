"""The settings of the GlueX forward calorimeter's simulation, and the tasks that produce its labelled showers."""

from functools import partial

from pydantic import Field

from fcal.data.patches import DEFAULT_PATCH_SIZE
from sciglass_opt.core.settings import Settings
from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation import Ddsim, Physics

from .gun import Gun
from .omega import Omega

RECONSTRUCTION_VERSION = 1
"""Increment it when a change to the readout, the reconstruction or the labels gives other showers."""
MAX_EVENT_COUNT = 10**7


class Simulator(Settings):
    """The settings of the FCAL's Geant4 simulation."""

    shortcuts: bool = True
    """Whether to replace the default physics by faster settings: FTFP_BERT_EMV, a 3 mm range cut and coarser tracking.
    Verification never does."""
    physics: Physics = Physics()
    ddsim: Ddsim = Field(default_factory=Ddsim, exclude=True)

    @property
    def uses_shortcuts(self) -> bool:
        """Whether the faster settings apply, which they never do to physics settings that the user has changed."""
        return self.shortcuts and self.physics == Physics()

    def get_versions(self) -> dict[str, str]:
        """Return the versions, by name, of the software that determines the showers."""
        return {"fcal": str(RECONSTRUCTION_VERSION), **self.ddsim.launcher(self.physics).versions()}

    def create_shower_tasks(
        self, source: Gun | Omega, event_count: int, seed: int, patch_size: int = DEFAULT_PATCH_SIZE
    ) -> list[Task]:
        """Return a task for each chunk of a sample, whose result is the chunk's labelled `Showers`.

        Args:
            source: The generator of the thrown particles.
            event_count: The number of events to throw.
            seed: The seed of the sample.
            patch_size: The number of rows and of columns of each shower's image.
        """
        # These modules import numba and uproot, which reading a campaign's settings does not require.
        from .geant4 import create_light_tasks
        from .labeling import build_labeled_showers, build_omega_showers
        from .omega import Omega

        launcher = self.ddsim.launcher(self.physics)
        light_tasks = create_light_tasks(launcher, self.physics, self.uses_shortcuts, source, event_count, seed)
        build_showers = build_omega_showers if isinstance(source, Omega) else build_labeled_showers
        return [Task("showers", partial(build_showers, patch_size=patch_size), (task,)) for task in light_tasks]
