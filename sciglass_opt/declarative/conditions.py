"""Conditional parameters, which matter only in designs that satisfy the condition in their `when` setting.

In any other design such a parameter is *inactive*. It still has a value there, but always the same one, so that designs
which differ only in an inactive parameter are equal.
"""

import re
from collections.abc import Mapping
from typing import Any, Self

from sciglass_opt.evaluation import Design, ParameterValue

from .formula_graph import FormulaGraph
from .formulas import Formula

_SETTING_KEY_PATTERN = re.compile(r"evaluator\.vary\.(\w+)\.when")


class ParameterConditions:
    """Decides which parameters of a design are inactive.

    Args:
        conditions: The text of the condition of each conditional parameter, by its name.

    Raises:
        UserError: A condition cannot be parsed, or depends on its own parameter.
    """

    def __init__(self, conditions: Mapping[str, str]) -> None:
        self._conditions = FormulaGraph({name: Formula(text) for name, text in conditions.items()}, ()).formulas

    @classmethod
    def from_journal_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Return the conditions in a campaign's stored `settings`, which are by dotted key."""
        matches = filter(None, map(_SETTING_KEY_PATTERN.fullmatch, settings))
        return cls({match[1]: settings[match[0]] for match in matches})

    def list_inactive_names(self, design: Design) -> list[str]:
        """Return the inactive parameters of `design`. The result does not depend on their own values."""
        inactive_names: list[str] = []
        for name, condition in self._conditions.items():
            if not condition.is_satisfied(design, unknown_names=inactive_names):
                inactive_names.append(name)
        return inactive_names

    def select_active_values(self, design: Design) -> dict[str, ParameterValue]:
        """Return `design` without its inactive parameters."""
        inactive_names = self.list_inactive_names(design)
        return {name: value for name, value in design.items() if name not in inactive_names}
