"""Run a query on the geometry in `compact.xml`, inside ddsim but without Geant4.

The `query` of a job is `overlaps`, `checksum`, `inspection` or one of `MATERIAL_QUERIES`, and
`sciglass_opt.simulation.geometry` is the client. DD4hep can load only one detector per process, so the server calls
`run_query` in a forked child.
"""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from .headers import declare_header
from .material import MATERIAL_QUERIES, declare_material_headers
from .optical_tables import hash_optical_properties

# The XML parser treats a path as a URL when it follows an include, so the directory's real name must not appear in it.
COMPACT_URL = "file:/proc/self/cwd/compact.xml"


class _VolumeProperties(NamedTuple):
    """The result of `inspect_volumes` in `inspection.h`. The owner of a volume is the subdetector that contains it."""

    sensitive_detectors_by_owner: dict[str, str]
    detectors_with_volumes: set[str]
    reflected_detectors: set[str]
    refractive_materials_by_owner: dict[str, str]
    has_nontrivial_ownership: bool


def prepare_query(job: dict[str, Any]) -> None:
    """Compile the C++ code that the query of `job` needs. Call it before the fork, so that later queries inherit it."""
    if job["query"] in MATERIAL_QUERIES:
        declare_material_headers()
    elif job["query"] != "overlaps":
        declare_header("ownership.h")
        declare_header("inspection.h")


def run_query(simulation: Any, job: dict[str, Any]) -> None:
    """Build the detector, and write the result of `job`, or an `error`, to `result.json`.

    Args:
        simulation: ddsim's configuration object.
        job: The `query`, with `tolerance_cm` for `overlaps` and with `expressions` for the other queries.
    """
    import dd4hep

    dd4hep.setPrintLevel(dd4hep.OutputLevel.ERROR)
    description = dd4hep.Detector.getInstance()
    try:
        description.fromXML(COMPACT_URL)
        if job["query"] == "overlaps":
            result = _find_overlaps(description, job["tolerance_cm"])
        elif job["query"] in MATERIAL_QUERIES:
            result = MATERIAL_QUERIES[job["query"]](job)
        elif job["query"] == "checksum":
            result = _compute_checksum(job["expressions"])
            if job["is_optical"]:
                result["checksum"].append(hash_optical_properties(description))
        else:
            result = _inspect_detector(simulation, description, job)
    except dd4hep.std.runtime_error as error:
        result = {"error": str(error.what())}
    Path("result.json").write_text(json.dumps(result))


def describe_unknown_type(description: Any, name: str) -> str:
    """Return the error message for subdetector `name` of DD4hep's `description`, whose sensitive type ddsim lacks."""
    sensitive_type = description.sensitiveDetector(name).type()
    return (
        f"the detector {name} has the sensitive type '{sensitive_type}', for which ddsim has no default action. "
        f'Set <sensitive_detectors><sd name="{name}" type="calorimeter"/></sensitive_detectors> '
        '(or type="tracker"), '
        "map it to an action in evaluator.steering_file, or remove its readout"
    )


def _find_overlaps(description: Any, tolerance_cm: float) -> dict[str, Any]:
    import dd4hep

    manager = description.manager()
    manager.CheckOverlaps(tolerance_cm * dd4hep.cm)
    rows = [[overlap.GetTitle(), overlap.GetOverlap() / dd4hep.cm] for overlap in manager.GetListOfOverlaps()]
    return {"overlaps": rows}


def _compute_checksum(expressions: list[str]) -> dict[str, Any]:
    import ROOT

    return {"checksum": [ROOT.sciglass_opt.compute_checksum(), *map(_evaluate_expression, expressions)]}


