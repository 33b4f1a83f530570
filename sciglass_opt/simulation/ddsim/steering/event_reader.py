"""A steering script for ddsim that converts event files with DD4hep's own readers, instead of simulating a detector.

`sciglass_opt.compact.sources.ddsim_readers` is the client, and event_reader.h describes the layout of the output.
"""

import json
import os
from itertools import count
from pathlib import Path
from typing import Any

from .geant4 import add_geant4_include_path
from .headers import declare_header

# Values of DD4hep's Geant4EventReader::EventReaderStatus.
_OK, _IO_ERROR, _END_OF_FILE = 1, 8, 10
# These readers report the end of a file as an I/O error.
_READERS_WITHOUT_END_STATUS = ("Geant4EventReaderGuineaPig", "HEPMC3FileReader")


def main(_simulation: Any) -> None:
    """Convert the files that `job.json` lists, write `result.json`, and exit.

    The job has the `reader` plugin's name, its `parameters`, the input `paths`, the `output_path`, and the
    `max_event_count` and `max_particle_count` after which reading stops. The result is empty, or has
    `is_reader_missing` or an `error`.
    """
    import dd4hep
    import DDG4
    import ROOT

    dd4hep.setPrintLevel(dd4hep.OutputLevel.WARNING)
    add_geant4_include_path()
    declare_header("event_reader.h")
    job = json.loads(Path("job.json").read_text())
    converter = ROOT.sciglass_opt.EventConverter(DDG4.Kernel().get(), job["output_path"])
    try:
        result = _convert_files(converter, job)
    except ROOT.std.exception as error:
        result = {"error": str(error.what())}
    Path("result.json").write_text(json.dumps(result))
    os._exit(0)


def _convert_files(converter: Any, job: dict[str, Any]) -> dict[str, Any]:
    import ROOT

    parameters = ROOT.std.map["std::string", "std::string"]()
    for name, value in job["parameters"].items():
        parameters[name] = value
    end_statuses = (_END_OF_FILE, _IO_ERROR) if job["reader"] in _READERS_WITHOUT_END_STATUS else (_END_OF_FILE,)
    event_count = 0
    for path in job["paths"]:
        if not converter.open_file(job["reader"], path, parameters):
            return {"is_reader_missing": True}
        for index in count():
            status = converter.convert_event(index)
            if status in end_statuses:
                break
            if status != _OK:
                return {"error": f"it returns the status {status}"}
            event_count += 1
            if event_count == job["max_event_count"] or converter.particle_count > job["max_particle_count"]:
                return {}
    return {}
