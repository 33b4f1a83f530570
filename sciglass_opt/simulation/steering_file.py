"""A snapshot of the user's steering file, the Python script that configures ddsim, with the files that it refers to.

Tasks carry the snapshot, so workers need no access to the user's directory, and an edit during a run has no effect.
"""

import ast
import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from sciglass_opt.core.errors import UserError
from sciglass_opt.execution.tasks import hash_json

from .ddsim.steering import DIRECTORY_PREFIX
from .physics import Physics

MAX_SIZE_MB = 10
_COPIED_SUFFIXES = (".py", ".mac", ".tbl", ".txt", ".dat", ".csv", ".json", ".toml", ".yaml", ".yml")
"""A string with one of these suffixes names an input. Others, such as `.root`, often name ddsim's output."""
_DDSIM_PHYSICS_NAMES = {"list": "list", "range_cut_mm": "rangecut"}
_PHYSICS_LIST_ASSIGNMENT = re.compile(r"\.(?:list|physicsList) = '(\w+)'")


@dataclass(frozen=True)
class SteeringFile:
    """The user's steering file.

    Attributes:
        file_name: The key of the steering file itself in `contents`.
        contents: The content of each file, by its path relative to the steering file's directory.
        physics_overrides: The attributes of ddsim's `SIM.physics` that replace the file's, by name.
        settings_digest: A digest of the values that the file sets, which may depend on environment variables.
    """

    file_name: str
    contents: Mapping[str, bytes] = field(repr=False)
    physics_overrides: Mapping[str, str | float]
    settings_digest: str = ""

    @classmethod
    def from_path(cls, path: Path, physics: Physics, extra_paths: Iterable[Path] = ()) -> Self:
        """Read a steering file, and the files in or below its directory that it imports or names in a string.

        Args:
            path: The steering file.
            physics: The campaign's physics settings. Those that the user has specified override the file's.
            extra_paths: Further files to include, as far as they are in or below that directory.

        Raises:
            UserError: A file is missing, unreadable or not valid Python, or the files exceed `MAX_SIZE_MB`.
        """
        if not path.is_file():
            raise UserError(f"there is no file {path}")
        directory = path.parent
        extra_names = [str(extra.relative_to(directory)) for extra in extra_paths if extra.is_relative_to(directory)]
        contents = _read_files(directory, path.name, extra_names)
        overrides = {_DDSIM_PHYSICS_NAMES[key]: getattr(physics, key) for key in sorted(physics.model_fields_set)}
        return cls(path.name, contents, overrides)

    @cached_property
    def python_texts(self) -> dict[str, str]:
        """The code of each Python file without its comments and layout, by its key in `contents`."""
        names = [name for name in self.contents if name == self.file_name or name.endswith(".py")]
        return {name: ast.unparse(ast.parse(self.contents[name])) for name in names}

    @cached_property
    def digest(self) -> str:
        """A digest of all that determines the file's effect. It ignores the comments and layout of Python code."""
        return hash_json(
            [self.file_name, self._content_digests | self.python_texts, self.physics_overrides, self.settings_digest]
        )

    @cached_property
    def is_script(self) -> bool:
        """Whether the file calls a method `run` without arguments, as in `SIM.run()`. It then runs as `__main__`."""
        nodes = ast.walk(ast.parse(self.contents[self.file_name]))
        return any(isinstance(node, ast.Call) and ast.unparse(node).endswith(".run()") for node in nodes)

    def list_physics_lists(self) -> list[str]:
        """Return the names of the physics lists that the code assigns to ddsim's settings, without executing it."""
        return [name for text in self.python_texts.values() for name in _PHYSICS_LIST_ASSIGNMENT.findall(text)]

    def get_input_files(self) -> dict[str, bytes]:
        """Return the content of each file, by its path in ddsim's scratch directory."""
        return {f"{self._directory_name}/{name}": content for name, content in self.contents.items()}

    def create_job_entry(self) -> dict[str, Any]:
        """Return the `steering` entry of a job for ddsim, whose directory must contain `get_input_files`."""
        return {
            "directory": self._directory_name,
            "file_name": self.file_name,
            "is_script": self.is_script,
            "physics": self.physics_overrides,
            "digest": self.digest,
        }

    @cached_property
    def _content_digests(self) -> dict[str, str]:
        return {name: hashlib.sha256(content).hexdigest() for name, content in self.contents.items()}

    @property
    def _directory_name(self) -> str:
        """A name that depends on the exact contents, so that Python never reuses the bytecode of another version."""
        return DIRECTORY_PREFIX + hash_json(self._content_digests)[:16]


def _read_files(directory: Path, main_name: str, extra_names: list[str]) -> dict[str, bytes]:
    """Return the content of `main_name`, `extra_names` and the files that they refer to, by path in `directory`."""
    contents: dict[str, bytes] = {}
    pending_paths = [Path(name) for name in (*extra_names, main_name)]
    while pending_paths:
        relative_path = pending_paths.pop()
        name, path = str(relative_path), directory / relative_path
        is_outside = relative_path.is_absolute() or ".." in relative_path.parts
        if name in contents or is_outside or not path.is_file():
            continue
        if sum(map(len, contents.values())) + path.stat().st_size > MAX_SIZE_MB * 10**6:
            raise UserError(
                f"with {name}, the files that are copied to the workers exceed {MAX_SIZE_MB} MB; move it to another "
                "directory, and refer to it by its absolute path"
            )
        try:
            contents[name] = path.read_bytes()
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        if name == main_name or path.suffix == ".py":
            pending_paths += _list_references(relative_path, contents[name])
        elif path.suffix == ".mac":
            pending_paths += _list_named_files(contents[name].decode(errors="replace"))
    return contents


def _list_references(path: Path, source: bytes) -> Iterator[Path]:
    """Yield the relative paths of the files that the Python `source` of the file `path` may import or read."""
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise UserError(f"line {error.lineno or 1} of {path} is not valid Python: {error.msg}") from None
    for node in ast.walk(tree):
        match node:
            case ast.Constant(str(text)):
                yield from _list_named_files(text)
            case ast.Import(aliases):
                for alias in aliases:
                    yield from _list_module_files(Path(), alias.name)
            case ast.ImportFrom(module_name, aliases, level) if level <= len(path.parents):
                package_path = path.parents[level - 1] if level else Path()
                for alias in aliases:
                    yield from _list_module_files(package_path, f"{module_name or ''}.{alias.name}".lstrip("."))


def _list_named_files(text: str) -> list[Path]:
    """Return `text` and its words, as in a Geant4 command, as far as they look like the path of an input file."""
    return [Path(word) for word in (text, *text.split()) if word.endswith(_COPIED_SUFFIXES)]


def _list_module_files(package_path: Path, module_name: str) -> Iterator[Path]:
    """Yield each file below `package_path` that the import of the dotted `module_name` may execute."""
    for component in module_name.split("."):
        yield package_path / f"{component}.py"
        package_path /= component
        yield package_path / "__init__.py"
