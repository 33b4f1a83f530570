"""Measure the values in docs/fcal-results.md, on events that nothing was calibrated, trained or selected on.

Usage: python benchmarks/fcal_results.py DIRECTORY [detector] [shortcuts] [classifiers] [omega] [generators]

Without a section name, all sections run. The samples, the baseline models and the plots are written into DIRECTORY, and
samples and models that exist there are reused. With an empty directory and cache, it takes two hours of one core.
"""

import dataclasses
import sys
from functools import partial
from pathlib import Path

import numpy as np

import fcal
from fcal.data.binning import group_by_energy
from sciglass_opt import Workers
from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.statistics import estimate_auc

TEST_SEED = 1
TRAINING_SEED = 900_002
SAMPLES = {
    "gun": (fcal.Gun(), 80_000, TEST_SEED),
    "omega": (fcal.Omega(), 26_000, TEST_SEED),
    "photons": (fcal.Gun(photons_only=True), 60_000, TEST_SEED),
    "narrow": (fcal.Gun((1, 2), photons_only=True), 28_000, TEST_SEED),
    "gun-training": (fcal.Gun(), 240_000, TRAINING_SEED),
    "omega-training": (fcal.Omega(), 30_000, TRAINING_SEED),
    "narrow-training": (fcal.Gun((1, 2), photons_only=True), 60_000, TRAINING_SEED),
}
"""The source, the event count and the seed of each sample."""
BASELINES = {
    "energy": ("gun-training", fcal.ClassifierSettings(kind="energy")),
    "cnn": ("gun-training", fcal.ClassifierSettings(kind="cnn")),
    "cnn-omega": ("omega-training", fcal.ClassifierSettings(kind="cnn")),
    "variables": ("omega-training", fcal.ClassifierSettings(kind="variables")),
    "tutorial": ("gun-training", fcal.GeneratorSettings(kind="tutorial")),
    "tutorial-narrow": ("narrow-training", fcal.GeneratorSettings(kind="tutorial", energy_gev=(1, 2), cut_gev=0.05)),
}
"""The training sample and the settings of each baseline model."""
GUN_CLASSIFIERS = ("energy", "cnn", "patch", "timing")
CLASSIFIERS_BY_SAMPLE = {"gun": GUN_CLASSIFIERS, "omega": (*GUN_CLASSIFIERS, "cnn-omega", "variables", "all")}
PLOTTED_CLASSIFIERS = {
    "Energy alone": "energy",
    "The tutorial's CNN": "cnn",
    "Barsotti–Shepherd": "variables",
    "Ours: patch": "patch",
    "Ours: timing": "timing",
    "Ours: all": "all",
}
GENERATORS = {"Autoregressive": "autoregressive", "Our GAN": "gan", "Tutorial's GAN": "tutorial"}
RESAMPLE_COUNT = 200


def ensure_sample(directory, name):
    """Return the path of the sample `name`, which is simulated unless it exists."""
    path = directory / f"{name}.h5"
    if not path.exists():
        fcal.simulate(*SAMPLES[name], path, runner=Workers())
    return path


def ensure_model(directory, name):
    """Return a shipped model's `name`, or the path of a baseline, which is trained unless it exists."""
    if name not in BASELINES:
        return name
    path = directory / f"{name}.safetensors"
    if not path.exists():
        sample_name, settings = BASELINES[name]
        fcal.train(ensure_sample(directory, sample_name), path, settings, folder=directory / "trainings")
    return path


def format_metrics(metrics):
    """Return nested dataclasses and dictionaries as one line."""
    if dataclasses.is_dataclass(metrics) and not isinstance(metrics, Measurement):
        metrics = vars(metrics)
    if not isinstance(metrics, dict):
        return str(metrics)
    return "(" + ", ".join(f"{name} {format_metrics(value)}" for name, value in metrics.items()) + ")"


def compute_auc_difference(first_logits, second_logits, photon_rows, split_off_rows):
    first_auc = estimate_auc(first_logits[photon_rows], first_logits[split_off_rows])
    second_auc = estimate_auc(second_logits[photon_rows], second_logits[split_off_rows])
    return first_auc.value - second_auc.value


