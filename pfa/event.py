"""The data of one event: the detector's readout, the simulation's truth and the reconstructed particles.

Each class is a table whose columns are arrays. A vector column has the shape (row count, 3).
The cache pickles these classes under this module's path.
"""

from dataclasses import dataclass

from sciglass_opt.core.stored_names import stored_as

from .arrays import BoolArray, FloatArray, IntArray


@stored_as("Hits", "position_mm", "in_hcal", "signal")
@dataclass(frozen=True)
class Hits:
    """The calorimeter hits of an event.

    Attributes:
        position_mm: The centre of each hit's cell.
        in_hcal: True in the hadronic calorimeter (HCAL), False in the electromagnetic calorimeter (ECAL).
        signal: In an analogue calorimeter, an energy that the calibration converts to GeV. In a semi-digital
            calorimeter, the number of the highest threshold crossed: 1, 2 or 3.
    """

    position_mm: FloatArray
    in_hcal: BoolArray
    signal: FloatArray


@stored_as("Tracks", "momentum_gev", "charge", "last_point_mm", "last_momentum_gev")
@dataclass(frozen=True)
class Tracks:
    """The charged-particle tracks of an event.

    Attributes:
        momentum_gev: The momentum vector at the production vertex.
        charge: The charge in units of e.
        last_point_mm: The point from which the track is extrapolated into the calorimeters.
        last_momentum_gev: The momentum vector at `last_point_mm`. After a decay in flight it is the daughter's.
    """

    momentum_gev: FloatArray
    charge: FloatArray
    last_point_mm: FloatArray
    last_momentum_gev: FloatArray


@stored_as("Event", "hits", "tracks")
@dataclass(frozen=True)
class Event:
    """The input of the reconstruction: calorimeter `hits` and `tracks`, with no truth information."""

    hits: Hits
    tracks: Tracks


@stored_as("Truth", "hit_particle", "pdg", "energy_gev", "cos_theta", "neutrino_gev")
@dataclass(frozen=True)
class Truth:
    """The true particles of a simulated event. Those with a track come first, in the order of the tracks.

    Attributes:
        hit_particle: For each hit, the index of the particle with the largest contribution to its signal.
        pdg: Each particle's PDG code.
        energy_gev: Each particle's total energy, or zero if its daughters are listed instead.
        cos_theta: The cosine of the polar angle of the quark, or of the first primary particle.
        neutrino_gev: The total energy of the neutrinos.
    """

    hit_particle: IntArray
    pdg: IntArray
    energy_gev: FloatArray
    cos_theta: float
    neutrino_gev: float


@dataclass(frozen=True)
class Particles:
    """The reconstructed particles of an event: charged particles first, then photons, then neutral hadrons.

    Attributes:
        pdg: ±211 for a charged particle, 22 for a photon and 130 for a neutral hadron.
        energy_gev: Each particle's energy.
        momentum_gev: Each particle's momentum vector.
        calorimeter_gev: The energy of each particle's hits.
        track: Each particle's index in the event's tracks, or −1 for a neutral particle.
        hit_particle: For each hit of the event, the index of its particle, or −1 if it is unassigned.
    """

    pdg: IntArray
    energy_gev: FloatArray
    momentum_gev: FloatArray
    calorimeter_gev: FloatArray
    track: IntArray
    hit_particle: IntArray
