"""Locate the runtime, install it if necessary, and run programs in it.

The runtime is a private conda environment with DD4hep, Geant4 and Pythia 8. It is used unless the user specifies the
command of another ddsim, DD4hep's simulation program.
"""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import write_bytes_atomically

VERSIONS = {"dd4hep": "1.34", "geant4": "11.1.3"}
"""The versions in the runtime. They are part of the cache key of every simulation."""
_PACKAGE_SPECS = [*(f"{name}=={version}" for name, version in VERSIONS.items()), "pythia8", "python=3.11", "numpy"]
# Boost has the version that DD4hep was built with. From fmt 12, `fmt/core.h` no longer declares `fmt::format`.
_BUILD_TOOL_SPECS = ["cmake", "ninja", "libboost-devel=1.86", "fmt=11"]
_ACTIVATION_SCRIPT_NAME = "activate.sh"
_ENVIRONMENT_NAME = f"dd4hep-{VERSIONS['dd4hep']}"
# Runs the command "$@" in the environment at the prefix "$0". It first clears the search paths of any other DD4hep or
# ROOT installation, which would take precedence, and it discards the messages of conda's activation scripts.
_ACTIVATE_AND_RUN_SCRIPT = """
unset PYTHONPATH PYTHONHOME LD_LIBRARY_PATH DD4HEP_LIBRARY_PATH ROOT_INCLUDE_PATH
. "$0/activate.sh" >/dev/null
export PYTHONNOUSERSITE=1 LD_LIBRARY_PATH="$0/lib" DD4hepINSTALL="$0"
exec "$@"
"""


def get_default_directory() -> Path:
    """Return `$SCIGLASS_OPT_RUNTIME` if it is set, or else `sciglass-opt/runtime` in the user's data directory."""
    configured_directory = os.environ.get("SCIGLASS_OPT_RUNTIME")
    if configured_directory:
        return Path(configured_directory)
    return platformdirs.user_data_path("sciglass-opt") / "runtime"


@dataclass(frozen=True)
class Runtime:
    """A runtime, which need not be installed yet.

    Attributes:
        directory: The directory that contains the environment and the downloaded packages.
        has_neutron_data: Whether to use the variant with the large data set of the high-precision neutron models.
    """

    directory: Path
    has_neutron_data: bool = False

    @property
    def prefix(self) -> Path:
        """The root directory of the conda environment."""
        suffix = "-hp" if self.has_neutron_data else ""
        return self.directory / f"{_ENVIRONMENT_NAME}{suffix}"

    @property
    def is_installed(self) -> bool:
        """Whether the installation is complete. The activation script is the last file that it writes."""
        return (self.prefix / _ACTIVATION_SCRIPT_NAME).exists()

    def get_command_prefix(self) -> list[str]:
        """Return the arguments to prepend to a command to run it in the runtime. The last one is `prefix`."""
        return ["bash", "-c", _ACTIVATE_AND_RUN_SCRIPT, str(self.prefix)]

    def ensure_installed(self) -> None:
        """Install the runtime unless it is installed. If another process is installing it, wait for that process.

        Raises:
            UserError: `directory` cannot be created or written to.
            InfrastructureError: The download or the installation fails.
        """
        _ensure_environment("DD4hep runtime", _PACKAGE_SPECS, self.prefix, self.has_neutron_data)


def ensure_build_tools(runtime_directory: Path) -> Path:
    """Install CMake and the headers of Boost and fmt under `runtime_directory` if necessary, and return their prefix.

    They have an environment of their own, so the installation changes no file that a running simulation uses.

    Raises:
        UserError: `runtime_directory` cannot be created or written to.
        InfrastructureError: The download or the installation fails.
    """
    prefix = runtime_directory / f"{_ENVIRONMENT_NAME}-build-tools"
    _ensure_environment("build tools for plugins", _BUILD_TOOL_SPECS, prefix, has_neutron_data=False)
    return prefix.resolve()


def _ensure_environment(label: str, specs: list[str], prefix: Path, has_neutron_data: bool) -> None:
    """Install the packages `specs` at `prefix`, unless that is complete. Messages call the environment `label`."""
    script_path = prefix / _ACTIVATION_SCRIPT_NAME
    if script_path.exists():
        return
    from .install import install_packages

    lock = _acquire_install_lock(label, prefix.parent)
    try:
        if script_path.exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)  # An interrupted installation leaves an incomplete environment.
        script = install_packages(label, specs, prefix, prefix.parent / "packages", has_neutron_data)
        write_bytes_atomically(script_path, script.encode())
    finally:
        lock.release()


def _acquire_install_lock(label: str, directory: Path) -> FileLock:
    lock = FileLock(directory / "install.lock")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        log_message(f"Waiting for another process that is installing the {label}")
        lock.acquire()
    except OSError as error:
        raise UserError(
            f"cannot install the {label} in {directory}: {error.strerror}. "
            "Set SCIGLASS_OPT_RUNTIME to a writable directory"
        ) from None
    return lock
