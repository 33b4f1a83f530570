"""Metrics of how well the reconstruction separates a neutral hadron's shower from that of a nearby charged hadron.

In the truth of such an event, particle 0 is the charged hadron and particle 1 is the neutral hadron.
"""

import numpy as np

from pfa.event import Particles, Truth

_CHARGED_INDEX, _NEUTRAL_INDEX = 0, 1


def is_intact_pair(truth: Truth, track_count: int) -> bool:
    """Return whether `track_count` is 1, and `truth` has exactly two particles that both left hits."""
    if track_count != 1 or len(truth.pdg) != 2:
        return False
    return bool(np.isin((_CHARGED_INDEX, _NEUTRAL_INDEX), truth.hit_particle).all())


def compute_efficiency_and_purity(particles: Particles, truth: Truth) -> tuple[float, float]:
    """Return the efficiency and the purity with which `particles` recover the neutral hadron in `truth`.

    The efficiency is the fraction of its hits that are assigned to any neutral particle. The purity is the fraction of
    all hits in neutral particles that are its own, or zero if no neutral particle is reconstructed.
    """
    is_true_neutral = truth.hit_particle == _NEUTRAL_INDEX
    # An unassigned hit has the particle −1, which selects the appended False.
    is_reconstructed_neutral = np.append(particles.track < 0, False)[particles.hit_particle]
    matched_count = int(np.sum(is_true_neutral & is_reconstructed_neutral))
    efficiency = matched_count / int(is_true_neutral.sum())
    purity = matched_count / max(int(is_reconstructed_neutral.sum()), 1)
    return efficiency, purity
