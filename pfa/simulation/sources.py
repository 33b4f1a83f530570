"""Sources of primary particles: dijets from Pythia, single particles, and pairs of a pion and a neutral hadron.

A source's stored name and field values determine its random numbers and its cache keys.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self, override

import numpy as np
from numpy.typing import NDArray

from pfa.arrays import FloatArray
from pfa.constants import GEV_PER_TESLA_MM, KAON_LONG_PDG, PION_PDG
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.sources.guns import Bounds, convert_to_cartesian, draw_log_uniform, format_gun_events
from sciglass_opt.simulation.sources.hepevt import format_hepevt
from sciglass_opt.simulation.sources.pythia import generate_pythia_events

from .detector import PROTOTYPE_DISTANCE_MM, Detector

ECM_LIMITS_GEV = (10.1, 3000.0)
"""Pythia's γ*/Z has a mass above 10 GeV, and its initialisation needs some phase space beyond that."""
PROTOTYPE_COS_THETA = (0.9999, 1.0)
"""The range of cos θ in which particles strike the prototype within 14 cm of its centre."""
_MOMENTUM_LIMITS_GEV = (0.05, 1500.0)
_DISTANCE_LIMITS_MM = (0.0, 800.0)
_SUPPORTED_PDGS = (22, 130, 310, 111, 11, -11, 13, -13, 211, -211, 321, -321, 2112, -2112, 2212, -2212)


class Primaries(NamedTuple):
    """Generated events: their particles as `hepevt` text, and the `cos_theta` of each one's quark or first particle."""

    hepevt: str
    cos_theta: FloatArray


class Source(Protocol):
    """A frozen dataclass of JSON-compatible values that generates primary particles.

    Unlike the sources of `sciglass_opt.simulation`, it can run Pythia, and it reports each event's polar angle.
    """

    @property
    def typical_energy_gev(self) -> float:
        """The approximate energy of an event, which determines the number of events in a chunk."""

    def generate_primaries(self, launcher: Launcher, event_count: int, rng: np.random.Generator) -> Primaries:
        """Return `event_count` events, with random numbers from `rng`. `launcher` provides Pythia."""

    def adapt_to_detector(self, detector: Detector) -> Self:
        """Return this source aimed at `detector`. Raise `UserError` if it cannot be simulated there."""


@stored_as("Dijets", "ecm_gev", "max_cos_theta")
@dataclass(frozen=True)
class Dijets(Source):
    """e⁺e⁻ → γ*/Z → uū, dd̄ or ss̄, with no initial-state radiation. Geant4 decays the strange hadrons.

    Attributes:
        ecm_gev: The centre-of-mass energy.
        max_cos_theta: The maximum of the quark's absolute cos θ.
    """

    ecm_gev: float
    max_cos_theta: float = 0.7

    @property
    @override
    def typical_energy_gev(self) -> float:
        return self.ecm_gev

    @override
    def generate_primaries(self, launcher: Launcher, event_count: int, rng: np.random.Generator) -> Primaries:
        pythia_settings = [
            "Beams:idA = 11",
            "Beams:idB = -11",
            f"Beams:eCM = {self.ecm_gev}",
            "PDF:lepton = off",
            "WeakSingleBoson:ffbar2gmZ = on",
            "23:onMode = off",
            "23:onIfAny = 1 2 3",
            "ParticleDecays:limitTau0 = on",
            "ParticleDecays:tau0Max = 1",
        ]
        pythia_seed = int(rng.integers(2**31))
        events = generate_pythia_events(launcher, pythia_settings, event_count, pythia_seed, self.max_cos_theta)
        hepevt = format_hepevt(event["particles"] for event in events)
        return Primaries(hepevt, np.array([event["cos_theta"] for event in events]))

    @override
    def adapt_to_detector(self, detector: Detector) -> Self:
        detector.check_supports_jets()
        return replace(
            self,
            ecm_gev=_validate_value("ecm_gev", self.ecm_gev, ECM_LIMITS_GEV),
            max_cos_theta=_validate_value("max_cos_theta", self.max_cos_theta, (0.05, 1)),
        )


@stored_as("Singles", "pdg", "momentum_gev", "cos_theta")
@dataclass(frozen=True)
class Singles(Source):
    """One particle per event from the origin, uniform in φ, in cos θ and in the logarithm of its momentum.

    Attributes:
        pdg: The particle's PDG code.
        momentum_gev: The range of its momentum.
        cos_theta: The range of its cos θ. It is replaced when the particles are aimed at the prototype.
    """

    pdg: int
    momentum_gev: Bounds
    cos_theta: Bounds = (-0.7, 0.7)

    @property
    @override
    def typical_energy_gev(self) -> float:
        return _compute_geometric_mean(self.momentum_gev)

    @override
    def generate_primaries(self, launcher: Launcher, event_count: int, rng: np.random.Generator) -> Primaries:
        cos_theta = rng.uniform(*self.cos_theta, event_count)
        phi_rad = rng.uniform(0, 2 * np.pi, event_count)
        directions = convert_to_cartesian(np.sqrt(1 - cos_theta**2), phi_rad, cos_theta)
        momenta_gev = directions * draw_log_uniform(self.momentum_gev, event_count, rng)[:, None]
        return Primaries(format_gun_events(self.pdg, momenta_gev), cos_theta)

    @override
    def adapt_to_detector(self, detector: Detector) -> Self:
        if self.pdg not in _SUPPORTED_PDGS:
            raise UserError(f"unsupported PDG code {self.pdg}; choose from {', '.join(map(str, _SUPPORTED_PDGS))}")
        cos_theta = PROTOTYPE_COS_THETA if detector.kind == "prototype" else self.cos_theta
        return replace(
            self,
            momentum_gev=_validate_range("momentum_gev", self.momentum_gev, _MOMENTUM_LIMITS_GEV),
            cos_theta=_validate_range("cos_theta", cos_theta, (-1, 1)),
        )


