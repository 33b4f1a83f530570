"""Expand `${NAME}` variables in compact XML by the rules of DD4hep.

A variable's value is that of the last string constant, `<constant name="NAME" type="string">`, that DD4hep has read
so far, or else that of the environment variable NAME. DD4hep reads the sections of a file in a fixed order, the load
order, which need not be their order in the file.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from lxml import etree

VARIABLE_PATTERN = re.compile(r"\$\{([^}]+)\}")
# The order in which DD4hep's Converter<Compact> processes the sections of a file.
_SECTION_LOAD_ORDER = (
    "define/include", "define", "std_conditions", "includes/gdmlFile", "includes/file", "info", "properties",
    "surfaces", "materials", "display", "limits", "regions", "world", "readouts", "detectors/include", "detectors",
    "include", "includes/xml", "fields", "sensitive_detectors", "parallelworld_volume", "plugins",
)  # fmt: skip

type ElementAttribute = tuple[etree._Element, str]
"""An element of a parsed file, and the name of one of its attributes."""


def sort_by_load_order(root: etree._Element) -> list[etree._Element]:
    """Return all elements of the file whose root is `root`, in the order in which DD4hep reads them."""
    sections: list[etree._Element] = []
    if root.tag == "lccdd":
        for section_path in _SECTION_LOAD_ORDER:
            sections += root.iterfind(section_path)
    # The root comes last, and adds the elements that are in none of those sections.
    elements = [element for section in [*sections, root] for element in section.iter(etree.Element)]
    return list(dict.fromkeys(elements))


def is_string_constant(element: etree._Element) -> bool:
    """Return whether `element` defines a constant that `${NAME}` can refer to."""
    return element.tag == "constant" and element.get("type") == "string"


@dataclass
class Expansion:
    """The result of expanding the variables of a text.

    Attributes:
        text: The text with every defined variable replaced by its value.
        constant_names: The string constants that the original text refers to.
        environment: The environment variables that the original text refers to, with their values.
        definitions: The `value` attributes of the constants on which the text depends, directly or indirectly.
    """

    text: str
    constant_names: set[str] = field(default_factory=set)
    environment: dict[str, str] = field(default_factory=dict)
    definitions: set[ElementAttribute] = field(default_factory=set)


class VariableScope:
    """The string constants and environment variables that are defined at one point of loading a detector.

    Attributes:
        redefined_names: The string constants that have had more than one value.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        """Start with the variables of `environment`, and no constants."""
        self._environment = environment
        self._constants: dict[str, Expansion] = {}
        self.redefined_names: set[str] = set()

    def define_constant(self, element: etree._Element) -> None:
        """Define the string constant that `element` declares, replacing any earlier definition."""
        name, value = element.get("name", ""), element.get("value", "")
        expansion = self.expand_text(value) if value.startswith("${") else Expansion(value)
        expansion.definitions.add((element, "value"))
        if name in self._constants and self._constants[name].text != expansion.text:
            self.redefined_names.add(name)
        self._constants[name] = expansion

    def shadows_environment_variable(self, name: str) -> bool:
        """Return whether the string constant `name` overrides an environment variable that has another value."""
        return name in self._environment and self._environment[name] != self._constants[name].text

    def expand_text(self, text: str, pass_count: int = 1) -> Expansion:
        """Replace each `${NAME}` in `text`, in `pass_count` successive passes. An undefined variable is left as is."""
        expansion = Expansion(text)

        def replace_variable(match: re.Match[str]) -> str:
            name = match[1]
            if name in self._constants:
                expansion.constant_names.add(name)
                expansion.definitions |= self._constants[name].definitions
                return self._constants[name].text
            if name in self._environment:
                expansion.environment[name] = self._environment[name]
                return self._environment[name]
            return match[0]

        for _ in range(pass_count):
            expansion.text = VARIABLE_PATTERN.sub(replace_variable, expansion.text)
        return expansion
