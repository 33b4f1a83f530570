"""An in-memory copy of a DD4hep compact file and all XML files that it includes.

Each file has a unique name without a directory, and the includes refer to those names. A worker can therefore write
the texts to one scratch directory and run ddsim there, without access to the user's XML files.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from lxml import etree

from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.execution.tasks import hash_json
from sciglass_opt.simulation.geometry import MAIN_FILE_NAME

DdsimFiles = Mapping[str, str]
"""The texts of the XML files that ddsim loads, by file name. The top-level file is named `MAIN_FILE_NAME`."""

_INCLUDE_XPATH = etree.XPath(
    "(//include[not(@type='json')] | //gdmlFile | //includes/file | //includes/xml | //plugins/xml)[@ref]"
)


class AttributeLocation(NamedTuple):
    """The address of an XML attribute. `element_index` is the element's index in `list_elements` of its file."""

    file_name: str
    element_index: int
    attribute_name: str


def parse_xml(content: bytes | str, keep_comments: bool = False) -> etree._Element:
    """Return the root element of `content`, without comments and indentation unless `keep_comments` is true.

    Only entities that `content` itself defines are expanded, and no URL is fetched.

    Raises:
        lxml.etree.XMLSyntaxError: `content` is not well-formed, or uses an external entity.
    """
    parser = etree.XMLParser(
        resolve_entities="internal",
        no_network=True,
        remove_pis=True,
        remove_comments=not keep_comments,
        remove_blank_text=not keep_comments,
    )
    return etree.fromstring(content, parser)


def list_elements(root: etree._Element) -> list[etree._Element]:
    """Return `root` and all elements below it in document order, without comments."""
    return list(root.iter(etree.Element))


def list_includes(root: etree._Element) -> list[etree._Element]:
    """Return the elements below `root` whose `ref` attribute names another XML file."""
    return list(_INCLUDE_XPATH(root))


@dataclass
class CompactDocuments:
    """The XML files of one detector.

    Attributes:
        main_name: The name of the top-level file.
        texts: The text of each file, with the user's comments and indentation, by name.
        canonical_texts: The same without comments and indentation. Cache keys are computed from these.
        data_files: The other files that attributes name, such as field maps. They are not copied.
        environment: The environment variables that DD4hep itself reads while it builds the detector.
        source_values: For each attribute that contains a `${NAME}` variable or names a data file: its value as DD4hep
            reads it, and as the user wrote it.
        referenced_constants: The `value` attributes of the string constants that some attribute uses as a variable.
        file_selectors: The attributes on which the name of an include or of a data file depends.
        has_load_time_variables: Whether substituting each variable's first definition everywhere would give different
            files. Releases up to 0.7.0 did that, so their trials of such a detector are measured again on resume.
    """

    main_name: str = ""
    texts: dict[str, str] = field(default_factory=dict)
    canonical_texts: dict[str, str] = field(default_factory=dict)
    data_files: dict[Path, SourceFile] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    source_values: dict[AttributeLocation, tuple[str, str]] = field(default_factory=dict)
    referenced_constants: set[AttributeLocation] = field(default_factory=set)
    file_selectors: set[AttributeLocation] = field(default_factory=set)
    has_load_time_variables: bool = False

    def store_file(self, name: str, root: etree._Element) -> None:
        """Add or replace the file `name`. Only the element `root` is serialised, so DD4hep never sees a DTD."""
        self.texts[name] = etree.tostring(root, encoding="unicode")
        self.canonical_texts[name] = etree.tostring(parse_xml(self.texts[name]), encoding="unicode")

    def replace_attributes(self, values: Mapping[AttributeLocation, str]) -> Self:
        """Return a copy in which each attribute in `values` is set. No variable or file name is resolved again."""
        documents = replace(self, texts=dict(self.texts), canonical_texts=dict(self.canonical_texts))
        for file_name in {location.file_name for location in values}:
            root = parse_xml(self.texts[file_name], keep_comments=True)
            set_attributes(root, file_name, values)
            documents.store_file(file_name, root)
        return documents

    def merge_documents(self, other: CompactDocuments) -> Self:
        """Return a copy that also has the files that only `other` has."""
        new_source_values = {
            location: values for location, values in other.source_values.items() if location.file_name not in self.texts
        }
        return replace(
            self,
            texts=other.texts | self.texts,
            canonical_texts=other.canonical_texts | self.canonical_texts,
            data_files=self.data_files | other.data_files,
            environment=other.environment | self.environment,
            source_values=self.source_values | new_source_values,
            referenced_constants=self.referenced_constants | other.referenced_constants,
            file_selectors=self.file_selectors | other.file_selectors,
            has_load_time_variables=self.has_load_time_variables or other.has_load_time_variables,
        )

    def build_ddsim_files(self, extra_digests: Sequence[str] = ()) -> DdsimFiles:
        """Return the canonical texts that ddsim loads.

        The result is part of the cache key of every simulation. A comment at the end of the top-level file therefore
        holds the digests of the data files, `extra_digests`, and a digest of the environment variables.
        """
        digests = [data_file.digest for data_file in self.data_files.values()]
        digests += extra_digests
        if self.environment:
            digests.append(hash_json(self.environment))
        included_texts = dict(self.canonical_texts)
        main_text = included_texts.pop(self.main_name)
        return {MAIN_FILE_NAME: f"{main_text}\n<!-- {' '.join(digests)} -->\n", **included_texts}


def set_attributes(root: etree._Element, file_name: str, values: Mapping[AttributeLocation, str]) -> None:
    """Set those attributes in `values` that belong to the file `file_name`, whose root element is `root`."""
    elements = list_elements(root)
    for location, value in values.items():
        if location.file_name == file_name:
            elements[location.element_index].set(location.attribute_name, value)