@stored_as("Pairs", "charged_gev", "neutral_gev", "distance_mm", "barrel_radius_mm", "field_tesla")
@dataclass(frozen=True)
class Pairs(Source):
    """A π⁻ and a K⁰L from the origin that strike the prototype, or a barrel's face at φ = 0, close to each other.

    Attributes:
        charged_gev: The range of the π⁻ momentum, which is uniform in its logarithm.
        neutral_gev: The range of the K⁰L momentum, which is uniform in its logarithm.
        distance_mm: The range of the distance between the two impact points, which is uniform.
        barrel_radius_mm: The radius of the face, or None for the prototype. `adapt_to_detector` sets it.
        field_tesla: The magnetic field that bends the π⁻. `adapt_to_detector` sets it.
    """

    charged_gev: Bounds
    neutral_gev: Bounds
    distance_mm: Bounds
    barrel_radius_mm: float | None = None
    field_tesla: float = 0.0

    @property
    @override
    def typical_energy_gev(self) -> float:
        return _compute_geometric_mean(self.charged_gev) + _compute_geometric_mean(self.neutral_gev)

    @override
    def generate_primaries(self, launcher: Launcher, event_count: int, rng: np.random.Generator) -> Primaries:
        # Points on the face are complex numbers. The two particles strike it on opposite sides of its centre.
        directions = np.exp(1j * rng.uniform(0, 2 * np.pi, event_count))
        offsets_mm = directions * rng.uniform(*self.distance_mm, event_count) / 2
        pion_gev = self._aim_momenta(offsets_mm, draw_log_uniform(self.charged_gev, event_count, rng), charge=-1)
        kaon_gev = self._aim_momenta(-offsets_mm, draw_log_uniform(self.neutral_gev, event_count, rng), charge=0)
        hepevt = format_gun_events((-PION_PDG, KAON_LONG_PDG), np.stack([pion_gev, kaon_gev], axis=1))
        return Primaries(hepevt, np.full(event_count, 0.0 if self.barrel_radius_mm else 1.0))

    @override
    def adapt_to_detector(self, detector: Detector) -> Self:
        layout = detector.build_layout()
        return replace(
            self,
            charged_gev=_validate_range("charged_gev", self.charged_gev, _MOMENTUM_LIMITS_GEV),
            neutral_gev=_validate_range("neutral_gev", self.neutral_gev, _MOMENTUM_LIMITS_GEV),
            distance_mm=_validate_range("distance_mm", self.distance_mm, _DISTANCE_LIMITS_MM),
            barrel_radius_mm=layout.inner_calorimeter.barrel_radius_mm,
            field_tesla=layout.field_tesla,
        )

    def _aim_momenta(self, offsets_mm: NDArray[Any], momentum_gev: FloatArray, charge: int) -> FloatArray:
        """Return the initial momentum vectors with which particles strike the face at `offsets_mm` from its centre."""
        face_distance_mm = np.full(len(offsets_mm), self.barrel_radius_mm or PROTOTYPE_DISTANCE_MM)
        if self.barrel_radius_mm:
            targets_mm = np.stack([face_distance_mm, offsets_mm.real, offsets_mm.imag], axis=1)
        else:
            targets_mm = np.stack([offsets_mm.real, offsets_mm.imag, face_distance_mm], axis=1)
        gev_per_mm = momentum_gev / np.linalg.norm(targets_mm, axis=1)
        # The angle between a helix's initial direction and its chord is half of its turn.
        half_turn_rad = np.arcsin(np.clip(charge * GEV_PER_TESLA_MM * self.field_tesla / (2 * gev_per_mm), -1, 1))
        transverse_mm = (targets_mm[:, 0] + 1j * targets_mm[:, 1]) * np.exp(1j * half_turn_rad)
        aims_mm = np.stack([transverse_mm.real, transverse_mm.imag, targets_mm[:, 2]], axis=1)
        return np.asarray(aims_mm * gev_per_mm[:, None])


def _validate_value(name: str, value: float, limits: Bounds) -> float:
    """Return `value` as a float, so that 30 and 30.0 give the same events. Raise `UserError` outside `limits`."""
    lower, upper = limits
    if not lower <= value <= upper:
        raise UserError(f"{name} must be from {lower:g} to {upper:g} (got {value:g})")
    return float(value)


def _validate_range(name: str, bounds: Sequence[float], limits: Bounds) -> Bounds:
    """Return `bounds` as floats in ascending order. Raise `UserError` if one is outside `limits`."""
    values = [_validate_value(name, value, limits) for value in bounds]
    return min(values), max(values)


def _compute_geometric_mean(bounds: Bounds) -> float:
    return float(np.sqrt(np.prod(bounds)))
