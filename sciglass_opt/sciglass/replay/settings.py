"""The `[evaluator.replay]` table, which sets the size of the shower library of the SciGlass barrel's fast engine."""

from pydantic import Field

from sciglass_opt.core.settings import Settings

_MAX_SHOWER_COUNT = 10**6


class ReplaySettings(Settings):
    """The library of showers for the replay engine. Geant4 simulates it once, and the cache stores it."""

    electrons: int = Field(default=2000, ge=100, le=_MAX_SHOWER_COUNT)
    """The number of showers for each of the two electron samples."""
    pions: int = Field(default=20000, ge=100, le=_MAX_SHOWER_COUNT)
    """The number of showers for the π⁻ sample."""
    seed: int = Field(default=0, ge=0)
    """The seed of the library. Another seed gives statistically independent showers."""
