"""Time one design of the `compact` template (photons in SiD) in this package and in stock ddsim, on one core.

Usage: python benchmarks/own_detector.py

Run it on an idle machine. It also times the commands `compact geometry` and `compact check`.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from stock import time_command, time_stock_ddsim

import sciglass_opt
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph
from sciglass_opt.simulation import Gun

DESIGN = {"thin_layers": 16, "thin_mm": 3.1, "thick_layers": 8, "thick_mm": 5.7}
# The template's sample: 2 GeV photons with |η| < 0.55, which is 60° < θ < 120°.
PHOTON_GUN = Gun(22, 2.0, -0.55, 0.55)
NO_OVERLAP_CHECK = "evaluator.check_overlaps=false"


def time_stock_simulation(campaign_path):
    """Print and return the seconds that stock ddsim takes for `DESIGN`, with the campaign's number of photons."""
    evaluator = sciglass_opt.load(campaign_path, [NO_OVERLAP_CHECK]).evaluator
    compact_files = execute_graph(evaluator.create_geometry_task(DESIGN), Cache()).value
    event_count = evaluator.samples["photons"].events
    hepevt = PHOTON_GUN.generate_hepevt(event_count, np.random.default_rng(0))
    duration_s = time_stock_ddsim(evaluator.ddsim.launcher(), compact_files, hepevt, event_count)
    print(f"Stock ddsim, {event_count} photons: {duration_s:.1f} s")
    return duration_s


def time_evaluator(campaign_path, overrides):
    """Print and return the seconds that the evaluator takes for `DESIGN`, with the settings `overrides`.

    As on a campaign's worker, ddsim is already running and the reference design has been checked for overlaps.
    """
    evaluator = sciglass_opt.load(campaign_path, overrides).evaluator
    cache = Cache(dir=tempfile.mkdtemp(dir=campaign_path.parent))
    warm_up_evaluator = sciglass_opt.load(campaign_path, [*overrides, "evaluator.samples.photons.events=3"]).evaluator
    warm_up_evaluator(evaluator.reference_design(), cache=cache)

    start_time = time.perf_counter()
    resolution = evaluator(DESIGN, cache=cache).metrics["resolution"]
    duration_s = time.perf_counter() - start_time
    print(f"sciglass-opt, overrides {overrides}: {duration_s:.1f} s, resolution {resolution}")
    return duration_s


def main():
    with tempfile.TemporaryDirectory() as directory:
        campaign_path = Path(directory, "sid.toml")
        sciglass_opt.init("compact", campaign_path)
        time_command("compact", "geometry", campaign_path, "--output", Path(directory, "xml"))
        time_command("compact", "check", campaign_path, "--set", "cache.enabled=false")
        stock_duration_s = time_stock_simulation(campaign_path)
        for overrides in ([], [NO_OVERLAP_CHECK]):
            speedup = stock_duration_s / time_evaluator(campaign_path, overrides)
            print(f"  {speedup:.1f}× as fast as stock ddsim")


if __name__ == "__main__":
    main()
