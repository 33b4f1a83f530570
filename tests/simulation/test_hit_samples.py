"""The hits that real ddsim gives in a tube of glass, and the cache keys of the tasks that simulate them."""

from dataclasses import replace
from functools import partial

import awkward as ak
import pytest
import uproot

from sciglass_opt.core.errors import InfrastructureError
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task, execute_graph
from sciglass_opt.simulation import Ddsim, Gun, Physics, Shortcuts, Simulation
from sciglass_opt.simulation.io.root import extend_tree

GUN = Gun(pdg=11, momentum_gev=0.3, eta_min=-0.2, eta_max=0.2)


@pytest.fixture
def simulation():
    return Simulation(Ddsim().launcher(), Task("compact", partial(str, "a")), ("Hits",), ("energy_gev",), Physics(), 6)


def count_cache_hits(simulation, source=GUN, event_count=6, seed=0):
    """Execute the tasks of a sample with a substitute for Geant4, and return the cache hits of each."""
    tasks = [replace(task, function=len) for task in simulation.sample(source, event_count, seed)]
    return [execute_graph(task, Cache()).cost.cache_hits for task in tasks]


def test_sample_reuses_the_complete_chunks_of_a_smaller_sample(simulation):
    assert count_cache_hits(simulation) == [0]
    assert count_cache_hits(simulation, event_count=14) == [1, 0, 0]


def test_sample_cache_key_ignores_the_timeout(simulation):
    count_cache_hits(simulation)
    assert count_cache_hits(replace(simulation, launcher=Ddsim(timeout_s=99).launcher())) == [1]


@pytest.mark.parametrize(
    "change",
    [
        {"compact": Task("compact", partial(str, "b"))},
        {"physics": Physics(list="QGSP_BERT")},
        {"physics": Physics(range_cut_mm=1)},
        {"shortcuts": Shortcuts("FTFP_BERT", 0.7, {}, ("/control/verbose 0",))},
    ],
    ids=["geometry", "physics list", "range cut", "shortcuts"],
)
def test_sample_cache_key_depends_on_geometry_and_physics(simulation, change):
    count_cache_hits(simulation)
    assert count_cache_hits(replace(simulation, **change)) == [0]


@pytest.mark.parametrize(
    "change", [{"source": replace(GUN, eta_max=0.3)}, {"seed": 1}, {"event_count": 5}], ids=["source", "seed", "events"]
)
def test_sample_cache_key_depends_on_the_primaries(simulation, change):
    count_cache_hits(simulation)
    assert count_cache_hits(simulation, **change) == [0]


def test_sample_cache_key_includes_the_simulator_versions(simulation):
    [task] = simulation.sample(GUN, 6, 0)
    assert task.identity.items() >= simulation.launcher.versions().items()
    assert task.identity.keys() >= {"dd4hep", "geant4"}


@pytest.fixture
def four_event_path(tmp_path):
    """An output file of ddsim with only four events."""
    path = tmp_path / "four_events.root"
    suffixes = ("cellID", "energy", "position.x", "position.y", "position.z")
    with uproot.recreate(path) as file:
        extend_tree(file, "events", {f"Hits.{suffix}": ak.Array([[1.0]] * 4) for suffix in suffixes})
    return path


@pytest.mark.parametrize(
    ("copy_command", "message"),
    [("cat", "ddsim wrote 4 of 6 events"), ("head -c 500", r"ddsim wrote no readable hits: .*hits\.root is truncated")],
    ids=["missing events", "truncated file"],
)
def test_simulate_hits_rejects_incomplete_output(
    simulate_energies, create_fake_ddsim, four_event_path, copy_command, message
):
    with pytest.raises(InfrastructureError, match=message):
        simulate_energies(create_fake_ddsim(f"{copy_command} '{four_event_path}' > hits.root"))
