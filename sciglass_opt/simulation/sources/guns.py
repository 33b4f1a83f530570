"""Particle guns, and the functions from which each detector builds its own gun.

A gun is a source that emits particles of specified species with random momenta. The z axis is the beam axis, φ is the
azimuth around it, and η is the pseudorapidity. Particles are identified by their PDG codes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.evaluation import FloatArray

from .hepevt import format_hepevt
from .stratification import draw_stratified_points

Bounds = tuple[float, float]
"""The lower and the upper bound of a quantity."""


@cache
def get_mass_gev(pdg: int) -> float:
    """Return the mass in GeV of the particle with the PDG code `pdg`, or 0 if the PDG tables list no mass for it."""
    from particle import Particle

    mass_mev = Particle.from_pdgid(pdg).mass or 0.0
    return mass_mev / 1000


def draw_uniform(ranges: Iterable[Bounds], event_count: int, rng: np.random.Generator) -> list[FloatArray]:
    """Return an array of `event_count` uniform values for each of `ranges`, drawn from `rng` in that order."""
    return [rng.uniform(lower, upper, event_count) for lower, upper in ranges]


def draw_log_uniform(bounds: Bounds, event_count: int, rng: np.random.Generator) -> FloatArray:
    """Return `event_count` values from `rng` that lie within `bounds` and are uniform in their logarithm."""
    lower, upper = bounds
    return np.exp(rng.uniform(np.log(lower), np.log(upper), event_count))


def convert_to_cartesian(transverse: FloatArray | float, phi_rad: FloatArray, longitudinal: FloatArray) -> FloatArray:
    """Return vectors of shape (event, 3) from their `transverse` length, azimuth `phi_rad` and `longitudinal` z."""
    return np.stack([transverse * np.cos(phi_rad), transverse * np.sin(phi_rad), longitudinal], axis=1)


def format_gun_events(pdg_codes: ArrayLike, momenta_gev: FloatArray) -> str:
    """Return events of on-shell particles from the origin, in the short HEPEvt format.

    Args:
        pdg_codes: One PDG code, or an array that broadcasts to the shape of `momenta_gev` without its last axis.
        momenta_gev: px, py and pz, with shape (event, 3) for one particle in each event, or (event, particle, 3).
    """
    codes = np.broadcast_to(pdg_codes, momenta_gev.shape[:-1])
    masses_gev = np.reshape([get_mass_gev(pdg) for pdg in codes.ravel().tolist()], codes.shape)
    particle_rows = np.concatenate([codes[..., None], momenta_gev, masses_gev[..., None]], axis=-1)
    if particle_rows.ndim == 2:
        particle_rows = particle_rows[:, None]
    return format_hepevt(particle_rows.tolist())


@stored_as("Gun", "pdg", "momentum_gev", "eta_min", "eta_max")
@dataclass(frozen=True)
class Gun:
    """A source of one particle per event, from the origin, uniform in η and φ.

    The sample is stratified in the η–φ plane, so the standard error of a mean over its events is `error_of_mean`.

    Attributes:
        pdg: The PDG code of the particle.
        momentum_gev: The magnitude of its momentum.
        eta_min: The lower bound of its pseudorapidity.
        eta_max: The upper bound of its pseudorapidity.
    """

    pdg: int
    momentum_gev: float
    eta_min: float
    eta_max: float

    def compute_momentum_gev(self, eta: FloatArray) -> FloatArray:
        """Return the magnitude of the momentum, in GeV, of a particle at each pseudorapidity in `eta`."""
        return np.full_like(eta, self.momentum_gev)

    def draw_kinematics(self, event_count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Draw `event_count` particles from `rng`, and return their momenta in GeV, their η, and their φ in rad."""
        eta_fraction, phi_fraction = draw_stratified_points(event_count, rng)
        eta = self.eta_min + eta_fraction * (self.eta_max - self.eta_min)
        return self.compute_momentum_gev(eta), eta, 2 * np.pi * phi_fraction

    def generate_hepevt(self, event_count: int, rng: np.random.Generator) -> str:
        """Return the particles of `draw_kinematics(event_count, rng)` in the short HEPEvt format."""
        momentum_gev, eta, phi_rad = self.draw_kinematics(event_count, rng)
        pt_gev = momentum_gev / np.cosh(eta)
        momenta_gev = pt_gev[:, None] * convert_to_cartesian(1.0, phi_rad, np.sinh(eta))
        return format_gun_events(self.pdg, momenta_gev)


@stored_as("TransverseGun", "pdg", "momentum_gev", "eta_min", "eta_max")
@dataclass(frozen=True)
class TransverseGun(Gun):
    """A `Gun` whose `momentum_gev` is the transverse momentum."""

    @override
    def compute_momentum_gev(self, eta: FloatArray) -> FloatArray:
        return self.momentum_gev * np.cosh(eta)
