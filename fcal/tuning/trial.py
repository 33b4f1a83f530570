"""One trial of a hyperparameter search: it trains an FCAL model, scores it, and measures its inference time."""

import time
from collections.abc import Callable

import numpy as np

from fcal.data.showers import Showers
from fcal.data.splits import SplitName, select_split
from fcal.metrics.classification import compute_classifier_metrics
from fcal.metrics.discriminator import estimate_discriminator_aucs, get_highest_auc
from fcal.metrics.generation import generate_paired_showers
from fcal.models.classifiers.classifier import check_classifier_inputs, train_classifier
from fcal.models.generators.generator import train_generator
from fcal.models.selection import select_training_showers
from fcal.models.trainer import TrainingHooks
from fcal.settings import ClassifierSettings, GeneratorSettings, ModelSettings
from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.statistics import estimate_mean
from sciglass_opt.training.torch_state import use_single_thread

_TIMED_SHOWER_COUNT = 8192
_TIMING_REPEAT_COUNT = 5


def check_required_columns(showers: Showers, settings: ModelSettings) -> None:
    """Raise `UserError` if `showers` lack a column that training a model with `settings` requires."""
    training_showers = select_training_showers(showers, settings)
    if isinstance(settings, ClassifierSettings):
        check_classifier_inputs(training_showers, settings)


def run_trial(settings: ModelSettings, scored_split: SplitName, seed: int, *chunks: Showers) -> dict[str, Measurement]:
    """Train a model with one thread, and return its metrics by name.

    Args:
        settings: The model and its hyperparameters.
        scored_split: The split of the sample on which the trained model is scored.
        seed: The seed of the training.
        chunks: The parts of the sample.
    """
    showers = Showers.concatenate_tables([select_training_showers(chunk, settings) for chunk in chunks])
    scored_showers = select_split(showers, scored_split)
    with use_single_thread():
        if isinstance(settings, ClassifierSettings):
            return _run_classifier_trial(settings, showers, scored_showers, seed)
        return _run_generator_trial(settings, showers, scored_showers, seed)


def _run_classifier_trial(
    settings: ClassifierSettings, showers: Showers, scored_showers: Showers, seed: int
) -> dict[str, Measurement]:
    classifier = train_classifier(showers, settings, seed, TrainingHooks())
    logits = classifier.compute_logits(scored_showers)
    labels = scored_showers.require_column("label")
    metrics = compute_classifier_metrics(logits, labels, scored_showers.sum_patches_gev())
    timed_showers = scored_showers.select_rows(np.arange(_TIMED_SHOWER_COUNT) % len(scored_showers))
    return {
        "auc": metrics.auc,
        "split_offs_passing": metrics.split_offs_passing,
        "us_per_shower": _measure_us_per_shower(lambda: classifier(timed_showers)),
    }


def _run_generator_trial(
    settings: GeneratorSettings, showers: Showers, scored_showers: Showers, seed: int
) -> dict[str, Measurement]:
    generator = train_generator(showers, settings, seed, TrainingHooks())
    simulated, generated = generate_paired_showers(generator, scored_showers, seed)
    timed_energies_gev = np.resize(scored_showers.require_column("thrown_gev"), _TIMED_SHOWER_COUNT)
    us_per_shower = _measure_us_per_shower(lambda: generator(timed_energies_gev))
    return {"auc": get_highest_auc(estimate_discriminator_aucs(simulated, generated)), "us_per_shower": us_per_shower}


def _measure_us_per_shower(run_inference: Callable[[], object]) -> Measurement:
    """Time `run_inference` on `_TIMED_SHOWER_COUNT` showers, in this thread's CPU time to exclude other processes."""
    run_inference()  # The first call compiles the numba kernels and fills the caches.
    durations_s = []
    for _ in range(_TIMING_REPEAT_COUNT):
        start_s = time.thread_time()
        run_inference()
        durations_s.append(time.thread_time() - start_s)
    return estimate_mean(np.array(durations_s) * 1e6 / _TIMED_SHOWER_COUNT)
