"""The jet energy resolution of dijet events, as in equation 2 of arXiv:2002.09678, with bootstrap errors.

RMS90 and mean90 are the RMS and the mean of the values in the shortest interval that contains 90% of them. The
resolution of one jet is √2 RMS90 / mean90 of the events' total energies. The perfect PFA is a reconstruction that
assigns every hit to its true particle.
"""

import math
from collections.abc import Callable

import numpy as np

from pfa.arrays import FloatArray
from pfa.event import Particles, Truth
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.statistics import estimate_with_bootstrap

MAX_COS_THETA = 0.7
MIN_EVENT_COUNT = 10
_RESAMPLE_COUNT = 300


def is_barrel_event(truth: Truth) -> bool:
    """Return whether the quarks in `truth` point into the barrel. Only such events count for the resolution."""
    return abs(truth.cos_theta) < MAX_COS_THETA


def compute_total_energy_gev(particles: Particles, truth: Truth) -> float:
    """Return the energy of `particles`, plus that of the neutrinos in `truth`, which no detector measures."""
    return float(particles.energy_gev.sum()) + truth.neutrino_gev


def compute_rms90(values: FloatArray) -> tuple[float, float]:
    """Return RMS90 and mean90 of `values`."""
    sorted_values = np.sort(values)
    core_count = math.ceil(0.9 * len(values))
    interval_widths = sorted_values[core_count - 1 :] - sorted_values[: len(values) - core_count + 1]
    start = np.argmin(interval_widths)
    core_values = sorted_values[start : start + core_count]
    return float(core_values.std()), float(core_values.mean())


def estimate_resolution_percent(totals_gev: FloatArray) -> Measurement:
    """Return the resolution from the events' `totals_gev`. Raise `UserError` for fewer than `MIN_EVENT_COUNT`."""
    return _bootstrap_events(_compute_resolution_percent, totals_gev)


def estimate_mean90_gev(totals_gev: FloatArray) -> Measurement:
    """Return mean90 of the events' `totals_gev`. Raise `UserError` for fewer than `MIN_EVENT_COUNT`."""
    return _bootstrap_events(lambda resampled_gev: compute_rms90(resampled_gev)[1], totals_gev)


def estimate_ratio_to_perfect(totals_gev: FloatArray, perfect_totals_gev: FloatArray) -> Measurement:
    """Return the resolution of `totals_gev` over that of the same events' `perfect_totals_gev`."""
    return _bootstrap_events(_compute_ratio_to_perfect, totals_gev, perfect_totals_gev)


def estimate_confusion_percent(totals_gev: FloatArray, perfect_totals_gev: FloatArray) -> Measurement:
    """Return the confusion term: the difference in quadrature between the two resolutions, or zero if it is negative.

    `totals_gev` and `perfect_totals_gev` are the total energies of the same events.
    """
    return _bootstrap_events(_compute_confusion_percent, totals_gev, perfect_totals_gev)


def _compute_resolution_percent(totals_gev: FloatArray) -> float:
    rms90_gev, mean90_gev = compute_rms90(totals_gev)
    return 100 * math.sqrt(2) * rms90_gev / mean90_gev


def _compute_ratio_to_perfect(totals_gev: FloatArray, perfect_totals_gev: FloatArray) -> float:
    return _compute_resolution_percent(totals_gev) / _compute_resolution_percent(perfect_totals_gev)


def _compute_confusion_percent(totals_gev: FloatArray, perfect_totals_gev: FloatArray) -> float:
    variance = _compute_resolution_percent(totals_gev) ** 2 - _compute_resolution_percent(perfect_totals_gev) ** 2
    return math.sqrt(max(variance, 0))


def _bootstrap_events(statistic: Callable[..., float], *columns: FloatArray) -> Measurement:
    """Return `statistic(*columns)` with its error. Rows are resampled, which preserves the columns' correlation."""
    event_count = len(columns[0])
    if event_count < MIN_EVENT_COUNT:
        raise UserError(
            f"a resolution needs at least {MIN_EVENT_COUNT} events with |cos θ| < {MAX_COS_THETA} (got {event_count})"
        )
    # Sorted, so that the error does not depend on the order of the events.
    events = np.array(columns)[:, np.lexsort(columns)].T
    return estimate_with_bootstrap(lambda rows: statistic(*rows.T), events, resample_count=_RESAMPLE_COUNT)
