"""Metrics of a classifier that distinguishes photon showers from split-offs, the secondary showers of hadrons."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fcal.data.binning import RESAMPLE_COUNT, group_by_energy
from fcal.data.showers import BoolArray, Float32Array, Label
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.statistics import estimate_auc, estimate_fraction, estimate_with_bootstrap

_ENERGY_BIN_EDGES_GEV = (0.1, 0.5, 1, 2, 4)
_TARGET_PHOTON_EFFICIENCY = 0.9


@dataclass(frozen=True)
class ClassifierMetrics:
    """The performance of a classifier on labelled showers.

    Attributes:
        photons: The number of photons.
        split_offs: The number of split-offs.
        auc: The area under the ROC curve: the probability that a photon has a higher score than a split-off.
        accuracy: The fraction of showers that a cut at a probability of 0.5 classifies correctly.
        efficiency: The fraction of photons that pass that cut.
        rejection: The fraction of split-offs that fail that cut.
        split_offs_passing: The fraction of split-offs that pass the cut that keeps 90% of the photons.
        auc_by_energy: The AUC in each bin of shower energy that has at least two showers of each class.
    """

    photons: int
    split_offs: int
    auc: Measurement
    accuracy: Measurement
    efficiency: Measurement
    rejection: Measurement
    split_offs_passing: Measurement
    auc_by_energy: dict[str, Measurement]


def compute_classifier_metrics(
    logits: Float32Array, labels: NDArray[np.int8], energy_gev: Float32Array
) -> ClassifierMetrics:
    """Return the metrics of photon `logits` for showers with the true `labels` and the energies `energy_gev`.

    Raises:
        UserError: There are no photons or no split-offs.
    """
    is_photon = labels == Label.PHOTON
    photon_logits, split_off_logits = logits[is_photon], logits[~is_photon]
    if not (len(photon_logits) and len(split_off_logits)):
        raise UserError(
            "scoring a classifier requires both classes, "
            f"but there are {len(photon_logits)} photons and {len(split_off_logits)} split-offs"
        )
    return ClassifierMetrics(
        photons=len(photon_logits),
        split_offs=len(split_off_logits),
        auc=estimate_auc(photon_logits, split_off_logits),
        accuracy=estimate_fraction((logits > 0) == is_photon),
        efficiency=estimate_fraction(photon_logits > 0),
        rejection=estimate_fraction(split_off_logits <= 0),
        split_offs_passing=_estimate_passing_fraction(photon_logits, split_off_logits),
        auc_by_energy=_estimate_auc_by_energy(logits, is_photon, energy_gev),
    )


def _estimate_auc_by_energy(
    logits: Float32Array, is_photon: BoolArray, energy_gev: Float32Array
) -> dict[str, Measurement]:
    aucs = {}
    for bin_name, rows in group_by_energy(energy_gev, _ENERGY_BIN_EDGES_GEV).items():
        photon_logits, split_off_logits = logits[rows[is_photon[rows]]], logits[rows[~is_photon[rows]]]
        if min(len(photon_logits), len(split_off_logits)) >= 2:
            aucs[bin_name] = estimate_auc(photon_logits, split_off_logits)
    return aucs


def _estimate_passing_fraction(photon_logits: Float32Array, split_off_logits: Float32Array) -> Measurement:
    fraction = estimate_with_bootstrap(
        _compute_passing_fraction, photon_logits, split_off_logits, resample_count=RESAMPLE_COUNT
    )
    # If no split-off passes, the bootstrap's error is 0, so the error is at least that of one split-off.
    return Measurement(fraction.value, max(fraction.error, 1 / len(split_off_logits)))


def _compute_passing_fraction(photon_logits: Float32Array, split_off_logits: Float32Array) -> float:
    threshold = np.quantile(photon_logits, 1 - _TARGET_PHOTON_EFFICIENCY)
    return float((split_off_logits >= threshold).mean())
