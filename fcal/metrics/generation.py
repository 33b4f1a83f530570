"""Metrics of the agreement between generated photon showers and showers that Geant4 simulated.

A shower's response is the sum of its cell energies divided by the thrown (true) energy of its photon.
"""

from dataclasses import dataclass

import numpy as np

from fcal.data.binning import estimate_separation_power, group_by_energy
from fcal.data.shape_features import COMPARED_FEATURES, compute_shape_features
from fcal.data.showers import Float32Array, Showers
from fcal.models.generators.generator import Generator
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.statistics import estimate_mean, estimate_ratio, estimate_standard_deviation

from .discriminator import ShowerSample, estimate_discriminator_aucs, estimate_memorization, get_highest_auc

_MIN_SHOWER_COUNT = 100
_MAX_SHOWER_COUNT = 100_000
_ENERGY_BIN_EDGES_GEV = (0.1, 0.5, 1, 1.5, 2, 3, 4)
_MIN_BIN_SHOWER_COUNT = 10
_RESPONSE_DRAW_COUNT = 4
"""The number of generated showers for each simulated one in the comparison of the response."""


@dataclass(frozen=True)
class GeneratorMetrics:
    """The agreement of a generator with the simulation.

    Attributes:
        showers: The number of simulated showers, which is also the number of generated ones.
        auc: The highest value of `auc_by_judge`. 0.5 is ideal.
        auc_by_judge: The area under the ROC curve of each discriminator, a classifier that is trained to distinguish
            simulated from generated showers.
        auc_of_simulation: `auc` for one half of the simulated showers against the other half, as a control.
        separation_power: The difference between the histograms of each shape feature, from 0 to 1.
        mean_ratio: The generated over the simulated mean of the response, by bin of thrown energy.
        width_ratio: The same ratio for the standard deviation of the response.
        nearer_to_training: 0.5 if the generator copies no training shower, and up to 1 if it does. None if its
            training showers are unavailable.
    """

    showers: int
    auc: Measurement
    auc_by_judge: dict[str, Measurement]
    auc_of_simulation: Measurement
    separation_power: dict[str, Measurement]
    mean_ratio: dict[str, Measurement]
    width_ratio: dict[str, Measurement]
    nearer_to_training: Measurement | None


def generate_paired_showers(generator: Generator, showers: Showers, seed: int) -> tuple[ShowerSample, ShowerSample]:
    """Return up to 100,000 simulated `showers` in random order, and one from `generator` at each thrown energy.

    `seed` determines the order and the generated showers.

    Raises:
        UserError: There are fewer than 100 `showers`.
    """
    if len(showers) < _MIN_SHOWER_COUNT:
        min_gev, max_gev = generator.metadata.energy_range_gev
        raise UserError(
            f"scoring a generator requires {_MIN_SHOWER_COUNT} fiducial photons of {min_gev:g} to {max_gev:g} GeV "
            f"that it was not trained on, but there are {len(showers)}"
        )
    order = np.random.default_rng(seed).permutation(len(showers))
    showers = showers.select_rows(order[:_MAX_SHOWER_COUNT])
    thrown_gev = showers.require_column("thrown_gev")
    return ShowerSample(thrown_gev, showers.patches), ShowerSample(thrown_gev, generator(thrown_gev, seed))


def compute_generator_metrics(
    generator: Generator, unseen_showers: Showers, training_showers: Showers | None, seed: int
) -> GeneratorMetrics:
    """Compare a generator with the simulation.

    Args:
        generator: The generator to score.
        unseen_showers: Simulated showers that it was not trained on, from `generator.select_comparable_showers`.
        training_showers: Its training showers with the same selection, if they are available.
        seed: Determines the generated showers.

    Raises:
        UserError: There are fewer than 100 `unseen_showers`.
    """
    simulated, generated = generate_paired_showers(generator, unseen_showers, seed)
    aucs = estimate_discriminator_aucs(simulated, generated)
    half_count = len(simulated) // 2
    first_half = simulated.select_rows(slice(half_count))
    second_half = simulated.select_rows(slice(half_count, 2 * half_count))

    simulated_shapes = compute_shape_features(simulated.patches)
    generated_shapes = compute_shape_features(generated.patches)
    separation_powers = {
        name: estimate_separation_power(getattr(simulated_shapes, name), getattr(generated_shapes, name))
        for name in COMPARED_FEATURES
    }
    mean_ratios, width_ratios = _compare_responses(generator, simulated.thrown_gev, simulated_shapes.total_gev, seed)
    memorization = None
    if training_showers:
        memorization = estimate_memorization(training_showers.patches, generated.patches, simulated.patches)
    return GeneratorMetrics(
        showers=len(simulated),
        auc=get_highest_auc(aucs),
        auc_by_judge=aucs,
        auc_of_simulation=get_highest_auc(estimate_discriminator_aucs(first_half, second_half)),
        separation_power=separation_powers,
        mean_ratio=mean_ratios,
        width_ratio=width_ratios,
        nearer_to_training=memorization,
    )


def _compare_responses(
    generator: Generator, thrown_gev: Float32Array, simulated_total_gev: Float32Array, seed: int
) -> tuple[dict[str, Measurement], dict[str, Measurement]]:
    """Return the generated over the simulated mean, and standard deviation, of the response in each energy bin."""
    simulated_responses = simulated_total_gev / thrown_gev
    draw_seeds = range(seed + 1, seed + 1 + _RESPONSE_DRAW_COUNT)
    generated_totals_gev = [generator(thrown_gev, draw_seed).sum(axis=(1, 2)) for draw_seed in draw_seeds]
    generated_responses = np.array(generated_totals_gev) / thrown_gev
    mean_ratios, width_ratios = {}, {}
    for bin_name, rows in group_by_energy(thrown_gev, _ENERGY_BIN_EDGES_GEV, _MIN_BIN_SHOWER_COUNT).items():
        generated, simulated = generated_responses[:, rows].ravel(), simulated_responses[rows]
        mean_ratios[bin_name] = estimate_ratio(estimate_mean(generated), estimate_mean(simulated))
        width_ratios[bin_name] = estimate_ratio(
            estimate_standard_deviation(generated), estimate_standard_deviation(simulated)
        )
    return mean_ratios, width_ratios
