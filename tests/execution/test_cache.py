import os
import shutil
import stat
import subprocess
import sys
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import quadratic

import sciglass_opt
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.stored_names import moved_from
from sciglass_opt.execution.cache import Cache

KEYS = [f"{number:064x}" for number in range(3)]


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_get_or_compute_replaces_a_truncated_entry(tmp_path, caplog):
    Cache().get_or_compute(KEYS[0], lambda: np.arange(1000))
    [pickle_path] = tmp_path.rglob("output.pkl")
    pickle_path.write_bytes(pickle_path.read_bytes()[:200])
    assert Cache().get_or_compute(KEYS[0], lambda: "recomputed") == ("recomputed", False)
    assert f"Cache entry {KEYS[0]} is corrupt" in caplog.text
    assert Cache().get_or_compute(KEYS[0], pytest.fail) == ("recomputed", True)


def test_disabled_cache_neither_reads_nor_writes():
    Cache().get_or_compute(KEYS[0], lambda: "stored")
    assert Cache(enabled=False).get_or_compute(KEYS[0], lambda: "computed") == ("computed", False)
    Cache(enabled=False).get_or_compute(KEYS[1], lambda: "computed")
    assert Cache().get_info().entries == 1


@pytest.mark.parametrize("module_still_exists", [False, True])
def test_get_or_compute_loads_an_entry_of_a_moved_class(monkeypatch, module_still_exists):
    old_module = ModuleType("old_module")
    old_module.OldHits = type("OldHits", (), {"__module__": "old_module"})
    monkeypatch.setitem(sys.modules, "old_module", old_module)
    old_hits = old_module.OldHits()
    old_hits.energies = np.arange(5.0)
    Cache().get_or_compute(KEYS[0], lambda: [old_hits])
    del old_module.OldHits
    if not module_still_exists:
        monkeypatch.delitem(sys.modules, "old_module")

    @moved_from("old_module.OldHits")
    class Hits:
        pass

    [hits], _ = Cache().get_or_compute(KEYS[0], pytest.fail)
    assert type(hits) is Hits
    assert hits.energies.tolist() == [0, 1, 2, 3, 4]


CONCURRENT_SCRIPT = """
import sys
import joblib, numpy
from sciglass_opt.execution.cache import Cache

print("ready", flush=True)
sys.stdin.read()
for number in [*range(40)] * 2:
    value, _ = Cache().get_or_compute(f"{number:064x}", lambda: numpy.arange(number, number + 9999))
    assert (value == numpy.arange(number, number + 9999)).all()
"""


@pytest.mark.slow
def test_sixteen_processes_that_start_together_on_an_empty_cache_get_correct_results():
    command = [sys.executable, "-W", "error", "-c", CONCURRENT_SCRIPT]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with ExitStack() as stack:
        processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(16)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
        assert {(process.stderr.read(), process.wait()) for process in processes} == {(b"", 0)}
    assert Cache().get_info().entries == 40


EVALUATION_SCRIPT = """
import quadratic, sciglass_opt

evaluator = quadratic.QuadraticEvaluator()
result = evaluator(evaluator.reference_design())
print(sciglass_opt.__file__, result.cost.cache_hits, result.metrics["left"].value, sep="\\n")
"""


def test_entries_are_reused_after_the_installation_is_moved_and_edited(tmp_path, monkeypatch):
    evaluator = quadratic.QuadraticEvaluator()
    first_result = evaluator(evaluator.reference_design())
    assert first_result.cost.cache_hits == 0

    installation = tmp_path / "installation"
    ignore_bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(sciglass_opt.__file__).parent, installation / "sciglass_opt", ignore=ignore_bytecode)
    shutil.copy(quadratic.__file__, installation)
    for source_path in installation.rglob("*.py"):
        edited_source = source_path.read_text().replace("_chunk", "_renamed_chunk")
        source_path.write_text(f"# A later release.\n{edited_source}")
    monkeypatch.setenv("PYTHONPATH", str(installation))

    output = subprocess.check_output([sys.executable, "-c", EVALUATION_SCRIPT], text=True)
    package_path, hit_count, value = output.splitlines()
    assert Path(package_path).is_relative_to(installation)
    assert int(hit_count) == 2
    assert float(value) == first_result.metrics["left"].value


def test_prune_entries_keeps_a_recently_read_entry(tmp_path):
    cache = Cache()
    for key in KEYS:
        cache.get_or_compute(key, lambda: "old")
    for pickle_path in tmp_path.rglob("output.pkl"):
        os.utime(pickle_path, (0, 0))
    cache.get_or_compute(KEYS[1], pytest.fail)
    cache.prune_entries(unused_for=timedelta(days=1))
    assert cache.get_info().entries == 1
    assert cache.get_info().hits == 1
    assert [cache.get_or_compute(key, lambda: "new")[0] for key in KEYS] == ["new", "old", "new"]


def test_store_stays_private_if_it_is_deleted_during_a_task():
    store_directory = Cache().open_store().location
    assert get_mode(store_directory) == 0o700
    Cache().get_or_compute(KEYS[0], lambda: shutil.rmtree("cache"))
    assert get_mode(store_directory) == 0o700
    assert Cache().get_info().entries == 1


def test_shared_cache_grants_its_group_access_to_old_and_new_entries():
    Cache().get_or_compute(KEYS[0], lambda: "private")
    Cache(shared=True).get_or_compute(KEYS[1], lambda: "shared")
    store_directory = Cache(shared=True).open_store().location
    paths = [store_directory, *store_directory.rglob("*")]
    assert {get_mode(path) for path in paths if path.is_dir()} == {0o2770}
    assert {get_mode(path) for path in paths if path.is_file()} == {0o660}
    assert Cache().get_info().entries == 2


def test_get_or_compute_rejects_a_group_writable_store_unless_shared_is_set():
    Cache(shared=True).get_or_compute(KEYS[0], lambda: "shared")
    with pytest.raises(UserError, match=r"other users can write to the cache .* cache\.shared = true"):
        Cache().get_or_compute(KEYS[0], pytest.fail)
