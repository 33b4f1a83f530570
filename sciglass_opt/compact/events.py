"""Simulate events in ddsim, and store them as the awkward array from which all metrics are computed.

A chunk is the part of a sample that one Geant4 run simulates and one cache entry stores. Its array has one record per
event, with these fields:

- `primaries`: the final-state primary particles.
- `hits.COLLECTION`: the hits of each hit collection, with the fields that the chunk requests; see `read_hits`.
- `deposit_gev.DETECTOR`: the energy deposited in all material of each subdetector.
- `thrown_gev`, `available_gev` and `momentum_gev`: see `sum_visible_energies`.
- `trajectories`, if the chunk requests it: the steps of the charged primaries; see `read_trajectories`.

Each `primary_index` is an index into `primaries`, or -1 for a track that descends from none of them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.simulation.boosted_primaries import update_primaries
from sciglass_opt.simulation.chunks import Chunk, read_chunk_hits, run_chunk
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.ddsim.server_pool import OUTPUT_FILE_NAME
from sciglass_opt.simulation.geometry import Readout
from sciglass_opt.simulation.io.cell_ids import decode_cell_ids
from sciglass_opt.simulation.io.hits import TRAJECTORIES_FIELD, read_trajectories
from sciglass_opt.simulation.io.root import open_root_file

from .geometry.documents import DdsimFiles
from .sources.decay_trees import PrimaryEvent
from .sources.species import compute_unavailable_mass_gev, is_invisible

_DEPOSIT_BRANCH_PREFIX = "deposit."


def simulate_events(
    launcher: Launcher, primary_events: Sequence[PrimaryEvent], chunk: Chunk[Any], files: DdsimFiles
) -> ak.Array:
    """Run ddsim, and return the array that this module's docstring describes.

    Args:
        launcher: The ddsim installation to run.
        primary_events: The primary particles of each event.
        chunk: The chunk, which supplies Geant4's seed, the physics settings and the hit collections to read.
        files: The compact files of the detector.

    Raises:
        UserError: DD4hep reports an error in the detector description.
        InfrastructureError: ddsim fails, exceeds its timeout or writes an incomplete file.
    """
    hepevt = "".join(event.format_hepevt() for event in primary_events)
    with run_chunk(launcher, chunk, files, hepevt, record_deposits=True, has_vertices=True) as scratch:
        hits = read_chunk_hits(scratch, chunk)
        deposits_gev = _read_deposits_gev(scratch.path / OUTPUT_FILE_NAME)
        has_trajectories = TRAJECTORIES_FIELD in chunk.fields
        trajectories = read_trajectories(scratch.path / OUTPUT_FILE_NAME) if has_trajectories else None
        primaries = update_primaries(scratch, _build_primaries_array(primary_events))
    hits = {name: _convert_primary_indices(records, primary_events) for name, records in hits.items()}
    fields = {"primaries": primaries, "hits": ak.Array(hits), "deposit_gev": ak.Array(deposits_gev)}
    if trajectories is not None:
        fields[TRAJECTORIES_FIELD] = _convert_primary_indices(trajectories, primary_events)
    return ak.Array(sum_visible_energies(primaries) | fields)


def sum_visible_energies(primaries: ak.Array) -> dict[str, FloatArray]:
    """Return three sums over each event's `primaries`, without neutrinos and other invisible particles.

    Metrics call this again on a cached chunk, because the sums that it stores may have an older definition.

    Returns:
        `thrown_gev`, the kinetic energy; `available_gev`, the energy that a calorimeter can absorb; and
        `momentum_gev`, the magnitude of the momentum.
    """
    particles = ak.to_numpy(ak.flatten(primaries))
    momentum_gev = np.sqrt(particles["px_gev"] ** 2 + particles["py_gev"] ** 2 + particles["pz_gev"] ** 2)
    energy_gev = np.hypot(momentum_gev, particles["mass_gev"])
    particle_values = {
        "thrown_gev": energy_gev - particles["mass_gev"],
        "available_gev": energy_gev - compute_unavailable_mass_gev(particles["pdg"], particles["mass_gev"]),
        "momentum_gev": momentum_gev,
    }
    is_visible = np.array([not is_invisible(pdg) for pdg in particles["pdg"].tolist()], dtype=bool)
    event_indices = np.repeat(np.arange(len(primaries)), ak.to_numpy(ak.num(primaries)))
    return {
        name: np.bincount(event_indices, weights=values * is_visible, minlength=len(primaries)).astype(float)
        for name, values in particle_values.items()
    }


def concatenate_chunks(chunks: Sequence[ak.Array], readouts: Sequence[Readout]) -> ak.Array:
    """Return the events of `chunks` as one array, whose hits also have the cell ID fields that `readouts` define."""
    events = ak.concatenate(chunks)
    cell_layouts = {readout.collection: readout.cell_layout for readout in readouts}
    hits = {name: _add_cell_id_fields(events.hits[name], cell_layout) for name, cell_layout in cell_layouts.items()}
    new_fields = {**sum_visible_energies(events.primaries), "hits": ak.Array(hits)}
    for name, values in new_fields.items():
        events = ak.with_field(events, values, name)
    return events


def _read_deposits_gev(path: Path) -> dict[str, FloatArray]:
    """Return the energy that each event deposits in each subdetector, from ddsim's output file `path`."""
    with open_root_file(path) as file:
        return {
            branch.name.removeprefix(_DEPOSIT_BRANCH_PREFIX): branch.array(library="np")
            for branch in file["events"].itervalues()
            if branch.name.startswith(_DEPOSIT_BRANCH_PREFIX)
        }


def _convert_primary_indices(records: ak.Array, primary_events: Sequence[PrimaryEvent]) -> ak.Array:
    """Return each event's `records` with a `primary_index` into its final particles, not into its HEPEvt lines."""
    if "contributions" in records.fields:
        contributions = _convert_primary_indices(records.contributions, primary_events)
        records = ak.with_field(records, contributions, "contributions")
    if "primary_index" not in records.fields:
        return records
    # Each event's table starts with the entry for the line -1, which stands for an unknown track.
    tables = [[-1, *(event.primary_indices or range(len(event.final_particles)))] for event in primary_events]
    table_offsets = np.cumsum([0, *map(len, tables[:-1])])
    lookup_indices = records.primary_index + table_offsets + 1
    primary_indices = np.concatenate(tables).astype(np.int32)[ak.to_numpy(ak.ravel(lookup_indices))]
    for axis in reversed(range(1, lookup_indices.ndim)):
        primary_indices = ak.unflatten(primary_indices, ak.ravel(ak.num(lookup_indices, axis=axis)))
    records = ak.with_field(records, primary_indices, "primary_index")
    if "is_primary" not in records.fields:
        return records
    return ak.with_field(records, records.is_primary & (records.primary_index >= 0), "is_primary")


def _build_primaries_array(primary_events: Sequence[PrimaryEvent]) -> ak.Array:
    particles = np.concatenate([event.final_particles for event in primary_events])
    columns = {name: particles[name].copy() for name in particles.dtype.names or ()}
    return ak.unflatten(ak.zip(columns), [len(event.final_particles) for event in primary_events])


def _add_cell_id_fields(hits: ak.Array, cell_layout: str) -> ak.Array:
    """Return `hits` with the fields, such as `layer`, of the readout's `<id>` string `cell_layout`."""
    flat_hits = ak.flatten(hits)
    columns = decode_cell_ids(np.asarray(flat_hits.cell_id), cell_layout)
    columns |= {name: flat_hits[name] for name in flat_hits.fields}
    return ak.unflatten(ak.zip(columns, depth_limit=1), ak.num(hits))
