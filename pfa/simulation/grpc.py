"""The response of the hadronic calorimeter's glass resistive plate chambers (GRPCs), with ILDConfig's parameters.

A charged particle that crosses a chamber's gas gap starts an avalanche, which induces charge on nearby square pads.
"""

import numpy as np
from scipy.spatial import KDTree

from pfa.arrays import FloatArray, IntArray, RecordArray

from .detector import GAS_MM

_AVALANCHE_PROBABILITY = 0.95
# An avalanche's charge follows a Gamma distribution, times a power of the path in the gas.
_CHARGE_SHAPE = 2.295
_CHARGE_SCALE_PC = 2.422
_PATH_EXPONENT = 0.65
_SCREENING_RADIUS_MM = 0.5
"""An avalanche suppresses a smaller one within this distance."""
_AVALANCHE_HEIGHT_MM = 0.221
_PAD_GAP_MM = 0.408
_PAD_OFFSETS = np.arange(-2, 3)
PADS_PER_AVALANCHE = len(_PAD_OFFSETS) ** 2


def generate_avalanches(crossings: RecordArray, rng: np.random.Generator) -> tuple[RecordArray, FloatArray]:
    """Return those `crossings` of the gas that start an avalanche, and each one's charge in pC, drawn from `rng`."""
    crossings = crossings[rng.random(len(crossings)) < _AVALANCHE_PROBABILITY]
    path_mm = crossings["amount"]
    path_factors = np.maximum(path_mm / GAS_MM, 1) ** _PATH_EXPONENT
    charge_pc = rng.gamma(_CHARGE_SHAPE, _CHARGE_SCALE_PC, len(crossings)) * path_factors
    first, second = KDTree(crossings["position_mm"]).query_pairs(_SCREENING_RADIUS_MM, output_type="ndarray").T
    screened = np.where(charge_pc[first] < charge_pc[second], first, second)
    return np.delete(crossings, screened), np.delete(charge_pc, screened)


def compute_pad_fractions(points_mm: FloatArray, cell_mm: float) -> tuple[IntArray, FloatArray]:
    """Return the pads around each avalanche, and the fraction of its charge on each: the pad's solid angle over 2π.

    Args:
        points_mm: Each avalanche's coordinates (u, v) in the plane of its chamber.
        cell_mm: The distance between the centres of adjacent pads.

    Returns:
        The pads' indices along u and v, and their fractions, in `PADS_PER_AVALANCHE` consecutive rows per avalanche.
    """
    # The axes are (avalanche, u or v, pad), and for the edges also (lower or upper).
    pad_indices = np.floor(points_mm / cell_mm).astype(np.int64)[:, :, None] + _PAD_OFFSETS
    edge_offsets_mm = (_PAD_GAP_MM / 2, cell_mm - _PAD_GAP_MM / 2)
    edges_mm = pad_indices[..., None] * cell_mm + edge_offsets_mm - points_mm[:, :, None, None]
    # The axes are (avalanche, pad along u, pad along v, edge along u, edge along v).
    u_mm = edges_mm[:, 0, :, None, :, None]
    v_mm = edges_mm[:, 1, None, :, None, :]
    # The solid angle of the rectangle between the point below the avalanche and each corner of a pad.
    angles = np.arctan(u_mm * v_mm / (_AVALANCHE_HEIGHT_MM * np.sqrt(u_mm**2 + v_mm**2 + _AVALANCHE_HEIGHT_MM**2)))
    solid_angles = angles[..., 1, 1] + angles[..., 0, 0] - angles[..., 0, 1] - angles[..., 1, 0]
    pads = np.stack(np.broadcast_arrays(pad_indices[:, 0, :, None], pad_indices[:, 1, None, :]), axis=-1)
    return pads.reshape(-1, 2), solid_angles.ravel() / (2 * np.pi)
