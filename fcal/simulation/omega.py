"""An event generator for γp → pω, ω → π⁺π⁻π⁰, π⁰ → γγ, with the parameters of GlueX's gen_omega_3pi.

A four-momentum, `p4`, is px, py, pz and E in GeV. The photon beam runs along z, and the target proton is at rest.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fcal.geometry import compute_theta_deg
from fcal.kinematics import (
    PDG_PHOTON,
    PDG_PI0,
    PDG_PI_PLUS,
    PDG_PROTON,
    boost_from_rest_frame,
    boost_to_rest_frame,
    build_p4,
)
from fcal.reconstruction.tracks import is_trackable
from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.evaluation import FloatArray
from sciglass_opt.simulation.sources.guns import convert_to_cartesian, format_gun_events, get_mass_gev

from .gun import THROWN_THETA_DEG

FINAL_STATE_PDG_CODES = np.array([PDG_PROTON, PDG_PI_PLUS, -PDG_PI_PLUS, PDG_PHOTON, PDG_PHOTON])
_CHARGED_COLUMNS, _PION_COLUMNS, _PHOTON_COLUMNS = slice(0, 3), slice(1, 3), slice(3, 5)
_BEAM_RANGE_GEV = (7.5, 9.5)
_T_SLOPE_PER_GEV2 = 5.0
_MAX_T_OFFSET_GEV2 = 5
_OMEGA_MASS_GEV = 0.783
_OMEGA_WIDTH_GEV = 0.008
_MAX_MASS_OFFSET_GEV = 0.1
_MAX_DALITZ_WEIGHT_GEV4 = 0.004
"""An upper bound on |p₊ × p₋|² for ω masses within `_MAX_MASS_OFFSET_GEV` of the peak."""
_ATTEMPTS_PER_BATCH = 4096


@stored_as("Omega")
@dataclass(frozen=True)
class Omega:
    """A source of γp → pω → pπ⁺π⁻γγ events.

    In each event, all three charged particles can be tracked, and at least one pion and one photon are aimed at the
    calorimeter.

    Attributes:
        max_chunk_size: The number of events in one Geant4 run.
    """

    max_chunk_size: ClassVar[int] = 500

    def generate_hepevt(self, event_count: int, rng: np.random.Generator) -> str:
        """Return `event_count` events, drawn from `rng`, in the HEPEvt text format."""
        accepted_p4 = np.empty((0, len(FINAL_STATE_PDG_CODES), 4))
        while len(accepted_p4) < event_count:
            p4 = draw_final_states(_ATTEMPTS_PER_BATCH, rng)
            accepted_p4 = np.concatenate([accepted_p4, _select_accepted_events(p4)])
        return format_gun_events(FINAL_STATE_PDG_CODES, accepted_p4[:event_count, :, :3])


def draw_final_states(attempt_count: int, rng: np.random.Generator) -> FloatArray:
    """Draw events from `rng` by rejection sampling, which accepts only some of `attempt_count` attempts.

    Returns:
        Laboratory four-momenta with the shape (events, 5, 4), in the order of `FINAL_STATE_PDG_CODES`.
    """
    omega_mass_gev = _draw_omega_masses(attempt_count, rng)
    in_plane_momenta_gev, omega_mass_gev = _draw_dalitz_points(omega_mass_gev, rng)
    proton_p4, omega_p4 = _draw_production(omega_mass_gev, rng)

    helicity_axis = -_normalize_vectors(boost_to_rest_frame(proton_p4, omega_p4)[:, :3])
    plane_axes = _draw_decay_plane_axes(helicity_axis, rng)
    plus_momentum_gev, minus_momentum_gev = np.einsum("pen,enx->pex", in_plane_momenta_gev, plane_axes)
    pion_mass_gev, pi0_mass_gev = get_mass_gev(PDG_PI_PLUS), get_mass_gev(PDG_PI0)
    pi_plus_p4 = boost_from_rest_frame(build_p4(plus_momentum_gev, pion_mass_gev), omega_p4)
    pi_minus_p4 = boost_from_rest_frame(build_p4(minus_momentum_gev, pion_mass_gev), omega_p4)
    pi0_p4 = boost_from_rest_frame(build_p4(-plus_momentum_gev - minus_momentum_gev, pi0_mass_gev), omega_p4)

    photon_momentum_gev = _draw_isotropic_directions(len(pi0_p4), rng) * pi0_mass_gev / 2
    first_photon_p4 = boost_from_rest_frame(build_p4(photon_momentum_gev, 0), pi0_p4)
    second_photon_p4 = boost_from_rest_frame(build_p4(-photon_momentum_gev, 0), pi0_p4)
    return np.stack([proton_p4, pi_plus_p4, pi_minus_p4, first_photon_p4, second_photon_p4], axis=1)


def _select_accepted_events(p4: FloatArray) -> FloatArray:
    are_trackable = is_trackable(FINAL_STATE_PDG_CODES[_CHARGED_COLUMNS], p4[:, _CHARGED_COLUMNS, :3]).all(axis=1)
    theta_deg = compute_theta_deg(p4)
    is_forward = (theta_deg > THROWN_THETA_DEG[0]) & (theta_deg < THROWN_THETA_DEG[1])
    has_forward_pion = is_forward[:, _PION_COLUMNS].any(axis=1)
    has_forward_photon = is_forward[:, _PHOTON_COLUMNS].any(axis=1)
    return np.asarray(p4[are_trackable & has_forward_pion & has_forward_photon])


def _draw_omega_masses(count: int, rng: np.random.Generator) -> FloatArray:
    """Draw masses in GeV from a truncated Breit–Wigner distribution."""
    max_angle = np.arctan(2 * _MAX_MASS_OFFSET_GEV / _OMEGA_WIDTH_GEV)
    return np.asarray(_OMEGA_MASS_GEV + _OMEGA_WIDTH_GEV / 2 * np.tan(rng.uniform(-max_angle, max_angle, count)))


def _draw_dalitz_points(omega_mass_gev: FloatArray, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Attempt one decay for each mass, and accept it with a probability proportional to |p₊ × p₋|².

    Returns:
        The two in-plane momentum components of π⁺ and π⁻ in the ω's frame, with the shape (2, accepted events, 2),
        and the ω masses of the accepted events.
    """
    pion_mass_gev = get_mass_gev(PDG_PI_PLUS)
    pion_energies_gev = rng.uniform(pion_mass_gev, omega_mass_gev / 2, (2, len(omega_mass_gev)))
    plus_gev, minus_gev = np.sqrt(pion_energies_gev**2 - pion_mass_gev**2)  # The magnitudes of the momenta.
    pi0_energy_gev = omega_mass_gev - pion_energies_gev.sum(axis=0)
    pi0_momentum_gev2 = pi0_energy_gev**2 - get_mass_gev(PDG_PI0) ** 2
    cos_opening = (pi0_momentum_gev2 - plus_gev**2 - minus_gev**2) / (2 * plus_gev * minus_gev)
    # Outside the Dalitz plot the cosine exceeds 1, so the weight is negative.
    weight_gev4 = (plus_gev * minus_gev) ** 2 * (1 - cos_opening**2) * (pi0_energy_gev > 0)
    # Without this factor, the growth of the Dalitz plot with the mass would distort the line shape.
    weight_gev4 = weight_gev4 * (_OMEGA_MASS_GEV / omega_mass_gev) ** 4
    is_accepted = weight_gev4 > rng.uniform(0, _MAX_DALITZ_WEIGHT_GEV4, len(weight_gev4))

    plus_gev, minus_gev, cos_opening = plus_gev[is_accepted], minus_gev[is_accepted], cos_opening[is_accepted]
    plus_components_gev = [plus_gev, np.zeros_like(plus_gev)]
    minus_components_gev = [minus_gev * cos_opening, minus_gev * np.sqrt(1 - cos_opening**2)]
    return np.transpose([plus_components_gev, minus_components_gev], (0, 2, 1)), omega_mass_gev[is_accepted]


