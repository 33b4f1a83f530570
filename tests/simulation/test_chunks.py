from dataclasses import replace

import pytest

from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task, execute_graph
from sciglass_opt.simulation import Gun, Physics
from sciglass_opt.simulation.chunks import create_chunk_tasks, split_sample

GUN = Gun(pdg=11, momentum_gev=0.3, eta_min=-0.2, eta_max=0.2)


@pytest.mark.parametrize(
    ("event_count", "repeat_count", "expected_sizes"),
    [(6, 1, [6]), (5, 1, [5]), (14, 1, [6, 6, 2]), (8, 2, [6, 2, 6, 2])],
)
def test_split_sample_returns_consecutive_chunks_of_limited_size(event_count, repeat_count, expected_sizes):
    chunks = split_sample(GUN, event_count, seed=0, max_chunk_size=6, physics=Physics(), repeat_count=repeat_count)
    assert [chunk.event_count for chunk in chunks] == expected_sizes
    assert [chunk.index for chunk in chunks] == list(range(len(expected_sizes)))


def draw_random_numbers(chunk):
    geant4_seed, rng = chunk.create_random_state()
    return geant4_seed, rng.random()


def test_create_random_state_is_reproducible(electron_chunk):
    assert draw_random_numbers(electron_chunk) == draw_random_numbers(replace(electron_chunk))


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"index": 1}, {"source": replace(GUN, momentum_gev=0.4)}], ids=["seed", "index", "source"]
)
def test_create_random_state_depends_on_seed_index_and_source(electron_chunk, change):
    geant4_seed, random_number = draw_random_numbers(electron_chunk)
    other_seed, other_number = draw_random_numbers(replace(electron_chunk, **change))
    assert other_seed != geant4_seed
    assert other_number != random_number


def describe_chunk(chunk, geometry):
    return f"chunk {chunk.index} in {geometry}"


def execute_chunk_tasks(versions):
    chunks = split_sample(GUN, 8, seed=0, max_chunk_size=6, physics=Physics())
    tasks = create_chunk_tasks(chunks, describe_chunk, Task("compact", lambda: "tube"), versions)
    return [execute_graph(task, Cache()) for task in tasks]


def test_create_chunk_tasks_passes_chunk_and_geometry_and_counts_events():
    results = execute_chunk_tasks({"format": 1})
    assert [result.value for result in results] == ["chunk 0 in tube", "chunk 1 in tube"]
    assert [result.cost.events for result in results] == [6, 2]


@pytest.mark.parametrize(("format_version", "expected_hits"), [(1, [1, 1]), (2, [0, 0])])
def test_create_chunk_tasks_caches_results_by_version(format_version, expected_hits):
    execute_chunk_tasks({"format": 1})
    results = execute_chunk_tasks({"format": format_version})
    assert [result.cost.cache_hits for result in results] == expected_hits
