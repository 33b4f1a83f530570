"""Pickling a function of a script or a notebook with the present state of all the user's objects that it refers to.

The user's functions, classes and modules are pickled by value, that is, with their code and contents, so that the
receiving process need not import them. Objects of installed libraries are pickled by name, as usual.
"""

import annotationlib
import functools
import importlib
import inspect
import io
import pickle
import sys
import textwrap
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from .user_modules import is_user_module, list_imports, normalize_source

PICKLING_ERRORS = (pickle.PicklingError, TypeError, ValueError, AttributeError, RecursionError)
_CACHED_FUNCTION_TYPE = type(functools.cache(len))


@dataclass
class PickledFunction:
    """A pickled function, with what is needed to hash it and to collect its imports.

    Attributes:
        data: The pickle.
        definitions: The source of each of the user's functions in `data`, and the global numbers that they use.
        imported_names: The modules that loading or calling the function may import. `__main__` stands for the script.
    """

    data: bytes = b""
    definitions: set[str] = field(default_factory=set)
    imported_names: set[str] = field(default_factory=set)


def pickle_function(function: Any, code_directory: Path) -> PickledFunction:
    """Pickle `function` of the script in `code_directory`, or raise one of `PICKLING_ERRORS`.

    A global that cannot be pickled, such as a lock, is left for `unpickle_function` to import from its module.
    """
    try:
        return _ByValuePickler(code_directory).pickle_object(function)
    except PICKLING_ERRORS:
        return _ImportingPickler(code_directory).pickle_object(function)


def unpickle_function(data: bytes, script_module_name: str) -> Any:
    """Load the `data` of a `PickledFunction`. Unpicklable globals of the script come from `script_module_name`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: tuple[str, str]) -> Any:
            module_name, name = reference
            module = importlib.import_module(script_module_name if module_name == "__main__" else module_name)
            return getattr(module, name)

    return Unpickler(io.BytesIO(data)).load()


class _ByValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles the user's objects by value, and records their definitions and imports."""

    def __init__(self, code_directory: Path) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream)
        self._code_directory = code_directory
        self._result = PickledFunction()
        self._registrations = ExitStack()

    def pickle_object(self, obj: Any) -> PickledFunction:
        with self._registrations:
            self.dump(obj)
        self._result.data = self._stream.getvalue()
        return self._result

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType) and self._register_user_module(obj.__name__):
            state = _get_module_state(obj)
            self._record_numbers(obj.__name__, state)
            return _create_module, (obj.__name__,), state
        # cloudpickle would send a cached function by its name alone.
        if isinstance(obj, _CACHED_FUNCTION_TYPE) and self._register_user_module(obj.__module__):
            return functools.lru_cache, (obj.__wrapped__,)
        if isinstance(obj, FunctionType) and self._register_user_module(obj.__globals__.get("__name__", "")):
            self._record_function(obj)
            _resolve_annotations(obj)
        if isinstance(obj, FunctionType | type):
            self._register_user_module(obj.__module__)
        return super().reducer_override(obj)

    def _register_user_module(self, name: str) -> bool:
        """Return whether the module is the user's, and if so have cloudpickle send its contents by value."""
        module = sys.modules.get(name)
        if module is None or name == "__main__":
            return True
        if not is_user_module(getattr(module, "__spec__", None), self._code_directory):
            return False
        if name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registrations.callback(cloudpickle.unregister_pickle_by_value, module)
        return True

    def _record_function(self, function: FunctionType) -> None:
        namespace = function.__globals__
        used_globals = {name: namespace.get(name) for name in function.__code__.co_names}
        self._record_numbers(function.__module__, used_globals)
        # The source of a lambda is its entire line, which may also hold unrelated settings such as the budget.
        if function.__code__.co_name != "<lambda>":
            with suppress(OSError):
                source = textwrap.dedent(inspect.getsource(function.__code__))
                self._result.definitions.add(normalize_source(source))
                self._result.imported_names.update(list_imports(source, namespace.get("__package__") or ""))

    def _record_numbers(self, module_name: str, namespace: dict[str, Any]) -> None:
        numbers = {name: value for name, value in namespace.items() if isinstance(value, int | float)}
        self._result.definitions.update(f"{module_name}.{name} = {value}" for name, value in numbers.items())


class _ImportingPickler(_ByValuePickler):
    """Also replaces each unpicklable global of the user's modules by a reference to its module and name."""

    def __init__(self, code_directory: Path) -> None:
        super().__init__(code_directory)
        self._references: dict[int, tuple[str, str]] = {}
        for module_name, module in list(sys.modules.items()):
            is_script = module_name == "__main__" and getattr(module, "__file__", "").endswith(".py")
            if is_script or is_user_module(getattr(module, "__spec__", None), code_directory):
                for name, value in vars(module).items():
                    if not name.startswith("__") and not _is_definition(value, module):
                        self._references.setdefault(id(value), (module_name, name))

    def persistent_id(self, obj: Any) -> tuple[str, str] | None:
        reference = self._references.get(id(obj))
        if reference is None:
            return None
        try:
            _ByValuePickler(self._code_directory).pickle_object(obj)
        except PICKLING_ERRORS:
            module_name, _ = reference
            self._result.imported_names.add(module_name)
            return reference
        del self._references[id(obj)]
        return None


def _is_definition(value: Any, module: ModuleType) -> bool:
    """Return whether `value` is a module, or a plain function of `module`. Only its parts can be unpicklable."""
    return isinstance(value, ModuleType) or (isinstance(value, FunctionType) and value.__globals__ is vars(module))


def _resolve_annotations(function: FunctionType) -> None:
    """Store the annotations as text if they use an undefined name, since cloudpickle evaluates them."""
    try:
        annotationlib.get_annotations(function)
    except NameError:
        function.__annotations__ = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)


def _get_module_state(module: ModuleType) -> dict[str, Any]:
    """Return the module's globals, without those that the import system sets, except for `__file__`."""
    return {name: value for name, value in vars(module).items() if name == "__file__" or not name.startswith("__")}


def _create_module(name: str) -> ModuleType:
    return ModuleType(name)


def enable_multiprocessing() -> None:
    """Let `multiprocessing` send functions and classes by value if it cannot find them by name."""
    ForkingPickler.reducer_override = _reduce_unimportable  # type: ignore[method-assign, assignment]


def _reduce_unimportable(_pickler: ForkingPickler, obj: Any) -> Any:
    if isinstance(obj, FunctionType | type):
        try:
            pickle.dumps(obj)
        except pickle.PicklingError, AttributeError:
            return _load_definition, (cloudpickle.dumps(obj),)
    return NotImplemented


def _load_definition(pickled_definition: bytes) -> Any:
    # The process that receives a class may send instances of it back.
    enable_multiprocessing()
    return pickle.loads(pickled_definition)
