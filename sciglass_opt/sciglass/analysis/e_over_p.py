"""Collect the E/p of the events of each particle gun, and estimate its mean.

E/p is the energy that the calorimeter measures in an event, divided by the momentum of the primary particle. The values
stay grouped in chunks, in generated order, because the standard error depends on each chunk's stratification.
"""

from collections.abc import Sequence

import numpy as np

from sciglass_opt.evaluation import FloatArray, Measurement
from sciglass_opt.simulation.sources.guns import Gun
from sciglass_opt.simulation.sources.stratification import compute_row_means, error_of_mean

ELECTRON_PDG = 11
PION_PDG = -211

EOverPByGun = list[tuple[Gun, FloatArray]]
"""The result of a task: guns, each with the E/p of one chunk of its events.

An array has the shape (event,) from Geant4, and (shower, use) from the replay of stored showers.
"""


def select_gun_chunks(gun: Gun, results: Sequence[EOverPByGun]) -> list[FloatArray]:
    """Return the E/p arrays in `results` that belong to `gun`, in order."""
    return [e_over_p for result in results for result_gun, e_over_p in result if result_gun == gun]


def estimate_mean_e_over_p(chunks: Sequence[FloatArray]) -> Measurement:
    """Return the mean of the E/p values in `chunks`, with its standard error.

    If the estimated error is 0, as when no particle hits a tower, it is replaced by the effect of one event of E/p = 1.
    """
    e_over_p = np.concatenate(chunks)
    standard_error = error_of_mean([compute_row_means(chunk) for chunk in chunks])
    return Measurement(float(e_over_p.mean()), standard_error or 1 / e_over_p.size)
