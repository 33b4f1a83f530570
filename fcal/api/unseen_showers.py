"""Reading those showers of a file that a model was not trained on, for scores and plots."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fcal.data.patches import resize_patches
from fcal.data.showers import Float32Array, Showers
from fcal.io.shower_file import ShowerFile, ShowerSelector
from fcal.metrics.leakage import create_unseen_selector
from fcal.models.classifiers.classifier import Classifier, select_default_classifier
from fcal.models.generators.generator import Generator


def classify_unseen_showers(
    file: ShowerFile, model: Path | str | None, select_showers: ShowerSelector
) -> tuple[Showers, Float32Array]:
    """Classify the selected showers of a file that the classifier was not trained on.

    Args:
        file: The sample.
        model: A shipped classifier's name or a weights file. None is the shipped one that suits the file's columns.
        select_showers: Returns the showers of a batch that are to be classified.

    Returns:
        The showers and their photon logits. To save memory, each patch is reduced to its central cell. If the file has
        no shower energies, `energy_gev` holds the sums of the original patches.
    """
    classifier = Classifier.load(model or select_default_classifier(file.read_first_batch()))
    select_unseen = create_unseen_selector(file, classifier.metadata)
    reduced_batches, logits = [], []
    for batch in file.read_batches():
        showers = select_unseen(select_showers(batch))
        logits.append(classifier.compute_logits(showers))
        energy_gev = showers.sum_patches_gev() if showers.energy_gev is None else showers.energy_gev
        center_cells = resize_patches(showers.patches, 1).copy()
        reduced_batches.append(replace(showers, patches=center_cells, energy_gev=energy_gev))
    return Showers.concatenate_tables(reduced_batches), np.concatenate(logits)


def select_omega_neutrals(showers: Showers) -> Showers:
    """Return those of `showers` that match no track. Raise `UserError` if they are not from ω events."""
    showers.require_column("pions_gev")
    return showers.select_neutral()


def read_unseen_photons(file: ShowerFile, generator: Generator) -> Showers:
    """Return the photons of `file` that `generator` models and was not trained on."""
    select_unseen = create_unseen_selector(file, generator.metadata)
    return file.read(lambda showers: generator.select_comparable_showers(select_unseen(showers)))
