"""Physical constants that several detectors use."""

GEV_PER_TESLA_CM = 0.00299792458
"""The transverse momentum in GeV of a particle of unit charge, per tesla of field and cm of radius of curvature."""
