"""Simulate a chunk in a new ddsim that writes its own output file, with the true particles, instead of `hits.root`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sciglass_opt.core.scratch import ScratchDirectory

from .chunks import Chunk, check_event_count
from .ddsim.detector_errors import check_simulation_log
from .ddsim.launcher import JOB_FILE_NAME, RESULT_FILE_NAME, Launcher
from .ddsim.server_pool import write_input_files
from .geometry import Compact, get_compact_files


@contextmanager
def run_plain_ddsim(
    launcher: Launcher, chunk: Chunk[Any], compact: Compact, hepevt: str, output_name: str
) -> Iterator[ScratchDirectory]:
    """Run ddsim, and yield the scratch directory that contains its output file.

    Args:
        launcher: The ddsim installation to run.
        chunk: The chunk, which supplies Geant4's seed, the physics settings, the steering file and the event count.
        compact: The detector's compact XML.
        hepevt: The chunk's primary particles as HEPEvt text in the long format.
        output_name: The name of the output file, from which ddsim infers the format.

    Raises:
        UserError: ddsim reports an error in the detector description or in its settings.
        InfrastructureError: ddsim fails, exceeds its timeout or simulates too few events.
    """
    geant4_seed, _ = chunk.create_random_state()
    job = {
        "event_count": chunk.event_count,
        "seed": geant4_seed,
        "output_name": output_name,
        "physics_list": chunk.physics.list,
        "range_cut_mm": chunk.physics.range_cut_mm,
        "steering": chunk.steering.create_job_entry() if chunk.steering else None,
    }
    steering_files = chunk.steering.get_input_files() if chunk.steering else {}
    texts = {**get_compact_files(compact), "primaries.hepevt": hepevt, JOB_FILE_NAME: json.dumps(job)}
    with launcher.stage_script("plain") as (scratch, command):
        write_input_files(scratch.path, {**texts, **steering_files})
        try:
            scratch.run_command("ddsim", command, launcher.settings.timeout_s)
        finally:
            check_simulation_log(scratch.log_path)
        result_path = scratch.path / RESULT_FILE_NAME
        event_count = json.loads(result_path.read_text())["event_count"] if result_path.exists() else 0
        check_event_count(scratch, chunk, event_count)
        yield scratch
