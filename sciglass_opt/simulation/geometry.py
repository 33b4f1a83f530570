"""Query a detector's geometry without simulating events.

Each function makes ddsim, DD4hep's simulation program, build the detector from its compact XML, DD4hep's geometry
format. DD4hep represents the result in TGeo, ROOT's geometry package. `ddsim/steering/geometry.py` runs the queries.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sciglass_opt.core.errors import InfrastructureError
from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.execution.tasks import hash_json

from .ddsim.detector_errors import describe_missing_factory, find_build_error
from .ddsim.launcher import RESULT_FILE_NAME, Launcher
from .ddsim.server_pool import run_server_job

MAIN_FILE_NAME = "compact.xml"
Compact = str | Mapping[str, str]
"""The text of one compact file, or the texts of `MAIN_FILE_NAME` and of the files that it includes, by file name."""
SensitiveTypes = Mapping[str, Sequence[str]]
"""The patterns of ddsim's sensitive types under `tracker` and `calorimeter`, and under `mapped` those of the names of
the subdetectors that have an action of their own."""


class GeometryError(InfrastructureError):
    """Raised when DD4hep cannot build a detector from its compact XML."""


@stored_as("Overlap", "description", "depth_cm")
@dataclass(frozen=True)
class Overlap:
    """Two volumes that overlap, or a volume that extrudes from its mother. Cache entries pickle this class.

    Attributes:
        description: TGeo's message, which names the volumes.
        depth_cm: The depth of the overlap.
    """

    description: str
    depth_cm: float

    def __str__(self) -> str:
        return f"TGeo: {self.description}, by {self.depth_cm:.3g} cm"


@dataclass(frozen=True)
class Readout:
    """A subdetector and a hit collection that it writes to. Several subdetectors may write to one collection.

    Attributes:
        collection: The name of the hit collection.
        detector: The name of the subdetector.
        is_calorimeter: Whether ddsim treats the subdetector as a calorimeter rather than a tracker.
        cell_layout: The bit fields of the hits' cell IDs in DD4hep's notation, such as `system:8,layer:8`.
    """

    collection: str
    detector: str
    is_calorimeter: bool
    cell_layout: str


@dataclass(frozen=True)
class GeometryInfo:
    """The result of `inspect_geometry`.

    Attributes:
        readouts: The hit collections of each subdetector.
        values: The value of each requested expression, or None if DD4hep cannot evaluate it.
        optical_collections: For each collection that records optical photons, the evidence that it does.
        has_nontrivial_ownership: Whether a subdetector is reflected, has a volume in common with another, or is nested
            in one whose name sorts first.
        plugin_digests: A hash of each plugin library that the detector loads, by file name, except those of DD4hep and
            of the launcher's bundle.
        has_field: Whether the detector has a magnetic or electric field.
    """

    readouts: list[Readout]
    expression_values: list[float | None]
    optical_collections: dict[str, str]
    has_nontrivial_ownership: bool
    has_field: bool
    plugin_digests: dict[str, str]


def get_compact_files(compact: Compact) -> Mapping[str, str]:
    """Return the texts of `compact` by file name."""
    return {MAIN_FILE_NAME: compact} if isinstance(compact, str) else compact


def find_overlaps(launcher: Launcher, compacts: Iterable[Compact], tolerance_cm: float) -> list[list[Overlap]]:
    """Run TGeo's overlap check on each of several detectors.

    Args:
        launcher: The ddsim installation to run.
        compacts: The compact XML of each detector.
        tolerance_cm: The depth up to which an overlap is ignored.

    Returns:
        The overlaps of each detector, deepest first. An empty list always means that the check ran to completion.

    Raises:
        GeometryError: DD4hep cannot build a detector.
        InfrastructureError: ddsim fails or exceeds its timeout.
    """
    overlap_lists = []
    for compact in compacts:
        result = run_geometry_query(launcher, compact, "overlaps", tolerance_cm=tolerance_cm)
        overlaps = [Overlap(description, depth_cm) for description, depth_cm in result["overlaps"]]
        overlap_lists.append(sorted(overlaps, key=lambda overlap: -overlap.depth_cm))
    return overlap_lists


def inspect_geometry(
    launcher: Launcher, compact: Compact, expressions: Sequence[str] = (), sensitive_types: SensitiveTypes | None = None
) -> GeometryInfo:
    """Build `compact` with the ddsim of `launcher`, list its readouts, and evaluate `expressions` with its constants.

    `sensitive_types` are those of a steering file, which replace ddsim's defaults.

    Raises:
        GeometryError: DD4hep cannot build the detector, or ddsim cannot record the hits of one of its readouts.
    """
    result = run_geometry_query(
        launcher, compact, "inspection", expressions=expressions, sensitive_types=sensitive_types
    )
    bundled_names = launcher.plugins.files if launcher.plugins else ()
    plugin_digests = {name: digest for name, digest in result["plugin_digests"].items() if name not in bundled_names}
    return GeometryInfo(
        readouts=[Readout(*row) for row in result["readouts"]],
        expression_values=result["expression_values"],
        optical_collections=result["optical_collections"],
        has_nontrivial_ownership=result["has_nontrivial_ownership"],
        plugin_digests=plugin_digests,
        has_field=result["has_field"],
    )


def compute_checksum(launcher: Launcher, compact: Compact, expressions: Sequence[str], is_optical: bool = False) -> str:
    """Return a hash of a detector's shapes, placements, materials, cuts and readouts.

    Args:
        launcher: The ddsim installation to run.
        compact: The detector's compact XML.
        expressions: Expressions in the detector's constants, whose values are hashed too.
        is_optical: Whether the optical tables and surfaces are hashed too.

    Raises:
        GeometryError: DD4hep cannot build the detector.
    """
    result = run_geometry_query(launcher, compact, "checksum", expressions=expressions, is_optical=is_optical)
    return hash_json(result["checksum"])


def run_geometry_query(launcher: Launcher, compact: Compact, query: str, **arguments: Any) -> Any:
    """Build `compact` with the ddsim of `launcher`, and return the JSON result of `query` with `arguments`.

    Raises:
        GeometryError: The result reports an error, or the log reports a build error that aborted ddsim.
    """
    try:
        with run_server_job(launcher, get_compact_files(compact), {"query": query, **arguments}) as scratch:
            result = json.loads((scratch.path / RESULT_FILE_NAME).read_text())
    except InfrastructureError as error:
        build_error = find_build_error(str(error))
        if not build_error:
            raise
        result = {"error": build_error}
    if "error" in result:
        single_line_message = " ".join(result["error"].split())
        declared_names = launcher.plugins.declared_names if launcher.plugins else ()
        raise GeometryError(describe_missing_factory(single_line_message, declared_names) or single_line_message)
    return result
