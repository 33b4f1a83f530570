"""Reject metrics on hit collections that record optical photons, as in a RICH, unless those photons are simulated.

ddsim's physics lists have no optical processes, so without a steering file that adds them, such a collection would
hold ionisation energy only.
"""

from collections.abc import Iterable, Mapping, Sequence

from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation.geometry import Readout

OPTICAL_PHYSICS_REMEDY = "Set evaluator.steering_file to a ddsim steering file that sets up optical physics"


def describe_optical_collection(collection: str, evidence: str) -> str:
    """Return the message that the hits of `collection` are not simulated. `evidence` is why it counts as optical."""
    return f"{collection} records optical photons ({evidence}), and optical physics is not simulated"


def check_collections_not_optical(collections: Iterable[str], optical_collections: Mapping[str, str]) -> None:
    """Raise `UserError` if one of `collections` is in `optical_collections`, which maps names to their evidence."""
    for collection in collections:
        if collection in optical_collections:
            raise UserError(
                f"{describe_optical_collection(collection, optical_collections[collection])}. "
                f"{OPTICAL_PHYSICS_REMEDY}, or remove the optical properties to measure its ionisation"
            )


def check_detector_not_only_optical(readouts: Sequence[Readout], optical_collections: Mapping[str, str]) -> None:
    """Raise `UserError` if the collection of each of `readouts` is in `optical_collections`."""
    if all(readout.collection in optical_collections for readout in readouts):
        check_collections_not_optical(optical_collections, optical_collections)
