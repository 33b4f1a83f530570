"""Draw random valid designs of the SciGlass barrel calorimeter, as input for the other benchmarks."""

import numpy as np

from sciglass_opt.optimizers import LogDensity
from sciglass_opt.optimizers.region.mcmc import run_mcmc
from sciglass_opt.sciglass import SciGlass

MIN_Z_SPAN_CM = 420
MAX_MCMC_STEP_COUNT = 4000


def draw_long_designs(design_count, seed):
    """Return `design_count` designs, drawn with `seed`, that are uniform among the valid ones of at least 420 cm.

    Each design comes from a different MCMC walker, so the designs are nearly independent.
    """
    evaluator = SciGlass()
    parameters = evaluator.parameters()
    # The evaluator's log P is the z span in cm. Capping it makes the density uniform above the minimum span.
    compute_z_span_cm = LogDensity(parameters, {}, evaluator.log_p)
    capped_density = LogDensity(parameters, {}, lambda columns: np.minimum(evaluator.log_p(columns), MIN_Z_SPAN_CM))
    start_points = capped_density.draw_valid_points(seed)[0]
    samples, chain = run_mcmc(capped_density, parameters, start_points, MAX_MCMC_STEP_COUNT, seed, lambda _: None)
    walker_count = chain.walkers // chain.temperatures
    walker_paths = samples.reshape(-1, walker_count, len(parameters)).swapaxes(0, 1)

    designs = []
    for walker_path in walker_paths:
        long_points = walker_path[compute_z_span_cm(walker_path) >= MIN_Z_SPAN_CM]
        if len(long_points):
            coordinates = zip(parameters, long_points[-1], strict=True)
            designs.append({parameter.name: parameter.from_unit(value) for parameter, value in coordinates})
    if len(designs) < design_count:
        raise RuntimeError(f"only {len(designs)} walkers reached {MIN_Z_SPAN_CM} cm, but {design_count} are required")
    return designs[:design_count]
