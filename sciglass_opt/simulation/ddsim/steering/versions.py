"""A steering script for ddsim that reports the versions of DD4hep and Geant4, and ddsim's environment variables."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any


def main(_simulation: Any) -> None:
    """Write `versions` and `environment` to `result.json`, and exit before ddsim starts a simulation."""
    import dd4hep

    release_tag = str(dd4hep.core.versionString())  # For example v01-34, which becomes 1.34.
    dd4hep_version = ".".join(str(int(number)) for number in re.findall(r"\d+", release_tag))
    geant4_version = subprocess.check_output(["geant4-config", "--version"], text=True).strip()
    environment = {**os.environ, **_locate_installation()}
    result = {"versions": {"dd4hep": dd4hep_version, "geant4": geant4_version}, "environment": environment}
    Path("result.json").write_text(json.dumps(result))
    os._exit(0)


def _locate_installation() -> dict[str, str]:
    """Return `DD4hepINSTALL` as the directory that has DD4hep's XML files, if the variable or libDDCore leads to it."""
    directories = [Path(os.environ.get("DD4hepINSTALL", "/"))]  # noqa: SIM112 - DD4hep defines the name
    for library_path in re.findall(r"/.*/libDDCore\.so", Path("/proc/self/maps").read_text()):
        prefix = Path(library_path).parents[1]
        directories += [prefix, prefix / "share/DD4hep"]
    for directory in directories:
        if (directory / "DDDetectors").is_dir():
            return {"DD4hepINSTALL": str(directory)}
    return {}
