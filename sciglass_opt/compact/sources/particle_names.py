"""Resolve the name of a gun's particle, as ddsim's gun does through Geant4's particle table.

`geant4_particles.csv` lists the particles that Geant4 11.1 accepts as primaries. It is a file so that a campaign file
can be validated without starting Geant4.
"""

import csv
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sciglass_opt.core.settings import format_unknown_name

COMMON_PDG_CODES = {
    "e-": 11, "e+": -11, "mu-": 13, "mu+": -13, "gamma": 22, "pi0": 111, "pi+": 211, "pi-": -211, "kaon0l": 130,
    "kaon0s": 310, "kaon+": 321, "kaon-": -321, "neutron": 2112, "anti_neutron": -2112, "proton": 2212,
    "anti_proton": -2212, "electron": 11, "positron": -11, "photon": 22,
}  # fmt: skip
"""The names, in lower case, that journals store as a PDG code. The last three are synonyms that Geant4 lacks."""
_TABLE_PATH = Path(__file__).with_name("geant4_particles.csv")
_MIN_SIMILARITY = 0.7


class Geant4Particle(NamedTuple):
    """A row of Geant4's particle table. `pdg` is the code with which HEPEvt text denotes the particle."""

    pdg: int
    mass_gev: float


@cache
def read_geant4_particles() -> dict[str, Geant4Particle]:
    """Return the particles that Geant4 accepts as primaries, by Geant4's name."""
    with _TABLE_PATH.open(encoding="utf-8") as stream:
        return {row["name"]: Geant4Particle(int(row["pdg"]), float(row["mass_gev"])) for row in csv.DictReader(stream)}


def parse_particle_name(raw_name: str) -> int | str:
    """Return the PDG code for a name in `COMMON_PDG_CODES`, and otherwise Geant4's spelling of the name.

    Raises:
        ValueError: `raw_name` is no particle's name in any letter case.
    """
    lowercase_name = raw_name.strip().lower().replace("−", "-")
    if lowercase_name in COMMON_PDG_CODES:
        return COMMON_PDG_CODES[lowercase_name]
    geant4_names = {name.lower(): name for name in read_geant4_particles()}
    if lowercase_name in geant4_names:
        return geant4_names[lowercase_name]
    valid_names = {*COMMON_PDG_CODES, *geant4_names}
    if get_close_matches(lowercase_name, valid_names, cutoff=_MIN_SIMILARITY):
        raise ValueError(format_unknown_name("particle", lowercase_name, valid_names))
    raise ValueError(
        f"unknown particle {raw_name!r}; specify Geant4's name, such as e-, kaon0L, alpha or geantino, or a PDG code, "
        "such as 1000060120 for carbon-12"
    )
