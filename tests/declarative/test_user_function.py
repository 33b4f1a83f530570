import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sciglass_opt.core.errors import UserError
from sciglass_opt.declarative.user_function import UserFunction

SOURCE_FILES = {
    "analysis.py": """
import dataclasses, functools
import numpy as np
import helpers
from kit.tools import triple

TABLE = np.array([1.0, 2.0])

@dataclasses.dataclass
class Scale:
    factor: float = 10
    @property
    def doubled(self):
        return 2 * self.factor

@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1

def unused():
    return 555

def measure(x, offset=7):
    print("working")
    if "a" in {"a", "b", "c", "d"}:
        return helpers.shift(triple(x)) + TABLE.sum() + Scale().doubled + factorial(3) + offset
""",
    "helpers.py": "NAMES = {'p', 'q', 'r'}\ndef shift(x):\n    return x + 100\n",
    "kit/__init__.py": "",
    "kit/tools.py": "def triple(x):\n    return 3 * x\n",
}
EXPECTED_VALUE = 139


def load_function(old_text="", new_text=""):
    """Write `SOURCE_FILES` to the directory `code`, with `old_text` replaced, and load the function `measure`."""
    assert any(old_text in source for source in SOURCE_FILES.values())
    Path("code/kit").mkdir(parents=True, exist_ok=True)
    for file_name, source in SOURCE_FILES.items():
        Path("code", file_name).write_text(source.replace(old_text, new_text))
    return UserFunction.from_setting("analysis.py:measure", Path("code").absolute())


def run_notebook_cell(source, cell_name="cell"):
    """Execute `source` as a notebook does, and return its globals."""
    namespace = {"__name__": "__main__"}
    exec(compile(source, cell_name, "exec"), namespace)  # noqa: S102
    return namespace


def run_python(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True, timeout=120)


RELOAD_SCRIPT = """
import pickle
from pathlib import Path

function = pickle.loads(Path("function.pkl").read_bytes())
print(function({"x": 1}), function.from_setting("analysis.py:measure", Path("moved")).digest)
"""


def test_function_runs_in_a_process_without_its_files_and_keeps_its_digest_when_moved():
    function = load_function()
    Path("function.pkl").write_bytes(pickle.dumps(function))
    shutil.move("code", "moved")
    value, digest = run_python("-c", RELOAD_SCRIPT).split()
    assert float(value) == EXPECTED_VALUE
    assert digest == function.digest


def test_from_setting_writes_no_bytecode():
    load_function()
    assert not list(Path("code").rglob("__pycache__"))


@pytest.mark.parametrize(
    ("old_text", "new_text", "edited_value"),
    [
        ("+ 100", "+ 101", 140),
        ("3 * x", "4 * x", 140),
        ("2.0]", "2.5]", 139.5),
        ("= 10", "= 11", 141),
        ("2 * self", "3 * self", 149),
        ("else 1", "else 2", 145),
        ("offset=7", "offset=8", 140),
        (".sum()", ".max()", 138),
    ],
)
def test_edit_changes_the_digest_but_not_an_earlier_snapshot(old_text, new_text, edited_value):
    original_function = load_function()
    edited_function = load_function(old_text, new_text)
    assert edited_function.digest != original_function.digest
    assert original_function({"x": 1}) == EXPECTED_VALUE
    assert edited_function({"x": 1}) == edited_value


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("def measure", "# A comment\n\n\ndef measure"),
        ('print("working")', '"A docstring."; print( "working" )'),
        ("def unused", "if __name__ == '__main__':\n    print(5)\ndef unused"),
    ],
)
def test_digest_ignores_comments_docstrings_layout_and_main_block(old_text, new_text):
    assert load_function().digest == load_function(old_text, new_text).digest


def test_digest_of_a_notebook_function_covers_its_globals_but_not_its_cell():
    def compute_digest(source, cell_name):
        return UserFunction.from_callable(run_notebook_cell(source, cell_name)["scale"], "scale").digest

    source = "GAIN = 2\ndef scale(x):\n    return GAIN * x"
    digest = compute_digest(source, "cell-1")
    assert compute_digest("\n\n" + source, "cell-9") == digest
    assert compute_digest(source.replace("2", "3"), "cell-1") != digest


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("def measure", "def mesure", "analysis.py: unknown function 'measure'; did you mean 'mesure'"),
        ("TABLE = ", "TABLE = 1 / 0 + ", "loading analysis.py raised ZeroDivisionError at line 7 of analysis.py"),
        ("def unused():", "def unused(:", r"raised SyntaxError: .*analysis\.py, line 20"),
        ("x + 100", "exit(x)", "raised SystemExit at line 3 of helpers.py"),
    ],
)
def test_error_in_user_code_names_its_file_and_line(old_text, new_text, message):
    with pytest.raises(UserError, match=message):
        load_function(old_text, new_text)({"x": 1})


