"""Seeds, cache keys, cache entries and journals of release 0.7.0, which every later release must reproduce or read."""

import dataclasses
import hashlib
import json
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pydantic
import pytest

import fcal
import pfa
import sciglass_opt
from pfa.simulation.samples import create_calibration_task, create_digitization_tasks
from sciglass_opt.compact.sample_tasks import FileSource
from sciglass_opt.compact.sources.samples import UniformGun
from sciglass_opt.evaluation import Measurement, Verdict
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task, execute_task, hash_json
from sciglass_opt.sciglass import SciGlass
from sciglass_opt.simulation import Gun, Physics
from sciglass_opt.simulation.chunks import Chunk
from sciglass_opt.simulation.geometry import Overlap
from sciglass_opt.simulation.sources.guns import TransverseGun
from sciglass_opt.storage.record_json import decode_record, encode_record

RELEASE_DIRECTORY = Path(__file__).parent / "data" / "release_0.7.0"
CAMPAIGNS = ["function", "calorimeter", "quick", "pfa", "fcal-classifier", "fcal-generator"]
SOURCES = {
    "Gun": Gun(11, 2.0, -1.0, 1.0),
    "TransverseGun": TransverseGun(-211, 0.5, -1.0, 1.0),
    "Beam": UniformGun(11, (0.5, 0.5), (0.0, 3.0), None, (0.0, 360.0), (0.0, 0.0, 0.0)),
    "Recorded": FileSource("0123abcd"),
    "Dijets": pfa.Dijets(20.0),
    "Singles": pfa.Singles(22, (1.0, 2.0)),
    "Pairs": pfa.Pairs((1.0, 2.0), (1.0, 2.0), (50.0, 100.0)),
    "fcal.Gun": fcal.Gun(),
    "Omega": fcal.Omega(),
}


def describe_chunk(source):
    chunk = Chunk(source, 10, 3, 1, Physics(), ("Hits",), ("energy_gev",))
    return {"seed": chunk.create_random_state()[0], "identity": hash_json(chunk.get_cache_key_fields())}


def build_cached_tasks():
    """Return a small cached task for each type that the cache pickles, and for each source of pfa and the FCAL."""
    barrel = SciGlass(electrons=20, pions=20, replay={"electrons": 100, "pions": 100})
    geant4, simulator = pfa.ParticleFlow().create_simulator(), fcal.Simulator()
    constants = {"measurement": {"y": Measurement(1.5, 0.25)}, "verdict": Verdict(-2.0, "too thick")}
    constants["overlaps"] = [Overlap("tower_1 overlaps tower_2", 0.5)]
    return {
        "barrel_hits": barrel.tasks(barrel.reference_design(), 3)[0].needs[0],
        "replay_showers": barrel.cheap_engine().needs[-1].needs[0],
        **{name: geant4.create_simulation_tasks(SOURCES[name], 1, 3)[0] for name in ("Dijets", "Singles", "Pairs")},
        "pfa_events": create_digitization_tasks(geant4, SOURCES["Dijets"], 1, 3, cached=True)[0],
        "pfa_calibration": create_calibration_task(geant4, 100),
        **{name: simulator.create_shower_tasks(SOURCES[name], 3, 3)[0].needs[0] for name in ("fcal.Gun", "Omega")},
        **{name: Task(name, lambda value=value: value, identity={}) for name, value in constants.items()},
    }


def compute_cache_key(task):
    """Return the key of `task`. Only its uncached inputs are computed, since keys depend on their contents."""

    def execute_if_uncached(node, inputs):
        if node.identity is not None:
            node = dataclasses.replace(node, function=lambda *_: None)
        return execute_task(node, Cache(enabled=False), *inputs)

    return task.reduce_graph(execute_if_uncached).key


def hash_contents(value):
    """Return a digest of all values in a cache entry, which are read through the present names of their fields."""

    def convert_to_list(obj):
        if dataclasses.is_dataclass(obj):
            return [getattr(obj, field.name) for field in dataclasses.fields(obj)]
        if isinstance(obj, pydantic.BaseModel):
            return [getattr(obj, name) for name in type(obj).model_fields]
        assert isinstance(obj, np.ndarray | ak.Array)
        return obj.tolist()

    return hashlib.sha256(json.dumps(value, default=convert_to_list).encode()).hexdigest()


