"""Estimating a campaign's feasible region, the part of the search space in which designs are valid.

The estimate takes many MCMC steps, so it is cached under a key that holds everything on which it depends.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from sciglass_opt.campaign.config.loader import CampaignSource, load
from sciglass_opt.campaign.config.reference import create_reference_trial
from sciglass_opt.core.stored_names import serialize_dataclass
from sciglass_opt.execution.tasks import Task, execute_graph
from sciglass_opt.optimizers import REGION_VERSION, LogDensity, Region, estimate_region


def region(campaign: CampaignSource, overrides: Sequence[str] = ()) -> Region:
    """Return the feasible region, which the campaign searches if it sets `optimizer.coordinates = "pca"`.

    Args:
        campaign: The path of a TOML file, a mapping with the same structure, or a `Campaign`.
        overrides: `KEY=VALUE` changes to the campaign's settings.

    Raises:
        UserError: A setting is invalid, or the search space has no valid design that can be sampled.
    """
    campaign = load(campaign, overrides)
    space, settings = campaign.space(), campaign.optimizer
    log_density = LogDensity(space.parameters, space.fixed, space.compute_log_density)
    # Sampling starts from this design if random designs are almost never valid.
    fallback_design = None
    reference = create_reference_trial(space)
    if reference and not space.find_violation(reference.design):
        # The value of an inactive parameter may lie outside the campaign's bounds.
        inactive_values = campaign.evaluator.find_inactive_values(reference.design)
        fallback_design = reference.design | {
            parameter.name: parameter.from_unit(0.5)
            for parameter in space.parameters
            if parameter.name in inactive_values
        }

    cache_key_fields = {
        "version": REGION_VERSION,
        "evaluator": [campaign.evaluator.name, campaign.evaluator.check_identity()],
        "space": [
            [serialize_dataclass(parameter) for parameter in space.parameters],
            space.fixed,
            [str(constraint) for constraint in space.exact_constraints],
            fallback_design,
        ],
        "walk": [campaign.seed, settings.mcmc_steps, settings.box_sigmas],
        # An edit to the code of a user's check changes no setting, but it changes the density's values.
        "probe": log_density.compute_fingerprint().tolist(),
    }
    adapter = TypeAdapter(Region)

    def estimate_as_plain_data() -> Any:
        estimate = estimate_region(
            log_density, campaign.seed, settings.mcmc_steps, settings.box_sigmas, fallback_design
        )
        return adapter.dump_python(estimate)

    result = execute_graph(Task("region", estimate_as_plain_data, identity=cache_key_fields), campaign.cache)
    return adapter.validate_python(result.value)
