"""Two-sample tests of generated showers: against simulated showers, and against the generator's training showers.

A discriminator is a scikit-learn classifier that is trained to distinguish two samples. Its AUC, the area under its ROC
curve, is 0.5 if it finds no difference and 1 if it separates them completely.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fcal.data.patches import log_scaled
from fcal.data.shape_features import compute_shape_features
from fcal.data.showers import Float32Array
from fcal.data.symmetry import CENTER_CELL, canonicalize_patches
from sciglass_opt.evaluation import FloatArray, Measurement
from sciglass_opt.evaluation.statistics import estimate_auc

_TRAINING_FRACTION = 0.7
_LEADING_HIT_COUNT = 8
_MAX_QUERY_SHOWER_COUNT = 5000
_LOG_SCALE_MAX_GEV = 10


@dataclass(frozen=True)
class ShowerSample:
    """Photon showers, with each photon's true energy `thrown_gev` and its N × N cell energies in `patches`."""

    thrown_gev: Float32Array
    patches: Float32Array

    def __len__(self) -> int:
        return len(self.patches)

    def select_rows(self, rows: slice) -> Self:
        """Return the showers at `rows`."""
        return type(self)(self.thrown_gev[rows], self.patches[rows])


def estimate_discriminator_aucs(first_sample: ShowerSample, second_sample: ShowerSample) -> dict[str, Measurement]:
    """Return the AUCs of gradient-boosted `trees` and of an `mlp` for `first_sample` against `second_sample`.

    The samples must have equal sizes. The first 70% of each train the discriminators, and the last 30% score them.
    """
    first_features, second_features = _compute_features(first_sample), _compute_features(second_sample)
    train_count = int(_TRAINING_FRACTION * len(first_sample))
    training_features = np.concatenate([first_features[:train_count], second_features[:train_count]])
    training_labels = np.repeat([0, 1], train_count)
    aucs = {}
    for name, discriminator in _create_discriminators(train_count).items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            discriminator.fit(training_features, training_labels)
        first_scores = discriminator.predict_proba(first_features[train_count:])[:, 1]
        second_scores = discriminator.predict_proba(second_features[train_count:])[:, 1]
        aucs[name] = estimate_auc(second_scores, first_scores)
    return aucs


def get_highest_auc(aucs: Mapping[str, Measurement]) -> Measurement:
    """Return the highest of `aucs`, which is that of the most sensitive discriminator."""
    return max(aucs.values(), key=lambda auc: auc.value)


def estimate_memorization(
    training_patches: Float32Array, generated_patches: Float32Array, unseen_patches: Float32Array
) -> Measurement:
    """Return the probability that a generated shower is nearer to its nearest training shower than an unseen one is.

    It is 0.5 if `generated_patches` resemble `training_patches` no more than simulated `unseen_patches` do, and 1 if
    they are copies. Rotated and reflected copies count too.
    """
    training_cells = log_scaled(canonicalize_patches(training_patches), _LOG_SCALE_MAX_GEV)

    def compute_nearest_distances(patches: Float32Array) -> FloatArray:
        cells = log_scaled(canonicalize_patches(patches[:_MAX_QUERY_SHOWER_COUNT]), _LOG_SCALE_MAX_GEV)
        _, distances = pairwise_distances_argmin_min(cells, training_cells)
        return np.asarray(distances)

    return estimate_auc(compute_nearest_distances(unseen_patches), compute_nearest_distances(generated_patches))


def _create_discriminators(train_count: int) -> dict[str, Any]:
    trees = HistGradientBoostingClassifier(max_iter=500, early_stopping=True, n_iter_no_change=20, random_state=0)
    mlp = MLPClassifier(
        (128, 128), batch_size=min(128, train_count), early_stopping=True, n_iter_no_change=5, random_state=0
    )
    return {"trees": trees, "mlp": make_pipeline(StandardScaler(), mlp)}


def _compute_features(sample: ShowerSample) -> Float32Array:
    """Return the central 7 × 7 cells, the highest hits, the energies and the shape features of each shower.

    The cells are in their canonical orientation, which makes a discriminator more sensitive. Shape features keep the
    original orientation, so that a generator's asymmetry is detected too.
    """
    cells_gev = canonicalize_patches(sample.patches)
    sorted_gev = -np.sort(-cells_gev, axis=1)
    min_hit_gev = np.where(cells_gev > 0, cells_gev, 100).min(axis=1)
    shapes = compute_shape_features(sample.patches)
    total_gev = np.maximum(shapes.total_gev, 1e-3)
    columns = [
        np.log1p(cells_gev / 0.01),
        np.log1p(sorted_gev[:, :_LEADING_HIT_COUNT] / 0.01),
        sample.thrown_gev,
        np.log(sample.thrown_gev),
        total_gev,
        total_gev / sample.thrown_gev,
        shapes.occupancy,
        shapes.e1_e9,
        shapes.e9_e25,
        shapes.e25_gev / total_gev,
        cells_gev[:, CENTER_CELL] / total_gev,
        shapes.width,
        shapes.mean_x,
        shapes.mean_y,
        np.hypot(shapes.mean_x, shapes.mean_y),
        shapes.variance_x,
        shapes.covariance_xy,
        shapes.variance_y,
        sorted_gev[:, 1] / np.maximum(sorted_gev[:, 0], 1e-3),
        np.log(min_hit_gev),
    ]
    # Without rounding, a discriminator could identify a sample by the rounding errors of its sums.
    return np.column_stack(columns).round(4)
