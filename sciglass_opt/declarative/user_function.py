"""A snapshot of a user's function, which can be pickled and then called on any worker.

The snapshot holds the source of the user's modules that the function needs. So workers need no access to those files,
and an edit during a run cannot mix two versions of the code.
"""

import functools
import importlib
import inspect
import sys
import traceback
import uuid
from annotationlib import Format
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, NamedTuple, Self

from pydantic import PlainSerializer, PlainValidator

from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.core.settings import format_unknown_name
from sciglass_opt.execution.tasks import hash_json

from .random_states import reseed_global_generators, reseed_reachable_generators
from .user_imports import ImportScope
from .user_modules import UserModule, find_user_modules, hash_modules, is_installed, is_user_module, list_imports
from .user_pickling import PICKLING_ERRORS, enable_multiprocessing, pickle_function, unpickle_function

_MAX_PICKLE_SIZE_MB = 100
_MAX_MESSAGE_LENGTH = 500
_DIGEST_LENGTH = 16
_ANY_KEYWORD = "**"
_SCRIPT_MODULE = "__user_script__"
"""The module name of a file that cannot be imported under its own name."""


class _FunctionPath(NamedTuple):
    module_name: str
    function_name: str


@dataclass(frozen=True)
class _CodeSnapshot:
    """All that a process needs to import the function.

    Attributes:
        label: What error messages call the code.
        code_directory: The directory of the user's script, from which its imports are resolved.
        sources: The user's modules, by name.
        target: The pickled function, or its location in `sources`.
        snapshot_id: A process imports each snapshot once. Equal sources are not one snapshot, because they may read
            different data when they are imported.
    """

    label: str
    code_directory: Path = field(compare=False)
    sources: Mapping[str, UserModule] = field(compare=False, repr=False)
    target: bytes | _FunctionPath = field(compare=False, repr=False)
    snapshot_id: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class UserFunction:
    """A picklable snapshot of a user's function. Create it with `from_callable` or `from_setting`.

    Attributes:
        label: What error messages call the function.
        digest: A hash of the user's source code. It does not cover the data or the libraries that the code uses.
        arguments: The name of each keyword argument, and whether it is required. `**` stands for `**kwargs`.
    """

    label: str
    digest: str
    arguments: tuple[tuple[str, bool], ...]
    _code: _CodeSnapshot = field(repr=False)

    @classmethod
    def from_callable(cls, function: Callable[..., Any], label: str) -> Self:
        """Return a snapshot of `function` with the present values of its globals. Messages call it `label`.

        Raises:
            UserError: The function refers to an object that cannot be pickled, or to more than 100 MB of data.
        """
        script_path = getattr(sys.modules["__main__"], "__file__", None)
        code_directory = Path(script_path).absolute().parent if script_path else Path.cwd()
        try:
            pickled = pickle_function(function, code_directory)
        except PICKLING_ERRORS as error:
            cause = error.args[0] if error.args else error
            raise UserError(
                f"{label} uses an object that cannot be sent to workers ({cause}). "
                "Create that object inside the function, or at the top level of a Python file"
            ) from None
        if len(pickled.data) > _MAX_PICKLE_SIZE_MB * 10**6:
            raise UserError(
                f"{label} uses more than {_MAX_PICKLE_SIZE_MB} MB of global data; read that inside the function"
            )
        sources = find_user_modules(pickled.imported_names, code_directory)
        digest = hash_json([sorted(pickled.definitions), hash_modules(sources)])
        if script_path and "__main__" in pickled.imported_names:
            sources |= _read_script(Path(script_path).absolute(), _SCRIPT_MODULE)
        code = _CodeSnapshot(label, code_directory, sources, pickled.data)
        return cls(label, digest[:_DIGEST_LENGTH], _list_arguments(function), code)

    @classmethod
    def from_setting(cls, setting: str | Self, base_directory: Path) -> Self:
        """Import the function that `setting` names, and return a snapshot of its source.

        Args:
            setting: `FILE.py:NAME` or `MODULE:NAME`. A snapshot is returned unchanged.
            base_directory: Where a relative path starts, and where a module is searched first.

        Raises:
            UserError: The file or the function does not exist, or importing it fails.
        """
        if not isinstance(setting, str):
            return setting
        location, _, function_name = (part.strip() for part in setting.rpartition(":"))
        importlib.invalidate_caches()
        if location.endswith(".py"):
            path = (base_directory / Path(location).expanduser()).absolute()
            if not path.is_file():
                raise UserError(f"there is no file {path}")
            code_directory, module_name = path.parent, _choose_module_name(path)
            sources = _read_script(path, module_name)
        else:
            code_directory, module_name = base_directory.absolute(), location
            sources = find_user_modules([module_name], code_directory)
        code = _CodeSnapshot(location, code_directory, sources, _FunctionPath(module_name, function_name))
        scope, function = _import_function(code)
        # Only running the code reveals the modules that it imports by a computed name.
        dynamic_names = scope.imported_modules.keys() - sources.keys()
        sources = find_user_modules(dynamic_names, code_directory) | sources
        digest = hash_modules(sources)
        return cls(setting, digest[:_DIGEST_LENGTH], _list_arguments(function), replace(code, sources=sources))

    @property
    def identity(self) -> Hashable:
        """A value that is equal for two snapshots of one function with equal globals and bound arguments."""
        return self.digest, self._code.target

    def match_arguments(self, available_names: Collection[str]) -> dict[str, str]:
        """Map each of the lowercase `available_names` that the function accepts to its argument, in any letter case.

        Raises:
            UserError: A required argument is not among `available_names`.
        """
        for argument, is_required in self.arguments:
            if is_required and argument.lower() not in available_names:
                raise UserError(f"{self.label}: {format_unknown_name('argument', argument, available_names)}")
        arguments = {argument.lower(): argument for argument, _ in self.arguments}
        accepts_any = _ANY_KEYWORD in arguments
        return {name: arguments.get(name, name) for name in available_names if accepts_any or name in arguments}

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """Call the function with those of `values` that it accepts. An exception from it becomes a `UserError`."""
        scope, function = _import_function(self._code)
        arguments = {argument: values[name] for name, argument in self.match_arguments(values).items()}
        with scope.activate_modules(), _wrap_user_errors(self.label):
            return function(**arguments)


