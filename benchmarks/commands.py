"""Time every command and its Python function, on a small input and on a large one.

Usage: python benchmarks/commands.py

The large campaign has 40,000 trials, ten times as many as the SciGlass paper's. Its journal repeats the trials of a
real campaign with random changes, and its cache holds three small entries per trial.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from designs import draw_long_designs

import sciglass_opt
from sciglass_opt import Cache, Measurement
from sciglass_opt.sciglass import REFERENCE, SciGlass, read_designs
from sciglass_opt.storage.journal_reader import read_history
from sciglass_opt.storage.journal_writer import open_journal
from sciglass_opt.storage.records import TrialRecord

CAMPAIGN_TOML = """
evaluator = {name = "sciglass", electrons = 20, pions = 20}
optimizer = {name = "sobol"}
budget = {trials = 3}
verification = {finalists = 0, events_factor = 2}
cache = {enabled = false}
tracking = {enabled = false}
"""
PROGRAM = [sys.executable, "-m", "sciglass_opt"]


@dataclass(frozen=True)
class InputSize:
    """The size of each command's input. `name` is also the campaign's directory."""

    name: str
    trial_count: int
    design_count: int
    tgeo_design_count: int
    electron_count: int
    region_override: str


INPUT_SIZES = [
    InputSize("small", 13, 1, 1, 200, "parameters.flare_deg=0.8"),
    InputSize("large", 40_000, 10_000, 10, 20_000, "parameters.length_cm=[35,48]"),
]


def run_command(command_line):
    """Run `sciglass-opt` with the arguments in `command_line`. `ui` is stopped once it has printed its address."""
    argv = [*PROGRAM, *command_line.split()]
    if not command_line.startswith("ui"):
        subprocess.run(argv, capture_output=True, check=True)
        return
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout.readline().startswith(b"http")
        server.terminate()


def open_ui(campaign_directory):
    with sciglass_opt.ui(campaign_directory):
        pass


def format_duration_s(function):
    """Call `function`, and return its duration in seconds as a table cell."""
    start_time = time.perf_counter()
    function()
    return f"{time.perf_counter() - start_time:.2f}"


def write_campaign(campaign_directory, trial_count):
    """Write a journal of `trial_count` trials, which are the trials of the campaign `real` with random changes."""
    history, rng = read_history(Path("real")), np.random.default_rng(0)
    with open_journal(Path(campaign_directory), history.header) as journal:
        for number in range(trial_count):
            original = history.trials[1 + number % 2 if number else 0]
            metrics = {
                name: Measurement(measurement.value * rng.normal(1, 0.02), measurement.error)
                for name, measurement in original.metrics.items()
            }
            design = original.design | {"flare_deg_1": original.design["flare_deg_1"] * (1 - 1e-3 * rng.random())}
            measured_trial = replace(original, number=number, design=design, metrics=metrics)
            for trial in (replace(measured_trial, state="pending", metrics={}), measured_trial):
                journal.append(TrialRecord(time=time.time(), trial=trial), sync=False)


def create_caches(name, entry_count):
    """Fill the cache `NAME-cache` for the commands, and return a copy of it for the Python functions."""
    cache = Cache(dir=f"{name}-cache")
    for number in range(entry_count):
        cache.get_or_compute(hashlib.sha256(str(number).encode()).hexdigest(), list)
    return Cache(dir=shutil.copytree(cache.dir, f"{name}-copy"))


def create_cases(size):
    """Write the inputs of an `InputSize`, and return each command line's Python equivalent, or None if it has none."""
    directory = size.name
    write_campaign(directory, size.trial_count)
    cache = create_caches(size.name, 3 * size.trial_count)
    Path("designs.json").write_text(json.dumps([REFERENCE.model_dump()] * size.design_count))
    Path("few.json").write_text(json.dumps(draw_long_designs(size.tgeo_design_count, seed=5)))
    replay = SciGlass(engine="replay", electrons=size.electron_count, pions=5 * size.electron_count)
    evaluate_replay = partial(sciglass_opt.evaluate, replay, REFERENCE.flat())
    verify = partial(
        sciglass_opt.verify, "barrel.toml", directory, ["verification.finalists=1", "verification.seed=2000000"]
    )
    run_again = partial(sciglass_opt.run, "barrel.toml", directory, [f"budget.trials={size.trial_count}"])
    return {
        "--help": None,
        "init quick FILE": None,
        "check designs.json": lambda: SciGlass().check(read_designs(Path("designs.json"))),
        "check few.json --tgeo": lambda: SciGlass().overlaps(read_designs(Path("few.json"))),
        "region barrel.toml --set SPACE": lambda: sciglass_opt.region("barrel.toml", [size.region_override]),
        "geometry reference --xml a.xml --plot a.png": None,
        "evaluate reference --engine replay --electrons ELECTRONS --pions PIONS": evaluate_replay,
        "status DIR": lambda: sciglass_opt.status(directory),
        "export DIR --output a.csv": lambda: sciglass_opt.export(directory, "a.csv"),
        "export DIR --output a.parquet": lambda: sciglass_opt.export(directory, "a.parquet"),
        "report DIR": lambda: sciglass_opt.report(directory),
        "run barrel.toml --dir DIR --dry-run": lambda: sciglass_opt.dry_run("barrel.toml", directory),
        "run barrel.toml --dir DIR": run_again,
        "verify barrel.toml --dir DIR --set verification.finalists=1": verify,
        "ui DIR": lambda: open_ui(directory),
        "cache info --dir CACHE": cache.get_info,
        "cache prune --dir CACHE --max-gb 0": lambda: cache.prune_entries(max_bytes=0),
        "doctor": None,
    }


def main():
    Path("barrel.toml").write_text(CAMPAIGN_TOML)
    run_command("run barrel.toml --dir real")
    run_command("evaluate reference --engine replay")  # Simulates the shower library, which is not to be timed.
    rows = defaultdict(list)
    for size in INPUT_SIZES:
        placeholders = {
            "DIR": size.name,
            "FILE": f"{size.name}.toml",
            "ELECTRONS": size.electron_count,
            "PIONS": 5 * size.electron_count,
            "CACHE": f"{size.name}-cache",
            "SPACE": size.region_override,
        }
        for template, function in create_cases(size).items():
            command_line = " ".join(str(placeholders.get(token, token)) for token in template.split())
            rows[template].append(format_duration_s(partial(run_command, command_line)))
            rows[template].append(format_duration_s(function) if function else "")
    print("| Command | Small input | Function, small input | Large input | Function, large input |")
    print("|---|---|---|---|---|")
    for template, cells in rows.items():
        print(f"| `{template}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_directory:
        os.chdir(scratch_directory)
        main()
