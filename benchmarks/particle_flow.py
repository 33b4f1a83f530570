"""Measure the physics results of docs/pfa-results.md, on events that were not used for calibration, tuning or training.

    python benchmarks/particle_flow.py DIRECTORY [jets] [beam] [energy] [shortcuts]

The samples are written to DIRECTORY and reused. Simulating all of them takes two hours of one core.
"""

import argparse
from pathlib import Path

import numpy as np

import pfa
from pfa.constants import PION_PDG
from pfa.reconstruction.april.preparation import prepare_event
from sciglass_opt import Workers
from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.statistics import estimate_mean

SEED = 1
DIJET_COUNTS_BY_ECM_GEV = {91.2: 2000, 200: 500, 360: 500, 500: 500}
PRESETS_BY_LABEL = {"The paper's algorithm": "paper", "With hit removal": "rough", "Default": "default"}
PROTOTYPE_EVALUATOR = pfa.ParticleFlow(detector={"kind": "prototype"})
TEST_BEAM_HIT_COUNTS_BY_GEV = {10: 187, 30: 471, 50: 739, 80: 1150}
# ArborPFA's published efficiency and purity, by the distance in cm between the two hadrons.
ARBOR_PFA_RESULTS = {5: (0.37, 0.38), 10: (0.77, 0.74), 20: (0.94, 0.88), 30: (0.97, 0.90)}
PAIR_COUNT = 375
RESAMPLE_COUNT = 300


def ensure_sample(directory, name, source, event_count, evaluator=None):
    """Return the path of the sample `name` in `directory`, and simulate it if it does not exist."""
    path = directory / f"{name}.root"
    if not path.exists():
        pfa.simulate(source, event_count, SEED, path, evaluator, Workers())
    return path


def ensure_dijets(directory, ecm_gev):
    """Return the path of the dijet sample at `ecm_gev` in `directory`."""
    return ensure_sample(directory, f"dijets{ecm_gev:g}", pfa.Dijets(ecm_gev), DIJET_COUNTS_BY_ECM_GEV[ecm_gev])


def load_pions(directory, momentum_gev, event_count=100, evaluator=PROTOTYPE_EVALUATOR):
    """Return a file of pions in the prototype, and those of its events in which the pion did not decay in flight."""
    name = f"pions{momentum_gev}-{event_count}-{evaluator.shortcuts}"
    source = pfa.Singles(-PION_PDG, (momentum_gev, momentum_gev))
    file = pfa.open_events(ensure_sample(directory, name, source, event_count, evaluator))
    return file, [event for event in file.events(range(event_count)) if not event.tracks.last_point_mm.any()]


def estimate_hit_count(events):
    return estimate_mean(np.array([len(event.hits.signal) for event in events]))


def compute_hadron_energy_gev(file, event, estimator):
    """Return the energy of all hits of `event`, as one hadron."""
    prepared = prepare_event(event, file.layout, file.calibration, estimator)
    hit_cluster = np.zeros(len(prepared.signal), np.int64)
    [energy_gev] = file.calibration.compute_hadron_energies_gev(
        estimator, prepared.in_hcal, prepared.signal, prepared.hadron_gev, hit_cluster, cluster_count=1
    )
    return energy_gev


def measure_jet_resolution(directory):
    """Print the resolution of each preset at each energy, and plot them."""
    curves = {label: [] for label in (*PRESETS_BY_LABEL, "Perfect PFA")}
    for ecm_gev in DIJET_COUNTS_BY_ECM_GEV:
        for label, preset in PRESETS_BY_LABEL.items():
            result = pfa.resolution(ensure_dijets(directory, ecm_gev), pfa.April(preset=preset), Workers())
            curves[label].append((ecm_gev / 2, result.april))
            print(label, ", ".join(f"{name} {value}" for name, value in vars(result).items()), flush=True)
        curves["Perfect PFA"].append((ecm_gev / 2, result.perfect))
    pfa.plot_resolutions(curves).savefig(directory / "pfa-resolution.png", dpi=110)


def compare_with_test_beam(directory):
    """Print the prototype's hit counts and its separation of hadron pairs, with the published values."""
    for momentum_gev, expected_count in TEST_BEAM_HIT_COUNTS_BY_GEV.items():
        _, events = load_pions(directory, momentum_gev)
        hit_count = estimate_hit_count(events)
        deviation = hit_count.value / expected_count - 1
        print(f"{momentum_gev} GeV: {hit_count} hits, {deviation:+.0%} from the test beam", flush=True)
    for distance_cm, published_result in ARBOR_PFA_RESULTS.items():
        source = pfa.Pairs((30, 30), (10, 10), (10 * distance_cm, 10 * distance_cm))
        path = ensure_sample(directory, f"pairs{distance_cm}", source, PAIR_COUNT, PROTOTYPE_EVALUATOR)
        for preset in ("default", "paper"):
            result = pfa.separation(path, pfa.April(preset=preset))
            print(
                f"{distance_cm} cm, {preset}: efficiency {result.efficiency}, purity {result.purity} "
                f"in {result.events} events; ArborPFA has {published_result}"
            )


def measure_pion_response(directory):
    """Print each energy estimator's response to pions in the prototype, and its RMS over its mean."""
    rng = np.random.default_rng(0)
    for momentum_gev in TEST_BEAM_HIT_COUNTS_BY_GEV:
        file, events = load_pions(directory, momentum_gev)
        for estimator in ("linear", "quadratic", "density"):
            energies_gev = np.array([compute_hadron_energy_gev(file, event, estimator) for event in events])
            resamples_gev = rng.choice(energies_gev, (RESAMPLE_COUNT, len(energies_gev)))
            error_percent = 100 * np.std(resamples_gev.std(axis=1) / resamples_gev.mean(axis=1))
            resolution_percent = Measurement(100 * energies_gev.std() / energies_gev.mean(), error_percent)
            response = estimate_mean(energies_gev / momentum_gev)
            print(f"{momentum_gev} GeV, {estimator}: response {response}, resolution {resolution_percent}%")


def compare_with_full_physics(directory):
    """Print the hit count of 10 GeV pions with and without `evaluator.shortcuts`."""
    for evaluator in (PROTOTYPE_EVALUATOR, PROTOTYPE_EVALUATOR.in_full()):
        _, events = load_pions(directory, 10, 1000, evaluator)
        print(f"{evaluator.engine_name()}: {estimate_hit_count(events)} hits")


STUDIES = {
    "jets": measure_jet_resolution,
    "beam": compare_with_test_beam,
    "energy": measure_pion_response,
    "shortcuts": compare_with_full_physics,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="the directory of the samples")
    parser.add_argument("studies", nargs="*", choices=STUDIES, help="the studies to run (default: all)")
    arguments = parser.parse_args()
    arguments.directory.mkdir(exist_ok=True)
    for name in arguments.studies or STUDIES:
        STUDIES[name](arguments.directory)


if __name__ == "__main__":
    main()
