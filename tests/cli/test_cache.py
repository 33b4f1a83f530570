from sciglass_opt import Cache


def test_cache_prune_to_zero_size_deletes_every_entry(cli):
    Cache().get_or_compute("a" * 64, lambda: 1)
    assert cli.run_json("cache", "info")["entries"] == 1
    assert cli("cache", "prune", "--max-gb", 0).stdout == "Deleted 1 entries, 0.0 MB\n"
    assert cli.run_json("cache", "info")["entries"] == 0
