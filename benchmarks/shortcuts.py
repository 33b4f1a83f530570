"""Measure how Geant4's faster settings ("shortcuts") change the metrics of three different SciGlass barrel designs.

Usage: python benchmarks/shortcuts.py [WORKERS]

With an empty cache it takes about 40 CPU minutes.
"""

import sys

import numpy as np
from designs import draw_long_designs

import sciglass_opt
from sciglass_opt.evaluation import Measurement
from sciglass_opt.sciglass import REFERENCE, SciGlass

SEED = 11
FAST_EVALUATOR = SciGlass(electrons=5000, pions=40000)


def select_designs():
    """Return the reference design, and of 20 random long designs those with the minimum and maximum tower count."""
    candidates = draw_long_designs(20, SEED)
    tower_counts = FAST_EVALUATOR.exact_metrics(candidates)["tower_count"]
    return {
        "reference": REFERENCE.flat(),
        "minimum tower count": candidates[tower_counts.argmin()],
        "maximum tower count": candidates[tower_counts.argmax()],
    }


def compute_difference(before, after):
    return Measurement(after.value - before.value, np.hypot(before.error, after.error))


def compute_percent_change(before, after):
    ratio = after.value / before.value
    relative_error = np.hypot(before.error / before.value, after.error / after.value)
    return Measurement(100 * (ratio - 1), 100 * ratio * relative_error)


def compute_mean(measurements):
    """Return the mean of independent `measurements`."""
    mean_value = np.mean([measurement.value for measurement in measurements])
    error_of_sum = np.linalg.norm([measurement.error for measurement in measurements])
    return Measurement(mean_value, error_of_sum / len(measurements))


def main(worker_count=None):
    e_over_p_shifts = []
    rejection_changes = []
    for index, (name, design) in enumerate(select_designs().items()):
        # Each design has its own seed, so that the errors of the designs are independent.
        seed = SEED + index
        full_metrics = sciglass_opt.evaluate(FAST_EVALUATOR.in_full(), design, seed=seed, workers=worker_count).metrics
        fast_metrics = sciglass_opt.evaluate(FAST_EVALUATOR, design, seed=seed, workers=worker_count).metrics
        e_over_p_shifts.append(compute_difference(full_metrics["e_over_p"], fast_metrics["e_over_p"]))
        rejection_changes.append(compute_percent_change(full_metrics["pion_rejection"], fast_metrics["pion_rejection"]))
        print(
            f"{name} ({full_metrics['tower_count']} towers): "
            f"E/p {full_metrics['e_over_p']} changes by {e_over_p_shifts[-1]}; "
            f"rejection {full_metrics['pion_rejection']} by ({rejection_changes[-1]})%",
            flush=True,
        )

    print(
        f"Mean: E/p changes by {compute_mean(e_over_p_shifts)} (limit 0.003), "
        f"and rejection by ({compute_mean(rejection_changes)})% (limit 15%)"
    )
    mean_absolute_shift = np.mean([abs(shift.value) for shift in e_over_p_shifts])
    mean_absolute_change = np.mean([abs(change.value) for change in rejection_changes])
    print(f"Mean absolute change: {mean_absolute_shift:.4f} and {mean_absolute_change:.0f}%")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
