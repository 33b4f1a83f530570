import re

import pytest

from sciglass_opt.core.errors import UserError
from sciglass_opt.optimizers import OptimizerSettings


def test_population_does_not_select_nsga2():
    assert OptimizerSettings(population=8).name == "auto"


@pytest.mark.parametrize(
    ("table", "expected_mode"),
    [
        ({}, "steady-state"),
        ({"name": "gp"}, "steady-state"),
        ({"concurrent_batches": 1}, "steady-state"),
        ({"mode": "generational"}, "strictly generational"),
        ({"name": "nsga2"}, "generational"),
        ({"name": "nsga2", "mode": "generational"}, "strictly generational"),
        ({"name": "nsga2", "mode": "steady-state"}, "steady-state"),
        ({"name": "sobol"}, "generational"),
    ],
    ids=str,
)
def test_mode_depends_only_on_name_and_mode(table, expected_mode):
    settings = OptimizerSettings(**table)
    assert settings.is_steady_state == (expected_mode == "steady-state")
    assert settings.is_strictly_generational == (expected_mode == "strictly generational")


def test_sobol_is_never_in_steady_state():
    assert not OptimizerSettings(name="sobol", mode="steady-state").is_steady_state


@pytest.mark.parametrize(
    ("table", "expected_cause", "expected_fix"),
    [
        ({"Population": 8}, "optimizer.population = 8 has no effect", 'set optimizer.name = "nsga2"'),
        (
            {"name": "gp", "concurrent_batches": 2},
            "optimizer.concurrent_batches = 2 has no effect",
            'set optimizer.mode = "generational"',
        ),
    ],
)
def test_check_unused_keys_names_key_value_and_fix(table, expected_cause, expected_fix):
    with pytest.raises(UserError, match=f"^{re.escape(expected_cause)} .*; {re.escape(expected_fix)}"):
        OptimizerSettings(**table).check_unused_keys()


@pytest.mark.parametrize(
    "table",
    [
        {},
        {"name": "nsga2", "population": 8},
        {"name": "sobol", "population": 8},
        {"mode": "generational", "concurrent_batches": 1},
        {"mode": "steady-state", "concurrent_batches": 1},
    ],
    ids=str,
)
def test_check_unused_keys_accepts_explicit_name_or_mode(table):
    OptimizerSettings(**table).check_unused_keys()
