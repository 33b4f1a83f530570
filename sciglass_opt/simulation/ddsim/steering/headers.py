"""Compile the C++ headers of this package with ROOT's interpreter. Python then sees them as `ROOT.sciglass_opt`."""

from functools import cache
from pathlib import Path


@cache
def declare_header(file_name: str) -> None:
    """Compile the header `file_name`, once per process. Raise `RuntimeError` if it does not compile."""
    import ROOT

    if not ROOT.gInterpreter.Declare(Path("steering", file_name).read_text()):
        raise RuntimeError(f"cannot compile {file_name}; check that the headers of DD4hep and Geant4 are installed")