@pytest.fixture(scope="module")
def pinned():
    return json.loads((RELEASE_DIRECTORY / "pinned.json").read_text())


@pytest.fixture
def _stored_files(tmp_path):
    shutil.copytree(RELEASE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    Path("cache/v1").chmod(0o700)


@pytest.mark.parametrize("name", SOURCES)
def test_chunk_has_pinned_seed_and_identity(name, pinned):
    assert describe_chunk(SOURCES[name]) == pinned["chunks"][name]


@pytest.mark.usefixtures("_stored_files")
def test_cached_tasks_have_pinned_keys_and_their_entries_load(pinned):
    keys = {name: compute_cache_key(task) for name, task in build_cached_tasks().items()}
    assert keys == pinned["keys"]
    contents = {name: hash_contents(Cache().get_or_compute(key, pytest.fail)[0]) for name, key in keys.items()}
    assert contents == pinned["contents"]


def list_leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(path, value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, item in items for leaf in list_leaves(item, (*path, key))}


@pytest.mark.parametrize(
    "path", sorted(RELEASE_DIRECTORY.parent.rglob("*.jsonl")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_decode_record_keeps_every_stored_field(path):
    for line in path.read_bytes().splitlines():
        assert list_leaves(json.loads(line)) <= list_leaves(json.loads(encode_record(decode_record(line))))


@pytest.mark.parametrize("name", CAMPAIGNS)
def test_stored_campaign_exports_the_same_values(name):
    expected = pd.read_csv(RELEASE_DIRECTORY / f"{name}.csv")
    sciglass_opt.export(RELEASE_DIRECTORY / name, "table.csv")
    pd.testing.assert_frame_equal(pd.read_csv("table.csv")[expected.columns], expected, check_exact=True)


def extend_campaign(name, trial_count, *overrides):
    """Extend a stored campaign by one trial, and assert that its `trial_count` stored trials are unchanged."""
    # An extension changes the front and outdates the verification.
    expected = pd.read_csv(f"{name}.csv").filter(regex="^(?!pareto|winner|verified_)")
    settings = [f"budget.trials={trial_count + 1}", "verification.finalists=0", "tracking.enabled=false"]
    settings += ["cluster.kind=in-process", "report.enabled=false"]
    assert sciglass_opt.run(f"{name}.toml", name, [*settings, *overrides]).state == "finished"
    sciglass_opt.export(name, "extended.csv")
    table = pd.read_csv("extended.csv")
    pd.testing.assert_frame_equal(table[expected.columns][: len(expected)], expected, check_dtype=False)
    assert (table.state == "measured").sum() == trial_count + 1


@pytest.mark.usefixtures("_stored_files")
def test_function_campaign_of_python_3_11_extends_unless_its_function_was_edited():
    source = Path("strips.py").read_text()
    Path("strips.py").write_text(source.replace("24_000", "12_000"))
    with pytest.raises(sciglass_opt.UserError, match="reference had resolution_um = "):
        extend_campaign("function", 8)
    Path("strips.py").write_text(source)
    extend_campaign("function", 8)
    Path("strips.py").write_text(source.replace("    rng, tracks", "    assert pitch_um > 0\n    rng, tracks"))
    with pytest.raises(sciglass_opt.UserError, match="the function has changed"):
        extend_campaign("function", 9)
    assert "Pareto front" in sciglass_opt.report("function").read_text()


@pytest.mark.usefixtures("_stored_files")
def test_calorimeter_campaign_extends_and_simulates_only_the_new_design(pinned):
    def count_chunks():
        cache = Cache()
        keys = {path.parent.name for path in Path("cache").rglob("output.pkl")} - set(pinned["keys"].values())
        return sum(isinstance(cache.get_or_compute(key, pytest.fail)[0], ak.Array) for key in keys)

    chunk_count = count_chunks()
    extend_campaign("calorimeter", 3, "evaluator.samples.electrons.events=8")
    assert count_chunks() == chunk_count + 1
    assert "Pareto front" in sciglass_opt.report("calorimeter").read_text()