def _validate_setting(raw_value: Any) -> str | UserFunction:
    if isinstance(raw_value, UserFunction):
        return raw_value
    if isinstance(raw_value, str) and all(raw_value.rpartition(":")):
        return raw_value
    if not callable(raw_value):
        raise UserError(f"should name a file and a function, as in analysis.py:depth, not {raw_value!r}")
    name = getattr(raw_value, "__name__", "function")
    return UserFunction.from_callable(raw_value, f"{name}()")


def _serialize_setting(setting: str | UserFunction) -> Any:
    return setting if isinstance(setting, str) else f"python:{setting.label}"


FunctionSetting = Annotated[str | UserFunction, PlainValidator(_validate_setting), PlainSerializer(_serialize_setting)]
"""The type of a setting for `UserFunction.from_setting`. A function object becomes a snapshot during validation."""


def _list_arguments(function: Callable[..., Any]) -> tuple[tuple[str, bool], ...]:
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    arguments = []
    for parameter in signature.parameters.values():
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            arguments.append((parameter.name, parameter.default is parameter.empty))
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments.append((_ANY_KEYWORD, False))
    return tuple(arguments)


def _choose_module_name(path: Path) -> str:
    """Return the file's stem, unless that would shadow a library, as `signal.py` does."""
    name = path.stem
    if "." in name or name in sys.stdlib_module_names:
        return _SCRIPT_MODULE
    spec = PathFinder.find_spec(name)
    shadows_library = spec is not None and not is_user_module(spec, path.parent)
    return _SCRIPT_MODULE if shadows_library else name


def _read_script(path: Path, module_name: str) -> dict[str, UserModule]:
    """Return the file as the module `module_name`, with the user's modules that it imports."""
    script = UserModule.from_path(path)
    return find_user_modules(list_imports(script.source), path.parent) | {module_name: script}


@functools.lru_cache(maxsize=64)
def _import_function(code: _CodeSnapshot) -> tuple[ImportScope, Callable[..., Any]]:
    """Return the scope that holds the imported modules of `code`, and the function."""
    enable_multiprocessing()
    scope = ImportScope(code.sources, code.code_directory)
    with scope.activate_modules(), _wrap_user_errors(f"loading {code.label}"), reseed_global_generators():
        if isinstance(code.target, bytes):
            function = unpickle_function(code.target, _SCRIPT_MODULE)
        else:
            module = importlib.import_module(code.target.module_name)
        # No child process can import that name, so the script's functions must be pickled by value.
        script = sys.modules.pop(_SCRIPT_MODULE, None)
    if isinstance(code.target, _FunctionPath):
        function = _get_function(module, code.target.function_name, code.label)
    reseed_reachable_generators([function, script, *scope.imported_modules.values()], scope.imported_modules)
    return scope, function


def _get_function(module: ModuleType, function_name: str, label: str) -> Any:
    functions = {name: value for name, value in vars(module).items() if callable(value)}
    if function_name not in functions:
        raise UserError(f"{label}: {format_unknown_name('function', function_name, functions)}")
    return functions[function_name]


@contextmanager
def _wrap_user_errors(label: str) -> Iterator[None]:
    """Send what the user's code prints to stderr, and raise its exceptions as a `UserError` that names its line."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except InfrastructureError:
        raise
    except (Exception, SystemExit) as error:
        first_paragraph = str(error).strip().partition("\n\n")[0]
        cause = first_paragraph[:_MAX_MESSAGE_LENGTH].encode(errors="replace").decode()
        raise UserError(f"{label} raised {type(error).__name__}{_format_location(error)}: {cause}") from error


def _format_location(error: BaseException) -> str:
    """Return ` at line N of FILE` for the innermost frame that is in the user's code, or an empty string."""
    location = ""
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        file_name = frame.f_code.co_filename
        module_name = str(frame.f_globals.get("__name__"))
        if file_name.endswith(".py") and not is_installed(module_name, file_name):
            location = f" at line {line_number} of {Path(file_name).name}"
    return location
