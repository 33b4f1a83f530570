"""The detector description: a TOML file with what an EDM4hep event file does not record about its detector.

It specifies the calorimeters' geometry, the collections to read, and the calibration. docs/pfa.md has an example.
"""

from importlib import resources
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from pfa.energy.calibration import Calibration
from pfa.layout import Layout
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import read_toml
from sciglass_opt.core.settings import Settings

_SHIPPED_DIRECTORY = resources.files(__package__).joinpath("detectors")


class CollectionNames(Settings):
    """The collections to read from an EDM4hep file. Letter case is ignored."""

    ecal: tuple[str, ...] = ()
    """The hit collections of the electromagnetic calorimeter."""
    hcal: tuple[str, ...] = Field(min_length=1)
    """The hit collections of the hadronic calorimeter."""
    tracks: str | None = None
    """The track collection. Without one, every particle is neutral."""
    optional: tuple[str, ...] = ()
    """The names in `ecal` and `hcal` that a file may lack."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [name.lower() for name in (*self.ecal, *self.hcal)]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"the collection {name} is listed twice")
        optional_names = [name.lower() for name in self.optional]
        for name in optional_names:
            if name not in names:
                raise ValueError(f"optional lists {name}, which is in neither ecal nor hcal")
        if all(name.lower() in optional_names for name in self.hcal):
            raise ValueError("optional must not list every collection in hcal")
        return self


class Description(Layout):
    """The detector of an EDM4hep file: its layout, the collections to read, and their calibration."""

    collections: CollectionNames
    """The collections to read."""
    calibration: Calibration = Calibration()
    """The conversion of the energies in the file to GeV."""
    skip_invalid: bool = False
    """Whether a hit or track with non-finite values, or a hit with negative energy, is skipped and not an error."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if bool(self.collections.ecal) != (self.ecal is not None):
            raise ValueError("[ecal] and collections.ecal must both be specified, or neither")
        if self.collections.tracks and not self.field_tesla:
            raise ValueError("field_tesla cannot be 0, since a track's momentum comes from its curvature")
        return self

    def calibrates_ecal(self) -> bool:
        """Return whether both of the ECAL's factors are specified."""
        return {"ecal_photon", "ecal_hadron"} <= self.calibration.model_fields_set

    def calibrates_hcal(self) -> bool:
        """Return whether the HCAL's factor or its threshold energies are specified."""
        return "hcal_hadron" in self.calibration.model_fields_set or self.calibration.alphas_gev is not None


def list_shipped_detectors() -> list[str]:
    """Return the names of the detectors whose descriptions are included in this package."""
    return sorted(file.name.removesuffix(".toml") for file in _SHIPPED_DIRECTORY.iterdir())


def find_description(source: Path | str) -> Path:
    """Return the TOML file that `source` names, by its path or as a shipped detector. Raise `UserError` for neither."""
    if Path(source).is_file():
        return Path(source).absolute()
    name = str(source).lower()
    shipped_names = list_shipped_detectors()
    if name not in shipped_names:
        raise UserError(f"{source} is neither a file nor one of the shipped detectors: {', '.join(shipped_names)}")
    return Path(str(_SHIPPED_DIRECTORY.joinpath(f"{name}.toml")))


def load_description(source: Description | Path | str) -> Description:
    """Return `source` if it is a description, and otherwise read the TOML file or the shipped detector that it names.

    Raises:
        UserError: There is no such description, or it is invalid.
    """
    if isinstance(source, Description):
        return source
    path = find_description(source)
    return Description.parse_table(read_toml(path), str(path))
