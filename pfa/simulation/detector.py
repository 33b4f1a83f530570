"""The simulated detectors.

`ild` follows the ILD detector concept, with a silicon-tungsten electromagnetic calorimeter (ECAL) inside a semi-digital
hadronic calorimeter (SDHCAL) of steel and gas chambers. `prototype` is the SDHCAL alone, as in a test beam.
"""

import math
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, field_validator

from pfa.layout import CalorimeterLayout, LayerGroup, Layout
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import Lowercase, Settings

TOTAL_TUNGSTEN_MM = 84.0
TOTAL_STEEL_MM = 960.0
# The thicknesses within one layer. A chamber includes its gas gap.
SILICON_MM = 0.525
BOARD_MM = 3.61
GAS_MM = 1.2
CHAMBER_MM = 6.5

BARREL_HALF_LENGTH_MM = 2350.0
PROTOTYPE_DISTANCE_MM = 10_000.0
"""The distance from the origin to the prototype. Two particles that strike it 30 cm apart are parallel within 2°."""
PROTOTYPE_HALF_WIDTH_MM = 500.0


class Detector(Settings):
    """A simulated detector and its readout. Only `kind`, the layer counts and the field affect Geant4."""

    kind: Annotated[Literal["ild", "prototype"], Lowercase] = "ild"
    """`ild`, or `prototype`: one cubic metre of SDHCAL, with no ECAL and no field."""
    ecal_layers: int = Field(default=30, ge=6, le=36)
    """The number of ECAL layers, into which 84 mm of tungsten are divided. The last third are twice as thick."""
    hcal_layers: int = Field(default=48, ge=10, le=80)
    """The number of HCAL layers, into which 960 mm of steel are divided."""
    field_tesla: float = Field(default=3.5, ge=0.5, le=6)
    """The solenoid's magnetic field."""
    ecal_cell_mm: float = Field(default=5, ge=2, le=50)
    """The width of a square silicon cell."""
    hcal_cell_mm: float = Field(default=10, ge=5, le=100)
    """The distance between the centres of adjacent SDHCAL pads."""
    thresholds_pc: tuple[float, float, float] = (0.11, 5, 15)
    """The SDHCAL's three thresholds on a pad's charge, in ascending order."""

    @field_validator("thresholds_pc")
    @classmethod
    def _check_ascending(cls, thresholds_pc: tuple[float, float, float]) -> tuple[float, float, float]:
        if any(lower >= upper for lower, upper in pairwise((0, *thresholds_pc))):
            raise ValueError(f"the thresholds must be positive and strictly ascending (got {list(thresholds_pc)})")
        return thresholds_pc

    @property
    def tracker_region_mm(self) -> tuple[float, float]:
        """The radius and the half-length of the cylinder in front of the calorimeters."""
        if self.kind == "prototype":
            return PROTOTYPE_HALF_WIDTH_MM, PROTOTYPE_DISTANCE_MM
        return 1769.8, 2411.8

    def check_supports_jets(self) -> None:
        """Raise `UserError` for the prototype, which does not surround the collision point."""
        if self.kind != "ild":
            raise UserError(f"jets require evaluator.detector.kind = 'ild' (got {self.kind!r})")

    def build_layout(self) -> Layout:
        """Return the geometry of the calorimeters."""
        hcal_layers = self._build_hcal_layers()
        if self.kind == "prototype":
            hcal = CalorimeterLayout(endcap_z_mm=PROTOTYPE_DISTANCE_MM, layers=hcal_layers, cell_mm=self.hcal_cell_mm)
            return Layout(field_tesla=0, sides=4, hcal=hcal)
        ecal = CalorimeterLayout(
            barrel_radius_mm=1804.8, endcap_z_mm=2411.8, layers=self._build_ecal_layers(), cell_mm=self.ecal_cell_mm
        )
        hcal = CalorimeterLayout(barrel_radius_mm=2058, endcap_z_mm=2650, layers=hcal_layers, cell_mm=self.hcal_cell_mm)
        return Layout(field_tesla=self.field_tesla, sides=8, ecal=ecal, hcal=hcal)

    def get_endcap_radii_mm(self, is_ecal: bool) -> tuple[float, float]:
        """Return the inner and outer radius, to the flat faces, of the ECAL's endcap if `is_ecal`, else the HCAL's."""
        if self.kind == "prototype":
            return 0, PROTOTYPE_HALF_WIDTH_MM
        return (400, 2096) if is_ecal else (350, 3226)

    def count_channels(self) -> float:
        """Return the number of readout channels, as each calorimeter's sensitive area over the area of its cell."""
        layout = self.build_layout()
        perimeter_per_radius = 2 * layout.sides * math.tan(math.pi / layout.sides)
        channel_count = 0.0
        for calorimeter in layout.calorimeters:
            inner_mm, outer_mm = self.get_endcap_radii_mm(is_ecal=calorimeter is layout.ecal)
            endcap_area_mm2 = calorimeter.layer_count * perimeter_per_radius * (outer_mm**2 - inner_mm**2) / 2
            area_mm2 = endcap_area_mm2
            if calorimeter.barrel_radius_mm:
                layer_radii_mm = calorimeter.barrel_radius_mm + calorimeter.back_depths_mm
                barrel_area_mm2 = perimeter_per_radius * layer_radii_mm.sum() * 2 * BARREL_HALF_LENGTH_MM
                area_mm2 = 2 * endcap_area_mm2 + barrel_area_mm2
            channel_count += area_mm2 / calorimeter.cell_mm**2
        return channel_count

    def _build_ecal_layers(self) -> tuple[LayerGroup, ...]:
        thick_count = self.ecal_layers // 3
        thin_count = self.ecal_layers - thick_count
        thin_mm = TOTAL_TUNGSTEN_MM / (thin_count + 2 * thick_count)
        return tuple(
            LayerGroup(count=count, pitch_mm=tungsten_mm + SILICON_MM + BOARD_MM, absorber_mm=tungsten_mm)
            for count, tungsten_mm in ((thin_count, thin_mm), (thick_count, 2 * thin_mm))
        )

    def _build_hcal_layers(self) -> tuple[LayerGroup, ...]:
        steel_mm = TOTAL_STEEL_MM / self.hcal_layers
        return (LayerGroup(count=self.hcal_layers, pitch_mm=steel_mm + CHAMBER_MM, absorber_mm=steel_mm),)
