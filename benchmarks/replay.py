"""Compare the SciGlass barrel's shower replay with Geant4 on 20 long designs, in accuracy and in cost.

Usage: python benchmarks/replay.py [WORKERS]

With an empty cache it takes about 45 CPU minutes.
"""

import sys
import time

import numpy as np
from designs import draw_long_designs
from scipy import stats
from stock import time_stock_barrel

import sciglass_opt
from sciglass_opt.sciglass import SciGlass

SEED = 31
DESIGN_COUNT = 20
GEANT4_EVALUATOR = SciGlass(electrons=3000, pions=20000)
REPLAY_EVALUATOR = SciGlass(engine="replay", electrons=4000, pions=40000)


def estimate_stock_seconds(design):
    """Extrapolate the time of an unmodified ddsim for the Geant4 samples from a quarter of them, with one start-up."""
    quarter_s = time_stock_barrel(SciGlass(electrons=750, pions=5000), design)
    start_up_s = time_stock_barrel(SciGlass(electrons=2, pions=2), design)
    return 4 * quarter_s - 3 * start_up_s


def collect_losses(metric, metrics_by_design):
    """Return the values and the errors of `metric` as the optimiser sees them: negated, and for a rejection, log10."""
    losses = [metric.to_loss_measurement(metrics[metric.name]) for metrics in metrics_by_design]
    return np.array([loss.value for loss in losses]), np.array([loss.error for loss in losses])


def print_comparison(metric, geant4_metrics, replay_metrics, cost_ratio):
    """Print how well replay predicts `metric`. `cost_ratio` is stock ddsim's time for a design over replay's."""
    geant4_losses, geant4_errors = collect_losses(metric, geant4_metrics)
    replay_losses, replay_errors = collect_losses(metric, replay_metrics)
    differences = geant4_losses - replay_losses
    correlation = stats.pearsonr(replay_losses, geant4_losses)
    interval = correlation.confidence_interval(0.68)
    fit = stats.linregress(replay_losses, geant4_losses)
    print(
        f"{metric.name}: correlation {correlation.statistic:.3f} ({interval.low:.3f} to {interval.high:.3f}), "
        f"slope {fit.slope:.2f} ± {fit.stderr:.2f}; "
        f"replay is {differences.mean():.4f} ± {stats.sem(differences):.4f} high"
    )

    best_indices = np.argsort(replay_losses)[: len(replay_losses) // 2]
    best_correlation = stats.pearsonr(replay_losses[best_indices], geant4_losses[best_indices]).statistic
    print(f"  In the half that replay ranks best, the correlation is {best_correlation:.3f}")

    noise_variance = np.mean(geant4_errors**2)
    bias_deviation = np.sqrt(max(np.var(differences, ddof=1) - noise_variance, 0))
    print(
        f"  Geant4's spread {geant4_losses.std(ddof=1):.4f} and noise {noise_variance**0.5:.4f}; "
        f"design-dependent bias {bias_deviation:.4f}"
    )
    speed_up = cost_ratio * noise_variance / np.mean(replay_errors**2)
    print(
        f"  Replay's error, with its library's, is {replay_errors.mean():.4f}: {speed_up:,.0f}× faster at equal error"
    )


def main(worker_count=None):
    designs = draw_long_designs(DESIGN_COUNT, SEED)
    library_cost = sciglass_opt.evaluate(REPLAY_EVALUATOR, designs[0], workers=worker_count).cost
    if library_cost.computed:
        print(f"The library took {library_cost.worker_seconds:.0f} CPU s")
    geant4_metrics = [
        sciglass_opt.evaluate(GEANT4_EVALUATOR, design, seed=SEED + index, workers=worker_count).metrics
        for index, design in enumerate(designs)
    ]

    REPLAY_EVALUATOR(designs[0])  # This loads the compiled kernel before the timing starts.
    start_time = time.perf_counter()
    replay_metrics = [REPLAY_EVALUATOR(design).metrics for design in designs]
    replay_s = (time.perf_counter() - start_time) / len(designs)
    stock_s = estimate_stock_seconds(designs[0])
    print(f"Replay takes {replay_s:.2f} s per design, including the time to read its library.")
    print(f"Stock ddsim takes {stock_s:.0f} s for the Geant4 samples, extrapolated from a quarter of them.")

    for metric in GEANT4_EVALUATOR.usual_objectives():
        print_comparison(metric, geant4_metrics, replay_metrics, stock_s / replay_s)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
