"""Cluster merging: joins the fragments of a shower, in a fixed sequence of passes.

In each pass a neutral cluster, the daughter, links to the one neighbouring cluster, its parent, with the minimum cost

    κ = θ^p_θ × d^p_d × (gap + 1 mm)^p_gap.

θ and d are the angle and the distance between the clusters, and the gap is the distance between their nearest hits.
A parent is a charged cluster, or a neutral cluster with more energy. A charged parent accepts daughters only while its
energy E stays compatible with its track's momentum p, by a limit on χ = (E − p) / (resolution √p).
Cluster i is the charged cluster of track i, and the neutral clusters follow.
"""

from typing import Literal, NamedTuple

import numpy as np
from numba import njit

from pfa.arrays import BoolArray, FloatArray, IntArray
from pfa.settings import April, MergingSettings

from .arbor import compute_log_kappa
from .contacts import Contacts, find_cone_contacts, find_hit_contacts
from .groups import count_clusters, resolve_roots
from .preparation import PreparedEvent
from .shapes import ClusterShapes, compute_shapes, identify_photons
from .vectors import (
    compute_angle_rad,
    compute_cross,
    compute_dot,
    compute_norm,
    compute_transverse_norm,
    get_vector,
    normalize_vector,
    subtract_vectors,
)

_MAX_PARALLEL_SINE = 0.05
"""Two axes count as parallel if the sine of their angle is at most this value."""

ClusterCategory = Literal["charged", "photon", "hadron", "ecal"]
"""A neutral cluster is a `photon` or a `hadron`. It is also `ecal` if it is contained in the ECAL, like a photon."""


class MergingPass(NamedTuple):
    """The conditions for a link in one pass.

    Attributes:
        daughters: The category of the clusters that can be merged.
        parents: The category of the clusters that they can be merged into.
        max_gap_mm: The limit on the gap.
        max_daughter_gev: The limit on the daughter's energy.
        max_chi: The limit on a charged parent's χ after the merge.
        max_distance_mm: The limit on the distance d.
        max_transverse_mm: The limit on the daughter's distance from the line from the origin through the parent.
        uses_cone: Whether a track's neighbours are the clusters in its cone. The gap is then to the cone's axis.
    """

    daughters: ClusterCategory
    parents: ClusterCategory
    max_gap_mm: float = np.inf
    max_daughter_gev: float = np.inf
    max_chi: float = np.inf
    max_distance_mm: float = np.inf
    max_transverse_mm: float = np.inf
    uses_cone: bool = False


def list_merging_passes(settings: MergingSettings) -> list[MergingPass]:
    """Return the passes in order, with the limits in `settings`. Some run twice, as merging creates new neighbours."""
    photon_cores = MergingPass("ecal", "ecal", settings.contact_mm, max_transverse_mm=settings.core_mm)
    charged_contacts = MergingPass("hadron", "charged", settings.contact_mm, max_chi=settings.contact_chi)
    charged_fragments = MergingPass(
        "hadron",
        "charged",
        settings.charged_fragment_mm,
        max_daughter_gev=settings.fragment_gev,
        max_chi=settings.charged_fragment_chi,
    )
    pointing_clusters = MergingPass(
        "hadron",
        "charged",
        max_daughter_gev=settings.pointing_gev,
        max_chi=settings.pointing_chi,
        max_distance_mm=settings.pointing_mm,
    )
    return [
        photon_cores,
        photon_cores,
        MergingPass("ecal", "photon", settings.photon_fragment_mm, max_daughter_gev=settings.photon_fragment_gev),
        charged_contacts,
        charged_contacts,
        MergingPass("hadron", "hadron", settings.neutral_fragment_mm, max_daughter_gev=settings.fragment_gev),
        MergingPass("hadron", "charged", settings.charged_fragment_mm, max_chi=settings.contact_chi),
        MergingPass("hadron", "charged", max_chi=settings.contact_chi, uses_cone=True),
        MergingPass("photon", "charged", settings.contact_mm, max_chi=settings.photon_chi),
        charged_fragments,
        charged_fragments,
        pointing_clusters,
        MergingPass("hadron", "hadron", settings.contact_mm),
    ]


def merge_clusters(event: PreparedEvent, hit_cluster: IntArray, settings: April) -> IntArray:
    """Run all passes of `settings` on `event`, and return the new `hit_cluster`: each hit's cluster, or −1."""
    merging = settings.merging
    powers = float(merging.angle_power), float(merging.distance_power), float(merging.gap_power)
    cluster_count = count_clusters(hit_cluster, event.track_count)
    contacts = find_hit_contacts(event.hits.position_mm, hit_cluster, cluster_count)
    has_changed = True
    for merging_pass in list_merging_passes(merging):
        if has_changed:
            shapes = compute_shapes(event, hit_cluster, cluster_count)
            categories = _categorize_clusters(event, shapes, settings)
        is_daughter = categories[merging_pass.daughters] & (shapes.hadron_gev < merging_pass.max_daughter_gev)
        pass_contacts = contacts
        if merging_pass.uses_cone:
            pass_contacts = find_cone_contacts(shapes, event.paths, is_daughter, merging.cone_rad)
        parents, log_kappas = _select_parents(
            shapes,
            pass_contacts,
            is_daughter,
            is_parent=categories[merging_pass.parents],
            track_count=event.track_count,
            max_gap_mm=float(merging_pass.max_gap_mm),
            max_distance_mm=float(merging_pass.max_distance_mm),
            max_transverse_mm=float(merging_pass.max_transverse_mm),
            min_axis_hit_count=merging.fragment_hits,
            powers=powers,
        )
        max_energy_gev = event.track_gev + merging_pass.max_chi * merging.resolution * np.sqrt(event.track_gev)
        capacity_gev = max_energy_gev - shapes.hadron_gev[: event.track_count]
        merged_cluster = _accept_links(parents, log_kappas, shapes.hadron_gev, capacity_gev)
        has_changed = bool((merged_cluster != np.arange(cluster_count)).any())
        if has_changed:
            hit_cluster = np.append(merged_cluster, -1)[hit_cluster]  # Index −1 selects the appended −1.
            contacts = Contacts(merged_cluster[contacts.first], merged_cluster[contacts.second], contacts.gap_mm)
    return hit_cluster


