"""An example of a user-defined metric, for the Cherenkov counter."""

import awkward as ak
import numpy as np


def compute_ring_width(events: ak.Array) -> list[float]:
    """Return the interquartile range of the photons' radii over their median, for each of `events` with a ring.

    Quartiles are insensitive to the photons of delta electrons, which lie far from the ring.
    """
    hits = events.hits.PhotonHits
    widths = []
    for radii_mm in ak.to_list(np.hypot(hits.x_mm, hits.y_mm)):
        if len(radii_mm) > 1:
            lower_mm, median_mm, upper_mm = np.quantile(radii_mm, [0.25, 0.5, 0.75])
            widths.append((upper_mm - lower_mm) / median_mm)
    return widths
