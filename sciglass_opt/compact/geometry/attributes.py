"""Find the targets of each parameter or derived value: the attributes of the compact XML that receive its value.

A parameter names its targets by constant or by XPath. Anything ambiguous is an error, because a parameter that sets
the wrong attribute would give a plausible but wrong optimisation.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lxml import etree

from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.core.settings import format_unknown_name

from .documents import AttributeLocation, CompactDocuments, list_elements, parse_xml
from .settings import XmlTargetSettings

_UNIT_PATTERN = re.compile(r"\*\s*(nm|um|mm|cm|m|deg|degree|rad|mrad|tesla|ns|eV|keV|MeV|GeV)\b")
_INCLUDE_TAGS = ("include", "gdmlFile", "file", "xml")
_MAX_LISTED_TARGET_COUNT = 5
_MAX_LISTED_CONSTANT_COUNT = 19


@dataclass(frozen=True)
class Target:
    """An attribute that a parameter sets.

    Attributes:
        location: The address of the attribute.
        label: Its description in messages, such as `<slice thickness="2*mm"> in ecal.xml`.
        equivalent_texts: Its value in the user's file, in each form: as DD4hep reads it, with unexpanded variables,
            and with the absolute path of a data file.
    """

    location: AttributeLocation
    label: str
    equivalent_texts: tuple[str, ...]

    @property
    def text(self) -> str:
        """The attribute's value in the user's file, as DD4hep reads it."""
        return self.equivalent_texts[0]


def find_targets(documents: CompactDocuments, parameters: Mapping[str, XmlTargetSettings]) -> dict[str, list[Target]]:
    """Return the attributes in `documents` that each of `parameters`, which may be derived, sets, by its name.

    Raises:
        UserError: A constant does not exist, an XPath is invalid or matches an unexpected number of attributes, two
            parameters set the same attribute, or a parameter without a unit sets a value that has one.
    """
    finder = _TargetFinder(documents)
    targets_by_parameter = {}
    parameter_by_location: dict[AttributeLocation, str] = {}
    for name, settings in parameters.items():
        with prefix_errors(f"evaluator.{settings.table_name}.{name}"):
            targets = finder.find_parameter_targets(settings)
            for target in targets:
                first_name = parameter_by_location.setdefault(target.location, name)
                if first_name != name:
                    kind = "parameter" if parameters[first_name].table_name == "vary" else "derived value"
                    raise UserError(f"the {kind} {first_name} also sets {target.label}")
                _check_unit(settings, target)
        targets_by_parameter[name] = targets
    return targets_by_parameter


def _check_unit(settings: XmlTargetSettings, target: Target) -> None:
    """Raise `UserError` if a number without a unit would replace a value that has one."""
    unit_match = _UNIT_PATTERN.search(target.text)
    if unit_match and settings.is_numeric and not settings.unit:
        raise UserError(f'unit is required, such as unit = "{unit_match[1]}", since the XML has {target.label}')


class _TargetFinder:
    """Evaluates XPaths on each file of a detector separately."""

    def __init__(self, documents: CompactDocuments) -> None:
        self._roots = {name: parse_xml(text) for name, text in documents.canonical_texts.items()}
        self._source_values = documents.source_values

    def find_parameter_targets(self, settings: XmlTargetSettings) -> list[Target]:
        targets = []
        for constant_name in settings.constant:
            targets += self._find_constant(constant_name)
        expected_counts = settings.matches or (1,) * len(settings.xpath)
        for xpath, expected_count in zip(settings.xpath, expected_counts, strict=True):
            targets += self._find_attributes(xpath, expected_count)
        return targets

    def _find_constant(self, name: str) -> list[Target]:
        """Return the `value` attribute of every definition of the constant `name`."""
        targets = self._evaluate_xpath("//define/constant[@name=$name]/@value", name=name)
        if not targets:
            valid_names = [target.text for target in self._evaluate_xpath("//define/constant/@name")]
            # If the names are too many to list, the message always suggests the most similar one.
            min_similarity = 0.5 if len(valid_names) <= _MAX_LISTED_CONSTANT_COUNT else 0
            raise UserError(format_unknown_name("constant", name, valid_names or ["none"], min_similarity))
        return targets

    def _find_attributes(self, xpath: str, expected_count: int) -> list[Target]:
        targets = self._evaluate_xpath(xpath)
        if not targets:
            include_count = len(self._roots) - 1
            raise UserError(f"the XPath {xpath} matches nothing in the compact file or its {include_count} includes")
        if len(targets) != expected_count:
            labels = [target.label for target in targets]
            if len(labels) > _MAX_LISTED_TARGET_COUNT:
                labels[_MAX_LISTED_TARGET_COUNT:] = ["…"]
            raise UserError(
                f"the XPath {xpath} matches {len(targets)} attributes, not {expected_count}: {'; '.join(labels)}. "
                f"Change the XPath, or set matches = {len(targets)}"
            )
        return targets

    def _evaluate_xpath(self, xpath: str, **xpath_variables: Any) -> list[Target]:
        """Return the attributes that `xpath` matches in all files, or raise `UserError` if it matches anything else."""
        targets = []
        for file_name, root in self._roots.items():
            try:
                matches = root.getroottree().xpath(xpath, **xpath_variables)
            except (etree.XPathError, ValueError) as error:
                raise UserError(f"{xpath} is not a valid XPath: {error}") from None
            if not isinstance(matches, list) or not all(getattr(match, "is_attribute", False) for match in matches):
                raise UserError(f"the XPath {xpath} must select an attribute, as in …/@thickness")
            if not matches:
                continue
            element_indices = {element: index for index, element in enumerate(list_elements(root))}
            for match in matches:
                element = match.getparent()
                if element.tag in _INCLUDE_TAGS and match.attrname == "ref":
                    raise UserError(
                        f'the XPath {xpath} matches an include; write ref="${{NAME}}" and vary the string constant NAME'
                    )
                location = AttributeLocation(file_name, element_indices[element], match.attrname)
                equivalent_texts = (*self._source_values.get(location, ()), str(match))
                label = _format_label(element, location, equivalent_texts[0])
                targets.append(Target(location, label, equivalent_texts))
        return targets


def _format_label(element: etree._Element, location: AttributeLocation, value: str) -> str:
    has_other_name = "name" in element.attrib and location.attribute_name != "name"
    name_attribute = f' name="{element.get("name")}"' if has_other_name else ""
    return f'<{element.tag!s}{name_attribute} {location.attribute_name}="{value}"> in {location.file_name}'
