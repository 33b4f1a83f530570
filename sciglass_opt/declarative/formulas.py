"""Formulas of a design's parameters that users write in a campaign file, such as `layers * plate_mm <= 200`.

A formula is a restricted Python expression, in which `^`, `≤` and `≥` also work and names are case-insensitive.
simpleeval interprets its syntax tree, so it is never executed as code. A condition is a formula that compares,
or the name of a boolean parameter.
"""

import ast
import functools
import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from simpleeval import DEFAULT_OPERATORS, EvalWithCompoundTypes, InvalidExpression

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import format_unknown_name
from sciglass_opt.evaluation import Design
from sciglass_opt.evaluation.constraints import RELATIVE_TOLERANCE

_MAX_LENGTH = 1000
_DEFAULT_MARGIN = -1.0
"""The margin of a violated condition that has no measure of distance."""
_CONSTANTS = {"pi": math.pi, "true": True, "false": False}
_FUNCTIONS = {"abs": abs, "min": min, "max": max, "round": round} | {
    name: getattr(math, name)
    for name in ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "radians", "floor", "ceil")
}


def _are_equal(left: Any, right: Any) -> bool:
    """Return whether two values are equal, up to the rounding error of a float."""
    match left, right:
        case (float(), float() | int()) | (int(), float()):
            return math.isclose(left, right, rel_tol=RELATIVE_TOLERANCE)
    return bool(left == right)


_OPERATORS = DEFAULT_OPERATORS | {
    # A float power overflows at once, whereas an integer power such as 9^9^9 would exhaust the memory.
    ast.Pow: math.pow,
    ast.Eq: _are_equal,
    ast.NotEq: lambda left, right: not _are_equal(left, right),
    ast.LtE: lambda left, right: left <= right or _are_equal(left, right),
    ast.GtE: lambda left, right: left >= right or _are_equal(left, right),
}
_ALLOWED_NODE_TYPES = (
    ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.UnaryOp, ast.unaryop,
    ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop, ast.IfExp, ast.Call, ast.Name, ast.Load, ast.Constant, ast.Tuple,
    ast.List,
)  # fmt: skip


