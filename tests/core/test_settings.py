import re
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import pytest
from pydantic import Field

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import Lowercase, ScalarOrList, Settings, UserPath


class SolverSettings(Settings):
    tolerance: float = Field(default=0.1, lt=1)


class ExampleSettings(Settings):
    presets: ClassVar = {"mode": {"fast": {"steps": [1]}}}
    mode: Annotated[Literal["exact", "fast"], Lowercase] = "exact"
    steps: Annotated[tuple[int, ...], ScalarOrList] = (100,)
    path: UserPath | None = None
    solver: SolverSettings = SolverSettings()


@pytest.mark.parametrize(
    ("raw_table", "expected_steps"),
    [({}, (100,)), ({"MODE": " Fast"}, (1,)), ({"mode": "fast", "steps": 7}, (7,))],
)
def test_parse_table_prefers_a_specified_value_to_a_preset_and_a_preset_to_the_default(raw_table, expected_steps):
    assert ExampleSettings.parse_table(raw_table, "file.toml").steps == expected_steps


def test_parse_table_resolves_a_relative_path_from_the_base_directory():
    settings = ExampleSettings.parse_table({"path": "data.csv"}, "file.toml", Path("/project"))
    assert settings.path == Path("/project/data.csv")


@pytest.mark.parametrize(
    ("raw_table", "message"),
    [
        ({"step": 1}, "unknown key 'step'; did you mean 'steps'?"),
        ({"tolerance": 0.5}, "unknown key 'tolerance'; did you mean 'solver.tolerance'?"),
        ({"steps": 1, "STEPS": 2}, "duplicate key 'steps'"),
        ({"steps": [1, True]}, "steps cannot be true or false"),
        ({"steps": [1, 2.5]}, "steps item 2: should be a valid integer, got a number with a fractional part (got 2.5)"),
        ({"solver": {"tolerance": 2}}, "solver.tolerance: should be less than 1 (got 2)"),
        ({"solver": 3}, "solver: should be a table of keys and values, not 3"),
    ],
)
def test_parse_table_names_the_invalid_key(raw_table, message):
    with pytest.raises(UserError, match=f"^file.toml: {re.escape(message)}$"):
        ExampleSettings.parse_table(raw_table, "file.toml")
