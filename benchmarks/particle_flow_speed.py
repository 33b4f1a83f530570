"""Time the `pfa` commands, and the reconstruction of an event against its number of hits. Use an idle machine.

    python benchmarks/particle_flow_speed.py DIRECTORY

DIRECTORY has the samples of particle_flow.py. Those that are missing are simulated.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from particle_flow import ensure_dijets, ensure_sample
from stock import time_command

import pfa


def concatenate_tables(tables):
    """Return one `Hits` or `Tracks` with the rows of all `tables`."""
    columns = {name: np.concatenate([getattr(table, name) for table in tables]) for name in vars(tables[0])}
    return type(tables[0])(**columns)


def overlay_events(events):
    """Return one event with the hits and tracks of all `events`."""
    hits = concatenate_tables([event.hits for event in events])
    return pfa.Event(hits, concatenate_tables([event.tracks for event in events]))


def time_reconstruction_ms(reconstruct, events):
    """Return the mean time per event, after a warm-up."""
    reconstruct(events[0])
    start_s = time.perf_counter()
    for event in events:
        reconstruct(event)
    return 1000 * (time.perf_counter() - start_s) / len(events)


def measure_scaling(directory):
    """Print the time per event for several event sizes, and its ratio to that of the smallest."""
    file = pfa.open_events(ensure_dijets(directory, 91.2))
    dijets = file.events(range(300))
    samples = {
        "91.2 GeV": dijets,
        "500 GeV": pfa.open_events(ensure_dijets(directory, 500)).events(range(50)),
        "10 events overlaid": [overlay_events(dijets[start : start + 10]) for start in range(0, 300, 10)],
        "100 events overlaid": [overlay_events(dijets[:100])],
    }
    for preset in ("default", "paper"):
        reconstruct = pfa.Reconstruction(file.layout, file.calibration, pfa.April(preset=preset))
        durations_ms = {name: time_reconstruction_ms(reconstruct, events) for name, events in samples.items()}
        for name, duration_ms in durations_ms.items():
            hit_count = np.mean([len(event.hits.signal) for event in samples[name]])
            ratio = duration_ms / durations_ms["91.2 GeV"]
            print(f"{preset}, {name}: {hit_count:.0f} hits, {duration_ms:.1f} ms, {ratio:.1f}×", flush=True)


def time_commands(directory):
    """Print the time and the peak memory of each command, for a small and a large file."""
    output_path = directory / "scratch.root"
    paths = {55: ensure_sample(directory, "dijets55", pfa.Dijets(91.2), 55), 2000: ensure_dijets(directory, 91.2)}
    for event_count, path in paths.items():
        time_command("pfa", "simulate", "--events", event_count, "--output", output_path)
        time_command("pfa", "reconstruct", path, "--workers", 1, "--output", output_path)
        time_command("pfa", "reconstruct", path, "--output", output_path)
        time_command("pfa", "resolution", path)
        time_command("pfa", "display", path, "--output", directory / "scratch.png")
    for event_count, path in paths.items():
        start_s = time.perf_counter()
        pfa.reconstruct(path, output_path)
        print(f"pfa.reconstruct of {event_count} events: {time.perf_counter() - start_s:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="the directory of the samples")
    directory = parser.parse_args().directory
    directory.mkdir(exist_ok=True)
    time_commands(directory)
    measure_scaling(directory)


if __name__ == "__main__":
    main()
