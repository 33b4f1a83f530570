import threading
from concurrent.futures import ThreadPoolExecutor

from sciglass_opt.execution.cache import Cache
from sciglass_opt.simulation.plugins import caching


def test_get_or_build_waits_for_a_concurrent_build(monkeypatch):
    is_building, is_waiting = threading.Event(), threading.Event()
    monkeypatch.setattr(caching, "log_message", lambda _: is_waiting.set())
    key = caching.compute_build_key("library")

    def run_first_build():
        is_building.set()
        assert is_waiting.wait(60)
        return "first"

    with ThreadPoolExecutor(1) as executor:
        first_result = executor.submit(caching.get_or_build, Cache(), key, run_first_build)
        assert is_building.wait(60)
        assert caching.get_or_build(Cache(), key, lambda: "second") == "first"
    assert first_result.result() == "first"
    assert Cache().get_info().entries == 1
