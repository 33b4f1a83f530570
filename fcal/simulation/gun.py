"""A particle gun that throws single photons and charged pions from the target at the GlueX forward calorimeter."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fcal.kinematics import PDG_PHOTON, PDG_PI_PLUS
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.simulation.sources.guns import convert_to_cartesian, draw_uniform, format_gun_events

THROWN_THETA_DEG = (1.0, 11.0)
"""The polar angles at which a particle from the target is aimed at the calorimeter."""
_MIN_MOMENTUM_GEV = 0.01
_MAX_MOMENTUM_GEV = 12.0


@stored_as("Gun", "momentum_gev", "photons_only")
@dataclass(frozen=True)
class Gun:
    """A source of one particle for each event, uniform in momentum, in θ from 1° to 11°, and in φ.

    Attributes:
        momentum_gev: The lowest and the highest momentum, within 0.01 to 12 GeV. Other values raise `UserError`.
        photons_only: Whether all particles are photons. Otherwise half are photons, a quarter π⁺ and a quarter π⁻.
        max_chunk_size: The number of events in one Geant4 run.
    """

    momentum_gev: tuple[float, float] = (0.1, 4.0)
    photons_only: bool = False
    max_chunk_size: ClassVar[int] = 2000

    def __post_init__(self) -> None:
        low_gev, high_gev = self.momentum_gev
        if not _MIN_MOMENTUM_GEV <= low_gev <= high_gev <= _MAX_MOMENTUM_GEV:
            raise UserError(
                f"the gun's momentum_gev must be an ascending range within {_MIN_MOMENTUM_GEV:g} to "
                f"{_MAX_MOMENTUM_GEV:g} GeV, not {low_gev} to {high_gev}"
            )
        # The random stream is seeded with the fields' JSON text, in which 1 and 1.0 differ.
        object.__setattr__(self, "momentum_gev", (float(low_gev), float(high_gev)))

    def generate_hepevt(self, event_count: int, rng: np.random.Generator) -> str:
        """Return `event_count` events, drawn from `rng`, in the HEPEvt text format."""
        pdg_cycle = [PDG_PHOTON] if self.photons_only else [PDG_PHOTON, PDG_PI_PLUS, PDG_PHOTON, -PDG_PI_PLUS]
        ranges = self.momentum_gev, THROWN_THETA_DEG, (0, 2 * np.pi)
        momentum_gev, theta_deg, phi_rad = draw_uniform(ranges, event_count, rng)
        theta_rad = np.radians(theta_deg)
        directions = convert_to_cartesian(np.sin(theta_rad), phi_rad, np.cos(theta_rad))
        return format_gun_events(np.resize(pdg_cycle, event_count), momentum_gev[:, None] * directions)
