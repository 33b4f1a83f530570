"""Compile the selected sources of a project, and link them with the other sources that they need into one library.

The sources that they need are found from the linker's undefined symbols. Each object file is cached, and so is the
library.
"""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import SourceChangedError, UserError
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import hash_json

from .caching import compute_build_key, get_or_build
from .sources import TranslationUnit, find_definition_candidates
from .toolchain import CommandResult, Toolchain

_MAX_JOB_COUNT = 8
"""A compiler process needs up to 1 GB, and a login node is shared with other users."""
_UNDEFINED_SYMBOL = re.compile(r"undefined reference to [`'](.+)'$", re.MULTILINE)
_DEFINED_SYMBOL = re.compile(r"^\w+ [A-Z] (.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Project:
    """The sources of one entry of `evaluator.plugins`.

    Attributes:
        units: All its translation units.
        link_flags: The options that link it with libraries other than DD4hep, ROOT and Geant4.
    """

    units: Sequence[TranslationUnit]
    link_flags: Sequence[str]


def build_library(
    toolchain: Toolchain, cache: Cache, project: Project, selected_units: Sequence[TranslationUnit]
) -> tuple[bytes, str]:
    """Return a shared library of `selected_units` and of the other units of `project` that they need.

    Args:
        toolchain: The compiler and the linker.
        cache: The cache of object files and libraries.
        project: All units, and the linker's options.
        selected_units: The units of `project` that declare the required factories.

    Returns:
        The content of the library, and a digest of the sources in it, which does not depend on their directory.

    Raises:
        UserError: A needed source does not compile, or the library does not link.
    """
    unit_digests = [[unit.digest, unit in selected_units] for unit in project.units]
    key = compute_build_key("library", toolchain.versions, unit_digests, project.link_flags)
    return get_or_build(cache, key, lambda: _LibraryBuilder(toolchain, cache, project).run_build(selected_units))


class _LibraryBuilder:
    """The state of one build: the defined symbols of each compiled unit, and the error of each failed one."""

    def __init__(self, toolchain: Toolchain, cache: Cache, project: Project) -> None:
        self._toolchain = toolchain
        self._cache = cache
        self._project = project
        self._symbols: dict[TranslationUnit, set[str]] = {}
        self._errors: dict[TranslationUnit, UserError] = {}

    def run_build(self, selected_units: Sequence[TranslationUnit]) -> tuple[bytes, str]:
        linked_units = list(selected_units)
        self._compile_units(linked_units, is_required=True)
        library_path = self._toolchain.directory / "library.so"
        while True:
            result = self._link_units(linked_units, library_path)
            if result.is_success:
                digest = hash_json([[unit.digest for unit in linked_units], self._list_library_names()])
                return library_path.read_bytes(), digest
            undefined_symbols = set(_UNDEFINED_SYMBOL.findall(result.output))
            defining_units = self._find_defining_units(undefined_symbols, linked_units)
            if not defining_units:
                raise self._create_link_error(result, undefined_symbols)
            linked_units += defining_units

    def _find_defining_units(self, symbols: set[str], linked_units: list[TranslationUnit]) -> list[TranslationUnit]:
        """Compile further units until some define one of `symbols`, and return those. Return [] if none does."""
        other_units = [unit for unit in self._project.units if unit not in linked_units]
        while True:
            defining_units = [unit for unit in other_units if symbols & self._symbols.get(unit, set())]
            untried_units = [unit for unit in other_units if unit not in self._symbols and unit not in self._errors]
            candidates = [] if defining_units else find_definition_candidates(untried_units, symbols)
            if not candidates:
                return defining_units
            self._compile_units(candidates, is_required=False)

    def _create_link_error(self, result: CommandResult, undefined_symbols: set[str]) -> UserError:
        failed_units = find_definition_candidates(list(self._errors), undefined_symbols)
        if failed_units:
            return self._errors[failed_units[0]]
        return UserError(
            f"the sources do not link. If they need another library, add -LDIRECTORY and -lNAME to `flags`:\n"
            f"{result.format_errors()}"
        )

    def _compile_units(self, units: Sequence[TranslationUnit], is_required: bool) -> None:
        """Compile `units` in parallel. If `is_required`, raise the first compile error instead of recording it."""
        executor = ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_JOB_COUNT))
        try:
            futures = {unit: executor.submit(self._create_object_file, unit) for unit in units}
            for unit, future in futures.items():
                try:
                    self._symbols[unit] = future.result()
                except UserError as error:
                    if is_required or isinstance(error, SourceChangedError):
                        raise
                    self._errors[unit] = error
        finally:
            # After an error or Ctrl-C, the running compilers are killed when the toolchain is closed.
            executor.shutdown(wait=False, cancel_futures=True)

    def _create_object_file(self, unit: TranslationUnit) -> set[str]:
        """Write the object file of `unit`, from the cache if possible, and return the symbols that it defines."""
        key = compute_build_key("object", self._toolchain.versions, unit.digest)
        (content, symbols), _ = self._cache.get_or_compute(key, lambda: self._run_compiler(unit))
        self._get_object_path(unit).write_bytes(content)
        return symbols

    def _run_compiler(self, unit: TranslationUnit) -> tuple[bytes, set[str]]:
        toolchain = self._toolchain
        object_path = self._get_object_path(unit)
        log_message(f"Compiling {unit.name}")
        # Warnings are disabled, since -Werror would make the result depend on the compiler's version.
        flags = [*toolchain.compile_flags, *unit.flags, *unit.search_flags, "-w", "-g0"]
        result = toolchain.run_command(
            [toolchain.compiler, *flags, "-c", str(unit.source.file.path), "-o", str(object_path)]
        )
        for file in (unit.source, *unit.headers):
            file.file.check_unchanged()
        if not result.is_success:
            raise UserError(f"{unit.name} does not compile:\n{result.format_errors()}")
        listing = toolchain.run_command([toolchain.symbol_lister, "--demangle", "--defined-only", str(object_path)])
        return object_path.read_bytes(), set(_DEFINED_SYMBOL.findall(listing.output))

    def _link_units(self, units: Sequence[TranslationUnit], library_path: Path) -> CommandResult:
        # With -Bsymbolic-functions, two plugins can each have a global function of one name, such as create_detector.
        options = ["-shared", "-s", "-Wl,--no-undefined,--as-needed,-Bsymbolic-functions", "-o", str(library_path)]
        object_paths = [str(self._get_object_path(unit)) for unit in units]
        library_flags = [*self._project.link_flags, *self._toolchain.link_flags]
        return self._toolchain.run_command([self._toolchain.compiler, *options, *object_paths, *library_flags])

    def _list_library_names(self) -> list[str]:
        return [flag for flag in self._project.link_flags if flag.startswith("-l")]

    def _get_object_path(self, unit: TranslationUnit) -> Path:
        return self._toolchain.directory / f"{self._project.units.index(unit)}-{Path(unit.name).stem}.o"
