"""Importing the user's modules from in-memory copies of their source, isolated from the process's other modules."""

import importlib.util
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import override

from .user_modules import UserModule, is_user_module


class _SourceCopyLoader(SourceFileLoader):
    """Loads a module from `source`. It keeps its original `__file__`, so that it finds the data files next to it."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    @override
    def get_code(self, fullname: str | None) -> CodeType:
        return self.source_to_code(self._source, self.path)


class ImportScope:
    """One set of the user's modules. They are in `sys.modules` only while a thread is within `activate_modules`.

    This keeps two versions of a module apart, in a notebook or on a worker that serves several campaigns.

    Args:
        sources: The source of each module, by name.
        code_directory: The directory in which the code's other imports are searched.

    Attributes:
        imported_modules: The user's modules that had been imported when the scope was last deactivated, by name.
    """

    def __init__(self, sources: Mapping[str, UserModule], code_directory: Path) -> None:
        self.imported_modules: dict[str, ModuleType] = {}
        self._sources = sources
        self._code_directory = code_directory
        self._lock = threading.Lock()
        self._thread_count = 0
        self._exit_stack = ExitStack()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        """Return the spec of the module `name` if it is one of the sources. This is the `sys.meta_path` protocol."""
        module = self._sources.get(name)
        if module is None:
            return None
        directories = None if module.package_directories is None else list(module.package_directories)
        if module.path is None:
            spec = ModuleSpec(name, None)
            spec.submodule_search_locations = directories
            return spec
        loader = _SourceCopyLoader(name, module.path, module.source)
        return importlib.util.spec_from_file_location(
            name, module.path, loader=loader, submodule_search_locations=directories
        )

    @contextmanager
    def activate_modules(self) -> Iterator[None]:
        """Let import statements find these modules within the block."""
        with self._lock:
            if self._thread_count == 0:
                self._exit_stack.enter_context(self._swap_modules())
            self._thread_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._thread_count -= 1
                if self._thread_count == 0:
                    self._exit_stack.close()

    @contextmanager
    def _swap_modules(self) -> Iterator[None]:
        """Put this scope's modules into `sys.modules` for the block, replacing any that have the same names."""
        scope_names = self._sources.keys() | self.imported_modules.keys()
        shadowed_modules = {name: sys.modules.pop(name) for name in scope_names if name in sys.modules}
        sys.modules.update(self.imported_modules)
        previous_names = set(sys.modules)
        dont_write_bytecode = sys.dont_write_bytecode
        sys.meta_path.insert(0, self)
        # This serves imports by a computed name, and the child processes that the code starts.
        sys.path.append(str(self._code_directory))
        sys.dont_write_bytecode = True
        try:
            yield
        finally:
            for name in sys.modules.keys() - previous_names:
                if is_user_module(getattr(sys.modules[name], "__spec__", None), self._code_directory):
                    scope_names.add(name)
            self.imported_modules = {name: sys.modules.pop(name) for name in scope_names if name in sys.modules}
            sys.modules.update(shadowed_modules)
            sys.meta_path.remove(self)
            self._remove_from_path()
            sys.dont_write_bytecode = dont_write_bytecode

    def _remove_from_path(self) -> None:
        """Remove the last entry for the directory. An earlier entry was there before the activation."""
        indices = [index for index, entry in enumerate(sys.path) if entry == str(self._code_directory)]
        if indices:
            del sys.path[indices[-1]]
