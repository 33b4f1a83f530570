"""ARBOR clustering: links calorimeter hits into trees that follow the branches of a shower.

A backward link joins a hit to a nearby hit in an earlier layer of the same calorimeter; seen from that earlier hit, it
is a forward link. Each hit keeps only the backward link with the minimum cost

    κ = θ^p_θ × d^p_d,

where d is the link's length in absorber, and θ is its angle to the reference direction V_r = w_b Σ v_b + w_f Σ v_f,
a weighted sum of the unit vectors of the hit's backward and forward links. Each resulting tree is a cluster.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from pfa.arrays import FloatArray, IntArray
from pfa.settings import ArborSettings

from .neighbors import SortedHits, find_search_range
from .preparation import PreparedEvent
from .pseudo_layers import LayerGeometry, get_calorimeter, get_layer_range
from .vectors import (
    ZERO_VECTOR,
    add_scaled,
    compute_angle_rad,
    compute_dot,
    get_vector,
    normalize_vector,
    set_vector,
    subtract_vectors,
)

_ANGLE_OFFSET_RAD = 1e-3
"""Added to θ, so that the distance decides between links that lie along the reference direction."""
_LENGTH_COLUMN = 3
"""A row of links has the x, y and z of the link's unit vector, and then its length in absorber in mm."""


class _KernelSettings(NamedTuple):
    """`ArborSettings` in a form that numba can read. A pair of values is for the ECAL and the HCAL."""

    max_length_mm: tuple[float, ...]
    max_transverse_mm: tuple[float, ...]
    min_cosine: tuple[float, ...]
    max_layer_span: int
    angle_power: float
    distance_power: float
    backward_weight: float
    forward_weight: float
    generation_count: int


def link_hits(event: PreparedEvent, hit_track: IntArray, settings: ArborSettings) -> IntArray:
    """Return each hit's parent: the hit at the other end of its selected backward link, or −1.

    Args:
        event: The sorted hits.
        hit_track: Each hit's track from the track-driven clustering, or −1. A hit with a track gets no parent.
        settings: The limits on links, and the parameters of κ.
    """
    kernel_settings = _KernelSettings(
        max_length_mm=tuple(map(float, settings.radius_mm)),
        max_transverse_mm=tuple(map(float, settings.step_mm)),
        min_cosine=tuple(np.cos(np.minimum(settings.angle_rad, np.pi)).tolist()),
        max_layer_span=settings.layers_ahead,
        angle_power=float(settings.angle_power),
        distance_power=float(settings.distance_power),
        backward_weight=float(settings.backward_weight),
        forward_weight=float(settings.forward_weight),
        generation_count=settings.depth,
    )
    return _select_parents(event.geometry, event.hits, hit_track, kernel_settings)


@njit(cache=True)
def label_trees(hit_parent: IntArray, hit_track: IntArray, track_count: int) -> IntArray:
    """Return each hit's cluster, or −1 for a hit with neither a link nor a track.

    Args:
        hit_parent: Each hit's parent, which has a lower index, or −1.
        hit_track: Each hit's track, or −1. A tree whose root has track i joins cluster i.
        track_count: The number of tracks, which is the index of the first neutral cluster.
    """
    hit_cluster = hit_track.copy()
    cluster_count = track_count
    for hit, parent in enumerate(hit_parent):
        if parent < 0:
            continue
        if hit_cluster[parent] < 0:
            hit_cluster[parent] = cluster_count
            cluster_count += 1
        hit_cluster[hit] = hit_cluster[parent]
    return hit_cluster


@njit(cache=True)
def compute_log_kappa(theta_rad: float, distance_mm: float, angle_power: float, distance_power: float) -> float:
    """Return the logarithm of κ = `theta_rad`^`angle_power` × `distance_mm`^`distance_power`."""
    return angle_power * math.log(theta_rad + _ANGLE_OFFSET_RAD) + distance_power * math.log(distance_mm + 1e-9)


