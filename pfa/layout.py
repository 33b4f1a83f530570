"""The detector geometry that the reconstruction needs: the calorimeters' layers and the magnetic field.

The electromagnetic calorimeter (ECAL) lies inside the hadronic calorimeter (HCAL). The field names of these models
are keys of detector descriptions and of event files.
"""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from sciglass_opt.core.settings import Settings

from .arrays import FloatArray

MAX_LAYER_COUNT = 500


class LayerGroup(Settings):
    """Consecutive identical layers."""

    count: int = Field(ge=1, le=MAX_LAYER_COUNT)
    """The number of layers."""
    pitch_mm: float = Field(gt=0)
    """The total thickness of one layer."""
    absorber_mm: float = Field(gt=0)
    """The absorber in one layer, as an equivalent thickness of tungsten in the ECAL and of steel in the HCAL."""


class CalorimeterLayout(Settings):
    """One calorimeter: a barrel and two endcaps with the same layers."""

    barrel_radius_mm: float | None = Field(default=None, gt=0)
    """The distance from the beam line to the middle of a flat front face, or None if there is no barrel."""
    endcap_z_mm: float = Field(gt=0)
    """The |z| of the endcaps' front faces."""
    layers: tuple[LayerGroup, ...] = Field(min_length=1, max_length=20)
    """The layers, from front to back."""
    cell_mm: float = Field(gt=0, le=200)
    """The width of a square readout cell."""

    @property
    def layer_count(self) -> int:
        """The total number of layers."""
        return sum(group.count for group in self.layers)

    @property
    def pitches_mm(self) -> FloatArray:
        """The total thickness of each layer."""
        return np.repeat([group.pitch_mm for group in self.layers], [group.count for group in self.layers])

    @property
    def absorbers_mm(self) -> FloatArray:
        """The absorber thickness of each layer."""
        return np.repeat([group.absorber_mm for group in self.layers], [group.count for group in self.layers])

    @property
    def back_depths_mm(self) -> FloatArray:
        """The distance from the calorimeter's front face to the back of each layer."""
        return np.cumsum(self.pitches_mm)


class Layout(Settings):
    """Calorimeters that are nested regular prisms about the beam line, in a uniform field along that line."""

    field_tesla: float
    """The z component of the magnetic field."""
    sides: int = Field(ge=3, le=360)
    """The number of flat faces of a barrel."""
    first_face_deg: float = 0
    """The azimuth of the middle of any one barrel face."""
    ecal: CalorimeterLayout | None = None
    """The electromagnetic calorimeter, if there is one."""
    hcal: CalorimeterLayout
    """The hadronic calorimeter."""

    @model_validator(mode="after")
    def _check_nesting(self) -> Self:
        if self.ecal is None:
            return self
        if (self.ecal.barrel_radius_mm is None) != (self.hcal.barrel_radius_mm is None):
            raise ValueError("barrel_radius_mm must be specified for both ecal and hcal, or for neither")
        for key in ("endcap_z_mm", "barrel_radius_mm"):
            ecal_mm, hcal_mm = getattr(self.ecal, key), getattr(self.hcal, key)
            if ecal_mm is not None and ecal_mm >= hcal_mm:
                raise ValueError(f"ecal.{key} ({ecal_mm:g}) must be less than hcal.{key} ({hcal_mm:g})")
        return self

    @property
    def inner_calorimeter(self) -> CalorimeterLayout:
        """The calorimeter that particles reach first: the ECAL, or the HCAL if there is no ECAL."""
        return self.ecal or self.hcal

    @property
    def calorimeters(self) -> list[CalorimeterLayout]:
        """The ECAL, if there is one, and the HCAL."""
        return [self.ecal, self.hcal] if self.ecal else [self.hcal]

    @property
    def ecal_layer_count(self) -> int:
        """The number of ECAL layers, which is zero if there is no ECAL."""
        return self.ecal.layer_count if self.ecal else 0

    @property
    def face_normals(self) -> FloatArray:
        """The x and y of each barrel face's outward unit normal, with the shape (`sides`, 2)."""
        azimuths_rad = np.radians(self.first_face_deg) + 2 * np.pi * np.arange(self.sides) / self.sides
        return np.stack([np.cos(azimuths_rad), np.sin(azimuths_rad)], axis=1)
