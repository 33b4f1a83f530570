"""The `[optimizer]` table of a campaign file, which selects and configures the method that proposes designs."""

from typing import Annotated, Literal

from pydantic import Field

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import Lowercase, Settings, UserPath


class OptimizerSettings(Settings):
    """How designs are proposed."""

    name: Annotated[Literal["auto", "nsga2", "sobol", "saasbo", "map-saas", "gp"], Lowercase] = "auto"
    """The optimiser: `auto`, `nsga2`, `sobol`, or one of Ax's Bayesian models `saasbo`, `map-saas` and `gp`. With \
more than four objectives, the default is `nsga2`."""
    screened_designs: int = Field(default=3000, ge=0, le=10**6)
    """For `auto`: the number of designs that the evaluator's low-fidelity engine estimates before the search. With 0, \
that engine is not used."""
    mode: Annotated[Literal["generational", "steady-state"], Lowercase] | None = Field(default=None, exclude=True)
    """`generational` waits for each generation or batch and is reproducible; `steady-state` never waits for a slow \
trial. The mode may change between runs. Default: `steady-state` for `auto` and the Bayesian models; for NSGA-II, \
generations that do not wait for an overdue trial."""
    initial_trials: int | None = Field(default=None, ge=1, le=10**4)
    """The number of designs before the first model fit or the first offspring. Default: `population` for NSGA-II; \
4 after a screening; otherwise twice the number of parameters, and at least 10."""
    start_from_reference: bool = True
    """Whether the optimiser receives the result of the reference design, which is measured in either case."""
    start_from: UserPath | None = Field(default=None, exclude=True)
    """The source of initial designs: another campaign's directory, or a CSV or Parquet table. It is read once, when \
the campaign begins."""
    population: int = Field(default=100, ge=2, le=10**4)
    """For `name = "nsga2"`: the population size, which is also the number of new valid designs in a generation."""
    batch_size: int = Field(default=3, ge=1, le=64)
    """For `auto` and the Bayesian models: the number of designs proposed from one model fit (q). In steady state, a \
batch grows with the number of pending designs."""
    concurrent_batches: int = Field(default=2, ge=1, le=16)
    """For `auto` and the Bayesian models with `mode = "generational"`: the number of batches that run at once. With \
1, the workers are idle while the model is fitted."""
    nuts_samples: int = Field(default=256, ge=4, le=4096)
    """For `saasbo`: the number of NUTS samples of the hyper-parameters, after twice as many warm-up steps. They are \
thinned to 16."""
    coordinates: Annotated[Literal["raw", "pca"], Lowercase] = "raw"
    """The search space: the parameters' bounds (`raw`), or a box along the feasible region's principal axes (`pca`)."""
    box_sigmas: float = Field(default=3.0, gt=0, le=10)
    """The half-width of the feasible region's box, in standard deviations along each principal axis."""
    mcmc_steps: int = Field(default=14400, ge=100, le=10**5)
    """The maximum number of MCMC steps for the feasible region. Sampling stops earlier once the chains converge."""

    @property
    def is_bayesian(self) -> bool:
        """Whether the optimiser fits Gaussian processes, as `auto` and Ax's models do."""
        return self.name not in ("sobol", "nsga2")

    @property
    def is_steady_state(self) -> bool:
        """Whether the proposals depend on the order in which results arrive."""
        if self.mode is None or self.name == "sobol":
            return self.is_bayesian
        return self.mode == "steady-state"

    @property
    def is_strictly_generational(self) -> bool:
        """Whether `mode` is set and the search is not in steady state, so that it waits even for an overdue trial."""
        return self.mode is not None and not self.is_steady_state

    def check_unused_keys(self) -> None:
        """Check that no key is set which the default optimiser or the default mode would ignore.

        An explicit `name` or `mode` always passes, so that `--set` can change either in a file with such a key.
        This is not a validator, because a resumed campaign first takes its stored optimiser and mode.

        Raises:
            UserError: `population` is set without `name`, or `concurrent_batches` without `mode`.
        """
        specified_keys = self.model_fields_set
        if "population" in specified_keys and "name" not in specified_keys:
            raise UserError(
                f'optimizer.population = {self.population} has no effect with the default optimiser "{self.name}"; '
                'set optimizer.name = "nsga2", or remove optimizer.population'
            )
        if "concurrent_batches" in specified_keys and self.is_bayesian and self.mode is None:
            raise UserError(
                f"optimizer.concurrent_batches = {self.concurrent_batches} has no effect in the default mode "
                '"steady-state"; set optimizer.mode = "generational", or remove optimizer.concurrent_batches'
            )
