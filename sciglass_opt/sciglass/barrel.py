"""The dimensions and materials of the SciGlass barrel calorimeter that are the same for all designs.

The barrel surrounds the beam, which is the z axis. It is divided in azimuth into sectors, and each sector contains rows
of glass towers that run along the beam. The towers of a row belong to families of equal shape. "Forward" means z > 0.
The defaults are those of the ePIC experiment's geometry of June 2023.
"""

import math
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from sciglass_opt.core.settings import Settings, format_unknown_name
from sciglass_opt.simulation.materials import load_elements

FAMILY_COUNT = 7
FORWARD_FAMILY_COUNT = 5
"""The forward side has only the innermost families."""
COLLECTION = "EcalBarrelSciGlassHits"
CELL_LAYOUT = "system:8,sector:8,row:8,tower:-8"
MAX_TOWERS_PER_SIDE = 127
"""The capacity of the signed 8-bit field `tower` in `CELL_LAYOUT`."""
TOLERANCE_CM = 0.01
"""The depth up to which an overlap between volumes does not make a design invalid."""

_TowerLength = Annotated[float, Field(ge=1, le=1000)]
TowerLengths = Annotated[tuple[_TowerLength, ...], Field(min_length=FAMILY_COUNT, max_length=FAMILY_COUNT)]


