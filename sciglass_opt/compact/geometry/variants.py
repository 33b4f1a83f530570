"""Apply designs to the compact files of a detector, whose parameters may also select which files are loaded.

A design is a value for each parameter. A selector is a parameter on which the name of an include or of a data file
depends. A selection is one value for each selector, and a variant is the set of files that a selection loads. All
variants are read at the start, so no file is read, or turns out to be missing, while a campaign runs.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from types import MappingProxyType

from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.declarative.formula_checks import build_formula_graph
from sciglass_opt.evaluation import Design, ParameterValue

from .attributes import Target, find_targets
from .documents import AttributeLocation, CompactDocuments
from .reader import CompactReader
from .resolver import resolve_documents
from .settings import XmlDerivedSettings, XmlParameterSettings, XmlTargetSettings

MAX_VARIANT_COUNT = 256


def describe_selection(selection: Design) -> str:
    """Return the prefix of an error message about the variant of `selection`, such as `with absorber = lead.xml`."""
    return "with " + ", ".join(f"{name} = {value}" for name, value in selection.items())


class DetectorVariants:
    """All files that a detector's designs can load, and the attributes that its parameters set in them.

    Attributes:
        parameters: The settings of each parameter, by name.
        derived: The settings of each derived value that sets an attribute, by name.
        target_settings: The settings of `parameters` and `derived` together.
        formula_graph: The formulas of all derived values.
        original_documents: The user's files, with no parameter applied.
        merged_documents: The files of all variants together, each as it was first read.
        targets: The attributes that each entry of `target_settings` sets in any variant, by its name.
        selections: Each selection whose files exist. Empty if there is no selector.
    """

    def __init__(
        self,
        reader: CompactReader,
        parameters: Mapping[str, XmlParameterSettings],
        is_allowed: Callable[[Design], bool],
        derived: Mapping[str, XmlDerivedSettings] = MappingProxyType({}),
    ) -> None:
        """Read every variant, and find the targets of `parameters` in it.

        Args:
            reader: The source of the files.
            parameters: The settings of each parameter, by name.
            is_allowed: Returns whether a selection satisfies `evaluator.require`. If not, its files need not exist.
            derived: The settings of each value that a formula computes from the parameters, by name.

        Raises:
            UserError: A file cannot be read, or a parameter does not match its attributes in some variant.
        """
        self._reader = reader
        self.parameters = parameters
        self.derived = {name: settings for name, settings in derived.items() if settings.sets_attributes}
        self.target_settings: dict[str, XmlTargetSettings] = {**parameters, **self.derived}
        self.formula_graph = build_formula_graph(parameters, derived, {})
        self.original_documents = resolve_documents(reader, {})
        self.merged_documents = self.original_documents
        self.targets = find_targets(self.original_documents, self.target_settings)
        self.selections: list[dict[str, ParameterValue]] = []

        # A selected file may contain further targets and selectors, so iterate until neither changes.
        while True:
            selector_names, previous_targets = self._find_selectors(), self.targets
            candidates = self._list_selections(selector_names)
            self.selections = [selection for selection in candidates if self._add_variant(selection, is_allowed)]
            if self._find_selectors() == selector_names and self.targets == previous_targets:
                break

    @property
    def has_varied_references(self) -> bool:
        """Whether a parameter selects a file, or sets a string constant that another attribute refers to."""
        documents = self.merged_documents
        return bool(self._find_parameters(documents.referenced_constants | documents.file_selectors))

    def compute_derived_values(self, design: Design) -> dict[str, float]:
        """Return the values of `derived` for `design`, without those that need a parameter which it omits."""
        graph = self.formula_graph
        names = [name for name in self.derived if design.keys() >= set(graph.list_inputs([name]))]
        values = graph.compute_values(names, design)
        return {name: values[name] for name in names}

    def list_affected_targets(self, parameter_name: str) -> list[Target]:
        """Return the attributes that the parameter `parameter_name` sets, directly or through derived values."""
        derived_names = [name for name in self.derived if parameter_name in self.formula_graph.list_inputs([name])]
        return [target for name in (parameter_name, *derived_names) for target in self.targets[name]]

    def apply_design(self, design: Design) -> CompactDocuments:
        """Return the files with the values of `design`. The targets of parameters that it omits keep their values."""
        values = {}
        for name, value in {**design, **self.compute_derived_values(design)}.items():
            for target in self.targets[name]:
                values[target.location] = self.target_settings[name].format_value(value, target.text)
        has_string_values = not all(settings.is_numeric for settings in self.parameters.values())
        if has_string_values or self.has_varied_references:
            return resolve_documents(self._reader, values)
        # These values cannot change which files are loaded, so only the edited files need to be parsed again.
        return self.original_documents.replace_attributes(values)

    def _find_selectors(self) -> list[str]:
        return self._find_parameters(self.merged_documents.file_selectors)

    def _find_parameters(self, locations: set[AttributeLocation]) -> list[str]:
        """Return the names of the parameters that set any of `locations`."""
        return [
            name for name, targets in self.targets.items() if any(target.location in locations for target in targets)
        ]

    def _list_selections(self, selector_names: Sequence[str]) -> list[dict[str, ParameterValue]]:
        """Return every combination of values of the parameters `selector_names`."""
        if not selector_names:
            return []
        options_by_selector = [self._list_options(name) for name in selector_names]
        if math.prod(map(len, options_by_selector)) > MAX_VARIANT_COUNT:
            raise UserError(
                f"the parameters {', '.join(selector_names)} select more than {MAX_VARIANT_COUNT} combinations of "
                "files; remove some of their options"
            )
        return [dict(zip(selector_names, values, strict=True)) for values in product(*options_by_selector)]

    def _list_options(self, selector_name: str) -> Sequence[ParameterValue]:
        if selector_name in self.derived:
            raise UserError(
                f"evaluator.derive.{selector_name}: a derived value cannot be part of a file name; make it a parameter"
            )
        settings = self.parameters[selector_name]
        if settings.integer:
            low, high = settings.integer
            return range(low, high + 1, int(settings.step or 1))
        if settings.choice:
            return settings.choice
        raise UserError(
            f"evaluator.vary.{selector_name}: the parameter is part of a file name, so it must be a choice or an "
            "integer, not real"
        )

    def _add_variant(self, selection: Design, is_allowed: Callable[[Design], bool]) -> bool:
        """Add the files and targets of `selection`. Return False if it is not allowed and its files are missing."""
        with prefix_errors(describe_selection(selection)):
            try:
                documents = self.apply_design(selection)
            except UserError:
                if is_allowed(selection):
                    raise
                return False
            self.merged_documents = self.merged_documents.merge_documents(documents)
            # An XPath must see the attribute values of the user's files, and not those of the selection.
            original_texts = {name: self.merged_documents.canonical_texts[name] for name in documents.canonical_texts}
            new_targets = find_targets(
                replace(self.merged_documents, canonical_texts=original_texts), self.target_settings
            )
        self.targets = {
            name: list(dict.fromkeys(targets + new_targets[name])) for name, targets in self.targets.items()
        }
        return True
