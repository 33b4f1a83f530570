"""Classifying calorimeter showers as photons or split-offs, which are secondary showers of hadrons."""

from collections.abc import Iterator
from pathlib import Path

from numpy.typing import ArrayLike

from fcal.data.showers import Float32Array, Showers
from fcal.io.columns import parse_showers
from fcal.io.shower_file import ShowerSource, open_showers
from fcal.models.classifiers.classifier import Classifier, select_default_classifier
from sciglass_opt.core.console import log_message


def classify(showers: Showers | ArrayLike, model: Path | str | None = None) -> Float32Array:
    """Return the probability that each shower is a photon, if photons and split-offs were equally frequent.

    Args:
        showers: A `Showers` table, or cell energies in GeV with the shape (showers, N, N).
        model: A shipped classifier's name or a weights file. The default is the shipped classifier that uses the
            largest number of the showers' columns.

    Raises:
        UserError: `showers` or `model` is invalid, or `showers` lack an input of the classifier.
    """
    columns = showers.get_columns() if isinstance(showers, Showers) else {"patches": showers}
    showers = parse_showers(columns)
    classifier = Classifier.load(model or select_default_classifier(showers))
    _log_extrapolation(classifier, classifier.count_above_training_range(showers))
    return classifier(showers)


def classify_file(file: ShowerSource, model: Path | str | None = None) -> Iterator[Float32Array]:
    """Yield what `classify` returns for `model` and the showers of `file`, some thousands at a time."""
    shower_file = open_showers(file)
    classifier = Classifier.load(model or select_default_classifier(shower_file.read_first_batch()))
    above_range_count = 0
    for showers in shower_file.read_batches():
        above_range_count += classifier.count_above_training_range(showers)
        yield classifier(showers)
    _log_extrapolation(classifier, above_range_count)


def _log_extrapolation(classifier: Classifier, above_range_count: int) -> None:
    if above_range_count:
        _, max_gev = classifier.metadata.energy_range_gev
        log_message(
            f"Showers above the {max_gev:.2g} GeV that the classifier was trained on: {above_range_count}. "
            "Their probabilities are less reliable"
        )
