"""PDG particle codes and physical constants."""

from sciglass_opt.simulation.constants import GEV_PER_TESLA_CM

GEV_PER_TESLA_MM = GEV_PER_TESLA_CM / 10
"""The transverse momentum of a unit charge whose radius of curvature is 1 mm in a field of 1 T."""

ELECTRON_PDG = 11
PHOTON_PDG = 22
KAON_LONG_PDG = 130
"""Also the label of every reconstructed neutral hadron."""
PION_PDG = 211
"""The π⁺. With the sign of the charge, it is also the label of every reconstructed charged particle."""
NEUTRON_PDG = 2112
NEUTRINO_PDGS = (12, 14, 16)

PION_MASS_GEV = 0.13957
NEUTRON_MASS_GEV = 0.9396
