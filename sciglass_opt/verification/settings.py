"""The `[verification]` table of a campaign file.

Verification measures the search's best designs (the finalists) and the reference design again, on new seeds. It has two
stages, of which the second doubles the events for the finalists that the first leaves undecided.
"""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeFloat

from sciglass_opt.core.settings import Settings, lowercase_keys
from sciglass_opt.evaluation.replicates import MIN_SAMPLE_COUNT

STAGE_COUNT = 2
_SEED_OFFSET = 10**6
_LowercaseKeys = BeforeValidator(lambda table: lowercase_keys(table) if isinstance(table, Mapping) else table)


class VerificationSettings(Settings):
    """How a campaign's best designs, the finalists, are measured again on new events."""

    finalists: int = Field(default=3, ge=0, le=100)
    """The number of finalists. With 0 nothing is verified, and no winner is named."""
    events_factor: int = Field(default=4, ge=1, le=1000)
    """A finalist's events, as a multiple of a trial's. It is raised for small samples, and doubled if undecided."""
    margin: float = Field(default=0.02, ge=0, le=0.5)
    """The largest loss that a winner may have in any objective, as a fraction of the reference design's value."""
    margins: Annotated[dict[str, NonNegativeFloat], _LowercaseKeys] = Field(default_factory=dict)
    """A margin for each named objective, in that objective's units, which replaces `margin`."""
    seed: int | None = Field(default=None, ge=0)
    """The first seed of the verification's events. Default: the campaign's seed plus 1,000,000."""

    def get_seeds(self, campaign_seed: int) -> range:
        """Return all seeds that a campaign with `campaign_seed` may verify on. The second half is for its reference."""
        first_seed = campaign_seed + _SEED_OFFSET if self.seed is None else self.seed
        max_seeds_per_design = STAGE_COUNT * max(self.events_factor, MIN_SAMPLE_COUNT)
        return range(first_seed, first_seed + 2 * max_seeds_per_design)

    def resolve_seed(self, campaign_seed: int) -> VerificationSettings:
        """Return a copy whose `seed` is set, to its default for `campaign_seed` if it was None."""
        return self.model_copy(update={"seed": self.get_seeds(campaign_seed)[0]})
