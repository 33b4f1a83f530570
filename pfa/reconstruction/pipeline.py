"""The APRIL reconstruction of one event, in the order of figure 2 of arXiv:2002.09678.

The steps are event preparation, hit clustering, cluster merging, an optional reclustering, and particle creation.
In all of them, cluster i belongs to track i for each of the event's tracks, and the neutral clusters follow.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from pfa.arrays import IntArray
from pfa.energy.calibration import Calibration
from pfa.event import Event, Particles
from pfa.layout import Layout
from pfa.settings import April

from .april.arbor import label_trees, link_hits
from .april.groups import count_clusters
from .april.hit_removal import remove_excess_hits
from .april.merging import merge_clusters
from .april.particles import create_particles
from .april.preparation import PreparedEvent, prepare_event
from .april.shapes import compute_shapes, identify_photons
from .april.track_driven import connect_hits_to_tracks
from .april.unlinked_hits import cluster_unlinked_hits


class Clustering(NamedTuple):
    """An event after cluster merging.

    Attributes:
        event: The sorted hits and tracks, to which the other attributes refer.
        hit_track: For each hit, the track whose helix it lies on, or −1.
        hit_cluster: For each hit, its cluster, or −1.
    """

    event: PreparedEvent
    hit_track: IntArray
    hit_cluster: IntArray


@dataclass(frozen=True)
class Reconstruction:
    """A callable that reconstructs the particles of an event. It is stateless and picklable.

    Attributes:
        layout: The detector's geometry.
        calibration: The conversion of the hits' signals to energies.
        settings: The algorithm's settings.
    """

    layout: Layout
    calibration: Calibration
    settings: April = field(default_factory=April)

    def __call__(self, event: Event) -> Particles:
        """Return the particles of `event`. Raise `UserError` if it has too many hits or tracks."""
        settings = self.settings
        prepared, hit_track, hit_cluster = self.cluster_hits(event)
        is_photon = None
        if settings.reclustering == "hit-removal":
            hit_cluster = remove_excess_hits(prepared, hit_cluster, settings)
        elif settings.reclustering == "full":
            # Imported here, since only this step needs torch.
            from .reclustering.assignment import recluster_hits

            hit_cluster, is_photon = recluster_hits(prepared, hit_track, hit_cluster, settings)
        shapes = compute_shapes(prepared, hit_cluster, count_clusters(hit_cluster, prepared.track_count))
        if is_photon is None:
            is_photon = identify_photons(prepared, shapes, settings)
        return create_particles(
            prepared, hit_cluster, shapes, is_photon, self.calibration, settings.energy, settings.labels
        )

    def cluster_hits(self, event: Event) -> Clustering:
        """Run the preparation, clustering and merging of `event`, and return the clusters before any reclustering."""
        settings = self.settings
        prepared = prepare_event(event, self.layout, self.calibration, settings.energy)
        hit_track = connect_hits_to_tracks(prepared, settings.track_driven)
        hit_parent = link_hits(prepared, hit_track, settings.arbor)
        hit_cluster = label_trees(hit_parent, hit_track, prepared.track_count)
        hit_cluster = cluster_unlinked_hits(
            prepared.hits.position_mm, hit_cluster, prepared.track_count, settings.leftovers
        )
        return Clustering(prepared, hit_track, merge_clusters(prepared, hit_cluster, settings))