def _draw_production(omega_mass_gev: FloatArray, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Return the laboratory four-momenta of the recoil proton and the ω, for an exponential distribution in t."""
    event_count = len(omega_mass_gev)
    proton_mass_gev = get_mass_gev(PDG_PROTON)
    beam_gev = rng.uniform(*_BEAM_RANGE_GEV, event_count)

    # s and t are the Mandelstam variables. The prefix cm_ means the centre-of-mass frame.
    s = proton_mass_gev**2 + 2 * proton_mass_gev * beam_gev
    cm_beam_gev = (s - proton_mass_gev**2) / (2 * s**0.5)
    cm_omega_energy_gev = (s + omega_mass_gev**2 - proton_mass_gev**2) / (2 * s**0.5)
    cm_omega_momentum_gev = np.sqrt(cm_omega_energy_gev**2 - omega_mass_gev**2)
    max_t = omega_mass_gev**2 - 2 * cm_beam_gev * (cm_omega_energy_gev - cm_omega_momentum_gev)
    t = max_t - np.minimum(rng.exponential(1 / _T_SLOPE_PER_GEV2, event_count), _MAX_T_OFFSET_GEV2)

    recoil_kinetic_gev = -t / (2 * proton_mass_gev)
    recoil_momentum_gev2 = recoil_kinetic_gev * (recoil_kinetic_gev + 2 * proton_mass_gev)
    recoil_pz_gev = recoil_kinetic_gev + (omega_mass_gev**2 - t) / (2 * beam_gev)
    recoil_pt_gev = np.sqrt(np.maximum(recoil_momentum_gev2 - recoil_pz_gev**2, 0))
    phi_rad = rng.uniform(0, 2 * np.pi, event_count)
    proton_p4 = build_p4(convert_to_cartesian(recoil_pt_gev, phi_rad, recoil_pz_gev), proton_mass_gev)
    initial_p4 = np.outer(beam_gev, [0, 0, 1, 1]) + np.array([0, 0, 0, proton_mass_gev])
    return proton_p4, initial_p4 - proton_p4


def _draw_decay_plane_axes(helicity_axis: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return two orthonormal vectors in each decay plane, whose normal is distributed as sin²θ about the axis."""
    event_count = len(helicity_axis)
    cos_theta = 2 * rng.beta(2, 2, (event_count, 1)) - 1
    normal = cos_theta * helicity_axis + np.sqrt(1 - cos_theta**2) * _draw_perpendicular_directions(helicity_axis, rng)
    first_axis = _draw_perpendicular_directions(normal, rng)
    return np.stack([first_axis, np.cross(normal, first_axis)], axis=1)


def _draw_perpendicular_directions(axes: FloatArray, rng: np.random.Generator) -> FloatArray:
    return _normalize_vectors(np.cross(axes, _draw_isotropic_directions(len(axes), rng)))


def _draw_isotropic_directions(count: int, rng: np.random.Generator) -> FloatArray:
    return _normalize_vectors(rng.normal(size=(count, 3)))


def _normalize_vectors(vectors: FloatArray) -> FloatArray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
