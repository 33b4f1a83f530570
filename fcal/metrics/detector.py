"""Metrics of the simulated calorimeter and its reconstruction: shower sizes, energy response and resolution.

A photon's response is its reconstructed energy divided by its thrown (true) energy. It is measured on fiducial photons,
which are clear of the beam hole and of the outer edge.
"""

from dataclasses import dataclass

import numpy as np

from fcal.data.binning import RESAMPLE_COUNT, group_by_energy
from fcal.data.shape_features import compute_shape_features
from fcal.data.showers import Float32Array, Label, Showers
from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.statistics import estimate_mean, estimate_with_bootstrap

_ENERGY_BIN_EDGES_GEV = (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 3.5, 4)
_MIN_BIN_SHOWER_COUNT = 20
_ONE_SIGMA_QUANTILES = (0.1587, 0.8413)
_GLUEX_STOCHASTIC_TERM = 0.062
_GLUEX_CONSTANT_TERM = 0.047


@dataclass(frozen=True)
class DetectorMetrics:
    """The performance of the detector on a labelled sample.

    Attributes:
        showers: The number of showers with each label.
        hits: The mean number of hits in a shower with each label.
        response: The median response, by bin of thrown energy.
        resolution_percent: Half of the interval that holds the central 68% of the responses, over their median.
        measured_percent: GlueX's measured resolution, 6.2%/√E ⊕ 4.7%, averaged over the same photons.
    """

    showers: dict[str, int]
    hits: dict[str, Measurement]
    response: dict[str, Measurement]
    resolution_percent: dict[str, Measurement]
    measured_percent: dict[str, float]


def compute_detector_metrics(showers: Showers) -> DetectorMetrics:
    """Return the metrics of `showers`. Raise `UserError` if they lack labels, shower energies or thrown energies."""
    photons = showers.fiducial_photons()
    hit_counts = compute_shape_features(showers.patches).occupancy
    hit_counts_by_label = {label.name.lower(): hit_counts[showers.label == label] for label in reversed(Label)}
    thrown_gev = photons.require_column("thrown_gev")
    responses = photons.require_column("energy_gev") / thrown_gev
    gluex_resolution_percent = 100 * np.hypot(_GLUEX_STOCHASTIC_TERM / np.sqrt(thrown_gev), _GLUEX_CONSTANT_TERM)
    bins = group_by_energy(thrown_gev, _ENERGY_BIN_EDGES_GEV, _MIN_BIN_SHOWER_COUNT)
    return DetectorMetrics(
        showers={name: len(counts) for name, counts in hit_counts_by_label.items()},
        hits={name: estimate_mean(counts) for name, counts in hit_counts_by_label.items() if len(counts)},
        response={
            name: estimate_with_bootstrap(np.median, responses[rows], resample_count=RESAMPLE_COUNT)
            for name, rows in bins.items()
        },
        resolution_percent={
            name: estimate_with_bootstrap(_compute_resolution_percent, responses[rows], resample_count=RESAMPLE_COUNT)
            for name, rows in bins.items()
        },
        measured_percent={name: float(gluex_resolution_percent[rows].mean()) for name, rows in bins.items()},
    )


def _compute_resolution_percent(responses: Float32Array) -> float:
    low, high = np.quantile(responses, _ONE_SIGMA_QUANTILES)
    return float(50 * (high - low) / np.median(responses))
