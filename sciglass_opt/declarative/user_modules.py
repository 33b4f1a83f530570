"""Finding, reading and hashing the source files of the user's own modules, as opposed to installed libraries.

Imports are found by parsing the source, so none of the user's code runs here.
"""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distribution
from pathlib import Path

from sciglass_opt.execution.tasks import hash_json

_MAIN_GUARD = "__name__ == '__main__'"


@dataclass(frozen=True)
class UserModule:
    """The source code of one of the user's modules.

    Attributes:
        path: The module's file, or None for a namespace package.
        source: The content of that file.
        package_directories: The `__path__` of a package, or None for any other module.
    """

    path: str | None
    source: bytes
    package_directories: tuple[str, ...] | None = None

    @classmethod
    def from_path(cls, path: Path) -> UserModule:
        """Read the module in the file at `path`, which must not be a package."""
        return cls(str(path), path.read_bytes())


def is_installed(module_name: str, path: str) -> bool:
    """Return whether `module_name` at `path` belongs to this project, to an installed package or to Python."""
    is_in_project = module_name.partition(".")[0] in _get_project_packages()
    is_in_site_packages = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return is_in_project or is_in_site_packages or Path(path).is_relative_to(sysconfig.get_path("stdlib"))


@cache
def _get_project_packages() -> set[str]:
    return {entry.module.partition(".")[0] for entry in distribution("sciglass-opt").entry_points}


def is_user_module(spec: ModuleSpec | None, code_directory: Path) -> bool:
    """Return whether the module with `spec` is the user's own Python source.

    Outside `code_directory`, a package with compiled libraries in or next to it, such as ROOT, counts as installed.
    """
    if spec is None or not (spec.origin is None or spec.origin.endswith(".py")):
        return False
    location = spec.origin or next(iter(spec.submodule_search_locations or ()), None)
    if location is None or is_installed(spec.name, location):
        return False
    path = Path(location).absolute()
    module_path = path.parent if path.name == "__init__.py" else path
    top_level_path = [module_path, *module_path.parents][spec.name.count(".")]
    return top_level_path.parent == code_directory or not _has_compiled_libraries(top_level_path)


@cache
def _has_compiled_libraries(top_level_path: Path) -> bool:
    return any(top_level_path.parent.glob("*.so")) or any(top_level_path.rglob("*.so"))


def find_user_modules(module_names: Iterable[str], code_directory: Path) -> dict[str, UserModule]:
    """Return the user's modules among `module_names` and all that those import, by name, without running any.

    Names are resolved as for a script in `code_directory`. Imports inside functions count too.
    """
    modules: dict[str, UserModule] = {}
    pending_names = list(module_names)
    visited_names = {"", "__main__", *sys.builtin_module_names}
    while pending_names:
        name = pending_names.pop()
        parent_name = name.rpartition(".")[0]
        if name in visited_names:
            continue
        if parent_name not in visited_names:
            # A submodule can only be located after its package.
            pending_names += [name, parent_name]
            continue
        visited_names.add(name)
        if not parent_name:
            spec = _find_top_level_spec(name, code_directory)
        elif parent_name in modules:
            spec = _find_submodule_spec(name, modules[parent_name])
        else:
            continue
        if spec is None or not is_user_module(spec, code_directory):
            continue
        directories = spec.submodule_search_locations
        source = Path(spec.origin).read_bytes() if spec.origin else b""
        modules[name] = UserModule(spec.origin, source, None if directories is None else tuple(directories))
        pending_names += list_imports(source, spec.parent or "")
    return modules


def _find_top_level_spec(name: str, code_directory: Path) -> ModuleSpec | None:
    spec = PathFinder.find_spec(name, [str(code_directory), *sys.path])
    # A package that is installed as editable may have a finder of its own.
    if spec is None and name not in sys.modules:
        return importlib.util.find_spec(name)
    return spec or getattr(sys.modules[name], "__spec__", None)


def _find_submodule_spec(name: str, parent: UserModule) -> ModuleSpec | None:
    """Search by the last component, since for a dotted namespace package Python needs the parent in `sys.modules`."""
    spec = PathFinder.find_spec(name.rpartition(".")[2], list(parent.package_directories or ()))
    if spec:
        spec.name = name
    return spec


def list_imports(source: str | bytes, package: str = "") -> Iterator[str]:
    """Yield the absolute name of each module that `source`, as a part of `package`, may import."""
    for node in ast.walk(_parse_importable_code(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base_name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base_name}.{alias.name}" for alias in node.names)


def hash_modules(modules: Mapping[str, UserModule]) -> str:
    """Return a digest of the names of `modules` and of their normalised source."""
    return hash_json({name: normalize_source(module.source) for name, module in modules.items()})


def normalize_source(source: str | bytes) -> str:
    """Return the code of `source` without its comments, docstrings, layout and `__main__` block."""
    tree = _parse_importable_code(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.unparse(tree)


def _parse_importable_code(source: str | bytes) -> ast.Module:
    """Return the syntax tree without the `__main__` block.

    A syntax error gives an empty tree. Importing the module later reports that error with its line.
    """
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return ast.Module([], [])
    tree.body = [node for node in tree.body if not _is_main_block(node)]
    return tree


def _is_main_block(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == _MAIN_GUARD