@njit(cache=True)
def _select_parents(
    geometry: LayerGeometry, hits: SortedHits, hit_track: IntArray, settings: _KernelSettings
) -> IntArray:
    hit_count = len(hit_track)
    hit_parent = np.full(hit_count, -1)
    # For each hit and generation, the sum of the forward links' unit vectors. Generation 0 is its own links.
    forward_sums = np.zeros((hit_count, settings.generation_count, 3))
    neighbors = np.empty(hit_count, np.int64)
    links = np.empty((hit_count, _LENGTH_COLUMN + 1))
    # From the outermost layer inward, so that a hit's forward links are already selected.
    for hit in range(hit_count - 1, -1, -1):
        if hit_track[hit] >= 0:
            continue
        link_count = _find_backward_links(geometry, hits, hit, settings, neighbors, links)
        if link_count == 0:
            continue
        best_link = 0 if link_count == 1 else _select_link(links, link_count, forward_sums[hit], settings)
        parent = neighbors[best_link]
        hit_parent[hit] = parent
        for generation in range(settings.generation_count):
            term = get_vector(forward_sums[hit], generation - 1) if generation else get_vector(links, best_link)
            total = add_scaled(get_vector(forward_sums[parent], generation), term, 1.0)
            set_vector(forward_sums[parent], generation, total)
    return hit_parent


@njit(cache=True)
def _find_backward_links(
    geometry: LayerGeometry,
    hits: SortedHits,
    hit: int,
    settings: _KernelSettings,
    neighbors: IntArray,
    links: FloatArray,
) -> int:
    """Write the backward links of `hit` into the buffers `neighbors` and `links`, and return their number."""
    hit_layer = hits.layer[hit]
    point_mm = get_vector(hits.position_mm, hit)
    outward = normalize_vector(point_mm)
    calorimeter = get_calorimeter(geometry, hit_layer)
    first_layer, _ = get_layer_range(geometry, calorimeter)
    max_length_mm = settings.max_length_mm[calorimeter]
    max_transverse_mm = settings.max_transverse_mm[calorimeter]
    min_cosine = settings.min_cosine[calorimeter]
    link_count = 0
    for layer in range(max(hit_layer - settings.max_layer_span, first_layer), hit_layer):
        absorber_mm = geometry.cumulative_absorber_mm[hit_layer] - geometry.cumulative_absorber_mm[layer]
        absorber_fraction = absorber_mm / (geometry.back_depth_mm[hit_layer] - geometry.back_depth_mm[layer])
        start, stop = find_search_range(hits, layer, point_mm, max_length_mm)
        for neighbor in range(start, stop):
            link_mm = subtract_vectors(point_mm, get_vector(hits.position_mm, neighbor))
            squared_length = compute_dot(link_mm, link_mm)
            radial_mm = compute_dot(link_mm, outward)
            if 0 < squared_length < max_length_mm**2 and squared_length - radial_mm**2 < max_transverse_mm**2:
                length_mm = math.sqrt(squared_length)
                if radial_mm >= min_cosine * length_mm:
                    neighbors[link_count] = neighbor
                    set_vector(links, link_count, add_scaled(ZERO_VECTOR, link_mm, 1 / length_mm))
                    links[link_count, _LENGTH_COLUMN] = length_mm * absorber_fraction
                    link_count += 1
    return link_count


@njit(cache=True)
def _select_link(links: FloatArray, link_count: int, forward_sums: FloatArray, settings: _KernelSettings) -> int:
    """Return which of the first `link_count` backward `links` of a hit has the minimum κ."""
    reference = ZERO_VECTOR
    for link in range(link_count):
        reference = add_scaled(reference, get_vector(links, link), settings.backward_weight)
    for generation in range(settings.generation_count):
        reference = add_scaled(reference, get_vector(forward_sums, generation), settings.forward_weight)
    reference = normalize_vector(reference)

    best_link, min_log_kappa = 0, np.inf
    for link in range(link_count):
        theta_rad = compute_angle_rad(get_vector(links, link), reference)
        length_mm = links[link, _LENGTH_COLUMN]
        log_kappa = compute_log_kappa(theta_rad, length_mm, settings.angle_power, settings.distance_power)
        if log_kappa < min_log_kappa:
            best_link, min_log_kappa = link, log_kappa
    return best_link
