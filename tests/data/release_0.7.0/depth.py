"""A metric of your own, for the tutorial."""

import awkward as ak


def shower_depth_mm(events: ak.Array) -> ak.Array:
    """A number for each event. The metric is their mean, with its error."""
    hits = events.hits.CaloHits
    hits = hits[ak.num(hits) > 0]
    return ak.sum(hits.energy_gev * (hits.z_mm - 100), axis=1) / ak.sum(hits.energy_gev, axis=1)
