"""The `vary`, `derive` and `require` settings, through the `function` evaluator."""

import re

import pytest

import sciglass_opt
from sciglass_opt import Function, UserError
from sciglass_opt.evaluation import Choice, LogInteger, Stepped

VARY = {"x": {"real": [0, 1]}, "flag": {"choice": [True, False]}}


def load_campaign(overrides=(), *, vary=(), measure=(), **table):
    table = {"name": "function", "function": "absent.py:f", **table}
    table |= {"vary": VARY | dict(vary), "measure": {"y": "minimize"} | dict(measure)}
    return sciglass_opt.load({"evaluator": table}, overrides)


def format_metrics(**formulas):
    return {"measure": {name: {"goal": "minimize", "formula": text} for name, text in formulas.items()}}


@pytest.mark.parametrize(
    ("settings", "expected", "value_type"),
    [
        ({"real": [0, 4], "step": 2}, Stepped("p", 0, 4, 2), float),
        ({"integer": [2, 12], "step": 5}, Stepped("p", 2, 12, 5), int),
        ({"integer": [1, 99], "log": True}, LogInteger("p", 1, 99), int),
        ({"choice": [False, True]}, Choice("p", (False, True)), bool),
    ],
)
def test_parameters_have_the_declared_kind(settings, expected, value_type):
    parameter = load_campaign(vary={"p": settings}).evaluator.parameters()[-1]
    assert parameter == expected
    assert type(parameter.from_unit(0.7)) is value_type


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"real": [0, 1], "step": 0.3}, "the upper bound must be on a step, such as 0.9 or 1.2"),
        ({"real": [0, 1], "step": 2}, "the bounds must be from 1 to 1,000,000,000 steps apart"),
        ({"real": [0, 1], "step": 1e-300}, "the bounds must be from 1 to 1,000,000,000 steps apart"),
        ({"real": [0, 1], "step": 0}, "vary.p.step: should be greater than 0"),
        ({"real": [1, 9], "step": 1, "log": True}, "step (1) cannot be combined with log"),
        ({"integer": [0, 5], "step": 2.5}, "step (2.5) must be an integer"),
        ({"integer": [0, 5], "log": True}, "with log, the bounds must be positive"),
        ({"choice": [1, 2], "step": 1}, "step is only for a real or an integer parameter"),
        ({"choice": [True, 1]}, "choice mixes true or false with other options"),
        ({"choice": [True, False], "baseline": "maybe"}, "should be one of true, false, not 'maybe'"),
        ({"real": [0, 1], "baseline": True}, "the baseline should be a number, not 'True'"),
        ({"real": [0, 1], "when": "x"}, "vary.p.when: 'x' should be a comparison"),
        ({"real": [0, 1], "when": "flg"}, "unknown parameter 'flg'; did you mean 'flag'"),
        ({"real": [0, 1], "when": "p > 0.5"}, "vary: the formulas form a cycle: p reads p"),
        ({"real": [0, 1], "when": "y > 0"}, "cannot read y: when may read only other parameters"),
    ],
)
def test_load_rejects_an_invalid_parameter(settings, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_campaign(vary={"p": settings})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"derive": {"a": "b + x", "b": "2 * a"}}, "derive: the formulas form a cycle: a reads b reads a"),
        ({"derive": {"a": "y + x"}}, "derive.a.formula: 'y + x' cannot read y"),
        ({"derive": {"x": "2"}}, "derive.x: vary also has the name x"),
        ({"derive": {"a": {}}}, "derive.a.formula: is missing"),
        (format_metrics(u="v + y", v="u"), "measure: the formulas form a cycle: u reads v reads u"),
        (format_metrics(u="2 * y") | {"require": "u < 1"}, "cannot read u: it is unknown before the evaluation"),
    ],
)
def test_load_rejects_an_invalid_formula(table, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_campaign(**table)


def test_override_narrows_a_stepped_parameter_and_fixes_a_boolean():
    space = load_campaign(
        ["parameters.p=[0.3, 0.7]", "parameters.flag=false"], vary={"p": {"real": [0, 1], "step": 0.1}}
    ).space()
    assert space.parameters[-1] == Stepped("p", 0.3, 0.7, 0.1)
    assert space.fixed["flag"] is False


def test_override_rejects_bounds_between_steps():
    with pytest.raises(UserError, match=r"parameters\.p: the bounds should be an integer number of steps of 0\.1"):
        load_campaign(["parameters.p=[0.25, 0.75]"], vary={"p": {"real": [0, 1], "step": 0.1}})


def test_settings_that_are_not_used_are_not_stored():
    settings = load_campaign().evaluator.model_dump()
    assert "derive" not in settings
    assert list(settings["vary"]["x"]) == ["real", "integer", "choice", "log", "baseline"]


def create_mixture(function, **derived):
    return Function(
        function=function,
        vary={"a": {"real": [0, 1]}, "b": {"real": [0, 1]}},
        derive={"c": "1 - total", "total": "a + b"} | derived,
        measure={"y": "minimize", "cost": {"goal": "minimize", "formula": "10 * c"}},
        require="cost >= 0",
    )


def test_derived_value_reaches_the_function_and_the_formulas():
    metrics = create_mixture(lambda c: 2 * c)({"a": 0.25, "b": 0.5}).metrics
    assert {name: measurement.value for name, measurement in metrics.items()} == {"y": 0.5, "cost": 2.5}


@pytest.mark.parametrize(("b", "reason"), [(0.9, "breaks cost >= 0"), (0, "gives ratio = nan")])
def test_check_applies_to_derived_values(b, reason):
    [check_result] = create_mixture(lambda ratio: ratio, ratio="a / b").check([{"a": 0.25, "b": b}])
    assert check_result.reason == reason


def test_prepare_rejects_a_derived_value_that_nothing_uses():
    with pytest.raises(UserError, match=r"derive\.ratio: nothing uses this value; add it as an argument"):
        create_mixture(lambda c: c, ratio="a / b").prepare()