def print_auc_differences(file, first_model, second_model):
    """Print the difference of two classifiers' AUCs on the same showers, by energy, with a paired bootstrap error."""
    showers = fcal.open_showers(file).read(fcal.Showers.select_labeled)
    logits = [fcal.Classifier.load(model).compute_logits(showers) for model in (first_model, second_model)]
    compute_difference = partial(compute_auc_difference, *logits)
    labels = showers.require_column("label")
    rng = np.random.default_rng(0)
    for bin_name, rows in group_by_energy(showers.require_column("energy_gev"), (0.1, 0.5, 1, 2, 4)).items():
        photon_rows = rows[labels[rows] == fcal.Label.PHOTON]
        split_off_rows = rows[labels[rows] == fcal.Label.SPLIT_OFF]
        if not (len(photon_rows) and len(split_off_rows)):
            continue
        resampled_differences = []
        for _ in range(RESAMPLE_COUNT):
            resampled_photon_rows = rng.choice(photon_rows, len(photon_rows))
            resampled_split_off_rows = rng.choice(split_off_rows, len(split_off_rows))
            resampled_differences.append(compute_difference(resampled_photon_rows, resampled_split_off_rows))
        difference = Measurement(compute_difference(photon_rows, split_off_rows), np.std(resampled_differences))
        print(f"  {bin_name}, {len(split_off_rows)} split-offs: {difference}")


def measure_detector(directory):
    for name in ("gun", "photons"):
        _, event_count, _ = SAMPLES[name]
        metrics = fcal.score_detector(ensure_sample(directory, name))
        print(name, event_count, "events", format_metrics(metrics), flush=True)


def measure_without_shortcuts(directory):
    path = directory / "full-physics.h5"
    if not path.exists():
        fcal.simulate(fcal.Gun(), 16_000, TEST_SEED, path, simulator=fcal.Simulator(shortcuts=False), runner=Workers())
    print("No shortcuts, 16000 events", format_metrics(fcal.score_detector(path)))
    print("No shortcuts, patch", format_metrics(fcal.score_classifier(path, "patch")))


def measure_classifiers(directory):
    for sample_name, model_names in CLASSIFIERS_BY_SAMPLE.items():
        file = ensure_sample(directory, sample_name)
        for model_name in model_names:
            metrics = fcal.score_classifier(file, ensure_model(directory, model_name))
            print(sample_name, model_name, format_metrics(metrics), flush=True)
        print(sample_name, "AUC of patch minus AUC of cnn:")
        print_auc_differences(file, "patch", ensure_model(directory, "cnn"))
    models = {label: ensure_model(directory, name) for label, name in PLOTTED_CLASSIFIERS.items()}
    fcal.draw_rejection(ensure_sample(directory, "omega"), models).savefig(directory / "fcal-rejection.png", dpi=100)


def measure_omega_analysis(directory):
    file = ensure_sample(directory, "omega")
    for name in ("all", "cnn"):
        print(name, format_metrics(fcal.score_omega(file, ensure_model(directory, name))), flush=True)
    fcal.draw_peaks(file).savefig(directory / "fcal-peaks.png", dpi=100)


def measure_generators(directory):
    for test_name, training_name, suffix in (("photons", "gun-training", ""), ("narrow", "narrow-training", "-narrow")):
        test_file, training_file = ensure_sample(directory, test_name), ensure_sample(directory, training_name)
        for kind in GENERATORS.values():
            metrics = fcal.score_generator(test_file, ensure_model(directory, kind + suffix), training_file)
            print(kind + suffix, format_metrics(metrics), flush=True)
    models = {label: ensure_model(directory, kind) for label, kind in GENERATORS.items()}
    fcal.draw_generated(ensure_sample(directory, "photons"), models).savefig(directory / "fcal-generated.png", dpi=100)


SECTIONS = {
    "detector": measure_detector,
    "shortcuts": measure_without_shortcuts,
    "classifiers": measure_classifiers,
    "omega": measure_omega_analysis,
    "generators": measure_generators,
}


def main():
    if len(sys.argv) < 2 or not SECTIONS.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    directory = Path(sys.argv[1])
    directory.mkdir(exist_ok=True)
    for name in sys.argv[2:] or SECTIONS:
        SECTIONS[name](directory)


if __name__ == "__main__":
    main()
