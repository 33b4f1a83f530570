"""Simulate the library of showers that the fast engine of the SciGlass barrel calorimeter replays in each design.

Geant4 simulates the showers in a barrel of solid glass, with the particle guns, the magnetic field and the inner wall
of the real barrel. A shower therefore includes all interactions before the glass, and is valid at any azimuth φ and at
nearly its own pseudorapidity η. It is stored as spots: point-like energy deposits, relative to the shower's axis.
"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.execution.tasks import Task
from sciglass_opt.sciglass.barrel import Barrel
from sciglass_opt.sciglass.geant4 import Geant4Engine
from sciglass_opt.sciglass.geometry.compact_xml import create_aluminum_material, create_glass_material
from sciglass_opt.sciglass.geometry.families import IntArray
from sciglass_opt.simulation import Gun, Simulation
from sciglass_opt.simulation.assembly import Calorimeter, place, shape, volume
from sciglass_opt.simulation.chunks import Chunk, Hits
from sciglass_opt.simulation.sources.protocol import Source

from .helix import compute_entry_points

if TYPE_CHECKING:
    import awkward as ak

FORMAT_VERSION = 1
"""Part of the cache key of each chunk of showers. Increment it when a change to this module changes the spots."""
PARTICLE_CHARGE = -1
"""The charge of both the electrons and the pions."""
MAX_DEPTH_CM = 90
"""The distance along the axis up to which spots are stored."""
_MAX_AXIS_DISTANCE_CM = 20.0

_COLLECTION = "Spots"
_HIT_GRID_CM = 0.5
# Chunks are limited in total energy too, because each GeV gives hundreds of hits before they are merged.
_MAX_CHUNK_SIZE = 1000
_MAX_CHUNK_ENERGY_GEV = 2000
# This is far from the seed of any campaign or verification, so that no trial simulates the library's events.
_SEED_OFFSET = 2**48

# A spot carries about this fraction of the momentum. The halo's are smaller, since the cluster's edge cuts through it.
_CORE_SPOT_FRACTION = 0.02
_HALO_SPOT_FRACTION = 0.003
_CORE_RADIUS_CM = 2.0
# Hits are sorted for merging by their ring around the axis, then by their slab along it, then by their angle.
_RING_RADII_CM = (_CORE_RADIUS_CM, 4.0, 7.0)
_SLAB_THICKNESS_CM = 10.0

ShowerChunk = tuple[NDArray[Any], ...]
"""The fields of a `ShowerLibrary` for one chunk of events, in generated order. The cache stores this tuple."""


@dataclass(frozen=True)
class ShowerLibrary:
    """The showers of one particle gun, sorted by η.

    Attributes:
        eta: The pseudorapidity of each shower's particle.
        momentum_gev: The momentum of each shower's particle.
        spot_counts: The number of spots in each shower.
        spots: The spots of all showers, concatenated. Each row has the energy in GeV and three coordinates in cm from
            the point where the particle enters the glass: the depth along its momentum, the offset from that axis
            towards larger φ, and the offset from it towards larger η.
    """

    eta: FloatArray
    momentum_gev: FloatArray
    spot_counts: IntArray
    spots: NDArray[np.float32]

    @classmethod
    def from_chunks(cls, *chunks: ShowerChunk) -> ShowerLibrary:
        """Concatenate the showers of `chunks`, and sort them by η."""
        eta, momentum_gev, spot_counts, spots = map(np.concatenate, zip(*chunks, strict=True))
        shower_order = np.argsort(eta)
        sorted_counts = spot_counts[shower_order]
        source_starts = (np.cumsum(spot_counts) - spot_counts)[shower_order]
        sorted_starts = np.cumsum(sorted_counts) - sorted_counts
        spot_order = np.arange(len(spots)) + np.repeat(source_starts - sorted_starts, sorted_counts)
        return cls(eta[shower_order], momentum_gev[shower_order], sorted_counts, spots[spot_order])


def create_library_task(geant4: Geant4Engine, gun: Gun, shower_count: int, seed: int) -> Task:
    """Return a task whose result is a `ShowerLibrary`. The chunks that it depends on are cached.

    Args:
        geant4: The engine that supplies the barrel, the physics settings and the ddsim installation.
        gun: The source of the particles.
        shower_count: The number of showers to simulate.
        seed: The seed of the library.
    """
    simulation = Simulation(
        geant4.launcher,
        compact=Task("compact", partial(_build_solid_barrel_xml, geant4.barrel)),
        collections=(_COLLECTION,),
        fields=("energy_gev", "x_mm", "y_mm", "z_mm"),
        physics=geant4.physics,
        chunk_events=min(_MAX_CHUNK_SIZE, int(_MAX_CHUNK_ENERGY_GEV / gun.momentum_gev)),
        shortcuts=geant4.shortcuts,
    )
    chunks = simulation.split_sample(gun, shower_count, seed + _SEED_OFFSET)
    extract_showers = partial(_extract_showers, geant4.barrel, gun)
    chunk_tasks = simulation.create_summary_tasks(chunks, "showers", extract_showers, FORMAT_VERSION)
    return Task("library", ShowerLibrary.from_chunks, tuple(chunk_tasks))


def merge_spots(
    event_index: IntArray, spots: FloatArray, momentum_gev: FloatArray, rng: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """Merge neighbouring spots of each event into fewer, more energetic ones.

    The energy of a group goes to the position of one of its members, which is drawn with a probability proportional to
    its energy. The expected profile of the shower is therefore unchanged.

    Args:
        event_index: The event to which each spot belongs.
        spots: Rows in the format of `ShowerLibrary.spots`.
        momentum_gev: For each spot, the momentum of its event's particle.
        rng: The source of random numbers.

    Returns:
        The event index and the row of each merged spot. An event's spots are consecutive, from the axis outwards.
    """
    _, depth_cm, phi_offset_cm, eta_offset_cm = spots.T
    axis_distance_cm = np.hypot(phi_offset_cm, eta_offset_cm)
    target_gev = momentum_gev * np.where(axis_distance_cm < _CORE_RADIUS_CM, _CORE_SPOT_FRACTION, _HALO_SPOT_FRACTION)
    ring_index = np.digitize(axis_distance_cm, _RING_RADII_CM)
    slab_index = depth_cm // _SLAB_THICKNESS_CM
    order = np.lexsort((np.arctan2(eta_offset_cm, phi_offset_cm), slab_index, ring_index, event_index))
    event_index, spots, target_gev = event_index[order], spots[order], target_gev[order]
    energy_gev = spots[:, 0]

    # A group starts with each event, and whenever the running sum of energy / target energy passes an integer.
    group_label = np.cumsum(energy_gev / target_gev) // 1
    group_starts = np.flatnonzero(np.diff(group_label, prepend=-1) + np.diff(event_index, prepend=-1))
    if not len(group_starts):
        return event_index, spots
    group_ends = np.append(group_starts[1:], len(spots))
    group_energy_gev = np.add.reduceat(energy_gev, group_starts)

    cumulative_gev = np.cumsum(energy_gev)
    before_group_gev = cumulative_gev[group_starts] - energy_gev[group_starts]
    drawn_gev = before_group_gev + group_energy_gev * rng.random(len(group_starts))
    drawn_index = np.clip(np.searchsorted(cumulative_gev, drawn_gev), group_starts, group_ends - 1)
    return event_index[group_starts], np.column_stack([group_energy_gev, spots[drawn_index, 1:]])


def _build_solid_barrel_xml(barrel: Barrel) -> str:
    """Return compact XML for the inner aluminium tube of `barrel`, surrounded by a tube of finely segmented glass."""
    box = barrel.wedge_box
    glass = create_glass_material(barrel)
    aluminum = create_aluminum_material(barrel)
    r_max_cm = barrel.supports.aluminium_r_min_cm
    half_length_cm = barrel.envelope.max_abs_z_cm + MAX_DEPTH_CM
    wall_solid = shape("Tube", rmin=box.r_min_cm, rmax=box.r_max_cm, dz=half_length_cm)
    glass_solid = shape("Tube", rmin=barrel.front_radius_cm, rmax=r_max_cm, dz=half_length_cm)
    return Calorimeter(
        name="SolidBarrel",
        collection=_COLLECTION,
        cell_layout="system:8,x:-16,y:-16,z:-16",
        materials=[glass, aluminum],
        volumes=[volume("wall", aluminum, wall_solid), volume("glass", glass, glass_solid, sensitive=True)],
        placements=[place("wall"), place("glass")],
        world_half_size_cm=(r_max_cm + 1, r_max_cm + 1, half_length_cm + 1),
        tracker_region_cm=(box.r_min_cm, half_length_cm),
        field_tesla=barrel.field_tesla,
        grid_cm=_HIT_GRID_CM,
    ).compact_xml()


def _extract_showers(barrel: Barrel, gun: Gun, chunk: Chunk[Source], hits: Hits) -> ShowerChunk:
    # The primaries are generated again from the chunk's random state.
    _, rng = chunk.create_random_state()
    momentum_gev, eta, phi_rad = gun.draw_kinematics(chunk.event_count, rng)
    event_index, spots = _convert_hits_to_spots(hits[_COLLECTION], barrel, momentum_gev, eta, phi_rad)
    event_index, spots = merge_spots(event_index, spots, momentum_gev[event_index], rng)
    spot_counts = np.bincount(event_index, minlength=chunk.event_count)
    return eta, momentum_gev, spot_counts, spots.astype(np.float32)


def _convert_hits_to_spots(
    hits: ak.Array, barrel: Barrel, momentum_gev: FloatArray, eta: FloatArray, phi_rad: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the event index and the `ShowerLibrary.spots` row of each hit that is near the axis of its shower."""
    import awkward as ak

    event_index = np.repeat(np.arange(len(hits)), ak.to_numpy(ak.num(hits)))
    energy_gev, x_mm, y_mm, z_mm = (ak.to_numpy(ak.flatten(hits[field])).astype(float) for field in hits.fields)
    radius_cm = barrel.front_radius_cm
    entry = compute_entry_points(momentum_gev / np.cosh(eta), eta, PARTICLE_CHARGE, barrel.field_tesla, radius_cm)

    # Points in a plane are complex numbers here, so a division by a unit direction rotates that direction onto x.
    entry_xy_cm = radius_cm * np.exp(1j * (phi_rad + entry.deflection_rad))[event_index]
    transverse_direction = np.exp(1j * (phi_rad + 2 * entry.deflection_rad))[event_index]
    transverse_cm = ((x_mm + 1j * y_mm) / 10 - entry_xy_cm) / transverse_direction
    dip_direction = (1 / np.cosh(eta) + 1j * np.tanh(eta))[event_index]
    longitudinal_cm = (transverse_cm.real + 1j * (z_mm / 10 - entry.z_cm[event_index])) / dip_direction
    depth_cm, phi_offset_cm, eta_offset_cm = longitudinal_cm.real, transverse_cm.imag, longitudinal_cm.imag

    spots = np.stack([energy_gev, depth_cm, phi_offset_cm, eta_offset_cm], axis=1)
    is_near_axis = (abs(depth_cm) < MAX_DEPTH_CM) & (np.hypot(phi_offset_cm, eta_offset_cm) < _MAX_AXIS_DISTANCE_CM)
    is_stored = is_near_axis & (energy_gev > 0)
    return event_index[is_stored], spots[is_stored]
