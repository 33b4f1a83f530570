"""Generate collisions with Pythia 8, which runs in the Python interpreter of ddsim, DD4hep's simulation program."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.simulation.ddsim.launcher import Launcher

_MAX_SEED = 900_000_000  # Pythia accepts seeds from 1 to this value.


def generate_pythia_events(
    launcher: Launcher, settings: Sequence[str], event_count: int, seed: int, max_cos_theta: float
) -> list[Any]:
    """Generate events whose first outgoing hard parton is central.

    Args:
        launcher: The ddsim installation in which Pythia runs.
        settings: Lines of Pythia's configuration, such as `Beams:eCM = 91`.
        event_count: The number of events to return.
        seed: Any non-negative integer.
        max_cos_theta: The maximum |cos θ| of the parton. Other events are discarded.

    Returns:
        For each event, a dictionary with the parton's `cos_theta` and the final-state `particles`. A particle is a list
        of its PDG code, followed by px, py, pz and mass in GeV.

    Raises:
        InfrastructureError: Pythia rejects `settings`, fails, or exceeds ddsim's timeout.
    """
    seeded_settings = [*settings, "Random:setSeed = on", f"Random:seed = {seed % _MAX_SEED + 1}"]
    job = {"settings": seeded_settings, "event_count": event_count, "max_cos_theta": max_cos_theta}
    return list(launcher.run_query("pythia", job)["events"])


@cache
def get_pythia_version(launcher: Launcher) -> str:
    """Return the version of Pythia in the installation of `launcher`. Raise `UserError` if Pythia does not run."""
    job = {"settings": ["ProcessLevel:all = off"], "event_count": 0}
    try:
        return str(launcher.run_query("pythia", job)["version"])
    except InfrastructureError as error:
        raise UserError(f"the Python interpreter of ddsim cannot run pythia8: {error}") from None
