"""Scoring the FCAL's models, and its simulated detector, on a file of showers.

If a model was trained on the file, only the file's test split is scored, which training never uses. A model is the name
of a shipped model or the path of a weights file.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from fcal.data.showers import Showers
from fcal.data.splits import select_split
from fcal.io.shower_file import ShowerFile, ShowerSource, open_showers
from fcal.metrics.classification import ClassifierMetrics, compute_classifier_metrics
from fcal.metrics.detector import DetectorMetrics, compute_detector_metrics
from sciglass_opt.core.errors import UserError

# torch, scikit-learn and scipy.optimize take seconds to import, so each function imports only those that it uses.
if TYPE_CHECKING:
    from fcal.metrics.generation import GeneratorMetrics
    from fcal.metrics.omega import OmegaMetrics
    from fcal.models.generators.generator import Generator


def score_detector(file: ShowerSource) -> DetectorMetrics:
    """Return the shower sizes, the energy response and the resolution in the labelled sample `file`.

    Raises:
        UserError: `file` is invalid, or lacks labels or energies.
    """
    return compute_detector_metrics(open_showers(file).read())


def score_classifier(file: ShowerSource, model: Path | str | None = None) -> ClassifierMetrics:
    """Return the AUC and other metrics of the classifier `model` on the photons and split-offs of `file`.

    The default is the shipped classifier that uses the largest number of the file's columns.

    Raises:
        UserError: `file` or `model` is invalid, or `file` lacks labels or an input of the classifier.
    """
    from .unseen_showers import classify_unseen_showers

    showers, logits = classify_unseen_showers(open_showers(file), model, Showers.select_labeled)
    return compute_classifier_metrics(logits, showers.require_column("label"), showers.require_column("energy_gev"))


def score_omega(file: ShowerSource, model: Path | str | None = None) -> "OmegaMetrics":  # noqa: UP037 - inspect.signature evaluates an unquoted name
    """Return how well the classifier `model` and two simpler rules select the photons in the ω events of `file`.

    The default is the shipped classifier that uses the largest number of the file's columns.

    Raises:
        UserError: `file` or `model` is invalid, or `file` lacks the charged pions of ω events.
    """
    from fcal.metrics.omega import compute_omega_metrics, select_photon_candidates

    from .unseen_showers import classify_unseen_showers, select_omega_neutrals

    showers, logits = classify_unseen_showers(open_showers(file), model, select_omega_neutrals)
    return compute_omega_metrics(select_photon_candidates(showers, logits))


def score_generator(
    file: ShowerSource, model: Path | str | None = None, trained_on: ShowerSource | None = None, seed: int = 0
) -> "GeneratorMetrics":  # noqa: UP037 - inspect.signature evaluates an unquoted name
    """Compare a generator's showers with simulated ones.

    Args:
        file: The simulated sample.
        model: The generator. The default is the shipped `autoregressive` one.
        trained_on: The generator's training sample, if it is not `file`. The test for copied showers requires it.
        seed: Determines the generated showers.

    Raises:
        UserError: An argument is invalid, `file` has fewer than 100 suitable photons, or the generator was not trained
            on `trained_on`.
    """
    from fcal.metrics.generation import compute_generator_metrics
    from fcal.models.generators.generator import Generator

    from .unseen_showers import read_unseen_photons

    generator = Generator.load(model)
    shower_file = open_showers(file)
    training_file = open_showers(trained_on) if trained_on else shower_file
    training_showers = _read_training_showers(training_file, generator)
    if trained_on and training_showers is None:
        raise UserError(f"the generator was not trained on {training_file.path}")
    return compute_generator_metrics(generator, read_unseen_photons(shower_file, generator), training_showers, seed)


def _read_training_showers(file: ShowerFile, generator: Generator) -> Showers | None:
    """Return the showers of `file` that `generator` was trained on, or None if it was trained on another sample."""
    if file.compute_sample_digest() != generator.metadata.sample_digest:
        return None
    return file.read(lambda showers: select_split(generator.select_comparable_showers(showers), "training"))
