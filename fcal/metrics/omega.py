"""The analysis of ω → π⁺π⁻π⁰ events, which selects the two photons of π⁰ → γγ among an event's neutral showers.

The other neutral showers are mainly split-offs, the secondary showers of the charged pions. Three selection rules are
compared: the two highest classifier scores, the two highest energies, and the pair nearest to the π⁰ mass.
"""

from dataclasses import dataclass

import numpy as np

from fcal.data.showers import Float32Array, IntArray, Label, Showers
from fcal.kinematics import compute_mass_gev
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import FloatArray, Measurement
from sciglass_opt.evaluation.statistics import estimate_fraction, estimate_mean

from .peaks import Peak, fit_peak

PI0_WINDOW_GEV = (0.09, 0.18)
OMEGA_WINDOW_GEV = (0.70, 0.866)
"""The mass ranges in which the two peaks are fitted."""
_PI0_MASS_GEV = 0.1349768


@dataclass(frozen=True)
class RuleMetrics:
    """The performance of one selection rule. A fraction is None without labels, and a peak is None if its fit fails.

    Attributes:
        both_right: The fraction of events in which both selected showers are photons.
        split_offs_chosen: The fraction of the selected showers that are split-offs.
        pi0: The peak in the mass of the two showers.
        omega: The peak in the mass of the two showers and the charged pions.
    """

    both_right: Measurement | None
    split_offs_chosen: Measurement | None
    pi0: Peak | None
    omega: Peak | None


@dataclass(frozen=True)
class OmegaMetrics:
    """The result of the ω analysis. The fractions that require labels are None without them.

    Attributes:
        events: The number of events with at least two neutral showers.
        neutral_showers: The mean number of neutral showers in those events.
        both_present: The fraction of events in which each photon has a neutral shower, which no rule can exceed.
        false_positive_rate: The fraction of split-offs with a photon probability above 0.5.
        passing: The fractions of events with fewer than, exactly, and more than two showers above 0.5.
        rules: The performance of each selection rule, by name.
    """

    events: int
    neutral_showers: Measurement
    both_present: Measurement | None
    false_positive_rate: Measurement | None
    passing: dict[str, Measurement]
    rules: dict[str, RuleMetrics]


@dataclass(frozen=True)
class PhotonCandidates:
    """The neutral showers of the events that have at least two, sorted by event.

    Attributes:
        showers: The showers.
        logits: The classifier's photon logit of each shower.
        events: The event of each shower, numbered from 0.
        p4: px, py, pz and E in GeV of each shower, as a photon from the target.
        selected_pairs: For each rule, the indices of the two selected showers in each event.
    """

    showers: Showers
    logits: Float32Array
    events: IntArray
    p4: FloatArray
    selected_pairs: dict[str, IntArray]

    def compute_masses_gev(self, rule: str) -> tuple[FloatArray, FloatArray]:
        """Return the π⁰ mass and the ω mass of each event, for the showers that `rule` selects."""
        pairs = self.selected_pairs[rule]
        pi0_p4 = self.p4[pairs].sum(axis=1)
        pions_p4 = self.showers.require_column("pions_gev")[pairs[:, 0]]
        return compute_mass_gev(pi0_p4), compute_mass_gev(pi0_p4 + pions_p4)


def select_photon_candidates(showers: Showers, logits: Float32Array) -> PhotonCandidates:
    """Apply each selection rule to the neutral `showers` of ω events, which have the photon `logits`.

    Raises:
        UserError: No event has two showers, or the showers lack positions or energies.
    """
    _, events, shower_counts = np.unique(showers.require_column("event"), return_inverse=True, return_counts=True)
    rows = np.flatnonzero(shower_counts[events] >= 2)
    if not len(rows):
        raise UserError("the ω analysis requires events with two neutral showers, but the sample has none")
    rows = rows[np.argsort(events[rows], kind="stable")]
    showers, logits = showers.select_rows(rows), logits[rows]
    _, events = np.unique(events[rows], return_inverse=True)

    position_cm = showers.require_column("position_cm").astype(np.float64)
    energy_gev = showers.require_column("energy_gev")
    directions = position_cm / np.linalg.norm(position_cm, axis=1, keepdims=True)
    p4 = energy_gev[:, None] * np.column_stack([directions, np.ones(len(directions))])
    selected_pairs = {
        "classifier": _select_highest_two(events, logits),
        "most_energetic": _select_highest_two(events, energy_gev),
        "nearest_pi0_mass": _select_nearest_pi0_mass(events, p4),
    }
    return PhotonCandidates(showers, logits, events, p4, selected_pairs)


