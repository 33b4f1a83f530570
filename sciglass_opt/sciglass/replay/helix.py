"""Find where a charged particle from the origin enters a cylinder around the z axis, in a uniform field along z."""

from dataclasses import dataclass

import numpy as np

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.simulation.constants import GEV_PER_TESLA_CM


@dataclass(frozen=True)
class EntryPoints:
    """The points at which particles enter the cylinder.

    Attributes:
        z_cm: The z of each point.
        deflection_rad: The azimuth of each point minus that of the particle's initial momentum. At that point the
            momentum has turned by twice this angle.
    """

    z_cm: FloatArray
    deflection_rad: FloatArray


def compute_entry_points(
    pt_gev: FloatArray, eta: FloatArray, charge: float, field_tesla: float, radius_cm: float
) -> EntryPoints:
    """Follow each particle's helix to the cylinder. A helix that stays inside it is deflected by 90°.

    Args:
        pt_gev: The transverse momentum of each particle.
        eta: The pseudorapidity of each particle.
        charge: The particles' charge, in units of the elementary charge.
        field_tesla: The magnetic field along z.
        radius_cm: The radius of the cylinder.
    """
    # The ratio of the chord from the origin to the entry point, to the diameter of the helix.
    chord_ratio = charge * field_tesla * GEV_PER_TESLA_CM * radius_cm / (2 * pt_gev)
    deflection_rad = -np.arcsin(np.clip(chord_ratio, -1, 1))
    transverse_path_cm = radius_cm / np.sinc(deflection_rad / np.pi)
    return EntryPoints(transverse_path_cm * np.sinh(eta), deflection_rad)
