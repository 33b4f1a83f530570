"""The output file of `pfa reconstruct`: a ROOT tree `events`, with branches `particle_*` and `hit_particle`.

docs/pfa.md describes the branches. A JSON string in the file records the format version and the settings.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pfa.constants import PION_PDG
from pfa.event import Particles
from pfa.settings import April
from sciglass_opt.simulation.io.root import extend_tree

from .root import Columns, build_jagged_array, create_root_file, split_vectors

_FORMAT_VERSION = 1
_METADATA_KEY = "sciglass_opt_pfa_particles"
_PARTICLE_DTYPES = {
    **dict.fromkeys(("pdg", "charge", "track"), np.int32),
    **dict.fromkeys(("energy", "px", "py", "pz", "calorimeter_energy"), np.float64),
}
_HIT_DTYPES = {"particle": np.int32}


def write_particles(path: Path, settings: April, batches: Iterable[Sequence[Particles]]) -> None:
    """Write `batches` of events, which were reconstructed with `settings`, atomically to `path`."""
    with create_root_file(path) as file:
        file[_METADATA_KEY] = json.dumps({"format": _FORMAT_VERSION, "april": settings.model_dump(mode="json")})
        _append_batch(file, [])  # This creates the tree even if there are no events.
        for batch in batches:
            _append_batch(file, batch)


def _append_batch(file: Any, batch: Sequence[Particles]) -> None:
    particle_tables = [_build_particle_table(particles) for particles in batch]
    hit_tables = [{"particle": particles.hit_particle} for particles in batch]
    branches = {
        "particle": build_jagged_array(particle_tables, _PARTICLE_DTYPES),
        "hit": build_jagged_array(hit_tables, _HIT_DTYPES),
    }
    extend_tree(file, "events", branches)


def _build_particle_table(particles: Particles) -> Columns:
    is_charged = np.abs(particles.pdg) == PION_PDG
    return {
        "pdg": particles.pdg,
        "charge": np.sign(particles.pdg) * is_charged,
        "track": particles.track,
        "energy": particles.energy_gev,
        **split_vectors("p", particles.momentum_gev),
        "calorimeter_energy": particles.calorimeter_gev,
    }
