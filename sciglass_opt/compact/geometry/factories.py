"""Connect a detector's files to `evaluator.plugins`: locate the plugins, and list the factories that the files use.

A factory is a function in a plugin that DD4hep finds by name, such as the `type` of a `<detector>`.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lxml import etree

from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation.plugins.settings import PluginSettings

from .documents import parse_xml
from .variables import VARIABLE_PATTERN, VariableScope
from .variants import DetectorVariants

# A string constant counts, because `type="${NAME}"` may refer to it.
_REFERENCE_XPATH = etree.XPath("//@type | //plugin/@name | //plugin/*/@value | //constant[@type='string']/@value")
_IDENTIFIER_PATTERN = re.compile(r"\w+")


def resolve_plugin_paths(
    plugins: Sequence[PluginSettings], directory: Path, environment: Mapping[str, str]
) -> list[PluginSettings]:
    """Return `plugins` with absolute paths. A relative path starts at `directory`, and `${NAME}` is in `environment`.

    Raises:
        UserError: A variable is not set, or a path does not exist.
    """
    resolved_plugins = []
    for plugin in plugins:
        path_text = VariableScope(environment).expand_text(plugin.path).text
        undefined_variable = VARIABLE_PATTERN.search(path_text)
        if undefined_variable:
            raise UserError(f"evaluator.plugins: {plugin.path}: the variable {undefined_variable[1]} is not set")
        path = directory / os.path.expanduser(path_text)  # noqa: PTH111 - Path.expanduser raises for an unknown user
        if not path.exists():
            raise UserError(f"evaluator.plugins: {plugin.path}: there is no directory or file {path}")
        resolved_plugins.append(plugin.model_copy(update={"path": str(path.resolve())}))
    return resolved_plugins


def list_factory_references(variants: DetectorVariants, other_texts: Iterable[str]) -> set[str]:
    """Return the identifiers that may name a factory in some design of `variants`, and all those in `other_texts`."""
    texts = list(other_texts)
    for settings in variants.parameters.values():
        texts += map(str, settings.choice or ())
    for xml_text in variants.merged_documents.canonical_texts.values():
        root = parse_xml(xml_text)
        texts += _REFERENCE_XPATH(root)
        # DD4hep selects the reader of an included file by the tag of its root element.
        texts.append(str(root.tag))
    return {identifier for text in texts for identifier in _IDENTIFIER_PATTERN.findall(text)}
