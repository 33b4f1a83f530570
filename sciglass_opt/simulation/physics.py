"""Geant4's physics settings, and the faster approximations ("shortcuts") that an evaluator may use in a search."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from pydantic import Field, field_validator

from sciglass_opt.core.settings import Settings, format_unknown_name
from sciglass_opt.core.stored_names import stored_as

# Geant4 11.1's G4PhysListFactory accepts the name of a hadronic list, followed by an electromagnetic suffix.
_HADRONIC_LISTS = (
    "FTFP_BERT", "FTFP_BERT_ATL", "FTFP_BERT_HP", "FTFP_BERT_TRV", "FTFP_INCLXX", "FTFP_INCLXX_HP", "FTFQGSP_BERT",
    "FTF_BIC", "LBE", "NuBeam", "QBBC", "QGSP_BERT", "QGSP_BERT_HP", "QGSP_BIC", "QGSP_BIC_HP", "QGSP_FTFP_BERT",
    "QGSP_INCLXX", "QGSP_INCLXX_HP", "QGS_BIC", "Shielding", "ShieldingM",
)  # fmt: skip
_EM_SUFFIXES = ("", "_EMV", "_EMX", "_EMY", "_EMZ", "_LIV", "_PEN", "__GS", "__SS", "_EM0", "_WVI", "__LE")
_LIST_NAMES = [hadronic_list + suffix for hadronic_list, suffix in product(_HADRONIC_LISTS, _EM_SUFFIXES)]
_LIST_NAMES_BY_UPPERCASE = {name.upper(): name for name in _LIST_NAMES}

COARSE_TRACKING: dict[str, float | str] = {
    "stepper": "NystromRK4",
    "delta_chord": 2.0,
    "delta_intersection": 0.05,
    "delta_one_step": 0.2,
    "eps_min": 0.001,
    "eps_max": 0.01,
}
"""A value for `Shortcuts.tracking` that suits detectors whose cells measure several mm or more."""


@stored_as("Shortcuts", "list", "range_cut_mm", "tracking", "commands")
@dataclass(frozen=True)
class Shortcuts:
    """Geant4 settings that override `Physics`, usually to gain speed. Measure their bias in each detector.

    Attributes:
        list: The name of the physics list.
        range_cut_mm: The production cut for secondary particles.
        tracking: Attributes of ddsim's `SIM.field`, which control tracking in the magnetic field. Lengths are in mm.
        commands: Geant4 UI commands that run before the physics tables are built.
    """

    list: str
    range_cut_mm: float
    tracking: Mapping[str, float | str]
    commands: tuple[str, ...]


class Physics(Settings):
    """Geant4's physics list and production cut."""

    list: str = "FTFP_BERT"
    """The name of a reference physics list, with or without an electromagnetic suffix such as `_EMZ`."""
    range_cut_mm: float = Field(default=0.7, gt=0)
    """The production cut for secondary particles."""

    @field_validator("list")
    @classmethod
    def _normalize_list_name(cls, name: str) -> str:
        """Return Geant4's spelling of `name`, which is matched case-insensitively."""
        if name.upper() not in _LIST_NAMES_BY_UPPERCASE:
            raise ValueError(format_unknown_name("physics list", name.upper(), _LIST_NAMES))
        return _LIST_NAMES_BY_UPPERCASE[name.upper()]

    @property
    def needs_neutron_data(self) -> bool:
        """Whether the physics list uses the high-precision neutron models, which need an additional data set."""
        return "_HP" in self.list or self.list.startswith(("Shielding", "LBE"))


def get_engine_label(uses_shortcuts: bool) -> str:
    """Return the label that journals and reports attach to Geant4's metrics, which depends on `uses_shortcuts`."""
    return "Geant4 with shortcuts" if uses_shortcuts else "Geant4"
