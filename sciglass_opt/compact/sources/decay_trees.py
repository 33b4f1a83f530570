"""Select the particles of a generator's event that ddsim simulates: the final particles and their decayed ancestors.

ddsim receives them as text in the long HEPEvt format, which has one line for each particle, with its status code,
the line numbers of its daughters, its momentum and its production vertex. DD4hep then assigns the decays and their
proper times. The generator's graph of particles is reduced to trees for two reasons: HEPEvt needs each particle's
daughters on consecutive lines, and DD4hep 1.34 starts every primary at the vertex of its oldest ancestor.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray

from .gun import PRIMARY_DTYPE, VERTEX_FIELDS
from .samples import SampleSettings
from .species import is_invisible, is_stable_and_massive, is_trackable, is_unstable

MAX_PARTICLE_COUNT = 10**7
"""The maximum number of particles that a sample may take from its file."""
# The standard status codes of HepMC and HEPEvt.
_STABLE, _DECAYED, _DOCUMENTATION, _BEAM = 1, 2, 3, 4
_LAST_GENERATOR_STATUS = 200
"""HepMC reserves the status codes from 11 to this one for a generator's intermediate particles."""
_VERTEX_TOLERANCE_MM = 0.1

type _DecayTree = dict[int | None, list[int]]
"""The indices of the daughters of each selected particle, by its index. The key None has the primaries."""


@dataclass(frozen=True)
class GeneratorRecord:
    """One event as its file lists it, converted to GeV and mm.

    Attributes:
        particles: All particles, as `PRIMARY_DTYPE` records with their production vertices.
        statuses: The status code of each particle.
        daughters: The indices of each particle's daughters.
        weight: The event weight.
    """

    particles: NDArray[np.void]
    statuses: Sequence[int]
    daughters: Sequence[Sequence[int]]
    weight: float = 1.0


@dataclass(frozen=True)
class PrimaryEvent:
    """The input of one simulated event.

    Attributes:
        final_particles: The final-state particles, as `PRIMARY_DTYPE` records.
        decay_hepevt: The complete event as long HEPEvt text if Geant4 tracks a decayed parent, and otherwise empty.
        weight: The event weight.
        primary_indices: For each particle of `decay_hepevt`, its index in `final_particles`, or -1 if it is not final.
    """

    final_particles: NDArray[np.void]
    decay_hepevt: str = ""
    weight: float = 1.0
    primary_indices: tuple[int, ...] = ()

    def format_hepevt(self) -> str:
        """Return the event as long HEPEvt text."""
        if self.decay_hepevt:
            return self.decay_hepevt
        lines = [_format_particle(particle, _STABLE, 0, 0) for particle in self.final_particles]
        return f"{len(lines)}\n" + "".join(lines)


def build_particles(table: FloatArray) -> NDArray[np.void]:
    """Return the rows of `table` as `PRIMARY_DTYPE` records. Fields beyond its last column are zero.

    Raises:
        ValueError: A value is not finite.
    """
    if not np.isfinite(table).all():
        raise ValueError("a particle has a value that is not finite")
    particles = np.zeros(len(table), PRIMARY_DTYPE)
    for name, column in zip(PRIMARY_DTYPE.names or (), table.T, strict=False):
        particles[name] = column
    return particles


def hash_events(events: Sequence[PrimaryEvent]) -> str:
    """Return a digest of everything in `events` that determines their hits. It excludes their weights."""
    parts = (event.final_particles.tobytes() + event.decay_hepevt.encode() for event in events)
    return hashlib.sha256(b"|".join(parts)).hexdigest()


def build_event(record: GeneratorRecord, sample: SampleSettings, untracked_counts: Counter[str]) -> PrimaryEvent:
    """Return the particles of `record` that DD4hep would select for simulation.

    Args:
        record: The event as it was read.
        sample: The sample's settings, for `stable_statuses` and `decayed_statuses`.
        untracked_counts: Incremented by the number of particles that Geant4 will not track, by description.

    Raises:
        ValueError: A particle cannot be simulated, or the meaning of its status code is ambiguous.
    """
    statuses = list(_standardize_statuses(record, sample, untracked_counts))
    tree = _build_decay_tree(record, statuses)
    final_indices = [index for index, status in enumerate(statuses) if status == _STABLE and index in tree]
    unreachable_count = statuses.count(_STABLE) - len(final_indices)
    untracked_counts["final particles that descend from a final particle"] += unreachable_count

    selected_count = len(tree) - 1
    has_decays = selected_count > len(final_indices)
    if not has_decays:
        return PrimaryEvent(record.particles[final_indices], weight=record.weight)
    decay_hepevt, line_indices = _format_tree(record, statuses, tree)
    primary_index_by_particle = {index: primary_index for primary_index, index in enumerate(final_indices)}
    primary_indices = tuple(primary_index_by_particle.get(index, -1) for index in line_indices)
    return PrimaryEvent(record.particles[final_indices], decay_hepevt, record.weight, primary_indices)


