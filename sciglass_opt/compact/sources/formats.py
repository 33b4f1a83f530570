"""The formats of event files that DD4hep's own readers read. As in ddsim, a file's name determines its format."""

from typing import NamedTuple


class DdsimFormat(NamedTuple):
    """A format of event files.

    Attributes:
        name: Its name in messages.
        suffixes: The ends of its file names, in lower case.
        reader: The name of DD4hep's plugin that reads it.
        library: The library without which DD4hep lacks that plugin.
    """

    name: str
    suffixes: tuple[str, ...]
    reader: str
    library: str


PAIRS = DdsimFormat("GuineaPig", (".pairs",), "Geant4EventReaderGuineaPig", "DDG4's plugins")
LCIO = DdsimFormat("LCIO", (".slcio",), "LCIOFileReader", "LCIO")
EDM4HEP = DdsimFormat("EDM4hep", (".root", ".sio"), "EDM4hepFileReader", "EDM4hep")
# The first match applies, so HepMC3's suffix precedes EDM4hep's.
_FORMATS = (
    PAIRS,
    LCIO,
    DdsimFormat("stdhep", (".stdhep",), "LCIOStdHepReader", "LCIO"),
    DdsimFormat("HepMC3 ROOT tree", (".hepmc3.tree.root",), "HEPMC3FileReader", "HepMC3"),
    EDM4HEP,
)


def find_ddsim_format(file_name: str) -> DdsimFormat | None:
    """Return the format of the file `file_name`, or None if it is read as HepMC or HEPEvt text."""
    return next((file_format for file_format in _FORMATS if file_name.lower().endswith(file_format.suffixes)), None)
