"""The `[evaluator.vary.NAME]` and `[evaluator.derive.NAME]` tables of the `compact` evaluator.

`ParameterSettings` has the keys for the range of a parameter, and `DerivedSettings` has the formula of a derived value.
This module adds the keys that specify which constants or attributes of the DD4hep compact XML receive the value.
"""

from typing import Annotated, ClassVar, Self, override

from pydantic import Field, model_validator

from sciglass_opt.core.settings import ScalarOrList, Settings
from sciglass_opt.declarative.parameters import DerivedSettings, ParameterSettings
from sciglass_opt.evaluation import ParameterValue

_BOOLEAN_TEXTS = (("false", "true"), ("no", "yes"))


class XmlTargetSettings(Settings):
    """The targets of a value: the XML constants and attributes that it sets."""

    table_name: ClassVar[str]
    """The key of the table under `[evaluator]` that holds these settings."""
    unit: str = Field(default="", pattern=r"^[A-Za-z0-9*/^ ]*$")
    """The DD4hep unit of the value, such as `mm` or `deg`."""
    constant: Annotated[tuple[str, ...], ScalarOrList] = ()
    """The name of the `<constant>` that receives the value, or a list of names."""
    xpath: Annotated[tuple[str, ...], ScalarOrList] = ()
    """An XPath of the attributes that receive the value, or a list of XPaths. Each file is searched separately."""
    matches: Annotated[tuple[Annotated[int, Field(ge=1)], ...], ScalarOrList] = ()
    """The number of attributes that each XPath must match. Default: 1."""

    @model_validator(mode="after")
    def _validate_targets(self) -> Self:
        if self.matches and len(self.matches) != len(self.xpath):
            raise ValueError(
                f"matches must have one number for each xpath ({len(self.xpath)}), not {len(self.matches)}"
            )
        if self.unit and not self.is_numeric:
            raise ValueError(f"unit ({self.unit!r}) is not allowed for a choice of strings or booleans")
        return self

    @property
    def sets_attributes(self) -> bool:
        """Whether the value has a target. If not, only formulas or metrics read it."""
        return bool(self.constant or self.xpath)

    @property
    def is_numeric(self) -> bool:
        """Whether the value is always a number."""
        return True

    def format_value(self, value: ParameterValue, original_text: str) -> str:
        """Return `value` as attribute text, such as `2.5*mm`. Equal numbers give equal texts and cache keys.

        A boolean is spelled like the `original_text` that it replaces, or else as 1 or 0, since DD4hep's readers of
        attributes accept different spellings.
        """
        if isinstance(value, bool):
            return next((texts for texts in _BOOLEAN_TEXTS if original_text.lower() in texts), ("0", "1"))[value]
        text = value if isinstance(value, str) else f"{value:.15g}"
        return f"{text}*{self.unit}" if self.unit else text


class XmlParameterSettings(XmlTargetSettings, ParameterSettings):
    """A parameter. It has one of `real`, `integer` and `choice`, and sets XML constants, attributes or both."""

    table_name: ClassVar[str] = "vary"
    baseline: ParameterValue | None = None
    """The parameter's value in the reference design, which the search tries to beat. Default: the value in the XML."""

    @model_validator(mode="after")
    def _validate_baseline(self) -> Self:
        if not self.sets_attributes and self.baseline is None:
            raise ValueError("constant or xpath is required, or baseline if only a metric or a formula reads it")
        return self

    @property
    @override
    def is_numeric(self) -> bool:
        return not any(isinstance(option, str | bool) for option in self.choice or ())


class XmlDerivedSettings(XmlTargetSettings, DerivedSettings):
    """A number that a `formula` computes from the parameters, and the XML constants or attributes that it sets."""

    table_name: ClassVar[str] = "derive"
