"""Reconstructs a file from `pfa simulate`, and measures the jet energy resolution or the separation of hadron pairs.

The perfect PFA (particle-flow algorithm) is a reconstruction that assigns every hit to its true particle. The fields of
the results are the keys that the commands print with `--json`.
"""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pfa.arrays import FloatArray
from pfa.io.events import EventFile, open_events
from pfa.reconstruction.pipeline import Reconstruction
from pfa.settings import April
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.statistics import estimate_mean
from sciglass_opt.execution.tasks import Task, TaskRunner, run_serially

from .perfect import build_perfect_particles
from .resolution import (
    compute_total_energy_gev,
    estimate_confusion_percent,
    estimate_mean90_gev,
    estimate_ratio_to_perfect,
    estimate_resolution_percent,
    is_barrel_event,
)
from .separation import compute_efficiency_and_purity, is_intact_pair


@dataclass(frozen=True)
class Resolution:
    """The jet energy resolution in a file of dijets: √2 RMS90 / mean90 of the total energy.

    Attributes:
        ecm_gev: The true energy of both jets together.
        events: The number of events that count, which are those whose quarks point into the barrel.
        ms_per_event: The mean CPU time of the reconstruction.
        april: The reconstruction's resolution, in percent.
        perfect: The perfect PFA's resolution, in percent.
        ratio: `april` over `perfect`.
        confusion: The difference in quadrature between `april` and `perfect`, in percent.
        mean_gev: mean90 of the reconstructed total energy.
    """

    ecm_gev: float
    events: int
    ms_per_event: float
    april: Measurement
    perfect: Measurement
    ratio: Measurement
    confusion: Measurement
    mean_gev: Measurement


@dataclass(frozen=True)
class Separation:
    """The recovery of a neutral hadron beside a charged pion.

    Attributes:
        events: The number of events that count, which are those in which both particles reached the calorimeters.
        efficiency: The mean fraction of the neutral hadron's hits that are assigned to neutral particles.
        purity: The mean fraction of the hits in neutral particles that are the neutral hadron's.
    """

    events: int
    efficiency: Measurement
    purity: Measurement


def resolution(
    file: EventFile | Path | str, settings: April | None = None, runner: TaskRunner = run_serially
) -> Resolution:
    """Return the jet energy resolution of the reconstruction, and that of the perfect PFA.

    Args:
        file: Simulated dijets, as a path or as the result of `open_events`.
        settings: The reconstruction's settings. Default: `April()`.
        runner: Runs the tasks, such as `sciglass_opt.Workers()`. Default: the calling process.

    Raises:
        UserError: The file has no dijets with their truth, or too few.
    """
    event_file = _open_simulated_file(file, source_kind="Dijets", simulate_option="--ecm")
    measure_batch = partial(_measure_dijets, event_file, settings or April())
    tasks = [Task("totals", partial(measure_batch, entries)) for entries in event_file.split_into_batches()]
    totals_gev, perfect_totals_gev, durations_s = np.vstack(list(runner(tasks))).T
    april_percent = estimate_resolution_percent(totals_gev)
    return Resolution(
        ecm_gev=event_file.metadata["source"]["ecm_gev"],
        events=len(totals_gev),
        ms_per_event=1000 * float(durations_s.mean()),
        april=april_percent,
        perfect=estimate_resolution_percent(perfect_totals_gev),
        ratio=estimate_ratio_to_perfect(totals_gev, perfect_totals_gev),
        confusion=estimate_confusion_percent(totals_gev, perfect_totals_gev),
        mean_gev=estimate_mean90_gev(totals_gev),
    )


def separation(
    file: EventFile | Path | str, settings: April | None = None, runner: TaskRunner = run_serially
) -> Separation:
    """Return the mean efficiency and purity of the neutral hadron in events with a pair of hadrons.

    Args:
        file: Simulated pairs, as a path or as the result of `open_events`.
        settings: The reconstruction's settings. Default: `April()`.
        runner: Runs the tasks, such as `sciglass_opt.Workers()`. Default: the calling process.

    Raises:
        UserError: The file has no pairs with their truth, or too few.
    """
    event_file = _open_simulated_file(file, source_kind="Pairs", simulate_option="--pair")
    measure_batch = partial(_measure_pairs, event_file, settings or April())
    tasks = [Task("pairs", partial(measure_batch, entries)) for entries in event_file.split_into_batches()]
    efficiencies, purities = np.vstack(list(runner(tasks))).T
    event_count = len(purities)
    if event_count < 2:
        raise UserError(f"a separation needs at least 2 events in which both particles leave hits (got {event_count})")
    # Sorted, so that rounding errors do not depend on the order of the events.
    return Separation(event_count, estimate_mean(np.sort(efficiencies)), estimate_mean(np.sort(purities)))


def _open_simulated_file(file: EventFile | Path | str, source_kind: str, simulate_option: str) -> EventFile:
    event_file = open_events(file)
    if not event_file.has_truth or event_file.metadata["source"]["kind"] != source_kind:
        raise UserError(
            f"{event_file.path} contains no {source_kind.lower()} with their truth; "
            f"create them with `pfa simulate {simulate_option}`"
        )
    return event_file


def _measure_dijets(file: EventFile, settings: April, entries: range) -> FloatArray:
    """Return a row for each barrel event: its total energy in GeV, that of the perfect PFA, and the CPU seconds."""
    reconstruct = Reconstruction(file.layout, file.calibration, settings)
    rows: list[tuple[float, float, float]] = []
    for event, truth in zip(file.events(entries), file.read_truths(entries), strict=True):
        if not is_barrel_event(truth):
            continue
        if not rows:
            reconstruct(event)  # A warm-up, so that no compilation or import is timed.
        start_s = time.thread_time()
        particles = reconstruct(event)
        duration_s = time.thread_time() - start_s
        perfect_particles = build_perfect_particles(event, truth, file.layout, file.calibration)
        total_gev = compute_total_energy_gev(particles, truth)
        rows.append((total_gev, compute_total_energy_gev(perfect_particles, truth), duration_s))
    return np.reshape(rows, (-1, 3))


def _measure_pairs(file: EventFile, settings: April, entries: range) -> FloatArray:
    """Return a row with the efficiency and the purity for each event with an intact pair."""
    reconstruct = Reconstruction(file.layout, file.calibration, settings)
    rows = [
        compute_efficiency_and_purity(reconstruct(event), truth)
        for event, truth in zip(file.events(entries), file.read_truths(entries), strict=True)
        if is_intact_pair(truth, len(event.tracks.charge))
    ]
    return np.reshape(rows, (-1, 2))