@dataclass(frozen=True)
class Formula:
    """The formula in `text`. Call `check_syntax` before the methods that evaluate it."""

    text: str

    @property
    def variable_names(self) -> frozenset[str]:
        """The lowercase names that the formula reads, other than the functions that it calls."""
        return _find_variable_names(_parse_formula(self.text))

    def check_syntax(
        self,
        parameter_names: Collection[str],
        string_options: Collection[str],
        *,
        is_condition: bool,
        boolean_names: Collection[str] = (),
    ) -> None:
        """Check that the formula uses only the allowed operations and names.

        Args:
            parameter_names: The variables that it may use besides `pi`, `true` and `false`.
            string_options: The options of the choice parameters. Any other string literal is taken for a typo.
            is_condition: Whether it must be a comparison, or a logical combination of comparisons.
            boolean_names: The variables that are a condition by themselves.

        Raises:
            UserError: The formula is invalid.
        """
        tree = _parse_formula(self.text)
        for node in ast.walk(tree):
            self._check_node(node, parameter_names, string_options)
        unnegated_tree = tree.operand if isinstance(tree, ast.UnaryOp) else tree
        is_boolean_name = isinstance(unnegated_tree, ast.Name) and unnegated_tree.id in boolean_names
        if is_condition and not (is_boolean_name or isinstance(unnegated_tree, ast.Compare | ast.BoolOp)):
            raise UserError(f"{self.text!r} should be a comparison, such as a + b <= 10")

    def compute_value(self, design: Design) -> float:
        """Return the value for `design`, or NaN if it is undefined, as after a division by zero.

        Raises:
            UserError: An operation does not accept the type of its operand.
        """
        return self._evaluate_node(_parse_formula(self.text), design)

    def compute_margin(self, design: Design) -> float:
        """Return 0 if `design` satisfies this condition, and otherwise a negative measure of the violation.

        For a comparison, that is the relative difference of its operands. `and` sums the margins, and `or` takes the
        one closest to 0.
        """
        return self._compute_node_margin(_parse_formula(self.text), design)

    def is_satisfied(self, design: Design, unknown_names: Collection[str]) -> bool:
        """Return whether `design` satisfies this condition without reference to the variables `unknown_names`.

        A comparison that reads one of them is neither true nor false, as in Kleene's three-valued logic. `a or b` is
        thus satisfied if `a` is true and `b` is unknown, but `a and b` and `not b` are not.
        """
        return self._compute_truth(_parse_formula(self.text), design, unknown_names) is True

    def _compute_truth(self, condition: ast.expr, design: Design, unknown_names: Collection[str]) -> bool | None:
        match condition:
            case ast.BoolOp(operator, operands):
                deciding_truth = isinstance(operator, ast.Or)
                has_unknown_operand = False
                for operand in operands:
                    truth = self._compute_truth(operand, design, unknown_names)
                    if truth is deciding_truth:
                        return truth
                    has_unknown_operand |= truth is None
                return None if has_unknown_operand else not deciding_truth
            case ast.UnaryOp(ast.Not(), operand):
                truth = self._compute_truth(operand, design, unknown_names)
                return None if truth is None else not truth
        if not _find_variable_names(condition).isdisjoint(unknown_names):
            return None
        return abs(self._evaluate_node(condition, design)) > 0

    def _check_node(self, node: ast.AST, parameter_names: Collection[str], string_options: Collection[str]) -> None:
        match node:
            case ast.Call(function) if ast.unparse(function) not in _FUNCTIONS:
                raise UserError(f"{self.text!r}: {format_unknown_name('function', ast.unparse(function), _FUNCTIONS)}")
            case ast.Name(name) if name not in (*parameter_names, *_FUNCTIONS, *_CONSTANTS):
                raise UserError(f"{self.text!r}: {format_unknown_name('parameter', name, parameter_names)}")
            case ast.Constant(str(literal)) if literal not in string_options:
                raise UserError(f"{self.text!r}: no choice has the option {literal!r}")
        if not isinstance(node, _ALLOWED_NODE_TYPES):
            raise UserError(f"{self.text!r} may contain only arithmetic, comparisons, and, or, not, and if … else")

    def _compute_node_margin(self, condition: ast.expr, design: Design) -> float:
        if self._evaluate_node(condition, design) > 0:
            return 0.0
        margin = _DEFAULT_MARGIN
        # An operand that short-circuit evaluation skips may have no value, and strings have no distance.
        with suppress(UserError):
            match condition:
                case ast.BoolOp(operator, operands):
                    margins = [self._compute_node_margin(operand, design) for operand in operands]
                    margin = sum(margins) if isinstance(operator, ast.And) else max(margins)
                case ast.Compare(left_node, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq()], [right_node]):
                    left = self._evaluate_node(left_node, design)
                    right = self._evaluate_node(right_node, design)
                    # The offset keeps the margin of a strict inequality negative when its operands are equal.
                    margin = -abs(left - right) / (abs(left) + abs(right) or 1) - 1e-12
                case ast.Compare(_, [_, _, *_]):
                    margin = sum(self._compute_node_margin(link, design) for link in _split_chain(condition))
        return margin if margin < 0 else _DEFAULT_MARGIN

    def _evaluate_node(self, node: ast.expr, design: Design) -> float:
        interpreter = EvalWithCompoundTypes(_OPERATORS, dict(_FUNCTIONS), {**_CONSTANTS, **design})
        try:
            # Adding 0 raises TypeError for a string, which `float` alone would parse.
            return float(interpreter.eval(self.text, node) + 0)
        except ArithmeticError, ValueError:
            return math.nan
        except (TypeError, InvalidExpression, RecursionError) as error:
            raise UserError(f"cannot evaluate {self.text!r}: {error}") from None


def _split_chain(chain: ast.Compare) -> list[ast.Compare]:
    """Split `a < b < c` into `a < b` and `b < c`."""
    operand_pairs = pairwise([chain.left, *chain.comparators])
    return [
        ast.Compare(left, [operator], [right]) for operator, (left, right) in zip(chain.ops, operand_pairs, strict=True)
    ]


@functools.lru_cache(maxsize=1024)
def _find_variable_names(tree: ast.expr) -> frozenset[str]:
    function_nodes = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in function_nodes)


@functools.lru_cache(maxsize=1024)
def _parse_formula(text: str) -> ast.expr:
    """Return the syntax tree of `text`, with lowercase names."""
    if len(text) > _MAX_LENGTH:
        raise UserError(f"a formula may have at most {_MAX_LENGTH} characters, not {len(text)}")
    python_source = text.replace("^", "**").replace("≤", "<=").replace("≥", ">=")
    single_line = " ".join(python_source.split())
    try:
        tree = ast.parse(single_line, mode="eval")
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        cause = getattr(error, "msg", "it is nested too deeply")
        raise UserError(f"{text!r} is not a formula: {cause}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = node.id.lower()
    return tree.body
