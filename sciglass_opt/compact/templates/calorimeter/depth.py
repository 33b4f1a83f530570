"""An example of a user-defined metric, for the tutorial."""

import awkward as ak


def shower_depth_mm(events: ak.Array) -> ak.Array:
    """Return the energy-weighted depth of each of `events`, from the face at z = 100 mm. The metric is the mean."""
    hits = events.hits.CaloHits
    hits = hits[ak.num(hits) > 0]
    return ak.sum(hits.energy_gev * (hits.z_mm - 100), axis=1) / ak.sum(hits.energy_gev, axis=1)
