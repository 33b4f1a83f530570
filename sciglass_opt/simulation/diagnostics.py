"""Install and test ddsim, DD4hep's simulation program: the functions behind `sciglass-opt setup` and `doctor`."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.core.scratch import open_scratch_directory
from sciglass_opt.execution.cache import Cache

from .assembly import Calorimeter, place, shape, volume
from .chunks import Chunk
from .ddsim.launcher import Ddsim
from .hit_samples import simulate_hits
from .materials import Material
from .physics import Physics
from .runtime.environment import Runtime
from .sources.guns import Gun

_TEST_COLLECTION = "TubeHits"


@dataclass(frozen=True)
class Diagnostic:
    """The result of one check of `doctor`.

    Attributes:
        subject: The name of the check.
        ok: Whether it passed.
        detail: The value that was checked, or the error message.
    """

    subject: str
    ok: bool
    detail: str


def setup(ddsim: Ddsim | None = None) -> dict[str, str]:
    """Install the DD4hep runtime, unless it is installed or `ddsim` specifies the command of another installation.

    Returns:
        The versions of DD4hep and Geant4, under the keys `dd4hep` and `geant4`.

    Raises:
        UserError: The runtime directory cannot be created, or the specified command does not run.
        InfrastructureError: The download or the installation fails.
    """
    return (ddsim or Ddsim()).launcher().versions()


def doctor(ddsim: Ddsim | None = None, cache: Cache | None = None) -> list[Diagnostic]:
    """Check that this machine can simulate events, without installing anything.

    Args:
        ddsim: The ddsim settings to check. Default: `Ddsim()`.
        cache: The cache to check. Default: `Cache()`.

    Returns:
        The result of each check, up to and including the first that fails.
    """
    ddsim = ddsim or Ddsim()
    checks: dict[str, Callable[[], str]] = {
        "python": _describe_python,
        "cache": partial(_check_cache_directory, cache or Cache()),
        "scratch": partial(_check_scratch_directory, ddsim),
        "ddsim": partial(_locate_ddsim, ddsim),
        "versions": partial(_describe_versions, ddsim),
        "simulation": partial(_check_simulation, ddsim),
    }
    diagnostics = []
    for subject, run_check in checks.items():
        try:
            diagnostics.append(Diagnostic(subject, ok=True, detail=run_check()))
        except (UserError, InfrastructureError, OSError) as error:
            diagnostics.append(Diagnostic(subject, ok=False, detail=str(error)))
            break
    return diagnostics


def _describe_python() -> str:
    return f"{platform.python_version()} on {platform.system()} {platform.machine()}"


def _check_cache_directory(cache: Cache) -> str:
    """Return the directory of `cache`, after creating a temporary directory in it to prove that it is writable."""
    with open_scratch_directory(cache.open_store().location):
        return str(cache.dir)


def _check_scratch_directory(ddsim: Ddsim) -> str:
    with open_scratch_directory(ddsim.scratch_dir) as scratch:
        return str(scratch.path.parent)


def _locate_ddsim(ddsim: Ddsim) -> str:
    if ddsim.command:
        return ddsim.command
    runtime = Runtime(ddsim.runtime_dir)
    if not runtime.is_installed:
        raise UserError(f"the DD4hep runtime is not installed in {runtime.prefix}; `sciglass-opt setup` installs it")
    return str(runtime.prefix)


def _describe_versions(ddsim: Ddsim) -> str:
    return ", ".join(f"{package} {version}" for package, version in setup(ddsim).items())


def _check_simulation(ddsim: Ddsim) -> str:
    """Simulate two 1 GeV electrons in a lead tube, which must absorb more than half of the energy of each."""
    gun = Gun(pdg=11, momentum_gev=1.0, eta_min=-0.1, eta_max=0.1)
    chunk = Chunk(
        gun, event_count=2, seed=0, index=0, physics=Physics(), collections=(_TEST_COLLECTION,), fields=("energy_gev",)
    )
    hits = simulate_hits(ddsim.launcher(), chunk, _build_lead_tube_xml())[_TEST_COLLECTION]
    energies_gev = [sum(hit_energies_gev) for hit_energies_gev in hits.energy_gev.tolist()]
    message = f"two 1 GeV electrons left {energies_gev[0]:.2f} and {energies_gev[1]:.2f} GeV in lead"
    if not all(0.5 < energy_gev < 1.01 for energy_gev in energies_gev):
        raise InfrastructureError(f"{message}; expected between 0.5 and 1.01 GeV each")
    return message


def _build_lead_tube_xml() -> str:
    lead = Material("Lead", 11.35, {"Pb": 1.0})
    return Calorimeter(
        name="Tube",
        collection=_TEST_COLLECTION,
        cell_layout="system:8",
        materials=[lead],
        volumes=[volume("tube", lead, shape("Tube", rmin=10, rmax=40, dz=40), sensitive=True)],
        placements=[place("tube")],
        world_half_size_cm=(50, 50, 50),
        tracker_region_cm=(10, 40),
        field_tesla=0.0,
    ).compact_xml()
