"""Classify particles by PDG code: whether Geant4 tracks them, and how much of their energy a calorimeter can absorb.

The `particle` library is imported inside the functions, because importing it is slow.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.simulation.sources.guns import get_mass_gev

ELECTRON_PDG = 11
PHOTON_PDG = 22
_HIGGS_PDG = 25
_POMERON_PDG = 990
_PROTON_PDG = 2212
_NEUTRINO_PDGS = (12, 14, 16)
_LEPTON_PDGS = range(11, 17)
_FIRST_EXOTIC_PDG = 10**6


@cache
def is_trackable(pdg: int) -> bool:
    """Return whether `pdg` is a lepton, a photon, an ordinary hadron or a nucleus, which are what Geant4 tracks."""
    from particle import PDGID

    code = PDGID(abs(pdg))
    is_ordinary_hadron = code.is_hadron and code < _FIRST_EXOTIC_PDG and code != _POMERON_PDG
    return bool(code in _LEPTON_PDGS or code == PHOTON_PDG or is_ordinary_hadron or code.is_nucleus)


def is_unstable(pdg: int) -> bool:
    """Return whether Geant4 tracks `pdg` and can assign it a decay."""
    return is_trackable(pdg) and abs(pdg) not in (ELECTRON_PDG, _PROTON_PDG, PHOTON_PDG, *_NEUTRINO_PDGS)


def is_stable_and_massive(pdg: int) -> bool:
    """Return whether `pdg` is an electron, a proton or the antiparticle of either."""
    return abs(pdg) in (ELECTRON_PDG, _PROTON_PDG)


@cache
def is_invisible(pdg: int) -> bool:
    """Return whether `pdg` is a neutrino or a neutral particle beyond the Standard Model, such as a neutralino."""
    from particle import PDGID

    code = PDGID(abs(pdg))
    is_exotic = code > _HIGGS_PDG and not code.is_hadron and not code.is_nucleus
    return bool(code in _NEUTRINO_PDGS or (is_exotic and code.charge == 0))


def compute_unavailable_mass_gev(pdg_codes: NDArray[np.int64], masses_gev: FloatArray) -> FloatArray:
    """Return the part of each particle's total energy, in GeV, that remains as mass after a calorimeter absorbs it.

    It is the particle's own mass, from `masses_gev`, for an electron, a nucleon or a nucleus. It is one proton mass for
    any other baryon, and zero for all other `pdg_codes`. It is negative for antiparticles, which annihilate with the
    same mass of the detector's matter.
    """
    from particle import PDGID

    absolute_codes = np.abs(pdg_codes)
    unavailable_gev = np.zeros(len(pdg_codes))
    for code in map(PDGID, np.unique(absolute_codes).tolist()):
        has_code = absolute_codes == code
        if code == ELECTRON_PDG or code.is_nucleus:
            unavailable_gev[has_code] = masses_gev[has_code]
        elif code.is_baryon:
            unavailable_gev[has_code] = get_mass_gev(_PROTON_PDG)
    return np.asarray(np.sign(pdg_codes) * unavailable_gev)
