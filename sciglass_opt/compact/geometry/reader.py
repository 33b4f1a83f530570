"""Locate, read and name the files of a user's DD4hep detector.

A file is read from disk only once. All designs of a run therefore start from the same content, even if the user edits
or deletes the file in the meantime.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from lxml import etree

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import read_bytes
from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.simulation.geometry import MAIN_FILE_NAME

from .documents import parse_xml
from .variables import VARIABLE_PATTERN, VariableScope

MAX_FILE_COUNT = 2000
MAX_TOTAL_SIZE_MB = 50
_MAX_STEM_LENGTH = 100
_FILE_SUFFIX_PATTERN = re.compile(r"\.[A-Za-z]\w*$")


class CompactReader:
    """Reads and caches a compact file, its includes and its data files.

    Attributes:
        environment: The environment variables that ddsim runs with.
        main_path: The path of the top-level compact file.
    """

    def __init__(
        self, file_name: str, directory: Path, environment: Mapping[str, str], max_size_mb: int = MAX_TOTAL_SIZE_MB
    ) -> None:
        """Locate the top-level compact file.

        Args:
            file_name: The setting `evaluator.file`, which may contain `${NAME}` environment variables.
            directory: The directory at which a relative `file_name` starts.
            environment: The environment variables that ddsim runs with.
            max_size_mb: The limit on the total size of the XML files.

        Raises:
            UserError: The file does not exist, or a variable in its name is not set.
        """
        self._max_size_mb = max_size_mb
        self._located_paths: set[Path] = set()
        self._names: dict[Path, str] = {}
        self._contents: dict[Path, bytes] = {}
        self._data_files: dict[Path, SourceFile] = {}
        self.environment = dict(environment)
        expanded_name = VariableScope(environment).expand_text(file_name).text
        self.main_path = self.locate_file(file_name, expanded_name, directory, "evaluator.file")

    def locate_file(self, reference: str, expanded_reference: str, directory: Path, origin: str) -> Path:
        """Return the path of the file that a setting or an include refers to.

        Args:
            reference: The path or `file:` URL as the user wrote it, for error messages.
            expanded_reference: The same with its variables expanded.
            directory: The directory at which a relative path starts.
            origin: The setting or the line that contains `reference`, for error messages.

        Raises:
            UserError: A variable is not set, the reference is a remote URL, or the file does not exist.
        """
        path_text = re.sub(r"^file:(//)?", "", expanded_reference)
        undefined_variable = VARIABLE_PATTERN.search(path_text)
        if undefined_variable:
            raise UserError(f"{origin} refers to {reference}, but the variable {undefined_variable[1]} is not set")
        if "://" in path_text:
            raise UserError(f"{origin} refers to {reference}, but only local files are read")
        path = directory / os.path.expanduser(path_text)  # noqa: PTH111 - Path.expanduser raises for an unknown user
        if not (path.is_file() or path in self._located_paths):
            raise UserError(f"{origin} refers to {reference}, but there is no file {path}")
        self._located_paths.add(path)
        return path

    def parse_file(self, path: Path, real_path: Path) -> etree._Element:
        """Return a new tree of the file `path`, with its comments. `real_path` is `path` with symbolic links resolved.

        Raises:
            UserError: The file is not valid XML, or the detector's files exceed the limit on their count or size.
        """
        if real_path not in self._contents:
            self._contents[real_path] = read_bytes(path, self._max_size_mb)
            total_size_mb = sum(map(len, self._contents.values())) / 10**6
            if total_size_mb > self._max_size_mb or len(self._contents) > MAX_FILE_COUNT:
                raise UserError(
                    f"with {path}, the detector exceeds the limit of {MAX_FILE_COUNT} files and {self._max_size_mb} MB"
                )
        content = self._contents[real_path]
        try:
            root = parse_xml(content, keep_comments=True)
        except etree.XMLSyntaxError as error:
            hint = "; external entities are not read, so use <include>" if b"<!ENTITY" in content else ""
            raise UserError(f"{path} is not valid XML: {error.msg}{hint}") from None
        # DD4hep would otherwise try to fetch the schema.
        etree.strip_attributes(root, "{*}schemaLocation", "{*}noNamespaceSchemaLocation")
        return root

    def get_name(self, real_path: Path) -> str | None:
        """Return the name that `assign_name` has chosen for `real_path`, or None if it has not chosen one yet."""
        return self._names.get(real_path)

    def assign_name(self, path: Path, real_path: Path) -> str:
        """Return the unique file name for the copy of `path`, which is the same on every call for one `real_path`."""
        if real_path not in self._names:
            stem = re.sub(r"[^A-Za-z0-9_-]", "_", path.stem)[:_MAX_STEM_LENGTH]
            suffix = ".gdml" if path.suffix == ".gdml" else ".xml"
            is_main_file = not self._names
            if not is_main_file and stem + suffix in {*self._names.values(), MAIN_FILE_NAME}:
                stem += f"-{len(self._names)}"
            self._names[real_path] = stem + suffix
        return self._names[real_path]

    def find_data_file(self, value: str, directory: Path) -> SourceFile | None:
        """Return the file that an attribute's `value` names in `directory` or in that of the main file, or None."""
        if not _FILE_SUFFIX_PATTERN.search(value):
            return None
        for path in (directory / value, self.main_path.resolve().parent / value):
            if path not in self._data_files and path.is_file():
                self._data_files[path] = SourceFile.from_path(path)
            if path in self._data_files:
                return self._data_files[path]
        return None