@njit(cache=True)
def compute_angle_and_distance(
    shapes: ClusterShapes, first: int, second: int, min_axis_hit_count: int
) -> tuple[float, float]:
    """Return θ in radians and d in mm between the clusters `first` and `second` of `shapes`.

    They are the angle and the distance of closest approach between the principal axes. If either cluster has fewer than
    `min_axis_hit_count` hits, they are the angle at the origin and the distance between the centres of gravity.
    """
    first_center_mm = get_vector(shapes.center_mm, first)
    second_center_mm = get_vector(shapes.center_mm, second)
    offset_mm = subtract_vectors(first_center_mm, second_center_mm)
    if min(shapes.hit_count[first], shapes.hit_count[second]) < min_axis_hit_count:
        theta_rad = compute_angle_rad(normalize_vector(first_center_mm), normalize_vector(second_center_mm))
        return theta_rad, compute_norm(offset_mm)
    first_axis = get_vector(shapes.axis, first)
    second_axis = get_vector(shapes.axis, second)
    normal = compute_cross(first_axis, second_axis)
    if compute_norm(normal) > _MAX_PARALLEL_SINE:
        distance_mm = abs(compute_dot(offset_mm, normalize_vector(normal)))
    else:
        distance_mm = compute_transverse_norm(offset_mm, first_axis)
    return compute_angle_rad(first_axis, second_axis), distance_mm


def _categorize_clusters(
    event: PreparedEvent, shapes: ClusterShapes, settings: April
) -> dict[ClusterCategory, BoolArray]:
    is_neutral = np.arange(len(shapes.hit_count)) >= event.track_count
    is_photon = identify_photons(event, shapes, settings) & (shapes.photon_gev > settings.labels.photon_gev)
    return {
        "charged": ~is_neutral,
        "photon": is_photon,
        "hadron": is_neutral & ~is_photon,
        "ecal": is_neutral & (shapes.hcal_fraction < settings.labels.photon_hcal_share),
    }


@njit(cache=True)
def _select_parents(
    shapes: ClusterShapes,
    contacts: Contacts,
    is_daughter: BoolArray,
    is_parent: BoolArray,
    track_count: int,
    max_gap_mm: float,
    max_distance_mm: float,
    max_transverse_mm: float,
    min_axis_hit_count: int,
    powers: tuple[float, float, float],
) -> tuple[IntArray, FloatArray]:
    """Return for each cluster the parent with the minimum κ, or −1, and the logarithm of that κ."""
    angle_power, distance_power, gap_power = powers
    parents = np.full(len(is_daughter), -1)
    min_log_kappas = np.full(len(is_daughter), np.inf)
    for contact, gap_mm in enumerate(contacts.gap_mm):
        first, second = contacts.first[contact], contacts.second[contact]
        for daughter, parent in ((first, second), (second, first)):
            if not (gap_mm < max_gap_mm and is_daughter[daughter] and is_parent[parent]):
                continue
            # The index breaks ties in energy, so that links between neutral clusters form no cycle.
            is_parent_larger = (shapes.hadron_gev[parent], parent) > (shapes.hadron_gev[daughter], daughter)
            if parent >= track_count and not is_parent_larger:
                continue
            theta_rad, distance_mm = compute_angle_and_distance(shapes, daughter, parent, min_axis_hit_count)
            parent_direction = normalize_vector(get_vector(shapes.center_mm, parent))
            transverse_mm = compute_transverse_norm(get_vector(shapes.center_mm, daughter), parent_direction)
            if distance_mm < max_distance_mm and transverse_mm < max_transverse_mm:
                log_kappa = compute_log_kappa(theta_rad, distance_mm, angle_power, distance_power)
                log_kappa += gap_power * np.log(gap_mm + 1)
                if log_kappa < min_log_kappas[daughter]:
                    parents[daughter] = parent
                    min_log_kappas[daughter] = log_kappa
    return parents, min_log_kappas


@njit(cache=True)
def _accept_links(
    parents: IntArray, log_kappas: FloatArray, cluster_gev: FloatArray, capacity_gev: FloatArray
) -> IntArray:
    """Return the cluster that each cluster ends in. A track accepts links by ascending κ, within its `capacity_gev`."""
    merged_cluster = np.arange(len(parents))
    for daughter in np.argsort(log_kappas, kind="mergesort"):
        parent = parents[daughter]
        if parent < 0:
            continue
        is_parent_charged = parent < len(capacity_gev)
        if is_parent_charged:
            if cluster_gev[daughter] > capacity_gev[parent]:
                continue
            capacity_gev[parent] -= cluster_gev[daughter]
        merged_cluster[daughter] = parent
    return resolve_roots(merged_cluster)
