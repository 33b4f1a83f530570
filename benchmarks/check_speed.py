"""Compare the speed of the SciGlass barrel's validity check with that of ROOT's TGeo overlap check, on one core.

Usage: python benchmarks/check_speed.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from sciglass_opt.sciglass import REFERENCE, SciGlass

DESIGN_COUNT = 100_000
TGEO_DESIGN_COUNT = 50


def draw_design(rng):
    """Return a small variation of the reference design.

    Such full-length barrels are the slow case: the check rejects most other designs before it stacks any tower.
    """
    return {
        "flare_deg": (REFERENCE.flare_deg + rng.uniform(-0.1, 0.1, 7)).tolist(),
        "towers_forward": (REFERENCE.towers_forward + rng.integers(-1, 2, 5)).tolist(),
        "towers_backward": (REFERENCE.towers_backward + rng.integers(-1, 2, 7)).tolist(),
    }


def measure_rate(design_count, run_check):
    """Return the designs per second of `run_check`, a function that checks `design_count` designs."""
    start_time = time.perf_counter()
    run_check()
    return design_count / (time.perf_counter() - start_time)


def main():
    rng = np.random.default_rng(0)
    designs = [draw_design(rng) for _ in range(DESIGN_COUNT)]
    evaluator = SciGlass()
    evaluator.prepare()
    tgeo_rate = measure_rate(TGEO_DESIGN_COUNT, lambda: evaluator.overlaps(designs[:TGEO_DESIGN_COUNT]))
    api_rate = measure_rate(DESIGN_COUNT, lambda: evaluator.check(designs))
    with tempfile.TemporaryDirectory() as directory:
        designs_path = Path(directory, "designs.json")
        designs_path.write_text(json.dumps(designs))
        argv = [sys.executable, "-m", "sciglass_opt", "check", designs_path, "--json"]
        command_rate = measure_rate(DESIGN_COUNT, lambda: subprocess.run(argv, capture_output=True, check=True))

    rates = {"TGeo, one fork per design": tgeo_rate, "check, Python API": api_rate, "check, command line": command_rate}
    for method, rate in rates.items():
        print(f"{method:<26}{rate:>10.1f} designs/s {rate / tgeo_rate:>8.0f}×")


if __name__ == "__main__":
    main()
