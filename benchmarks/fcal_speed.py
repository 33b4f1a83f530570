"""Time the FCAL's commands, and its models against stock ddsim and the AI4EIC tutorial's networks.

Usage, on an idle machine: python benchmarks/fcal_speed.py
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from stock import time_command, time_stock_ddsim

import fcal
from fcal.simulation.compact_xml import build_compact_xml
from sciglass_opt.simulation import Ddsim
from sciglass_opt.training.torch_state import use_single_thread

STOCK_PHOTON_COUNT = 600
GENERATED_SHOWER_COUNT = 100_000


def measure_us_per_shower(run_inference, shower_count):
    """Time the second call of `run_inference`, since the first one loads the model."""
    run_inference()
    start_s = time.perf_counter()
    run_inference()
    return 1e6 * (time.perf_counter() - start_s) / shower_count


def measure_stock_us_per_photon(energy_range_gev):
    """Time stock ddsim. Its start-up is measured with one photon, and subtracted."""
    gun = fcal.Gun(energy_range_gev, photons_only=True)
    launcher = Ddsim().launcher()

    def measure_run_s(event_count):
        hepevt = gun.generate_hepevt(event_count, np.random.default_rng(0))
        return time_stock_ddsim(launcher, build_compact_xml(), hepevt, event_count)

    start_up_s = measure_run_s(1)
    return 1e6 * (measure_run_s(1 + STOCK_PHOTON_COUNT) - start_up_s) / STOCK_PHOTON_COUNT


def train_baseline(directory, settings):
    """Return the weights file of a baseline. One epoch suffices, since its speed does not depend on its weights."""
    path = directory / f"{settings.kind}.safetensors"
    fcal.train(directory / "gun.h5", path, settings, folder=directory / "training")
    return path


def time_commands(directory):
    """Time each command. This also writes `gun.h5`, which the other measurements use."""
    generated_file = directory / "generated.h5"
    for shower_count in (1000, 10**6):
        time_command("fcal", "generate", "--events", shower_count, "--output", generated_file)
        time_command("fcal", "classify", generated_file)
    for source, event_count, subjects in (("gun", 20_000, ["classifier", "generator"]), ("omega", 2000, ["omega"])):
        file = directory / f"{source}.h5"
        time_command("fcal", "simulate", source, "--events", event_count, "--output", file, "--no-cache")
        for subject in subjects:
            time_command("fcal", "score", subject, file)


def time_generators(directory):
    tutorial_file = train_baseline(directory, fcal.GeneratorSettings(kind="tutorial", epochs=1))
    models_by_range_gev = {
        (0.1, 4): ["gan", "autoregressive", tutorial_file],
        (1, 2): ["gan-narrow", "autoregressive-narrow"],
    }
    for energy_range_gev, models in models_by_range_gev.items():
        stock_us = measure_stock_us_per_photon(energy_range_gev)
        print(f"Stock ddsim, {energy_range_gev} GeV: {stock_us / 1000:.1f} ms")
        thrown_gev = np.random.default_rng(0).uniform(*energy_range_gev, GENERATED_SHOWER_COUNT)
        for model in models:
            model_us = measure_us_per_shower(partial(fcal.generate, thrown_gev, model), GENERATED_SHOWER_COUNT)
            print(f"  {Path(model).stem}: {model_us:.1f} µs, {stock_us / model_us:.0f}× stock", flush=True)


def time_classifiers(directory):
    showers = fcal.open_showers(directory / "gun.h5").read()
    cnn_file = train_baseline(directory, fcal.ClassifierSettings(kind="cnn", epochs=1))
    for model in (cnn_file, "patch", "timing"):
        model_us = measure_us_per_shower(partial(fcal.classify, showers, model), len(showers))
        print(f"{Path(model).stem}: {model_us:.1f} µs")


def main():
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        time_commands(directory)
        with use_single_thread():
            time_generators(directory)
            time_classifiers(directory)


if __name__ == "__main__":
    main()
