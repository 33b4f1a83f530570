"""Particle codes and four-momenta. A four-momentum, `p4`, is an array whose last axis is px, py, pz and E in GeV."""

import numpy as np

from sciglass_opt.evaluation import FloatArray

PDG_PHOTON = 22
PDG_PI_PLUS = 211
PDG_PI0 = 111
PDG_PROTON = 2212


def build_p4(momentum_gev: FloatArray, mass_gev: FloatArray | float) -> FloatArray:
    """Return the four-momenta of particles with the three-momenta `momentum_gev` and the masses `mass_gev`."""
    energy_gev = np.sqrt((momentum_gev**2).sum(axis=-1) + mass_gev**2)
    return np.concatenate([momentum_gev, energy_gev[..., None]], axis=-1)


def compute_mass_gev(p4: FloatArray) -> FloatArray:
    """Return the invariant masses of `p4`, or 0 where rounding makes the squared mass negative."""
    squared_mass_gev2 = p4[..., 3] ** 2 - (p4[..., :3] ** 2).sum(axis=-1)
    return np.asarray(np.sqrt(np.maximum(squared_mass_gev2, 0)))


def boost_from_rest_frame(p4: FloatArray, parent_p4: FloatArray) -> FloatArray:
    """Transform each row of `p4` from its parent's rest frame to the frame in which the parent has `parent_p4`."""
    momentum_gev, energy_gev = p4[:, :3], p4[:, 3]
    parent_momentum_gev, parent_energy_gev = parent_p4[:, :3], parent_p4[:, 3]
    parent_mass_gev = compute_mass_gev(parent_p4)
    dot_product_gev2 = (momentum_gev * parent_momentum_gev).sum(axis=1)
    boosted_energy_gev = (energy_gev * parent_energy_gev + dot_product_gev2) / parent_mass_gev
    coefficient = (energy_gev + boosted_energy_gev) / (parent_energy_gev + parent_mass_gev)
    return np.column_stack([momentum_gev + coefficient[:, None] * parent_momentum_gev, boosted_energy_gev])


def boost_to_rest_frame(p4: FloatArray, parent_p4: FloatArray) -> FloatArray:
    """Transform each row of `p4` into the rest frame of the same row of `parent_p4`."""
    return boost_from_rest_frame(p4, parent_p4 * [-1, -1, -1, 1])