def _build_decay_tree(record: GeneratorRecord, statuses: Sequence[int]) -> _DecayTree:
    """Search `record` depth first. A particle with several parents is assigned to the first one that reaches it."""
    pdg_codes = record.particles["pdg"].tolist()
    daughter_indices = {index for daughters in record.daughters for index in daughters}
    root_indices = [index for index in range(len(statuses)) if index not in daughter_indices]
    # Each entry is a particle and its nearest selected ancestor.
    stack: list[tuple[int, int | None]] = [(index, None) for index in reversed(root_indices)]
    tree: _DecayTree = {None: []}
    visited_indices = set()
    while stack:
        index, parent_index = stack.pop()
        if index in visited_indices:
            continue
        visited_indices.add(index)
        is_final = statuses[index] == _STABLE
        is_tracked_parent = statuses[index] == _DECAYED and is_unstable(pdg_codes[index])
        if is_final or is_tracked_parent or parent_index is not None:
            tree[parent_index].append(index)
            tree[index] = []
            parent_index = index
        if not is_final:
            stack += [(daughter, parent_index) for daughter in sorted(record.daughters[index], reverse=True)]
    return tree


def _standardize_statuses(
    record: GeneratorRecord, sample: SampleSettings, untracked_counts: Counter[str]
) -> Iterator[int]:
    """Yield `_STABLE`, `_DECAYED` or `_DOCUMENTATION` for each particle. See `build_event` for arguments and errors."""
    stable_statuses = {_STABLE, *(sample.stable_statuses or ())}
    decayed_statuses = {_DECAYED, *(sample.decayed_statuses or ())}
    times_mm = record.particles["ct_mm"].tolist()
    for index, pdg in enumerate(record.particles["pdg"].tolist()):
        status, daughters = record.statuses[index], record.daughters[index]
        has_lifetime = bool(daughters) and times_mm[min(daughters)] != times_mm[index]
        if status in stable_statuses:
            if not (is_trackable(pdg) or is_invisible(pdg)):
                raise ValueError(
                    f"Geant4 cannot track the final particle with PDG code {pdg}; "
                    "let the generator hadronise or decay it, or remove it"
                )
            yield _STABLE
        elif status in decayed_statuses and daughters:
            _check_decay(record.particles[index], record.particles[min(daughters)])
            if has_lifetime and not (is_trackable(pdg) or is_invisible(pdg)):
                untracked_counts[f"decayed particles with the PDG code {pdg}, which Geant4 does not define"] += 1
            yield _DECAYED
        elif status in decayed_statuses:
            if is_trackable(pdg):
                untracked_counts["decayed particles without daughters"] += 1
            yield _DOCUMENTATION
        else:
            if status > _BEAM and is_trackable(pdg):
                if not daughters and sample.stable_statuses is None:
                    raise ValueError(_describe_ambiguity(pdg, status, "no daughters", "stable_statuses"))
                if has_lifetime and status > _LAST_GENERATOR_STATUS and sample.decayed_statuses is None:
                    raise ValueError(_describe_ambiguity(pdg, status, "a displaced decay", "decayed_statuses"))
            yield _DOCUMENTATION


def _check_decay(parent: np.void, daughter: np.void) -> None:
    """Raise `ValueError` if ddsim would abort on the decay of `parent`, or not put it at the vertex of `daughter`."""
    pdg = int(parent["pdg"])
    if daughter["ct_mm"] != parent["ct_mm"]:
        if is_stable_and_massive(pdg):
            raise ValueError(f"ddsim cannot simulate the decay of the stable particle {pdg}; set its status to 3")
        return
    distance_mm = math.hypot(*(daughter[axis] - parent[axis] for axis in VERTEX_FIELDS))
    if is_unstable(pdg) and distance_mm > _VERTEX_TOLERANCE_MM:
        raise ValueError(
            f"the particle {pdg} decays {distance_mm:.3g} mm from its origin but at the same time, so ddsim would "
            "decay it at its origin; write the time of each vertex, in mm/c"
        )


def _describe_ambiguity(pdg: int, status: int, evidence: str, key: str) -> str:
    return (
        f"a particle with PDG code {pdg} has {evidence} and the nonstandard status {status}. Set the sample's "
        f"{key} = [{status}] to simulate such particles, listing every such status, or {key} = [] to omit them"
    )


def _format_tree(record: GeneratorRecord, statuses: Sequence[int], tree: _DecayTree) -> tuple[str, list[int]]:
    """Return `tree` as long HEPEvt text, and the index in `record` of the particle on each line.

    The order is breadth first, which makes each particle's daughters consecutive.
    """
    queue = list(tree[None])
    lines: list[str] = []
    while len(lines) < len(queue):
        index = queue[len(lines)]
        daughters = tree[index]
        daughter_lines = (len(queue) + 1, len(queue) + len(daughters)) if daughters else (0, 0)
        queue += daughters
        lines.append(_format_particle(record.particles[index], statuses[index], *daughter_lines))
    return f"{len(lines)}\n" + "".join(lines), queue


def _format_particle(particle: np.void, status: int, first_daughter_line: int, last_daughter_line: int) -> str:
    """Return one line of long HEPEvt. DD4hep reads neither the two mothers nor the energy, so they are written as 0."""
    pdg, px_gev, py_gev, pz_gev, mass_gev, x_mm, y_mm, z_mm, ct_mm = particle.item()
    return (
        f"{status} {pdg} 0 0 {first_daughter_line} {last_daughter_line} "
        f"{px_gev:.12g} {py_gev:.12g} {pz_gev:.12g} 0 {mass_gev:.12g} "
        f"{x_mm:.12g} {y_mm:.12g} {z_mm:.12g} {ct_mm:.12g}\n"
    )
