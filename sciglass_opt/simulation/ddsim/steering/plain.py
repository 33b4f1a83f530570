"""A steering script that runs one ordinary simulation, which writes ddsim's own output file.

`sciglass_opt.simulation.plain_ddsim` is the client.
"""

import ctypes
import json
import os
from pathlib import Path
from typing import Any

from .geant4 import exit_with_error
from .overrides import load_configuration
from .stock_run import parse_configuration, run_ddsim
from .user_file import SteeringError, convert_errors


def main(simulation: Any) -> None:
    """Simulate `primaries.hepevt` as `job.json` specifies, write the `event_count` to `result.json`, and exit.

    `simulation` is ddsim's configuration object.
    """
    job = json.loads(Path("job.json").read_text())
    try:
        with convert_errors():
            event_count = _simulate_events(simulation, job)
    except SteeringError as error:
        exit_with_error(str(error))
    Path("result.json").write_text(json.dumps({"event_count": event_count}))
    ctypes.CDLL(None).fflush(None)
    os._exit(0)


def _simulate_events(simulation: Any, job: dict[str, Any]) -> int:
    if job["steering"]:
        simulation, _ = load_configuration(simulation, job["steering"])
    else:
        simulation.physics.list = job["physics_list"]
        simulation.physics.rangecut = job["range_cut_mm"]
    simulation.inputFiles = ["primaries.hepevt"]
    simulation.outputFile = job["output_name"]
    parse_configuration(simulation, job["event_count"], job["seed"])
    if simulation.ui.commandsPreRun:
        # In batch mode, only some versions of ddsim start the run after these commands.
        commands = [*simulation.ui.commandsPreRun, f"/run/beamOn {job['event_count']}"]
        Path("campaign-run.mac").write_text("\n".join(commands) + "\n")
        simulation.ui.commandsPreRun = []
        simulation.runType = "run"
        simulation.macroFile = "campaign-run.mac"
    return run_ddsim(simulation, terminates_kernel=True)
