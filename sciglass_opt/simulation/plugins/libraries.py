"""Collect plugin libraries that the user has built, and write the `.components` file that DD4hep reads."""

import re
from collections.abc import Sequence
from pathlib import Path

from sciglass_opt.core.errors import UserError
from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.execution.tasks import hash_json
from sciglass_opt.simulation.ddsim.plugin_bundle import PluginFiles, get_search_command, write_plugin_files

from .toolchain import Toolchain

MAX_COPIED_SIZE_MB = 10
"""Each task contains the copied libraries. Workers read larger ones from their original paths."""
_LIBRARY_NAME = re.compile(r".+\.so(\.\d+)*")
_LIBRARY_DIRECTORIES = (".", "lib", "lib64")


def list_libraries(path: Path) -> list[Path]:
    """Return `path` if it is a shared library, or the libraries in the directory `path` and in its `lib` or `lib64`."""
    candidates = (
        [file for name in _LIBRARY_DIRECTORIES for file in (path / name).glob("*")] if path.is_dir() else [path]
    )
    return sorted(file for file in candidates if _LIBRARY_NAME.fullmatch(file.name) and file.is_file())


def read_libraries(paths: Sequence[Path]) -> tuple[PluginFiles, str]:
    """Return the libraries at `paths` with the symbolic links among them, and a digest of their contents."""
    real_files = {path.name: SourceFile.from_path(path) for path in {path.resolve() for path in paths}}
    is_copied = sum(file.path.stat().st_size for file in real_files.values()) <= MAX_COPIED_SIZE_MB * 10**6
    files: dict[str, bytes | str | SourceFile] = {path.name: path.resolve().name for path in paths}
    for name, file in sorted(real_files.items()):
        files[name] = file.path.read_bytes() if is_copied else file
    return files, hash_json(sorted(file.digest for file in real_files.values()))


def list_factories(toolchain: Toolchain, files: PluginFiles) -> str:
    """Load the libraries among `files` with `toolchain`, and return a `.components` text that lists their factories.

    Raises:
        UserError: A library cannot be loaded in the environment of ddsim, or none declares a factory.
    """
    directory = toolchain.directory / "libraries"
    directory.mkdir()
    write_plugin_files(files, directory)
    names = [name for name, content in files.items() if not isinstance(content, str)]
    output_path = toolchain.directory / "components"
    result = toolchain.run_command(
        [*get_search_command(directory), "listcomponents_dd4hep", "-o", str(output_path), *names]
    )
    if not result.is_success:
        raise UserError(
            "DD4hep cannot load the library. It must be built for this ddsim, and the libraries that it needs must be "
            f"in ddsim's environment or in the listed directory:\n{result.format_errors()}"
        )
    components = output_path.read_text()
    if not components.strip():
        raise UserError("the library declares no DD4hep factory; each needs a macro such as DECLARE_DETELEMENT")
    return components