def compute_omega_metrics(candidates: PhotonCandidates) -> OmegaMetrics:
    """Return the metrics of the classifier and of each selection rule for `candidates`."""
    events, labels = candidates.events, candidates.showers.label
    is_passing = candidates.logits > 0
    passing_counts = np.bincount(events, is_passing)
    both_present = false_positive_rate = None
    if labels is not None:
        both_present = estimate_fraction(np.bincount(events, labels == Label.PHOTON) >= 2)
        is_split_off = labels == Label.SPLIT_OFF
        if is_split_off.any():
            false_positive_rate = estimate_fraction(is_passing[is_split_off])
    return OmegaMetrics(
        events=len(passing_counts),
        neutral_showers=estimate_mean(np.bincount(events)),
        both_present=both_present,
        false_positive_rate=false_positive_rate,
        passing={
            "fewer_than_two": estimate_fraction(passing_counts < 2),
            "two": estimate_fraction(passing_counts == 2),
            "more_than_two": estimate_fraction(passing_counts > 2),
        },
        rules={rule: _compute_rule_metrics(candidates, rule) for rule in candidates.selected_pairs},
    )


def _compute_rule_metrics(candidates: PhotonCandidates, rule: str) -> RuleMetrics:
    both_photons = split_off_fraction = None
    if candidates.showers.label is not None:
        pair_labels = candidates.showers.label[candidates.selected_pairs[rule]]
        both_photons = estimate_fraction((pair_labels == Label.PHOTON).all(axis=1))
        split_off_fraction = estimate_mean((pair_labels == Label.SPLIT_OFF).mean(axis=1))
    pi0_mass_gev, omega_mass_gev = candidates.compute_masses_gev(rule)
    return RuleMetrics(
        both_right=both_photons,
        split_offs_chosen=split_off_fraction,
        pi0=fit_peak(pi0_mass_gev, PI0_WINDOW_GEV),
        omega=fit_peak(omega_mass_gev, OMEGA_WINDOW_GEV),
    )


def _select_highest_two(events: IntArray, values: Float32Array) -> IntArray:
    """Return the indices of the two highest `values` in each event."""
    order = np.lexsort((-values, events))
    _, event_starts = np.unique(events, return_index=True)
    return np.column_stack([order[event_starts], order[event_starts + 1]])


def _select_nearest_pi0_mass(events: IntArray, p4: FloatArray) -> IntArray:
    """Return the indices of the pair in each event whose invariant mass is nearest to the π⁰ mass."""
    _, event_starts, shower_counts = np.unique(events, return_index=True, return_counts=True)
    best_pairs = np.zeros((len(event_starts), 2), np.int64)
    min_offsets_gev = np.full(len(event_starts), np.inf)
    # Each iteration pairs one shower of every event with all earlier showers of that event.
    for second_offset in range(1, shower_counts.max()):
        active_events = np.flatnonzero(second_offset < shower_counts)
        starts = event_starts[active_events]
        first_rows = starts[:, None] + np.arange(second_offset)
        second_rows = starts + second_offset
        offsets_gev = abs(compute_mass_gev(p4[first_rows] + p4[second_rows, None]) - _PI0_MASS_GEV)
        pairs = np.column_stack([starts + offsets_gev.argmin(axis=1), second_rows])
        pair_offsets_gev = offsets_gev.min(axis=1)
        is_nearer = pair_offsets_gev < min_offsets_gev[active_events]
        best_pairs[active_events[is_nearer]] = pairs[is_nearer]
        min_offsets_gev[active_events[is_nearer]] = pair_offsets_gev[is_nearer]
    return best_pairs
