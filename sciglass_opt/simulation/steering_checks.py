"""Execute the user's steering file in ddsim without simulating events, to find its errors and its settings.

`ddsim/steering/steering_queries.py` runs the queries.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sciglass_opt.core.errors import InfrastructureError, UserError

from .ddsim.launcher import RESULT_FILE_NAME, Launcher
from .ddsim.server_pool import run_server_job
from .geometry import Compact, get_compact_files
from .steering_file import SteeringFile

_FAILED_COMMAND = re.compile(r"Failed to execute command: (.+)")
# After this warning, Geant4 continues with its default list.
_UNKNOWN_PHYSICS_LIST = re.compile(r"PhysicsList (.*) is not known")
_CPP_SIGNATURE = re.compile(r"(?:runtime_error: )?static dd4hep::.*? => runtime_error: ")


@dataclass(frozen=True)
class SteeringSettings:
    """The configuration of ddsim that results from a steering file and the campaign's overrides.

    Attributes:
        overridden: The file's settings that do not apply, by category: `geometry`, `input`, `seed`, `process`,
            `physics`, or `output file` for those that apply only if ddsim writes its own output file.
        digest: A digest of the values that apply.
        physics_list: The name of the physics list.
        range_cut_mm: The production cut, or None for that of the physics list.
        sensitive_types: The patterns of the sensitive types of a `tracker` and of a `calorimeter`, and under `mapped`
            the patterns of the subdetector names in `SIM.action.mapActions`.
        filter_patterns: The patterns of the subdetector names in `SIM.filter.mapDetFilter`.
    """

    overridden: dict[str, list[str]]
    digest: str
    physics_list: str
    range_cut_mm: float | None
    sensitive_types: dict[str, list[str]]
    filter_patterns: list[str]


def read_steering_settings(launcher: Launcher, steering: SteeringFile) -> SteeringSettings:
    """Execute `steering` in the ddsim of `launcher`, and return the resulting settings.

    Raises:
        UserError: The file raises an exception, or has a setting that is misspelt or cannot apply.
    """
    return SteeringSettings(**_run_steering_query(launcher, steering, "settings", {}))


def detect_optical_physics(launcher: Launcher, steering: SteeringFile, compact: Compact) -> bool:
    """Initialise Geant4 with `steering` and the detector `compact`, and return whether it tracks optical photons.

    `launcher` is the ddsim installation to run.

    Raises:
        UserError: A function, action, filter, command or physics list of the file fails.
    """
    return bool(_run_steering_query(launcher, steering, "physics", get_compact_files(compact))["has_optical_physics"])


def _run_steering_query(launcher: Launcher, steering: SteeringFile, query: str, files: Mapping[str, str]) -> Any:
    job = {"query": query, "steering": steering.create_job_entry()}
    try:
        with run_server_job(launcher, {**files, **steering.get_input_files()}, job) as scratch:
            result = json.loads((scratch.path / RESULT_FILE_NAME).read_text())
            log_text = scratch.log_path.read_text(errors="replace")
    except InfrastructureError as error:
        # Geant4 aborts the process after most configuration errors.
        raise UserError(f"with {steering.file_name}, {error}") from None
    unknown_list = _UNKNOWN_PHYSICS_LIST.search(log_text)
    if unknown_list:
        raise UserError(f"Geant4 has no physics list {unknown_list[1]}; set SIM.physics.list to one such as FTFP_BERT")
    if "error" in result:
        raise UserError(_explain_error(result["error"], log_text))
    return result


def _explain_error(message: str, log_text: str) -> str:
    """Return the error `message` of a query with its cause or its remedy, and without C++ signatures."""
    # DD4hep only logs this failure, and ddsim then reports that the simulation has failed.
    failed_command = _FAILED_COMMAND.search(log_text)
    if failed_command:
        return f"Geant4 rejects the command {failed_command[1].strip()!r} of SIM.ui; correct it or its phase"
    message = _CPP_SIGNATURE.sub("", message)
    if "Failed to create" in message:
        return f"{message} Correct that name, or list the directory of its C++ source in evaluator.plugins"
    return message
