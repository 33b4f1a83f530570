"""The `[evaluator.samples.NAME]` tables of the `compact` evaluator.

A sample is a set of events with which every design is simulated. Its primary particles come either from a particle
gun or from an event generator's file.
"""

import operator
import re
from dataclasses import replace
from typing import Annotated, Any, Self, override

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from sciglass_opt.core.settings import ScalarOrList, Settings
from sciglass_opt.simulation.sources.guns import Bounds, get_mass_gev

from .formats import EDM4HEP, LCIO, PAIRS, find_ddsim_format
from .gun import BeamSpotGun, UniformGun
from .particle_names import COMMON_PDG_CODES, parse_particle_name, read_geant4_particles

MAX_EVENT_COUNT = 10**6
_MAX_DISTANCE_MM = 1e7
_MAX_SCAN_POINT_COUNT = 50
_MIN_MOMENTUM_GEV, _MAX_MOMENTUM_GEV = 1e-10, 1e5
_GUN_KEYS = ("particle", "momentum_gev", "scan_gev", "theta_deg", "eta", "phi_deg", "position_mm", "position_sigma_mm")


def _create_bounds_validators(minimum: float, maximum: float) -> tuple[BeforeValidator, AfterValidator]:
    """Return the validators of a key that is a number or `[low, high]`, between `minimum` and `maximum`."""

    def expand_scalar(raw_value: Any) -> Any:
        return raw_value if isinstance(raw_value, list | tuple) else (raw_value, raw_value)

    def check_range(bounds: Bounds) -> Bounds:
        low, high = bounds
        if not minimum <= low <= high <= maximum:
            value_text = f"{low:g}" if low == high else f"[{low:g}, {high:g}]"
            raise ValueError(f"should be a number or [low, high], from {minimum:g} to {maximum:g} (got {value_text})")
        return bounds

    return BeforeValidator(expand_scalar), AfterValidator(check_range)


def _parse_coordinate(raw_value: Any) -> float | Bounds:
    """Validate a number or `[low, high]`. Unlike other gun quantities, a number is stored as a number."""
    try:
        low, high = _COORDINATE_ADAPTER.validate_python(raw_value)
    except ValidationError:
        raise ValueError(
            f"should be a number or [low, high], within ±{_MAX_DISTANCE_MM:g} (got {raw_value!r:.60})"
        ) from None
    return low if low == high else (low, high)


def _get_bounds(coordinate: float | Bounds) -> Bounds:
    return coordinate if isinstance(coordinate, tuple) else (coordinate, coordinate)


_COORDINATE_ADAPTER: TypeAdapter[Bounds] = TypeAdapter(
    Annotated[Bounds, *_create_bounds_validators(-_MAX_DISTANCE_MM, _MAX_DISTANCE_MM)]
)
_Coordinate = Annotated[float | Bounds, BeforeValidator(_parse_coordinate)]
_Momentum = Annotated[float, Field(ge=_MIN_MOMENTUM_GEV, le=_MAX_MOMENTUM_GEV)]
_Width = Annotated[float, Field(ge=0, le=_MAX_DISTANCE_MM)]


