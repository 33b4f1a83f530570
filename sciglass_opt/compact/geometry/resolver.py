"""Follow the includes of a compact file as DD4hep does, and rewrite the files so that they load from any directory.

There are two passes:

1. The load pass visits the elements in the order in which DD4hep reads them. It sets the design's attribute values,
   expands `${NAME}` variables and follows includes, so a parameter can select an include through a string constant.
2. The rewrite pass visits them in document order. It points each include to the copy of its file, gives each data
   file (such as a field map) its absolute path, and substitutes the variables whose values are unambiguous.
"""

from collections.abc import Mapping
from pathlib import Path

from lxml import etree

from sciglass_opt.core.errors import UserError

from .documents import AttributeLocation, CompactDocuments, list_elements, list_includes, set_attributes
from .reader import CompactReader
from .variables import ElementAttribute, Expansion, VariableScope, is_string_constant, sort_by_load_order

# DD4hep builds only the subdetectors that these environment variables select.
_DETECTOR_FILTERS = ("REQUIRED_DETECTORS", "REQUIRED_DETECTOR_TYPES", "IGNORED_DETECTORS", "IGNORED_DETECTOR_TYPES")


def resolve_documents(reader: CompactReader, values: Mapping[AttributeLocation, str]) -> CompactDocuments:
    """Return the files that DD4hep loads from `reader` once the attributes in `values` are set.

    Raises:
        UserError: A file is missing, is not valid XML, includes itself or exceeds the limits of `reader`.
    """
    return _Resolver(reader, values).run_passes()


class _Resolver:
    """The state that the load pass collects for the rewrite pass. An instance is used once."""

    def __init__(self, reader: CompactReader, values: Mapping[AttributeLocation, str]) -> None:
        self._reader = reader
        self._values = values
        # The load pass fills these.
        self._scope = VariableScope(reader.environment)
        self._pending_roots: dict[Path, etree._Element] = {}
        self._included_paths: dict[etree._Element, Path] = {}
        self._expansions: dict[ElementAttribute, Expansion] = {}
        # The rewrite pass fills these.
        self._documents = CompactDocuments()
        self._element_positions: dict[etree._Element, tuple[str, int]] = {}
        self._preceding_constant_names: set[str] = set()
        self._file_selectors: set[ElementAttribute] = set()

    def run_passes(self) -> CompactDocuments:
        documents, environment = self._documents, self._reader.environment
        self._load_file(self._reader.main_path, including_paths=())
        documents.main_name = self._rewrite_file(self._reader.main_path)

        documents.environment |= {name: environment[name] for name in _DETECTOR_FILTERS if name in environment}
        documents.file_selectors = {self._get_location(*attribute) for attribute in self._file_selectors}
        for expansion in self._expansions.values():
            documents.referenced_constants |= {self._get_location(*attribute) for attribute in expansion.definitions}
            for name in expansion.constant_names:
                if name in self._scope.redefined_names or self._scope.shadows_environment_variable(name):
                    documents.has_load_time_variables = True
        return documents

    def _load_file(self, path: Path, including_paths: tuple[Path, ...]) -> None:
        """Run the load pass on `path`. `including_paths` is the chain of files that includes it."""
        real_path = path.resolve()
        if real_path in including_paths:
            raise UserError(f"{path} includes itself")
        if real_path in self._pending_roots:
            return
        root = self._reader.parse_file(path, real_path)
        self._pending_roots[real_path] = root
        include_elements = set(list_includes(root))
        file_name = self._reader.get_name(real_path)
        if file_name is not None:
            set_attributes(root, file_name, self._values)

        for element in sort_by_load_order(root):
            if element in include_elements:
                self._load_file(self._locate_include(element, path), (*including_paths, real_path))
                continue
            for attribute_name, value in element.items():
                if "${" in value:
                    self._expansions[element, attribute_name] = self._scope.expand_text(value)
            if is_string_constant(element):
                self._scope.define_constant(element)

    def _locate_include(self, element: etree._Element, path: Path) -> Path:
        """Record and return the path of the file that `element`, in the file `path`, includes."""
        reference = element.attrib["ref"]
        # DD4hep expands a reference twice: as an attribute, and again as a file name.
        expansion = self._scope.expand_text(reference, pass_count=2)
        origin = f"line {element.sourceline} of {path}"
        self._expansions[element, "ref"] = expansion
        self._included_paths[element] = self._reader.locate_file(reference, expansion.text, path.parent, origin)
        return self._included_paths[element]

    def _rewrite_file(self, path: Path) -> str:
        """Run the rewrite pass on `path` and its includes, store them in the documents, and return its name there."""
        real_path = path.resolve()
        file_name = self._reader.assign_name(path, real_path)
        root = self._pending_roots.pop(real_path, None)
        if root is None:  # An earlier include has already stored this file.
            return file_name
        for index, element in enumerate(list_elements(root)):
            self._element_positions[element] = (file_name, index)
            if element in self._included_paths:
                self._rewrite_include(element)
                continue
            for attribute_name in element.attrib:
                self._rewrite_attribute(element, attribute_name, path.parent)
            if is_string_constant(element):
                self._preceding_constant_names.add(element.get("name", ""))
        self._documents.store_file(file_name, root)
        return file_name

    def _rewrite_include(self, element: etree._Element) -> None:
        self._file_selectors |= self._expansions[element, "ref"].definitions
        is_plugin_include = element.tag == "xml" and element.xpath("boolean(parent::plugins)")
        if is_plugin_include:
            self._documents.has_load_time_variables = True
        element.set("ref", self._rewrite_file(self._included_paths[element]))

    def _rewrite_attribute(self, element: etree._Element, attribute_name: str, directory: Path) -> None:
        """Substitute what ddsim cannot resolve in another directory. DD4hep expands all other variables itself."""
        raw_value = element.attrib[attribute_name]
        expansion = self._expansions.get((element, attribute_name))
        data_file = self._reader.find_data_file(expansion.text if expansion else raw_value, directory)
        if not (expansion or data_file):
            return
        expansion = expansion or Expansion(raw_value)
        # DD4hep expands an attribute only if it starts with a variable. A plugin may expand others itself.
        is_expanded_by_dd4hep = raw_value.startswith("${")
        dd4hep_value = expansion.text if is_expanded_by_dd4hep else raw_value
        self._documents.source_values[self._get_location(element, attribute_name)] = (dd4hep_value, raw_value)

        if data_file:
            self._documents.data_files[data_file.path] = data_file
            self._file_selectors |= {(element, attribute_name), *expansion.definitions}
            element.set(attribute_name, str(data_file.path))
            return
        unambiguous_names = self._preceding_constant_names - self._scope.redefined_names
        if is_expanded_by_dd4hep and expansion.constant_names <= unambiguous_names:
            element.set(attribute_name, expansion.text)
            return
        self._documents.environment |= expansion.environment
        if expansion.environment or dd4hep_value != expansion.text:
            self._documents.has_load_time_variables = True

    def _get_location(self, element: etree._Element, attribute_name: str) -> AttributeLocation:
        file_name, element_index = self._element_positions[element]
        return AttributeLocation(file_name, element_index, attribute_name)
