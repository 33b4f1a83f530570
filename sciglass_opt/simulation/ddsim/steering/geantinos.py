"""Let `primaries.HEPEvt` contain charged geantinos, Geant4's test particles that only bend in a field.

Both geantinos have the PDG code 0, and DD4hep's HEPEvt reader makes a neutral one of it. The charged one is therefore
written with another code, which a generator action replaces.
"""

from itertools import islice
from pathlib import Path
from typing import Any

from .headers import declare_header

CHARGED_GEANTINO_CODE = 50000052
"""The code of a charged geantino in HEPEvt text. ROOT's Virtual Monte Carlo has the same convention."""


def enable_charged_geantinos(kernel: Any) -> None:
    """Add the generator action to `kernel`, a `DDG4.Kernel`, if the first primary particle is a charged geantino.

    Only a gun emits them, so the other events of the file need no check.
    """
    with Path("primaries.HEPEvt").open() as stream:
        first_particle_line = "".join(islice(stream, 1, 2))
    if first_particle_line.startswith(f"1 {CHARGED_GEANTINO_CODE} "):
        import ROOT

        declare_header("geantinos.h")
        ROOT.sciglass_opt.add_geantino_converter(kernel.get(), CHARGED_GEANTINO_CODE)
