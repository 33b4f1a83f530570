"""Export a design of the SciGlass barrel calorimeter to the geometry of the ePIC experiment.

ePIC's file `barrel_sciglass.xml` has one `<family>` element for each group of identical towers on each side of z = 0.
"""

from lxml import etree

from sciglass_opt.sciglass.barrel import Barrel
from sciglass_opt.sciglass.design import BarrelDesign


def epic_families(barrel: Barrel, design: BarrelDesign) -> str:
    """Return one line of XML for each family of `design` that has towers, the forward side first.

    A size that `design` does not set is taken from `barrel`.
    """
    lengths_cm = design.length_cm or barrel.length_cm
    half_width_cm = design.half_width_cm or barrel.half_width_cm
    half_height_cm = design.half_height_cm or barrel.half_height_cm
    lines = []
    for z_sign, tower_counts in (("+1", design.towers_forward), ("-1", design.towers_backward)):
        for family_index, tower_count in enumerate(tower_counts):
            if tower_count == 0:
                continue
            element = etree.Element(
                "family",
                dir_sign=z_sign,
                x1=f"{half_width_cm:.12g}*cm",
                y1=f"{half_height_cm:.12g}*cm",
                z_length=f"{lengths_cm[family_index]:.12g}*cm",
                number=str(tower_count),
                flare_angle_azimuthal="auto",
                flare_angle_polar=f"{design.flare_deg[family_index]:.12g}*degree",
                flare_angle_at_face="auto",
                vis=f"family{family_index + 1}",
            )
            lines.append(etree.tostring(element, encoding="unicode") + "\n")
    return "".join(lines)
