"""Read a project's C++ files as text, to find the sources that a detector needs and the headers that they include.

A factory is a function that a source registers under a name with one of DD4hep's `DECLARE_…` macros. A compact file or
a steering file refers to it by that name. No preprocessor runs here, so every `#include` counts, even a disabled one.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import read_bytes
from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.execution.tasks import hash_json

SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx", ".C", ".c++")
MAX_FILE_COUNT = 100_000
_MAX_FILE_SIZE_MB = 50
# A string or character literal, which is group 1, or a comment.
_LITERAL_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.DOTALL)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.MULTILINE)
_FACTORY_DECLARATION = re.compile(
    r"\bDECLARE_(?:\w+_NS|NAMED_\w+|NAMESPACE_\w+)\s*\([^,()]*,\s*(\w+)"
    r"|\bDECLARE_\w+\s*\(\s*(\w+)"
    r"|#\s*define\s+DD4HEP_USE_SURFACEINSTALL_HELPER\s+(\w+)"
)


def list_project_files(directory: Path) -> list[Path]:
    """Return the files below `directory`, except in hidden directories and in CMake's build directories.

    Raises:
        UserError: There are more than `MAX_FILE_COUNT`.
    """
    paths: list[Path] = []
    for parent, directory_names, file_names in directory.walk():
        is_build_directory = parent != directory and "CMakeCache.txt" in file_names
        if is_build_directory:
            directory_names.clear()
            continue
        directory_names[:] = [name for name in directory_names if not name.startswith(".") and name != "CMakeFiles"]
        paths += [parent / name for name in file_names if not name.startswith(".") and (parent / name).is_file()]
        if len(paths) > MAX_FILE_COUNT:
            raise UserError(f"{directory} has more than {MAX_FILE_COUNT} files; specify the directory of the sources")
    return sorted(paths)


class CppFile:
    """A source or a header, which is read once.

    Attributes:
        file: Its path and its digest.
        code: Its text without comments.
    """

    def __init__(self, path: Path) -> None:
        """Read the file `path`, or raise `UserError` if it is unreadable or larger than 50 MB."""
        self.file = SourceFile.from_path(path)
        text = read_bytes(path, _MAX_FILE_SIZE_MB).decode(errors="replace")
        self.code = _LITERAL_OR_COMMENT.sub(lambda match: match[1] or " ", text)

    @cached_property
    def factory_names(self) -> set[str]:
        """The names of the factories that it declares."""
        return {"".join(groups) for groups in _FACTORY_DECLARATION.findall(self.code)}

    @cached_property
    def includes(self) -> list[tuple[str, bool]]:
        """The name in each `#include`, and whether it is in quotes rather than in angle brackets."""
        return [(name, delimiter == '"') for delimiter, name in _INCLUDE.findall(self.code)]


@dataclass(frozen=True, eq=False)
class TranslationUnit:
    """A source, with the project's headers and the options that it is compiled with.

    Attributes:
        name: The source's path relative to the project.
        source: The source.
        headers: The files that it includes directly or indirectly, except those of the installed software.
        flags: The compiler options that may change the code, such as macro definitions.
        search_flags: The compiler options that specify include directories.
    """

    name: str
    source: CppFile
    headers: tuple[CppFile, ...]
    flags: tuple[str, ...]
    search_flags: tuple[str, ...]

    @cached_property
    def digest(self) -> str:
        """A hash of the source, the headers and `flags`, which depends on no path."""
        return hash_json([self.flags, [file.file.digest for file in (self.source, *self.headers)]])

    @property
    def factory_names(self) -> set[str]:
        """The names of the factories that the source or one of its headers declares."""
        return self.source.factory_names.union(*(header.factory_names for header in self.headers))


class SourceScanner:
    """Creates the translation units of the project in `directory`."""

    def __init__(self, directory: Path, flags: Sequence[str] = (), searchable_paths: Iterable[Path] = ()) -> None:
        """Prepare to scan a project.

        Args:
            directory: The project's directory.
            flags: The compiler options for every source. A relative path after `-I` starts at `directory`.
            searchable_paths: The files among which an include is searched if no include directory has it.
        """
        self.directory = directory
        self._flags = [flag for flag in flags if not flag.startswith("-I")]
        self._include_directories = [directory / flag.removeprefix("-I") for flag in flags if flag.startswith("-I")]
        self._files: dict[Path, CppFile] = {}
        self._paths_by_name: defaultdict[str, list[Path]] = defaultdict(list)
        for path in searchable_paths:
            if path.suffix:  # A file without a suffix, such as a script named `version`, is not a standard header.
                self._paths_by_name[path.name].append(path)

    def create_unit(
        self, source_path: Path, flags: Sequence[str] = (), include_directories: Sequence[Path] = ()
    ) -> TranslationUnit:
        """Return the unit of `source_path`, with `flags` and `include_directories` besides those of every source."""
        flags = [*flags, *self._flags]
        include_directories = [*self._include_directories, *include_directories]
        source = self._read_file(source_path)
        search_flags = [f"-I{directory}" for directory in include_directories]
        files = [source]
        for file in files:  # The list grows during the loop.
            for name, is_quoted in file.includes:
                directories = [file.file.path.parent, *include_directories] if is_quoted else include_directories
                directory = next((directory for directory in directories if (directory / name).is_file()), None)
                if directory is None:
                    directory = self._find_include_directory(name, source_path)
                    if directory is None:
                        continue
                    # A project's file must not hide a system header of the same name, such as <math.h>.
                    search_flags.append(f"-iquote{directory}" if is_quoted else f"-idirafter{directory}")
                header = self._read_file(directory / name)
                if header not in files:
                    files.append(header)
        unit_name = os.path.relpath(source_path, self.directory)
        return TranslationUnit(unit_name, source, tuple(files[1:]), tuple(flags), tuple(dict.fromkeys(search_flags)))

    def _read_file(self, path: Path) -> CppFile:
        real_path = path.resolve()
        if real_path not in self._files:
            self._files[real_path] = CppFile(path)
        return self._files[real_path]

    def _find_include_directory(self, include_name: str, source_path: Path) -> Path | None:
        """Return the directory in which `include_name` is a searchable file: the nearest to `source_path`, or None."""
        parts = Path(include_name).parts
        if not parts:
            return None
        matches = [path for path in self._paths_by_name[parts[-1]] if path.parts[-len(parts) :] == parts]
        directories = [path.parents[len(parts) - 1] for path in matches]
        return max(directories, key=lambda directory: len(os.path.commonpath([directory, source_path])), default=None)


def select_factory_units(units: Sequence[TranslationUnit], used_names: Collection[str]) -> list[TranslationUnit]:
    """Return those of `units` that declare a factory in `used_names`, or one that such a unit names in a string.

    Raises:
        UserError: Two units declare a factory that is used.
    """
    declaring_units: defaultdict[str, list[TranslationUnit]] = defaultdict(list)
    for unit in units:
        for name in unit.factory_names:
            declaring_units[name].append(unit)
    selected_units: set[TranslationUnit] = set()
    pending_names = sorted(declaring_units.keys() & used_names)
    while pending_names:
        name = pending_names.pop()
        unit, *other_units = declaring_units[name]
        if other_units:
            raise UserError(
                f"both {unit.name} and {other_units[0].name} declare the factory {name}; "
                "list the files to build in `sources`"
            )
        if unit not in selected_units:
            selected_units.add(unit)
            pending_names += sorted(declaring_units.keys() & re.findall(r'"(\w+)["/]', unit.source.code))
    return [unit for unit in units if unit in selected_units]


def find_definition_candidates(units: Sequence[TranslationUnit], symbols: Iterable[str]) -> list[TranslationUnit]:
    """Return those of `units` that are the most likely to define one of the demangled `symbols`."""
    candidates: set[TranslationUnit] = set()
    for symbol in symbols:
        candidates.update(next(filter(None, _generate_candidate_groups(units, symbol)), []))
    return [unit for unit in units if unit in candidates]


def _generate_candidate_groups(units: Sequence[TranslationUnit], symbol: str) -> Iterator[list[TranslationUnit]]:
    """Yield groups of the `units` that mention `symbol`, in descending order of the likelihood that they define it."""
    qualified_name = re.sub(r"\[abi:\w+\]|<.*>", "", symbol.split("(")[0].split("operator")[0].split(" for ")[-1])
    identifiers = re.findall(r"\w+", qualified_name)[-2:]
    mentioning_units = [unit for unit in units if all(name in unit.source.code for name in identifiers[-1:])]
    # A source that declares a factory usually calls the function, and a source without one defines it.
    helper_units = [unit for unit in mentioning_units if not unit.factory_names]
    yield [unit for unit in helper_units if "::".join(identifiers) in unit.source.code]
    yield helper_units
    yield mentioning_units
