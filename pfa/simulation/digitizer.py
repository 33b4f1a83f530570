"""Digitisation: converts a simulated event's crossings of the sensitive layers into calorimeter hits.

The electromagnetic calorimeter (ECAL) sums the energy deposits in each silicon cell. The hadronic calorimeter (HCAL)
sums the induced charge on each pad of its gas chambers, and compares it with three thresholds. A cell is identified by
a row (stave, layer, u, v): its barrel stave or endcap, its layer in that calorimeter, and two indices in that plane.
"""

from typing import NamedTuple

import numpy as np

from pfa.arrays import FloatArray, IntArray, RecordArray
from pfa.constants import NEUTRINO_PDGS
from pfa.event import Event, Hits, Truth
from pfa.layout import CalorimeterLayout, Layout

from .detector import BOARD_MM, GAS_MM, SILICON_MM, Detector
from .grpc import PADS_PER_AVALANCHE, compute_pad_fractions, generate_avalanches
from .simulated_event import SimulatedEvent
from .tracker import simulate_tracker

_SILICON_THRESHOLD_MEV = 0.1525 / 2
"""Half of the deposit of a minimum-ionising particle."""
# The distance from the middle of a sensor to the back of its layer.
_SILICON_TO_BACK_MM = SILICON_MM / 2 + BOARD_MM
_GAS_TO_BACK_MM = GAS_MM / 2 + 4.6


class _CalorimeterHits(NamedTuple):
    position_mm: FloatArray
    signal: FloatArray
    particle: IntArray


def digitize_event(simulated_event: SimulatedEvent, detector: Detector) -> tuple[Event, Truth]:
    """Return the hits and tracks that `detector` reads out from `simulated_event`, and the event's truth."""
    rng = np.random.default_rng(simulated_event.seed)
    layout = detector.build_layout()
    tracks, visible_rows, visible_index = simulate_tracker(simulated_event.particles, detector, rng)

    crossings = simulated_event.crossings
    in_gas = crossings["layer"] >= layout.ecal_layer_count
    hcal_hits = _digitize_hcal(crossings[in_gas], visible_index, layout, detector.thresholds_pc, rng)
    calorimeter_hits = [hcal_hits]
    if layout.ecal:
        calorimeter_hits.append(_digitize_ecal(crossings[~in_gas], visible_index, layout, layout.ecal))
    position_mm, signal, hit_particle = (np.concatenate(column) for column in zip(*calorimeter_hits, strict=True))
    in_hcal = np.arange(len(signal)) < len(hcal_hits.signal)
    # Files store single precision, and an event must be reconstructed identically from memory and from a file.
    hits = Hits(_round_to_float32(position_mm), in_hcal, _round_to_float32(signal))
    return Event(hits, tracks), _build_truth(simulated_event, visible_rows, hit_particle)


def _build_truth(simulated_event: SimulatedEvent, visible_rows: IntArray, hit_particle: IntArray) -> Truth:
    particles = simulated_event.particles[visible_rows]
    pdg = particles["pdg"].astype(np.int64)
    energy_gev = (particles["kinetic_mev"] + particles["mass_mev"]) / 1000
    has_visible_daughter = np.isin(visible_rows, particles["parent"])
    energy_gev[has_visible_daughter] = 0
    neutrino_gev = float(energy_gev[np.isin(np.abs(pdg), NEUTRINO_PDGS)].sum())
    return Truth(hit_particle, pdg, energy_gev, simulated_event.cos_theta, neutrino_gev)


def _round_to_float32(values: FloatArray) -> FloatArray:
    return values.astype(np.float32).astype(np.float64)


def _digitize_ecal(
    crossings: RecordArray, visible_index: IntArray, layout: Layout, ecal: CalorimeterLayout
) -> _CalorimeterHits:
    """Return hits whose signal is the deposit in GeV, times their layer's absorber over that of the first layer."""
    in_plane_indices = np.floor(_project_on_planes_mm(crossings, layout) / ecal.cell_mm).astype(np.int64)
    cells, deposit_mev, particle = _sum_by_cell(
        cells=np.column_stack([crossings["stave"], crossings["layer"], in_plane_indices]),
        amounts=crossings["amount"].astype(np.float64),
        particles=visible_index[crossings["particle"]],
    )
    is_hit = deposit_mev > _SILICON_THRESHOLD_MEV
    sampling_weights = ecal.absorbers_mm[cells[is_hit, 1]] / ecal.absorbers_mm[0]
    position_mm = _compute_cell_centers_mm(cells[is_hit], layout, ecal, _SILICON_TO_BACK_MM)
    return _CalorimeterHits(position_mm, deposit_mev[is_hit] * sampling_weights / 1000, particle[is_hit])


