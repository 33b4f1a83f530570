"""Create a conda environment for DD4hep from conda-forge. The library py-rattler does this without conda."""

import asyncio
import platform
import shutil
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, override

import rattler
from rattler import exceptions
from rattler.install import InstallerReporter
from rattler.shell import ActivationVariables, Shell, activate
from rich.progress import DownloadColumn

from sciglass_opt.core.console import create_progress_bar, log_message
from sciglass_opt.core.errors import InfrastructureError

_NEUTRON_DATA_PACKAGE = "geant4-data-ndl"
_UNUSED_DATA_PACKAGES = {"geant4-data-pii", "geant4-data-realsurface"}
_MAX_EXTRACTION_OVERHEAD_BYTES = 4e9
_EXTRACTION_RATIO = 5
_POLL_INTERVAL_S = 0.2
_RATTLER_ERRORS = (exceptions.GatewayError, exceptions.InstallerError, exceptions.IoError, exceptions.SolverError)


def install_packages(
    label: str, specs: list[str], prefix: Path, cache_directory: Path, include_neutron_data: bool
) -> str:
    """Install conda packages and their dependencies, and return the bash script that activates the environment.

    Args:
        label: The environment's name in messages, such as `DD4hep runtime`.
        specs: The packages, as conda match specifications such as `dd4hep==1.34`.
        prefix: The root directory of the new environment.
        cache_directory: The directory for downloads, which a later installation reuses.
        include_neutron_data: Whether to install Geant4's data for the high-precision neutron models.

    Raises:
        InfrastructureError: The packages cannot be resolved, downloaded or installed.
    """
    try:
        _run_in_thread(_solve_and_install(label, specs, prefix, cache_directory, include_neutron_data))
    except _RATTLER_ERRORS as error:
        raise InfrastructureError(
            f"cannot install the {label} from conda-forge: {str(error).strip()}\n"
            "Run `sciglass-opt setup` with internet access, or set SCIGLASS_OPT_DDSIM to the command of your own ddsim"
        ) from None
    return activate(prefix, ActivationVariables(current_path=[prefix / "bin"]), Shell.bash).script


def _run_in_thread(coroutine: Coroutine[Any, Any, None]) -> None:
    """Run `coroutine` to completion in a new thread, because in a notebook this thread already has an event loop."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as executor:
        task = loop.create_task(coroutine)
        try:
            future = executor.submit(loop.run_until_complete, task)
            # SIGINT may be delivered to one of rattler's threads, and Python handles it only when this thread wakes.
            while not future.done():
                time.sleep(_POLL_INTERVAL_S)
            future.result()
        finally:
            loop.call_soon_threadsafe(task.cancel)


async def _solve_and_install(
    label: str, specs: list[str], prefix: Path, cache_directory: Path, include_neutron_data: bool
) -> None:
    # Select builds for the oldest processor of this family, since compute nodes may be older than this node.
    generic_processor = rattler.VirtualPackageOverrides(archspec=rattler.Override.string(platform.machine()))
    solution = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache_directory / "index"),
        virtual_packages=rattler.VirtualPackage.detect(generic_processor),
    )
    excluded_names = _UNUSED_DATA_PACKAGES if include_neutron_data else _UNUSED_DATA_PACKAGES | {_NEUTRON_DATA_PACKAGE}
    records = [record for record in solution if record.name.normalized not in excluded_names]

    package_bytes = {record.name.normalized: record.size or 0 for record in records}
    download_bytes = sum(package_bytes.values())
    required_bytes = download_bytes + min(_EXTRACTION_RATIO * download_bytes, _MAX_EXTRACTION_OVERHEAD_BYTES)
    free_bytes = shutil.disk_usage(prefix.parent).free
    log_message(
        f"Installing the {label}, once, in {prefix}: {download_bytes / 1e9:.1f} GB to download, "
        f"about {required_bytes / 1e9:.1f} GB on disk ({free_bytes / 1e9:.0f} GB free)"
    )
    with create_progress_bar(DownloadColumn()) as progress:
        bar = progress.add_task(label, total=download_bytes)
        reporter = _ProgressReporter(lambda name: progress.advance(bar, package_bytes[name]))  # type: ignore[abstract]
        await rattler.install(records, prefix, cache_dir=cache_directory, show_progress=False, reporter=reporter)


class _ProgressReporter(InstallerReporter):
    """Calls `report_package` with the name of each package once it is downloaded and extracted."""

    def __init__(self, report_package: Callable[[str], None]) -> None:
        self._report_package = report_package
        self._package_names: dict[int, str] = {}

    @override
    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self._package_names[operation] = package_name
        return operation

    @override
    def on_populate_cache_complete(self, cache_entry: int) -> None:
        self._report_package(self._package_names[cache_entry])
