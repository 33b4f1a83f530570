"""An example objective function: a toy model of a silicon strip sensor. Replace it with your own code."""

import numpy as np
from scipy.special import ndtr

TRACK_COUNT = 5000
CHARGE_E = 24_000
CLOUD_SIGMA_UM = 15
NOISE_E = 900


def strip_sensor(pitch_um: float, threshold_e: float, seed: int) -> dict[str, tuple[float, float]]:
    """Return the position resolution with its standard error, for the strip `pitch_um` and readout `threshold_e`.

    Each track deposits a Gaussian charge cloud on seven noisy strips, and is reconstructed at their charge centroid.
    Charges are in electrons. `seed` determines the tracks and the noise.
    """
    rng = np.random.default_rng(seed)
    strip_indices = np.arange(-3, 4)
    edges_um = np.arange(-3.5, 4) * pitch_um
    true_um = rng.uniform(-0.5, 0.5, (TRACK_COUNT, 1)) * pitch_um

    charge_fractions = np.diff(ndtr((edges_um - true_um) / CLOUD_SIGMA_UM))
    signal_e = CHARGE_E * charge_fractions + rng.normal(0, NOISE_E, charge_fractions.shape)
    # The strip with the largest signal is read even if it is below the threshold.
    track_threshold_e = np.minimum(threshold_e, signal_e.max(axis=1, keepdims=True))
    signal_e[signal_e < track_threshold_e] = 0

    centroid_um = signal_e @ strip_indices * pitch_um / signal_e.sum(axis=1)
    squared_residuals = (centroid_um - true_um[:, 0]) ** 2
    rms_um = np.sqrt(squared_residuals.mean())
    rms_error_um = squared_residuals.std() / np.sqrt(TRACK_COUNT) / (2 * rms_um)
    return {"resolution_um": (rms_um, rms_error_um)}
