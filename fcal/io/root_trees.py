"""The reader of the AI4EIC tutorial's two ROOT layouts, which list each shower's hits by grid row and column.

The tree `FCALShowers` has one entry for each shower of a particle-gun sample. The tree `OmegaSampleTree` has one entry
for each ω → π⁺π⁻π⁰ event, with the hits of all its showers in one list. The reader converts hits to patches, which are
square images of cell energies.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from fcal.data.patches import build_patches
from fcal.data.showers import Float32Array, IntArray, Label
from fcal.geometry import GRID_SIZE
from sciglass_opt.core.errors import UserError

from .columns import BATCH_SIZE, Columns, build_omega_columns, check_entry_count

_Branches = dict[str, ak.Array]

_GUN_TREE = "FCALShowers"
_OMEGA_TREE = "OmegaSampleTree"
_TARGET_POSITION_CM = (0, 0, 65)
"""The target in the experimental hall's coordinates, in which GlueX's files give positions."""
_HIT_BRANCHES = ("rows", "cols", "energies")
_LABEL_BRANCHES = ("isPhotonShower", "isSplitOff")
_POSITION_BRANCHES = ("showerPos_fX", "showerPos_fY", "showerPos_fZ")
_ENERGY_BRANCHES = {"energy_gev": "showerE", "thrown_gev": "thrownEnergy"}
_HIT_RANGE_BRANCHES = ("startIndexPerShower", "nHitsPerShower")
_SHOWER_P4_BRANCHES = ("FCALNeutralShowerPx", "FCALNeutralShowerPy", "FCALNeutralShowerPz", "FCALNeutralShowerE")
_PION_BRANCHES = ("thrownPiPlus", "thrownPiMinus")
"""The reconstructed pions are not read, because the other layouts hold only the thrown ones."""


def read_tree(file: Any, patch_size: int) -> Iterator[Columns]:
    """Yield the showers of `file`, an uproot directory, in batches with patches of `patch_size`.

    Raises:
        UserError: The file has neither tree, a required branch is missing, or the hits are invalid.
    """
    if _GUN_TREE in file:
        return _read_gun_tree(file[_GUN_TREE], patch_size)
    if _OMEGA_TREE in file:
        return _read_omega_tree(file[_OMEGA_TREE], patch_size)
    names = ", ".join(file.keys(cycle=False)) or "nothing"
    raise UserError(f"the file has neither {_GUN_TREE} nor {_OMEGA_TREE}; it has {names}")


def _read_gun_tree(tree: Any, patch_size: int) -> Iterator[Columns]:
    optional_names = (*_LABEL_BRANCHES, *_POSITION_BRANCHES, *_ENERGY_BRANCHES.values())
    for first_entry, branches in _read_branches(tree, _HIT_BRANCHES, optional_names):
        hit_counts = _count_list_items(branches, _HIT_BRANCHES, first_entry)
        hit_arrays = _flatten_branches(branches, _HIT_BRANCHES)
        columns: Columns = {"patches": _convert_hits_to_patches(hit_counts, hit_arrays, patch_size)}
        for name, branch_name in _ENERGY_BRANCHES.items():
            if branch_name in branches:
                columns[name] = _flatten_array(branches[branch_name])
        if branches.keys() >= set(_LABEL_BRANCHES):
            flags = [flag != 0 for flag in _flatten_branches(branches, _LABEL_BRANCHES)]
            columns["label"] = np.select(flags, [Label.PHOTON, Label.SPLIT_OFF], Label.UNDEFINED)
        if branches.keys() >= set(_POSITION_BRANCHES):
            hall_position_cm = np.column_stack(_flatten_branches(branches, _POSITION_BRANCHES))
            columns["position_cm"] = hall_position_cm - _TARGET_POSITION_CM
        yield columns


def _read_omega_tree(tree: Any, patch_size: int) -> Iterator[Columns]:
    shower_branch_names = (*_HIT_RANGE_BRANCHES, *_SHOWER_P4_BRANCHES)
    for first_entry, branches in _read_branches(tree, (*_HIT_BRANCHES, *shower_branch_names), _PION_BRANCHES):
        shower_counts = _count_list_items(branches, shower_branch_names, first_entry)
        hit_counts, hit_indices = _find_shower_hits(branches, shower_counts, first_entry)
        shower_p4 = np.column_stack(_flatten_branches(branches, _SHOWER_P4_BRANCHES))
        pions_p4 = None
        if branches.keys() >= set(_PION_BRANCHES):
            pi_plus_p4, pi_minus_p4 = (_convert_lorentz_vectors(branches[name]) for name in _PION_BRANCHES)
            pions_p4 = pi_plus_p4 + pi_minus_p4
        columns = build_omega_columns(first_entry, shower_counts, shower_p4, pions_p4)
        hit_arrays = [array[hit_indices] for array in _flatten_branches(branches, _HIT_BRANCHES)]
        columns["patches"] = _convert_hits_to_patches(hit_counts, hit_arrays, patch_size)
        yield columns


def _read_branches(
    tree: Any, required_names: Sequence[str], optional_names: Sequence[str]
) -> Iterator[tuple[int, _Branches]]:
    """Yield the first entry number and the branches of each batch of entries."""
    check_entry_count(tree.num_entries)
    available_names = tree.keys(recursive=False)
    missing_names = [name for name in required_names if name not in available_names]
    if missing_names:
        raise UserError(f"{tree.name} has no {', '.join(missing_names)}; it has {', '.join(available_names)}")
    names = [name for name in (*required_names, *optional_names) if name in available_names]
    for start in range(0, tree.num_entries, BATCH_SIZE):
        yield start, {name: tree[name].array(entry_start=start, entry_stop=start + BATCH_SIZE) for name in names}


def _find_shower_hits(branches: _Branches, shower_counts: IntArray, first_entry: int) -> tuple[IntArray, IntArray]:
    """Return each shower's hit count, and the indices of all showers' hits in the flattened hits of the ω events."""
    event_hit_counts = _count_list_items(branches, _HIT_BRANCHES, first_entry)
    starts_in_event, hit_counts = (array.astype(np.int64) for array in _flatten_branches(branches, _HIT_RANGE_BRANCHES))
    events = np.repeat(np.arange(len(shower_counts)), shower_counts)
    is_invalid = (starts_in_event < 0) | (hit_counts < 0) | (starts_in_event + hit_counts > event_hit_counts[events])
    if is_invalid.any():
        entry = first_entry + events[is_invalid.argmax()]
        raise UserError(f"in entry {entry}, {' and '.join(_HIT_RANGE_BRANCHES)} point outside the event's hits")
    event_starts = np.cumsum(event_hit_counts) - event_hit_counts
    input_starts = event_starts[events] + starts_in_event
    output_starts = np.cumsum(hit_counts) - hit_counts
    hit_indices = np.repeat(input_starts - output_starts, hit_counts) + np.arange(hit_counts.sum())
    return hit_counts, hit_indices


def _count_list_items(branches: _Branches, names: Sequence[str], first_entry: int) -> IntArray:
    """Return the list length in each entry, which must be equal in all of the branches `names`."""
    lengths = np.array([_flatten_array(ak.num(branches[name])) for name in names], np.int64)
    has_mismatch = (lengths != lengths[0]).any(axis=0)
    if has_mismatch.any():
        raise UserError(f"in entry {first_entry + has_mismatch.argmax()}, {', '.join(names)} differ in length")
    return np.asarray(lengths[0])


def _convert_hits_to_patches(hit_counts: IntArray, hit_arrays: Sequence[NDArray[Any]], patch_size: int) -> Float32Array:
    """Validate the rows, columns and energies in `hit_arrays`, which list the hits shower by shower."""
    rows, columns, energies_gev = hit_arrays
    is_on_grid = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < GRID_SIZE)
    if not is_on_grid.all():
        hit = is_on_grid.argmin()
        raise UserError(
            f"rows and cols must be from 0 to {GRID_SIZE - 1}, but a hit has {rows[hit]} and {columns[hit]}"
        )
    is_valid_energy = energies_gev >= 0
    if not is_valid_energy.all():
        raise UserError(f"energies must be 0 or more, but a hit has {energies_gev[is_valid_energy.argmin()]}")
    shower_indices = np.repeat(np.arange(len(hit_counts)), hit_counts)
    return build_patches(shower_indices, rows, columns, energies_gev, len(hit_counts), patch_size)


def _convert_lorentz_vectors(branch: ak.Array) -> NDArray[Any]:
    """Return px, py, pz and E of each `TLorentzVector` in `branch`."""
    components = branch.fP.fX, branch.fP.fY, branch.fP.fZ, branch.fE
    return np.column_stack([_flatten_array(component) for component in components])


def _flatten_branches(branches: _Branches, names: Sequence[str]) -> list[NDArray[Any]]:
    return [_flatten_array(branches[name]) for name in names]


def _flatten_array(array: ak.Array) -> NDArray[Any]:
    return np.asarray(ak.to_numpy(ak.flatten(array, axis=None)))
