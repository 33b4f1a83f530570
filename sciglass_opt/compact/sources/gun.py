"""Particle guns that shoot one particle per event, with a uniformly distributed momentum and direction."""

from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.simulation.sources.guns import Bounds, convert_to_cartesian, draw_uniform, get_mass_gev

PRIMARY_DTYPE = np.dtype(
    [("pdg", np.int64)]
    + [(name, np.float64) for name in ("px_gev", "py_gev", "pz_gev", "mass_gev", "x_mm", "y_mm", "z_mm", "ct_mm")]
)
"""The record of a primary particle: its PDG code, momentum, mass, and the position and time of its vertex."""
VERTEX_FIELDS = ("x_mm", "y_mm", "z_mm")
type Vector = tuple[float, float, float]


@stored_as("Beam", "pdg", "momentum_gev", "theta_deg", "eta", "phi_deg", "position_mm")
@dataclass(frozen=True)
class UniformGun:
    """A gun whose quantities are each drawn uniformly between a lower and an upper bound.

    Attributes:
        pdg: The PDG code of the particle.
        momentum_gev: The bounds of the momentum's magnitude.
        theta_deg: The bounds of the polar angle, or None if `eta` determines it.
        eta: The bounds of the pseudorapidity, or None if `theta_deg` is set.
        phi_deg: The bounds of the azimuth.
        position_mm: The vertex (x, y, z) at which every particle starts.
    """

    pdg: int
    momentum_gev: Bounds
    theta_deg: Bounds | None
    eta: Bounds | None
    phi_deg: Bounds
    position_mm: Vector

    def draw_primaries(self, event_count: int, rng: np.random.Generator) -> NDArray[np.void]:
        """Return `PRIMARY_DTYPE` records of shape (`event_count`, 1), using only `rng` for random numbers."""
        polar_bounds = self.theta_deg or self.eta or (0.0, 0.0)
        bounds = [self.momentum_gev, polar_bounds, self.phi_deg]
        momentum_gev, theta_deg_or_eta, phi_deg = draw_uniform(bounds, event_count, rng)
        theta_rad = np.radians(theta_deg_or_eta) if self.theta_deg else 2 * np.arctan(np.exp(-theta_deg_or_eta))
        pt_gev, pz_gev = momentum_gev * np.sin(theta_rad), momentum_gev * np.cos(theta_rad)
        momenta_gev = convert_to_cartesian(pt_gev, np.radians(phi_deg), pz_gev)

        primaries = np.zeros(event_count, PRIMARY_DTYPE)
        primaries["pdg"] = self.pdg
        primaries["mass_gev"] = self._get_mass_gev()
        primaries["px_gev"], primaries["py_gev"], primaries["pz_gev"] = momenta_gev.T
        primaries["x_mm"], primaries["y_mm"], primaries["z_mm"] = self.position_mm
        return primaries[:, np.newaxis]

    def _get_mass_gev(self) -> float:
        return get_mass_gev(self.pdg)


@stored_as(
    "BeamSpotGun",
    "pdg",
    "momentum_gev",
    "theta_deg",
    "eta",
    "phi_deg",
    "position_mm",
    "half_width_mm",
    "sigma_mm",
    "mass_gev",
)
@dataclass(frozen=True)
class BeamSpotGun(UniformGun):
    """A gun whose vertex is distributed around `position_mm`, and whose particle has an explicit mass.

    It is a separate class because a gun's fields determine its seeds and cache keys.

    Attributes:
        half_width_mm: The half-width of a uniform offset along x, y and z.
        sigma_mm: The standard deviation of a further, Gaussian offset along x, y and z.
        mass_gev: The mass of the particle.
    """

    half_width_mm: Vector
    sigma_mm: Vector
    mass_gev: float

    @override
    def draw_primaries(self, event_count: int, rng: np.random.Generator) -> NDArray[np.void]:
        primaries = super().draw_primaries(event_count, rng)
        for field, half_width_mm, sigma_mm in zip(VERTEX_FIELDS, self.half_width_mm, self.sigma_mm, strict=True):
            primaries[field] += rng.uniform(-half_width_mm, half_width_mm, primaries.shape)
            primaries[field] += rng.normal(0, sigma_mm, primaries.shape)
        return primaries

    @override
    def _get_mass_gev(self) -> float:
        return self.mass_gev
