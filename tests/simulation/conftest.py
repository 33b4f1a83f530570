"""A small detector and a chunk of events for tests that run ddsim, and a fake ddsim for those that need no Geant4."""

import shlex

import awkward as ak
import pytest

from sciglass_opt.simulation import Ddsim, Gun, Material, Physics
from sciglass_opt.simulation.assembly import Calorimeter, place, shape, volume
from sciglass_opt.simulation.chunks import Chunk
from sciglass_opt.simulation.hit_samples import simulate_hits


@pytest.fixture(scope="session")
def build_tube_xml():
    """Return a function that builds the compact XML of a tube of lead glass, which contains a 0.3 GeV shower."""

    def build_xml(birks_mm_mev=0.0):
        glass = Material("Glass", 6.0, {"Pb": 0.7, "O": 0.3}, birks_mm_mev)
        return Calorimeter(
            name="Tube",
            collection="Hits",
            cell_layout="system:8",
            materials=[glass],
            volumes=[volume("tube", glass, shape("Tube", rmin=10, rmax=60, dz=60), sensitive=True)],
            placements=[place("tube")],
            world_half_size_cm=(70, 70, 70),
            tracker_region_cm=(10, 60),
            field_tesla=0.0,
        ).compact_xml()

    return build_xml


@pytest.fixture(scope="session")
def electron_chunk():
    """Six electrons of 0.3 GeV."""
    gun = Gun(pdg=11, momentum_gev=0.3, eta_min=-0.2, eta_max=0.2)
    return Chunk(gun, event_count=6, seed=0, index=0, physics=Physics(), collections=("Hits",), fields=("energy_gev",))


@pytest.fixture(scope="session")
def simulate_energies(build_tube_xml, electron_chunk):
    """Return a function that returns the GeV in each event of a chunk, by default `electron_chunk` in the tube."""

    def simulate_chunk(ddsim=None, compact_xml=None, chunk=electron_chunk):
        hits = simulate_hits((ddsim or Ddsim()).launcher(), chunk, compact_xml or build_tube_xml())
        return ak.sum(hits["Hits"].energy_gev, axis=1).tolist()

    return simulate_chunk


@pytest.fixture(scope="session")
def default_energies_gev(simulate_energies):
    return simulate_energies()


@pytest.fixture
def create_fake_ddsim(tmp_path):
    """Return a function that creates the settings of a fake ddsim server, which runs shell commands for each job."""

    def create_settings(job_commands, **settings):
        script_path = tmp_path / "fake_ddsim.sh"
        script_path.write_text(
            f"while :; do\n  [ -e job.json ] && {{ {job_commands}; rm job.json; }}\n  sleep 0.01\ndone"
        )
        return Ddsim(command=shlex.join(["sh", str(script_path)]), **settings)

    return create_settings
