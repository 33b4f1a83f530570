"""Shape features of calorimeter showers, computed from their patches.

A patch holds the energies in GeV of N × N cells around a shower's most energetic cell. Lengths are in cells, measured
from the central cell: x along the columns and y along the rows.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from .showers import Float32Array

COMPARED_FEATURES = {
    "occupancy": "Cells hit",
    "e1_e9": "E1 / E9",
    "total_gev": "Total energy (GeV)",
    "width": "Width (cells)",
}
"""The attributes of `ShapeFeatures` on which generated and simulated showers are compared, with their axis labels."""
_MIN_DENOMINATOR_GEV = 1e-9


@dataclass(frozen=True)
class ShapeFeatures:
    """Arrays with one value for each patch.

    Attributes:
        total_gev: The sum of all cells.
        occupancy: The number of cells with energy.
        e1_gev: The energy of the central cell.
        e9_gev: The sum of the central 3 × 3 cells.
        e25_gev: The sum of the central 5 × 5 cells.
        mean_x: The x of the energy-weighted centroid.
        mean_y: The y of that centroid.
        variance_x: The energy-weighted second moment in x about the centroid.
        covariance_xy: The mixed second moment.
        variance_y: The second moment in y.
    """

    total_gev: Float32Array
    occupancy: Float32Array
    e1_gev: Float32Array
    e9_gev: Float32Array
    e25_gev: Float32Array
    mean_x: Float32Array
    mean_y: Float32Array
    variance_x: Float32Array
    covariance_xy: Float32Array
    variance_y: Float32Array

    @property
    def e1_e9(self) -> Float32Array:
        """The ratio of `e1_gev` to `e9_gev`."""
        return np.asarray(self.e1_gev / np.maximum(self.e9_gev, _MIN_DENOMINATOR_GEV))

    @property
    def e9_e25(self) -> Float32Array:
        """The ratio of `e9_gev` to `e25_gev`."""
        return np.asarray(self.e9_gev / np.maximum(self.e25_gev, _MIN_DENOMINATOR_GEV))

    @property
    def width(self) -> Float32Array:
        """The energy-weighted RMS distance from the centroid, in cells."""
        return np.asarray(np.sqrt(np.maximum(self.variance_x + self.variance_y, 0)))

    def compute_variance_along(self, x: Float32Array, y: Float32Array) -> Float32Array:
        """Return each patch's second moment along the unit vector with the components `x` and `y`."""
        variance = self.variance_x * x * x + 2 * self.covariance_xy * x * y + self.variance_y * y * y
        return np.asarray(np.maximum(variance, 0))


def compute_shape_features(patches: Float32Array) -> ShapeFeatures:
    """Return the features of `patches`, which have the shape (showers, N, N)."""
    return ShapeFeatures(*_compute_feature_rows(np.ascontiguousarray(patches)))


@njit(cache=True)
def _compute_feature_rows(patches: Float32Array) -> Float32Array:
    """Return one row for each field of `ShapeFeatures`, in the order of the fields."""
    feature_rows = np.zeros((10, len(patches)), np.float32)
    center = patches.shape[1] // 2
    for shower in range(len(patches)):
        total_gev = occupancy = e9_gev = e25_gev = 0.0
        sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
        for y in range(-center, center + 1):
            for x in range(-center, center + 1):
                cell_gev = patches[shower, y + center, x + center]
                if cell_gev > 0:
                    ring = max(abs(x), abs(y))
                    total_gev += cell_gev
                    occupancy += 1
                    e9_gev += cell_gev * (ring <= 1)
                    e25_gev += cell_gev * (ring <= 2)
                    sum_x += cell_gev * x
                    sum_y += cell_gev * y
                    sum_xx += cell_gev * x * x
                    sum_xy += cell_gev * x * y
                    sum_yy += cell_gev * y * y
        e1_gev = np.float64(patches[shower, center, center])
        normalization = 1 / max(total_gev, 1e-30)
        mean_x = sum_x * normalization
        mean_y = sum_y * normalization
        variance_x = sum_xx * normalization - mean_x * mean_x
        covariance_xy = sum_xy * normalization - mean_x * mean_y
        variance_y = sum_yy * normalization - mean_y * mean_y
        features = total_gev, occupancy, e1_gev, e9_gev, e25_gev, mean_x, mean_y, variance_x, covariance_xy, variance_y
        for row, value in enumerate(features):
            feature_rows[row, shower] = value
    return feature_rows