def _digitize_hcal(
    crossings: RecordArray,
    visible_index: IntArray,
    layout: Layout,
    thresholds_pc: tuple[float, float, float],
    rng: np.random.Generator,
) -> _CalorimeterHits:
    """Return hits whose signal is the number of thresholds that the pad's charge exceeds."""
    avalanches, charge_pc = generate_avalanches(crossings, rng)
    pads, pad_fractions = compute_pad_fractions(_project_on_planes_mm(avalanches, layout), layout.hcal.cell_mm)
    pad_avalanche = np.repeat(np.arange(len(avalanches)), PADS_PER_AVALANCHE)
    hcal_layers = avalanches["layer"] - layout.ecal_layer_count
    cells, induced_pc, particle = _sum_by_cell(
        cells=np.column_stack([avalanches["stave"][pad_avalanche], hcal_layers[pad_avalanche], pads]),
        amounts=charge_pc[pad_avalanche] * pad_fractions,
        particles=visible_index[avalanches["particle"]][pad_avalanche],
    )
    threshold_count = np.searchsorted(thresholds_pc, induced_pc)
    is_hit = threshold_count > 0
    position_mm = _compute_cell_centers_mm(cells[is_hit], layout, layout.hcal, _GAS_TO_BACK_MM)
    return _CalorimeterHits(position_mm, threshold_count[is_hit].astype(float), particle[is_hit])


def _sum_by_cell(cells: IntArray, amounts: FloatArray, particles: IntArray) -> tuple[IntArray, FloatArray, IntArray]:
    """Return the distinct `cells`, each one's total of `amounts`, and the particle with the largest contribution."""
    # A key has 8 bits each for the stave and the layer, and 16 each for u, v and the particle. u and v are signed.
    keys = cells @ np.array([2**56, 2**48, 2**32, 2**16]) + 2**47 + 2**31 + particles
    unique_keys, first_rows, key_indices = np.unique(keys, return_index=True, return_inverse=True)
    contributions = np.bincount(key_indices, amounts, len(unique_keys))
    cell_keys = unique_keys >> 16
    cell_starts = np.flatnonzero(np.diff(cell_keys, prepend=-1))
    largest_contributions = np.lexsort((-contributions, cell_keys))[cell_starts]
    rows = first_rows[largest_contributions]
    return cells[rows], np.add.reduceat(contributions, cell_starts), particles[rows]


def _build_local_frames(layout: Layout) -> FloatArray:
    """Return for each stave, and then for each endcap, the unit vectors along u, along v and outward."""
    stave_frames = [[(-y, x, 0), (0, 0, 1), (x, y, 0)] for x, y in layout.face_normals]
    return np.array([*stave_frames, np.eye(3), np.diag([1, 1, -1])], dtype=np.float64)


def _project_on_planes_mm(crossings: RecordArray, layout: Layout) -> FloatArray:
    """Return the coordinates (u, v) of each crossing in the plane of its layer."""
    plane_axes = _build_local_frames(layout)[crossings["stave"], :2]
    return np.asarray(np.einsum("nij,nj->ni", plane_axes, crossings["position_mm"]))


def _compute_cell_centers_mm(
    cells: IntArray, layout: Layout, calorimeter: CalorimeterLayout, sensor_to_back_mm: float
) -> FloatArray:
    staves, layers, in_plane_indices = cells[:, 0], cells[:, 1], cells[:, 2:]
    front_mm = np.where(staves < layout.sides, calorimeter.barrel_radius_mm or 0, calorimeter.endcap_z_mm)
    outward_mm = front_mm + calorimeter.back_depths_mm[layers] - sensor_to_back_mm
    local_mm = np.column_stack([(in_plane_indices + 0.5) * calorimeter.cell_mm, outward_mm])
    return np.asarray(np.einsum("ni,nij->nj", local_mm, _build_local_frames(layout)[staves]))
