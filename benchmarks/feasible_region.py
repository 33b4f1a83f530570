"""Compare two MCMC runs on the barrel with emcee's default move: python benchmarks/feasible_region.py [PNG]

It also counts the valid designs within the bounds and in the first run's box, and saves that run's PCA spectrum to PNG.
For the barrel, log P is its z span in cm.
"""

import sys
import time

import emcee
import numpy as np
from scipy.linalg import subspace_angles

from sciglass_opt.evaluation import Measurement
from sciglass_opt.optimizers import LogDensity, OptimizerSettings, estimate_region
from sciglass_opt.optimizers.region.mcmc import compute_convergence
from sciglass_opt.reports import region_plates
from sciglass_opt.sciglass import SciGlass

BARREL = SciGlass()
DENSITY = LogDensity(BARREL.parameters(), {}, BARREL.log_p)
DRAW_COUNT = 10**6
FULL_LENGTH_CM = 420
STRETCH_STEPS_PER_SAMPLE = 25


def print_run_row(label, cpu_time_s, mean_log_p, r_hat, autocorrelation_steps, sampled_steps):
    steps_text = f"{autocorrelation_steps:,.0f} of {sampled_steps:,}"
    print(f"| {label} | {cpu_time_s:.0f} | {mean_log_p} | {r_hat:.3f} | {steps_text} |", flush=True)


def run_tempered_sampler(seed):
    """Estimate the region with the default settings, print its diagnostics, and return it."""
    settings = OptimizerSettings()
    start_time = time.process_time()
    region = estimate_region(DENSITY, seed, settings.mcmc_steps, settings.box_sigmas)
    cpu_time_s = time.process_time() - start_time
    chain = region.chain
    print_run_row(
        f"Seed {seed}", cpu_time_s, chain.log_p, chain.r_hat, chain.autocorrelation_steps, chain.sampled_steps
    )
    return region


def run_stretch_sampler(chain):
    """Run emcee's stretch move with as many walkers and steps as `chain` had, and print its diagnostics."""
    start_time = time.process_time()
    start_points, _ = DENSITY.draw_valid_points(seed=1)
    state = emcee.State(start_points[: chain.walkers], random_state=np.random.RandomState(1).get_state())
    sampler = emcee.EnsembleSampler(*state.coords.shape, DENSITY, vectorize=True)
    sample_count = (chain.burn_in_steps + chain.sampled_steps) // STRETCH_STEPS_PER_SAMPLE
    sampler.run_mcmc(state, sample_count, thin_by=STRETCH_STEPS_PER_SAMPLE)

    burn_in_count = chain.burn_in_steps // STRETCH_STEPS_PER_SAMPLE
    samples = np.dstack([sampler.get_chain(), sampler.get_log_prob()])[burn_in_count:]
    autocorrelation_times, r_hats = compute_convergence(samples)
    walker_means = samples[..., -1].mean(axis=0)
    mean_log_p = Measurement(walker_means.mean(), walker_means.std(ddof=1) / np.sqrt(len(walker_means)))
    autocorrelation_steps = STRETCH_STEPS_PER_SAMPLE * autocorrelation_times.max()
    cpu_time_s = time.process_time() - start_time
    print_run_row("The stretch move", cpu_time_s, mean_log_p, r_hats.max(), autocorrelation_steps, chain.sampled_steps)


def compute_percentage(mask):
    """Return the percentage of true values in `mask`, with its binomial error."""
    fraction = mask.mean()
    return Measurement(100 * fraction, 100 * np.sqrt(fraction * (1 - fraction) / len(mask)))


def print_valid_fractions(region):
    print(f"\n| Drawn uniformly in | Valid, % | Valid and at least {FULL_LENGTH_CM} cm long, % |\n|---|---|---|")
    points = np.random.default_rng(99).random((DRAW_COUNT, len(DENSITY.parameters)))
    for label, unit_points in {"The bounds": points, "The box": region.from_box(points)}.items():
        spans_cm = DENSITY(unit_points)
        print(f"| {label} | {compute_percentage(spans_cm > 0)} | {compute_percentage(spans_cm >= FULL_LENGTH_CM)} |")


def main():
    print("| Run | CPU seconds | Mean log P | R̂ | Autocorrelation time, in steps |\n|---|---|---|---|---|")
    regions = [run_tempered_sampler(seed) for seed in (1, 2)]
    run_stretch_sampler(regions[0].chain)
    angles_deg = np.degrees(subspace_angles(*(np.transpose(region.directions[:2]) for region in regions)))
    print(f"\nPrincipal angles between the two most constrained directions: {angles_deg.round(1)} degrees")
    for region in regions:
        print(f"Standard deviations: {np.round(region.sigmas, 3)}")
    print_valid_fractions(regions[0])
    for image_path in sys.argv[1:]:
        _traces, spectrum, _directions = region_plates(regions[0])
        spectrum.figure.savefig(image_path, dpi=90)


if __name__ == "__main__":
    main()
