import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt.core.errors import UserError
from sciglass_opt.declarative.formulas import Formula

DESIGN = {"n": 4, "gap": 2.5, "metal": "Lead"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("N * Gap + 1", 11),
        ("2 * n^2", 32),
        ("n * (11 if metal == 'Lead' else 8)", 44),
        ("max(n, gap) * cos(pi)", -4),
        ("1 / (n - 4)", math.nan),
        ("9^9^9^9", math.nan),
    ],
)
def test_compute_value_returns_the_value_or_nan(text, expected):
    formula = Formula(text)
    formula.check_syntax(DESIGN, ["Lead"], is_condition=False)
    assert formula.compute_value(DESIGN) == pytest.approx(expected, nan_ok=True)


def test_compute_value_rejects_an_operand_of_the_wrong_type():
    with pytest.raises(UserError, match="cannot evaluate 'metal > 3': '>' not supported"):
        Formula("metal > 3").compute_value(DESIGN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd() > 0", "unknown function"),
        ("n.__class__ > 0", "may contain only arithmetic"),
        ("[n for n in (1, 2)] > 0", "may contain only arithmetic"),
        ("1 << 10**9 > 0", "may contain only arithmetic"),
        ("n = 4", "is not a formula: invalid syntax"),
        ("gaps > 1", "unknown parameter 'gaps'; did you mean 'gap'"),
        ("metal != 'lead'", "no choice has the option 'lead'"),
        ("n * gap", "should be a comparison"),
        pytest.param("n + " * 300 + "n > 1", "may have at most 1000 characters, not 1205", id="too-long"),
        pytest.param("(" * 300 + "n" + ")" * 300, "is not a formula: too many nested parentheses", id="too-deep"),
    ],
)
def test_check_syntax_rejects_an_invalid_condition(text, message):
    with pytest.raises(UserError, match=message):
        Formula(text).check_syntax(DESIGN, ["Lead"], is_condition=True)


@given(st.integers(1, 30), st.floats(0.1, 10))
def test_compute_margin_is_zero_where_the_condition_holds_and_decreases_outside(n, gap):
    design = {"n": n, "gap": gap}
    comparison = Formula("n * gap < 50")
    assert (comparison.compute_margin(design) == 0) == (n * gap < 50)
    assert comparison.compute_margin(design | {"n": n + 1}) <= comparison.compute_margin(design)
    disjunction = Formula("2 <= n ≤ 9 or not gap > 5")
    assert (disjunction.compute_margin(design) == 0) == (2 <= n <= 9 or gap <= 5)


@pytest.mark.parametrize("text", ["n * 0.1 == 0.3", "n * 0.1 <= 0.3", "0.3 >= n * 0.1", "not n * 0.1 != 0.3"])
def test_compute_margin_ignores_rounding_error(text):
    assert Formula(text).compute_margin({"n": 3}) == 0
    assert Formula(text).compute_margin({"n": 4}) < 0


@pytest.mark.parametrize("text", ["n == 9", "8 < n < 10", "n > 8 and n < 10", "n > 8 or metal == 'Iron'"])
def test_compute_margin_of_a_compound_condition_increases_towards_valid_designs(text):
    margins = [Formula(text).compute_margin(DESIGN | {"n": n}) for n in (2, 5, 9)]
    assert margins[0] < margins[1] < margins[2] == 0