def _inspect_detector(simulation: Any, description: Any, job: dict[str, Any]) -> dict[str, Any]:
    """Return the data of a `GeometryInfo`, or an error if ddsim would not record the hits of a subdetector."""
    tracker_names, calorimeter_names, unknown_names = _classify_detectors(
        simulation, description, job["sensitive_types"]
    )
    if unknown_names:
        return {"error": describe_unknown_type(description, unknown_names[0])}
    volumes = _inspect_volumes()
    sensitive_names = [*calorimeter_names, *tracker_names]
    readouts = {str(name): description.sensitiveDetector(name).readout() for name in sensitive_names}

    readout_rows = []
    optical_collections = {}
    for name, readout in readouts.items():
        error_message = _find_foreign_volumes(name, readouts, volumes)
        if error_message:
            return {"error": error_message}
        sensitive_type = str(description.sensitiveDetector(name).type())
        cell_layout = str(readout.idSpec().fieldDescription())
        collection_names = list(readout.collectionNames()) or [readout.name()]
        for collection in map(str, collection_names):
            readout_rows.append([collection, name, name in calorimeter_names, cell_layout])
            if "optical" in sensitive_type.lower():
                optical_collections[collection] = f"{name} has the sensitive type '{sensitive_type}'"
            elif name in tracker_names and name in volumes.refractive_materials_by_owner:
                material = volumes.refractive_materials_by_owner[name]
                optical_collections[collection] = f"{name} is a tracker whose {material} has RINDEX"
    return {
        "readouts": readout_rows,
        "expression_values": [_evaluate_expression(expression) for expression in job["expressions"]],
        "optical_collections": optical_collections,
        "has_nontrivial_ownership": volumes.has_nontrivial_ownership,
        "has_field": not description.fields().empty(),
        "plugin_digests": _hash_plugin_libraries(),
    }


def _classify_detectors(simulation: Any, description: Any, sensitive_types: Any) -> tuple[list[str], ...]:
    """Return the names of the trackers, the calorimeters, and the sensitive detectors for which ddsim has no action.

    A detector of an unknown type counts as a tracker if the steering file's `sensitive_types` map it to an action.
    """
    if not sensitive_types:
        return tuple(simulation.getDetectorLists(description))
    simulation.action.trackerSDTypes = sensitive_types["tracker"]
    simulation.action.calorimeterSDTypes = sensitive_types["calorimeter"]
    tracker_names, calorimeter_names, other_names = simulation.getDetectorLists(description)
    patterns = [pattern.lower() for pattern in sensitive_types["mapped"]]
    mapped_names = [name for name in other_names if any(pattern in name.lower() for pattern in patterns)]
    return tracker_names + mapped_names, calorimeter_names, [name for name in other_names if name not in mapped_names]


def _inspect_volumes() -> _VolumeProperties:
    import ROOT

    rows = [line.split("\t") for line in str(ROOT.sciglass_opt.inspect_volumes()).splitlines()]
    return _VolumeProperties(
        sensitive_detectors_by_owner={owner: name for kind, owner, name in rows if kind == "sensitive"},
        detectors_with_volumes={name for kind, _, name in rows if kind == "sensitive"},
        reflected_detectors={owner for kind, owner, _ in rows if kind == "reflected"},
        refractive_materials_by_owner={owner: material for kind, owner, material in rows if kind == "refractive"},
        has_nontrivial_ownership=any(kind == "nontrivial" for kind, _, _ in rows),
    )


def _find_foreign_volumes(name: str, readouts: dict[str, Any], volumes: _VolumeProperties) -> str:
    """Return an error message if the hits of subdetector `name` would be recorded for another one, else ""."""
    recording_name = volumes.sensitive_detectors_by_owner.get(name, name)
    if name in volumes.detectors_with_volumes or recording_name == name or recording_name not in readouts:
        return ""
    readout_name = readouts[name].name()
    if name not in volumes.reflected_detectors and readouts[recording_name].name() == readout_name:
        return ""
    return (
        f"the sensitive volumes of the detector {name} belong to {recording_name}, as after DD4hep_ReflectedDetector, "
        f"so ddsim writes no {readout_name} for it. "
        "Build it with a plugin of its own, or remove its readout to keep it passive"
    )


def _hash_plugin_libraries() -> dict[str, str]:
    """Return a hash, by file name, of each loaded library that a `.components` file registers, except DD4hep's."""
    mapped_paths = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    libraries = sorted(path for path in mapped_paths if ".so" in path.name and path.is_file())
    dd4hep_directories = {path.parent for path in libraries if path.name.startswith("libDDCore.")}
    registry_texts = {}
    for directory in {path.parent for path in libraries}:
        registry_texts[directory] = "".join(path.read_text() for path in directory.glob("*.components"))

    digests = {}
    for path in libraries:
        unversioned_name = path.name.split(".so")[0] + ".so"
        is_plugin = unversioned_name in registry_texts[path.parent]
        is_part_of_dd4hep = path.parent in dd4hep_directories and path.name.startswith("libDD")
        if is_plugin and not is_part_of_dd4hep:
            digests[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    return digests


def _evaluate_expression(expression: str) -> Any:
    """Return the value of `expression` with the detector's constants, or None if DD4hep cannot evaluate it."""
    import dd4hep

    try:
        return dd4hep.core._toDouble(expression)
    except dd4hep.std.runtime_error:
        return None
