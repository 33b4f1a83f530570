"""Time an unmodified ("stock") ddsim, the baseline of the other benchmarks, and time a command of sciglass-opt."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from sciglass_opt.simulation import Gun
from sciglass_opt.simulation.geometry import MAIN_FILE_NAME, get_compact_files


def time_stock_barrel(evaluator, design):
    """Return the seconds that stock ddsim takes for all three samples of the SciGlass `evaluator` in `design`."""
    eta_range = (evaluator.eta_min, evaluator.eta_max)
    event_counts = {
        Gun(11, 2.0, *eta_range): evaluator.electrons,
        Gun(11, 1.0, *eta_range): evaluator.electrons,
        Gun(-211, 1.0, *eta_range): evaluator.pions,
    }
    rng = np.random.default_rng(0)
    hepevt = "".join(gun.generate_hepevt(event_count, rng) for gun, event_count in event_counts.items())
    return time_stock_ddsim(
        evaluator.ddsim.launcher(), evaluator.compact_xml(design), hepevt, sum(event_counts.values())
    )


def time_stock_ddsim(launcher, compact, hepevt, event_count):
    """Return the seconds of one run of ddsim with its default settings. Its output is not read or analysed.

    Args:
        launcher: The ddsim installation.
        compact: The detector's compact XML, as one text or as texts by file name.
        hepevt: The primary particles in the short HEPEvt format.
        event_count: The number of events in `hepevt`.
    """
    with tempfile.TemporaryDirectory() as directory:
        for file_name, text in {**get_compact_files(compact), "in.HEPEvt": hepevt}.items():
            Path(directory, file_name).write_text(text)
        options = ["--compactFile", MAIN_FILE_NAME, "--inputFiles", "in.HEPEvt", "-N", str(event_count)]
        with Path(directory, "log").open("w+") as log:
            start_time = time.perf_counter()
            subprocess.run([*launcher.command, *options], cwd=directory, stdout=log, stderr=log, check=True)
            elapsed_s = time.perf_counter() - start_time
            log.seek(0)
            if not any(f"after {event_count} events" in line for line in log):
                raise RuntimeError(f"ddsim did not simulate all {event_count} events")
    return elapsed_s


def time_command(*arguments):
    """Run `sciglass-opt` with `arguments`, and print its wall time and peak memory.

    A child's reported peak memory is at least that of its parent, so call this before the calling process grows.
    """
    argv = [sys.executable, "-m", "sciglass_opt", *map(str, arguments)]
    start_time = time.perf_counter()
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, wait_status, usage = os.wait4(process.pid, 0)
    elapsed_s = time.perf_counter() - start_time
    if wait_status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(wait_status), argv)
    print(*arguments, f": {elapsed_s:.1f} s, {usage.ru_maxrss / 1000:.0f} MB", flush=True)
