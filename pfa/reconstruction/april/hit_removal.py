"""Hit removal, APRIL's rough reclustering: splits a neutral cluster off a charged cluster that has too much energy.

The excess is measured by χ = (E − p) / (resolution √p), where E is the cluster's energy and p its track's momentum.
"""

import numpy as np

from pfa.arrays import IntArray
from pfa.settings import April

from .groups import count_clusters
from .preparation import PreparedEvent


def remove_excess_hits(event: PreparedEvent, hit_cluster: IntArray, settings: April) -> IntArray:
    """Trim each charged cluster whose χ exceeds `settings.removal_chi`, and return each hit's new cluster.

    The cluster keeps the hits nearest to its track's helix, up to the track's momentum. Its other hits form a new
    neutral cluster. `hit_cluster` has the cluster of each hit of `event`, or −1, and cluster i belongs to track i.
    """
    hit_cluster = hit_cluster.copy()
    track_count = event.track_count
    # Bin 0 collects the hits without a cluster.
    charged_gev = np.bincount(hit_cluster + 1, event.hadron_gev, track_count + 1)[1 : track_count + 1]
    chi = (charged_gev - event.track_gev) / (settings.merging.resolution * np.sqrt(event.track_gev))
    for track in np.flatnonzero(chi > settings.removal_chi):
        hits = np.flatnonzero(hit_cluster == track)
        offsets_mm = event.hits.position_mm[hits] - event.paths.point_mm[track, event.hits.layer[hits]]
        hits_by_distance = hits[np.argsort(np.linalg.norm(offsets_mm, axis=1), kind="stable")]
        is_excess = np.cumsum(event.hadron_gev[hits_by_distance]) > event.track_gev[track]
        hit_cluster[hits_by_distance[is_excess]] = count_clusters(hit_cluster, track_count)
    return hit_cluster
