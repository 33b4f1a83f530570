"""The reconstruction of showers from calorimeter hits: clustering, corrections, and matching to charged tracks."""

from dataclasses import dataclass

import numpy as np

from fcal.data.patches import build_patches
from fcal.data.showers import BoolArray, Showers
from fcal.geometry import BLOCK_CENTERS_CM, GRID_SIZE
from sciglass_opt.evaluation import FloatArray

from .clustering import ClusterHits, Hits, compute_centroid_weights, find_clusters
from .corrections import correct_energy_gev, correct_position_cm, correct_time_ns
from .tracks import Tracks, find_nearest_tracks

_MIN_SHOWER_GEV = 0.05
_MAX_MATCH_DISTANCE_CM = 10.0


@dataclass(frozen=True)
class ReconstructionResult:
    """The clusters of many events, as shower candidates.

    Attributes:
        cluster_hits: The hits of each cluster.
        showers: One row for each cluster, without labels and thrown energies.
        is_above_threshold: Whether a cluster has the 50 MeV that a shower requires.
        is_track_matched: Whether a cluster is within 10 cm of a track of its event.
    """

    cluster_hits: ClusterHits
    showers: Showers
    is_above_threshold: BoolArray
    is_track_matched: BoolArray


def reconstruct_showers(hits: Hits, tracks: Tracks, patch_size: int) -> ReconstructionResult:
    """Reconstruct the events of `hits` and `tracks`, with shower images of `patch_size` × `patch_size` cells."""
    cluster_hits = find_clusters(hits)
    clusters, hit_indices, assigned_gev = cluster_hits
    blocks = hits.block[hit_indices]
    _, first_rows = np.unique(clusters, return_index=True)
    events = hits.event[hit_indices[first_rows]]

    def compute_cluster_means(values: FloatArray, weights: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(clusters, values * weights) / np.bincount(clusters, weights))

    sum_gev = np.bincount(clusters, assigned_gev).astype(np.float64)  # Without clusters, bincount returns integers.
    energy_gev = correct_energy_gev(sum_gev)
    centroid_weights = compute_centroid_weights(assigned_gev / sum_gev[clusters])
    centroid_cm = [compute_cluster_means(axis_cm, centroid_weights) for axis_cm in BLOCK_CENTERS_CM[blocks].T]
    position_cm = correct_position_cm(np.column_stack(centroid_cm), energy_gev)
    block_time_ns = compute_cluster_means(hits.time_ns[hit_indices], assigned_gev)
    nearest_tracks, track_distance_cm = find_nearest_tracks(events, position_cm, tracks)
    rows, columns = np.divmod(blocks, GRID_SIZE)
    showers = Showers(
        patches=build_patches(clusters, rows, columns, assigned_gev, len(events), patch_size),
        energy_gev=energy_gev.astype(np.float32),
        event=events,
        position_cm=position_cm.astype(np.float32),
        time_ns=correct_time_ns(block_time_ns, position_cm[:, 2]).astype(np.float32),
        track=nearest_tracks.astype(np.float32),
    )
    return ReconstructionResult(
        cluster_hits,
        showers,
        is_above_threshold=energy_gev > _MIN_SHOWER_GEV,
        is_track_matched=track_distance_cm < _MAX_MATCH_DISTANCE_CM,
    )
