"""Pseudo-layers: one layer numbering for the barrel and the endcaps.

A pseudo-layer is the closed prism that a barrel layer forms with the two endcap layers of the same depth. The numbering
starts at 0 in the electromagnetic calorimeter (ECAL) and continues through the hadronic calorimeter (HCAL).
A `calorimeter` index is 0 for the ECAL and 1 for the HCAL.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from pfa.arrays import BoolArray, FloatArray, IntArray
from pfa.layout import Layout

from .vectors import Vector, get_vector


class LayerGeometry(NamedTuple):
    """A `Layout` as arrays, which numba kernels can read. Without an ECAL, calorimeter 0 repeats the HCAL.

    Attributes:
        face_normals: The x and y of each barrel face's outward normal.
        front_faces_mm: For each calorimeter, the barrel's radius (infinite if there is none) and the endcap's z.
        cell_mm: Each calorimeter's cell size.
        ecal_layer_count: The number of ECAL layers, which is also the index of the first HCAL layer.
        back_depth_mm: For each pseudo-layer, the distance from its calorimeter's front face to its back.
        pitch_mm: The thickness of each pseudo-layer.
        cumulative_absorber_mm: For each pseudo-layer, the absorber from its calorimeter's front face to its back.
        field_tesla: The z component of the magnetic field.
    """

    face_normals: FloatArray
    front_faces_mm: FloatArray
    cell_mm: FloatArray
    ecal_layer_count: int
    back_depth_mm: FloatArray
    pitch_mm: FloatArray
    cumulative_absorber_mm: FloatArray
    field_tesla: float


@cache
def build_layer_geometry(layout: Layout) -> LayerGeometry:
    """Return the pseudo-layers of `layout`."""
    ecal_and_hcal = (layout.inner_calorimeter, layout.hcal)
    front_faces_mm = [
        (calorimeter.barrel_radius_mm or np.inf, calorimeter.endcap_z_mm) for calorimeter in ecal_and_hcal
    ]
    back_depths_mm = [calorimeter.back_depths_mm for calorimeter in layout.calorimeters]
    pitches_mm = [calorimeter.pitches_mm for calorimeter in layout.calorimeters]
    cumulative_absorbers_mm = [np.cumsum(calorimeter.absorbers_mm) for calorimeter in layout.calorimeters]
    return LayerGeometry(
        face_normals=layout.face_normals,
        front_faces_mm=np.array(front_faces_mm, dtype=np.float64),
        cell_mm=np.array([calorimeter.cell_mm for calorimeter in ecal_and_hcal], dtype=np.float64),
        ecal_layer_count=layout.ecal_layer_count,
        back_depth_mm=np.concatenate(back_depths_mm, dtype=np.float64),
        pitch_mm=np.concatenate(pitches_mm, dtype=np.float64),
        cumulative_absorber_mm=np.concatenate(cumulative_absorbers_mm, dtype=np.float64),
        field_tesla=float(layout.field_tesla),
    )


@njit(cache=True, inline="always")
def get_calorimeter(geometry: LayerGeometry, layer: int) -> int:
    """Return 0 if `layer` is an ECAL layer of `geometry`, and 1 if it is an HCAL layer."""
    return int(layer >= geometry.ecal_layer_count)


@njit(cache=True, inline="always")
def get_layer_range(geometry: LayerGeometry, calorimeter: int) -> tuple[int, int]:
    """Return the first pseudo-layer of a `calorimeter` of `geometry`, and the one after its last."""
    start = calorimeter * geometry.ecal_layer_count
    stop = geometry.ecal_layer_count + calorimeter * (len(geometry.back_depth_mm) - geometry.ecal_layer_count)
    return start, stop


@njit(cache=True, inline="always")
def compute_depth_mm(geometry: LayerGeometry, calorimeter: int, point_mm: Vector) -> float:
    """Return the depth of `point_mm` in a `calorimeter` of `geometry`, which is negative before the front face.

    It is the larger of the depths in the barrel and in the endcap.
    """
    x_mm, y_mm, z_mm = point_mm
    radius_mm = 0.0
    for face in range(len(geometry.face_normals)):
        radius_mm = max(radius_mm, x_mm * geometry.face_normals[face, 0] + y_mm * geometry.face_normals[face, 1])
    barrel_depth_mm = radius_mm - geometry.front_faces_mm[calorimeter, 0]
    endcap_depth_mm = abs(z_mm) - geometry.front_faces_mm[calorimeter, 1]
    return float(max(barrel_depth_mm, endcap_depth_mm))


@njit(cache=True)
def assign_pseudo_layers(
    geometry: LayerGeometry, position_mm: FloatArray, in_hcal: BoolArray
) -> tuple[IntArray, FloatArray]:
    """Return the pseudo-layer in `geometry`, and the depth in mm, of each hit at `position_mm`.

    `in_hcal` selects each hit's calorimeter. A hit outside that calorimeter gets its first or last layer.
    """
    layers = np.empty(len(in_hcal), np.int64)
    depths_mm = np.empty(len(in_hcal))
    for hit in range(len(in_hcal)):
        calorimeter = int(in_hcal[hit])
        start, stop = get_layer_range(geometry, calorimeter)
        depths_mm[hit] = compute_depth_mm(geometry, calorimeter, get_vector(position_mm, hit))
        layers[hit] = start + np.searchsorted(geometry.back_depth_mm[start : stop - 1], depths_mm[hit])
    return layers, depths_mm