# Common constructs that plain pickling or importing by name cannot handle.
ORDINARY_CODE = """
import dataclasses, enum, functools, multiprocessing, threading, typing
import numpy as np
import physics.model
if typing.TYPE_CHECKING:
    from absent import Length

LOCK, NAMES = threading.Lock(), frozenset("abcdef")
add_one = np.frompyfunc(lambda value: value + 1, 1, 1)

class Kind(enum.Enum):
    STRIP = 2

@dataclasses.dataclass(frozen=True, slots=True)
class Sensor:
    pitch: float

@functools.singledispatch
def double(value):
    return 0

@double.register
def _(value: float):
    return 2 * value

def square(value):
    return value**2

def objective(x: Length):
    from physics.late import offset
    with LOCK, multiprocessing.Pool(1) as pool:
        squares = pool.map(square, [1, 2])
    terms = [Sensor(x).pitch, double(x), add_one(x), len(NAMES), Kind.STRIP.value, *squares, offset.VALUE]
    return sum(terms) * physics.model.GAIN
"""
ORDINARY_RESULT = (0.5 + 1 + 1.5 + 6 + 2 + 5 + 100) * 3
CALL_SCRIPT = "import pickle; print(pickle.load(open('function.pkl', 'rb'))({'x': 0.5}))"


def write_ordinary_code(file_name, appended_source=""):
    Path("code/physics/late").mkdir(parents=True)
    Path("code/physics/model.py").write_text("GAIN = 3")
    Path("code/physics/late/offset.py").write_text("VALUE = 100")
    Path("code", file_name).write_text(ORDINARY_CODE + appended_source)


@pytest.mark.parametrize("file_name", ["objective.py", "signal.py"])
def test_from_setting_runs_ordinary_code_in_another_process(file_name):
    write_ordinary_code(file_name)
    function = UserFunction.from_setting(f"{file_name}:objective", Path("code"))
    Path("function.pkl").write_bytes(pickle.dumps(function))
    assert float(run_python("-c", CALL_SCRIPT)) == ORDINARY_RESULT


def test_from_callable_runs_ordinary_code_of_a_script_with_its_present_globals():
    main_block = """
if __name__ == "__main__":
    import pickle
    from sciglass_opt.declarative.user_function import UserFunction
    physics.model.GAIN = 6
    function = UserFunction.from_callable(objective, "objective")
    pickle.dump(function, open("function.pkl", "wb"))
    print(function.digest)
"""
    write_ordinary_code("script.py", main_block)
    first_digest = run_python("code/script.py")
    assert run_python("code/script.py") == first_digest
    assert float(run_python("-c", CALL_SCRIPT)) == 2 * ORDINARY_RESULT


@pytest.mark.parametrize("module_path", ["code/physics/model.py", "code/physics/late/offset.py", "library/shared.py"])
def test_digest_covers_namespace_packages_late_imports_and_read_only_modules(module_path, monkeypatch):
    write_ordinary_code("objective.py", "import shared")
    Path("library").mkdir()
    Path("library/shared.py").write_text("")
    monkeypatch.syspath_prepend("library")
    digests = set()
    for value in (1, 2):
        Path(module_path).unlink()
        Path(module_path).write_text(f"GAIN = VALUE = {value}")
        Path(module_path).chmod(0o444)
        digests.add(UserFunction.from_setting("objective.py:objective", Path("code")).digest)
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("definition", "expression"),
    [
        ("rng = np.random.default_rng()", "rng.normal()"),
        ("rng = np.random.default_rng(1)", "rng.normal()"),
        ("np.random.seed(1)", "np.random.normal()"),
        ("random.seed(1)", "random.random()"),
        ("models = [types.SimpleNamespace(rng=random.Random(1))]", "models[0].rng.random()"),
    ],
)
def test_module_level_generators_are_independent_between_snapshots(definition, expression):
    source = f"import random, types, numpy as np\n{definition}\ndef objective():\n    return {expression}"
    Path("noise.py").write_text(source)
    objective = run_notebook_cell(source)["objective"]
    values = [UserFunction.from_setting("noise.py:objective", Path())({}) for _ in range(2)]
    values += [UserFunction.from_callable(objective, "objective")({}) for _ in range(2)]
    assert len(set(values)) == 4


def test_from_callable_rejects_an_unpicklable_global_of_a_notebook():
    namespace = run_notebook_cell("import threading\nLOCK = threading.Lock()\ndef objective():\n    LOCK")
    with pytest.raises(UserError, match=r"objective uses an object that cannot be sent to workers .*lock"):
        UserFunction.from_callable(namespace["objective"], "objective")
