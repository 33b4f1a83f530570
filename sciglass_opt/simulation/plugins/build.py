"""Turn the entries of `evaluator.plugins` into a bundle of libraries, which a launcher carries to the workers."""

from collections.abc import Collection, Sequence
from pathlib import Path

from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.execution.tasks import hash_json
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.ddsim.plugin_bundle import PluginBundle, PluginFiles

from .cmake import is_cmake_project, read_cmake_project
from .compilation import Project, build_library
from .libraries import list_factories, list_libraries, read_libraries
from .settings import PluginSettings
from .sources import SOURCE_SUFFIXES, SourceScanner, TranslationUnit, list_project_files, select_factory_units
from .toolchain import Toolchain, open_toolchain


def get_plugin_variables(plugins: Sequence[PluginSettings]) -> dict[str, str]:
    """Return the environment variables that `plugins` define, each with the `path` of its entry as its value."""
    return {plugin.variable: plugin.path for plugin in plugins if plugin.variable}


def build_plugins(
    launcher: Launcher, cache: Cache, plugins: Sequence[PluginSettings], used_names: Collection[str]
) -> PluginBundle:
    """Build or collect the libraries of `plugins`.

    Args:
        launcher: The ddsim installation that will load them.
        cache: The cache of object files and libraries.
        plugins: The entries of `evaluator.plugins`, with absolute paths.
        used_names: The names of the factories to build. Names that no source declares are ignored.

    Raises:
        UserError: An entry has no sources or libraries, or they do not configure, compile, link or load.
        InfrastructureError: The build tools cannot be installed, or a program is killed or exceeds its timeout.
    """
    files: dict[str, bytes | str | SourceFile] = {}
    digests = []
    components = ""
    declared_names: set[str] = set()
    for plugin in plugins:
        with prefix_errors(f"evaluator.plugins: {plugin.path}"), open_toolchain(launcher) as toolchain:
            project = _read_project(toolchain, cache, plugin)
            if project is None:
                plugin_files, digest = read_libraries(list_libraries(Path(plugin.path)))
            else:
                declared_names.update(*(unit.factory_names for unit in project.units))
                units = _select_units(plugin, project, used_names)
                if not units:
                    continue
                content, digest = build_library(toolchain, cache, project, units)
                plugin_files = {f"libplugin-{digest[:16]}.so": content}
            _check_distinct_names(files, plugin_files)
            components += list_factories(toolchain, plugin_files)
        files |= plugin_files
        digests.append(digest)
    files["plugins.components"] = components.encode()
    variables = tuple(get_plugin_variables(plugins).items())
    return PluginBundle(hash_json(digests), variables, files, tuple(sorted(declared_names)))


def _read_project(toolchain: Toolchain, cache: Cache, plugin: PluginSettings) -> Project | None:
    """Return the sources of `plugin`, or None if it consists of built libraries."""
    directory = Path(plugin.path)
    paths = list_project_files(directory) if directory.is_dir() else []
    # An installation directory may have example sources under `share`.
    source_paths = [
        path for path in paths if path.suffix in SOURCE_SUFFIXES and not path.is_relative_to(directory / "share")
    ]
    compile_flags, link_flags = _split_flags(plugin)
    if plugin.cmake and is_cmake_project(directory):
        project = read_cmake_project(
            toolchain, cache, SourceScanner(directory, compile_flags), paths, plugin.cmake_options
        )
        return Project(project.units, [*link_flags, *project.link_flags])
    if plugin.cmake_options:
        raise UserError("cmake_options is set, but there is no CMakeLists.txt with a project() command")
    if source_paths:
        scanner = SourceScanner(directory, compile_flags, searchable_paths=paths)
        return Project([scanner.create_unit(path) for path in source_paths], link_flags)
    if not list_libraries(directory):
        raise UserError(
            "the path must be a directory with C++ sources (.cpp, .cc, .cxx), a CMake project, a shared library (.so) "
            "or a directory of shared libraries"
        )
    if plugin.sources or plugin.flags:
        raise UserError("sources and flags have no effect on libraries that are already built")
    return None


def _split_flags(plugin: PluginSettings) -> tuple[list[str], list[str]]:
    """Return the compiler's and the linker's options in `plugin.flags`. `-L` also sets the run-time path."""
    compile_flags, link_flags = [], []
    for flag in plugin.flags:
        if flag.startswith("-L"):
            directory = Path(plugin.path, flag.removeprefix("-L"))
            link_flags += [f"-L{directory}", f"-Wl,-rpath,{directory}"]
        elif flag.startswith(("-l", "-Wl,")):
            link_flags.append(flag)
        else:
            compile_flags.append(flag)
    return compile_flags, link_flags


def _select_units(plugin: PluginSettings, project: Project, used_names: Collection[str]) -> list[TranslationUnit]:
    """Return the units that `plugin.sources` lists, or by default those that declare a factory in `used_names`."""
    if not plugin.sources:
        return select_factory_units(project.units, used_names)
    selected_units = set()
    for pattern in plugin.sources:
        matching_units = [unit for unit in project.units if Path(unit.name).full_match(pattern)]
        if not matching_units:
            raise UserError(f"sources: {pattern!r} matches no source; a pattern is relative to the entry's path")
        selected_units.update(matching_units)
    return [unit for unit in project.units if unit in selected_units]


def _check_distinct_names(files: PluginFiles, new_files: PluginFiles) -> None:
    duplicate_names = files.keys() & new_files.keys()
    if duplicate_names:
        raise UserError(f"an earlier entry has the same library, {min(duplicate_names)}; remove one of the entries")