class SampleSettings(Settings):
    """Events from a particle gun or a file. Each gun quantity is a number, or `[low, high]` to draw uniformly."""

    events: int = Field(default=500, ge=3, le=MAX_EVENT_COUNT)
    """The number of events that are simulated for each design."""
    particle: int | str | None = None
    """The gun's particle: Geant4's name as in ddsim, such as `e-`, `pi+`, `alpha` or `geantino`, or a PDG code."""
    momentum_gev: Annotated[Bounds, *_create_bounds_validators(_MIN_MOMENTUM_GEV, _MAX_MOMENTUM_GEV)] | None = None
    """The momentum of the gun's particle."""
    scan_gev: tuple[_Momentum, ...] = Field(default=(), max_length=_MAX_SCAN_POINT_COUNT, exclude_if=operator.not_)
    """The momenta of an energy scan, as an alternative to `momentum_gev`. The gun shoots `events` events at each."""
    theta_deg: Annotated[Bounds, *_create_bounds_validators(0, 180)] | None = None
    """The angle between the gun's direction and the z axis."""
    eta: Annotated[Bounds, *_create_bounds_validators(-20, 20)] | None = None
    """The pseudorapidity of the gun's direction, as an alternative to `theta_deg`."""
    phi_deg: Annotated[Bounds, *_create_bounds_validators(-360, 360)] = (0.0, 360.0)
    """The azimuth of the gun's direction."""
    position_mm: tuple[_Coordinate, _Coordinate, _Coordinate] = (0.0, 0.0, 0.0)
    """The position `[x, y, z]` of the gun. Each coordinate may be a range, as in `[0, 0, [-30, 30]]`."""
    position_sigma_mm: tuple[_Width, _Width, _Width] = Field(default=(0, 0, 0), exclude_if=lambda sigma: not any(sigma))
    """The Gaussian width `[x, y, z]` of the beam spot around `position_mm`."""
    file: str | None = None
    """An [event file](samples.md#event-files), such as HepMC or HEPEvt text, as an alternative to a gun."""
    particles_per_event: int | None = Field(default=None, ge=1, le=10**7, exclude_if=operator.not_)
    """For a `.pairs` file: the number of its particles in each event. Default: the whole file is one event."""
    collection: str | None = Field(default=None, pattern=r"^\w+$", exclude_if=operator.not_)
    """For an LCIO or EDM4hep file: the collection of its particles. Default: `MCParticle` or `MCParticles`."""
    stable_statuses: Annotated[tuple[int, ...], ScalarOrList] | None = None
    """The status codes of final particles, besides 1. Default: a file that seems to have others is an error."""
    decayed_statuses: Annotated[tuple[int, ...], ScalarOrList] | None = None
    """The status codes of decayed particles, besides 2. Default: a file that seems to have others is an error."""

    @field_validator("particle", mode="before")
    @classmethod
    def _parse_particle_name(cls, raw_value: Any) -> Any:
        if isinstance(raw_value, str):
            return int(raw_value) if re.fullmatch(r"-?\d+", raw_value) else parse_particle_name(raw_value)
        if not isinstance(raw_value, int | float | None) or (raw_value or 0) % 1:
            raise ValueError(f"should be one particle's name or PDG code (got {raw_value!r:.60})")
        return raw_value

    @override
    @classmethod
    def _format_unknown_key(cls, key: str) -> str:
        if "crossing" in key:
            return (
                f"{key} is not a key of a sample; set SIM.crossingAngleBoost, in rad, in a ddsim steering file, and "
                "name that file in evaluator.steering_file"
            )
        return super()._format_unknown_key(key)

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if self.file:
            self._check_gun_is_unset()
        else:
            self._check_gun_is_complete()
        file_format = find_ddsim_format(self.file or "")
        if self.particles_per_event and file_format != PAIRS:
            raise ValueError("particles_per_event is only for a sample with a .pairs file")
        if self.collection and file_format not in (LCIO, EDM4HEP):
            raise ValueError("collection is only for a sample with an LCIO or EDM4hep file")
        return self

    def _check_gun_is_unset(self) -> None:
        for key in _GUN_KEYS:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} is only for a gun, but the sample has file = {self.file!r}")

    def _check_gun_is_complete(self) -> None:
        if self.stable_statuses is not None or self.decayed_statuses is not None:
            raise ValueError("stable_statuses and decayed_statuses are only for a sample with a file")
        has_one_polar_key = (self.theta_deg is None) != (self.eta is None)
        if self.particle is None or not (self.momentum_gev or self.scan_gev) or not has_one_polar_key:
            raise ValueError("a sample requires file, or else particle, momentum_gev and one of theta_deg and eta")
        if self.momentum_gev and self.scan_gev:
            raise ValueError("momentum_gev and scan_gev are alternatives; remove one of them")
        if len(set(self.scan_gev)) < len(self.scan_gev):
            raise ValueError(f"scan_gev should list each momentum once (got {list(self.scan_gev)})")
        if self.total_event_count > MAX_EVENT_COUNT:
            raise ValueError(
                f"events = {self.events} at each of the {len(self.scan_gev)} momenta of scan_gev exceeds the limit of "
                f"{MAX_EVENT_COUNT} events; lower events"
            )
        if isinstance(self.particle, int) and self.particle not in COMMON_PDG_CODES.values():
            from particle import Particle

            if not Particle.findall(pdgid=self.particle):
                names = [name for name, row in read_geant4_particles().items() if row.pdg == self.particle]
                remedy = f" in the PDG's tables; set particle = {names[0]!r}" if names else ""
                raise ValueError(f"no particle has the PDG code {self.particle}{remedy}")

    @property
    def total_event_count(self) -> int:
        """The number of events for each design, summed over the momenta of a scan."""
        return self.events * max(len(self.scan_gev), 1)

    def create_guns(self) -> list[UniformGun]:
        """Return the guns of a sample that has no `file`: one for each momentum of a scan, and otherwise one."""
        gun = self.create_gun()
        return [replace(gun, momentum_gev=(momentum_gev, momentum_gev)) for momentum_gev in self.scan_gev] or [gun]

    def create_gun(self) -> UniformGun:
        """Return the gun of a sample that has no `file`. For a scan, its momentum bounds are those of `scan_gev`."""
        assert self.particle is not None
        momentum_gev = self.momentum_gev or (min(self.scan_gev), max(self.scan_gev))
        x, y, z = map(_get_bounds, self.position_mm)
        center_mm = (sum(x) / 2, sum(y) / 2, sum(z) / 2)
        half_width_mm = ((x[1] - x[0]) / 2, (y[1] - y[0]) / 2, (z[1] - z[0]) / 2)
        kinematics = (momentum_gev, self.theta_deg, self.eta, self.phi_deg, center_mm)
        if isinstance(self.particle, str):
            pdg, mass_gev = read_geant4_particles()[self.particle]
        elif any(half_width_mm) or any(self.position_sigma_mm):
            pdg, mass_gev = self.particle, get_mass_gev(self.particle)
        else:
            return UniformGun(self.particle, *kinematics)
        return BeamSpotGun(pdg, *kinematics, half_width_mm, self.position_sigma_mm, mass_gev)
