"""Define materials in DD4hep's compact XML, together with their elements, so that the file needs no includes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from lxml import etree
from lxml.builder import E

_MAX_ATOMIC_NUMBER = 92  # Geant4's tables end at uranium.


@dataclass(frozen=True)
class Material:
    """A homogeneous mixture of elements.

    Attributes:
        name: The material's name in the compact XML.
        density_g_cm3: Its density.
        mass_fractions: The fraction of its mass for each chemical symbol. The fractions sum to 1.
        birks_mm_mev: Birks' constant in mm/MeV, for the quenching of scintillation light. 0 disables quenching.
    """

    name: str
    density_g_cm3: float
    mass_fractions: Mapping[str, float]
    birks_mm_mev: float = 0.0


AIR = Material("Air", 0.0012, {"N": 0.754, "O": 0.234, "Ar": 0.012})
VACUUM = Material("Vacuum", 1e-11, {"H": 1.0})


@cache
def load_elements() -> dict[str, tuple[int, float]]:
    """Return the atomic number and the molar mass in g/mol of each element up to uranium, by chemical symbol."""
    import periodictable

    return {
        element.symbol: (element.number, element.mass)
        for element in periodictable.elements
        if 1 <= element.number <= _MAX_ATOMIC_NUMBER
    }


def build_materials_xml(materials: Sequence[Material]) -> etree._Element:
    """Return the `<materials>` section that defines `materials`, and the air and vacuum that DD4hep requires."""
    section = E.materials()
    # Unused elements are defined too: ROOT rejects an element whose atomic number exceeds the size of its table.
    for symbol, (atomic_number, molar_mass_g) in load_elements().items():
        atom = E.atom(type="A", unit="g/mol", value=f"{molar_mass_g:.5g}")
        section.append(E.element(atom, Z=str(atomic_number), formula=symbol, name=symbol))
    for material in (AIR, VACUUM, *materials):
        section.append(_build_material_xml(material))
    return section


def _build_material_xml(material: Material) -> etree._Element:
    density = E.D(type="density", unit="g/cm3", value=str(material.density_g_cm3))
    definition = E.material(density, name=material.name)
    for symbol, mass_fraction in sorted(material.mass_fractions.items()):
        definition.append(E.fraction(n=str(mass_fraction), ref=symbol))
    if material.birks_mm_mev:
        definition.append(E.constant(name="BirksConstant", value=f"{material.birks_mm_mev}*mm/MeV"))
    return definition