class Envelope(Settings):
    """The space that the barrel may occupy: a tube around the beam, cut at each end by a plane and a cone."""

    r_min_cm: PositiveFloat = 78.5
    """The inner radius of the tube."""
    r_max_cm: PositiveFloat = 140.0
    """The outer radius of the tube."""
    z_min_cm: float = Field(default=-330.0, lt=0)
    """The z of the backward end plane."""
    z_max_cm: PositiveFloat = 195.0
    """The z of the forward end plane."""
    eta_min: float = Field(default=-1.87, gt=-10, lt=0)
    """The pseudorapidity of the backward cone."""
    eta_max: float = Field(default=1.4, gt=0, lt=10)
    """The pseudorapidity of the forward cone."""

    @property
    def center_z_cm(self) -> float:
        """The z midway between the two end planes."""
        return (self.z_max_cm + self.z_min_cm) / 2

    @property
    def half_length_cm(self) -> float:
        """Half the distance between the two end planes."""
        return (self.z_max_cm - self.z_min_cm) / 2

    @property
    def max_abs_z_cm(self) -> float:
        """The |z| of the end plane that is further from the origin."""
        return max(self.z_max_cm, -self.z_min_cm)

    def get_end_surfaces(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return |z| of the end planes in cm, and the slopes |z|/r of the cones, each as (forward, backward)."""
        return np.array([self.z_max_cm, -self.z_min_cm]), np.sinh([self.eta_max, -self.eta_min])

    def compute_outline(self, r_min_cm: float, r_max_cm: float) -> list[tuple[float, float]]:
        """Return the (r, z) vertices in cm, clockwise, of the envelope's section from `r_min_cm` to `r_max_cm`.

        The first vertex is the forward end at `r_min_cm`, and the last is the backward end at `r_min_cm`.
        """
        end_outlines = []
        for z_sign, plane_z_cm, cone_slope in zip((1, -1), *self.get_end_surfaces(), strict=True):
            radii_cm = [r_min_cm, r_max_cm]
            intersection_r_cm = plane_z_cm / cone_slope
            if r_min_cm < intersection_r_cm < r_max_cm:
                radii_cm.insert(1, intersection_r_cm)
            end_outlines.append([(r_cm, z_sign * min(plane_z_cm, r_cm * cone_slope)) for r_cm in radii_cm])
        forward_outline, backward_outline = end_outlines
        return forward_outline + backward_outline[::-1]


class Glass(Settings):
    """The scintillating glass of the towers."""

    density_g_cm3: PositiveFloat = 4.22
    """The density of the glass."""
    mass_fractions: dict[str, PositiveFloat] = Field(default={"Ba": 0.3875, "Gd": 0.2146, "Si": 0.1369, "O": 0.2610})
    """The fraction of the mass for each chemical symbol. The fractions must add up to 1."""
    birks_mm_mev: NonNegativeFloat = 0.0333
    """Birks' constant in mm/MeV, for the quenching of the scintillation light."""

    @field_validator("mass_fractions")
    @classmethod
    def _validate_mass_fractions(cls, raw_fractions: dict[str, float]) -> dict[str, float]:
        fractions = {symbol.capitalize(): fraction for symbol, fraction in raw_fractions.items()}
        for symbol in fractions:
            if symbol not in load_elements():
                raise ValueError(format_unknown_name("element", symbol, load_elements()))
        total = sum(fractions.values())
        if abs(total - 1) > 1e-3:
            raise ValueError(f"should add up to 1, not {total:.4g}")
        return fractions


class Frames(Settings):
    """The carbon-fibre frames between rows and between the towers of a row. Each is a thin sheet with a window."""

    density_g_cm3: PositiveFloat = 1.5
    """The density of the mixture of carbon fibre and epoxy."""
    thickness_cm: float = Field(default=0.05, gt=2 * TOLERANCE_CM)
    """The thickness of a frame."""
    before_front_cm: NonNegativeFloat = 0.2
    """How far a frame extends beyond the front face of its tower."""
    behind_back_cm: NonNegativeFloat = 2.0
    """How far a frame extends beyond the back face of its tower."""
    rim_front_cm: PositiveFloat = 2.0
    """The width of the rim between the window and the frame's front edge."""
    rim_back_cm: PositiveFloat = 6.5
    """The width of the rim between the window and the frame's back edge."""
    rim_side_cm: PositiveFloat = 0.5
    """The width of the rim between the window and each of the frame's long edges."""


class WedgeBox(Settings):
    """The aluminium box around each sector: two radial walls, and an inner tube that is common to all sectors."""

    density_g_cm3: PositiveFloat = 2.65
    """The density of the aluminium, which the aluminium support has too."""
    r_min_cm: PositiveFloat = 78.55
    """The inner radius of the tube."""
    thickness_cm: PositiveFloat = 0.3
    """The thickness of the tube and of the walls."""
    wall_offset_cm: PositiveFloat = 0.3
    """The distance from a sector's boundary to the middle of its wall."""

    @property
    def r_max_cm(self) -> float:
        """The outer radius of the tube."""
        return self.r_min_cm + self.thickness_cm


class Supports(Settings):
    """The two support tubes outside the sectors, one of aluminium and one of steel."""

    aluminium_r_min_cm: PositiveFloat = 129.0
    """The inner radius of the aluminium tube. No frame may extend beyond it."""
    aluminium_thickness_cm: PositiveFloat = 2.5
    """The thickness of the aluminium tube."""
    steel_r_min_cm: PositiveFloat = 132.0
    """The inner radius of the steel tube."""
    steel_thickness_cm: PositiveFloat = 8.0
    """The thickness of the steel tube."""
    steel_density_g_cm3: PositiveFloat = 8.3
    """The density of the steel."""


class Barrel(Settings):
    """The dimensions and materials that are the same for all designs."""

    sectors: int = Field(default=24, ge=3, le=255)
    """The number of sectors around the beam. The first is centred on φ = 0."""
    rows: int = Field(default=5, ge=1, le=255)
    """The number of rows of towers in a sector."""
    row_pitch_deg: PositiveFloat = 2.811
    """The azimuthal angle between neighbouring rows."""
    front_radius_cm: PositiveFloat = 80.5
    """The radius of each tower's front face, at the edge that is further from z = 0."""
    half_height_cm: PositiveFloat = 2.0
    """Half the size of a tower's front face along the row, unless a design overrides it."""
    half_width_cm: PositiveFloat = 1.925
    """Half the size of a tower's front face across the row, unless a design overrides it."""
    gap_cm: PositiveFloat = 0.1
    """The gap between neighbouring towers of a row."""
    length_cm: TowerLengths = (40.0, 40.0, 45.5, 45.5, 45.5, 45.5, 45.5)
    """The tower length of each family, unless a design overrides it."""
    field_tesla: float = Field(default=1.7, ge=-20, le=20)
    """The uniform magnetic field along z."""
    envelope: Envelope = Envelope()
    glass: Glass = Glass()
    frames: Frames = Frames()
    wedge_box: WedgeBox = WedgeBox()
    supports: Supports = Supports()

    @property
    def half_pitch_rad(self) -> float:
        """Half the azimuthal angle between neighbouring rows."""
        return math.radians(self.row_pitch_deg) / 2

    @property
    def total_row_count(self) -> int:
        """The number of rows in all sectors together."""
        return self.sectors * self.rows

    @model_validator(mode="after")
    def _check_radial_order(self) -> Self:
        supports = self.supports
        frame_front_cm = self.front_radius_cm - math.hypot(self.frames.before_front_cm, self.gap_cm)
        radii_cm = {
            "envelope.r_min_cm": self.envelope.r_min_cm,
            "wedge_box.r_min_cm": self.wedge_box.r_min_cm,
            "the outside of the wedge box's tube": self.wedge_box.r_max_cm,
            "the front of the frames": frame_front_cm,
            "supports.aluminium_r_min_cm": supports.aluminium_r_min_cm,
            "the outside of the aluminium support": supports.aluminium_r_min_cm + supports.aluminium_thickness_cm,
            "supports.steel_r_min_cm": supports.steel_r_min_cm,
            "the outside of the steel support": supports.steel_r_min_cm + supports.steel_thickness_cm,
            "envelope.r_max_cm": self.envelope.r_max_cm,
        }
        for (inner_name, inner_cm), (outer_name, outer_cm) in pairwise(radii_cm.items()):
            if inner_cm > outer_cm:
                raise ValueError(f"{inner_name} (r = {inner_cm:g} cm) lies beyond {outer_name} (r = {outer_cm:g} cm)")
        return self

    @model_validator(mode="after")
    def _check_sector_contents(self) -> Self:
        box, frames = self.wedge_box, self.frames
        if frames.thickness_cm > self.gap_cm:
            raise ValueError(f"frames.thickness_cm ({frames.thickness_cm:g}) must not exceed gap_cm ({self.gap_cm:g})")
        if box.wall_offset_cm < box.thickness_cm / 2:
            raise ValueError(
                f"wedge_box.wall_offset_cm ({box.wall_offset_cm:g}) must be at least half of wedge_box.thickness_cm "
                f"({box.thickness_cm:g}), or the walls of neighbouring sectors overlap"
            )
        # This is the angle between the outermost row and the boundary of its sector.
        free_angle_rad = math.pi / self.sectors - self.rows * self.half_pitch_rad
        required_width_cm = box.wall_offset_cm + (box.thickness_cm + frames.thickness_cm) / 2
        if box.r_max_cm * free_angle_rad < required_width_cm:
            raise ValueError(
                f"{self.rows} rows at {self.row_pitch_deg}° do not fit between the walls of one of {self.sectors} "
                "sectors; reduce rows, row_pitch_deg or sectors"
            )
        return self
