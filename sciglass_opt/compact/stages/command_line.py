"""A command line from the campaign file, with placeholders in braces and the user's files that it names.

It runs in a scratch directory, so a file name that is relative to the campaign file is replaced by its absolute path.
`{python}` stands for the worker's interpreter. No shell expands the command.
"""

import re
import shlex
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sciglass_opt.core.errors import prefix_errors
from sciglass_opt.core.settings import check_names
from sciglass_opt.declarative.user_modules import find_user_modules, list_imports
from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.execution.tasks import hash_json

PLACEHOLDER_PATTERN = re.compile(r"(?<!\$)\{(\w+)\}")
_MAX_FILE_NAME_LENGTH = 249
# A relative path as the value of an option (`--config=reco.yaml`), or a ROOT macro with arguments (`fit.C+("a", 1)`).
_EMBEDDED_FILE_PATTERN = re.compile(r"-[^=]*=(?P<value>[^/].*)|(?P<macro>[^(]+\.\w+)(?:\+{1,2}|\+{0,2}\(.*\))")

type Substitutions = Mapping[str, object]
"""The value of each placeholder, by name. A list is several arguments, or is joined by commas within an argument."""


@dataclass(frozen=True)
class CommandLine:
    """A parsed command line.

    Attributes:
        label: The command line, for messages.
        argv: Its tokens, with the placeholders unexpanded.
        files_by_token: The files that tokens name relative to the campaign file, such as the script.
        imported_modules: The user's modules that the Python scripts among those files import, by name.
    """

    label: str
    argv: tuple[str, ...]
    files_by_token: Mapping[str, SourceFile]
    imported_modules: Mapping[str, SourceFile]

    @classmethod
    def from_text(cls, text: str, directory: Path) -> Self:
        """Split `text` into tokens, and hash the files that they name in `directory`."""
        argv = tuple(shlex.split(text))
        files_by_token = {}
        imported_modules: dict[str, SourceFile] = {}
        for token in argv:
            _, file_name, _ = split_token(token)
            path = directory / file_name
            if len(file_name) <= _MAX_FILE_NAME_LENGTH and path.is_file():
                files_by_token[token] = SourceFile.from_path(path)
                if path.suffix == ".py":
                    imported_modules |= _find_imported_modules(path)
        return cls(f"`{text}`", argv, files_by_token, imported_modules)

    @property
    def digest(self) -> str:
        """A hash of `argv` and of the contents of `imported_modules`. It excludes `files_by_token`."""
        return hash_json([self.argv, {name: module.digest for name, module in self.imported_modules.items()}])

    def match_placeholders(self, available_names: Collection[str]) -> list[str]:
        """Return those of `available_names` that are placeholders. Raise `UserError` for any other placeholder."""
        placeholders = list_placeholders(self.argv)
        with prefix_errors(self.label):
            check_names("placeholder", placeholders, [*available_names, "python"])
        return [name for name in available_names if name in placeholders]

    def expand_tokens(self, substitutions: Substitutions) -> list[str]:
        """Return the arguments to execute, with the absolute paths of the user's files and with `substitutions`."""
        substitutions = {"python": sys.executable, **substitutions}
        return [argument for token in self.argv for argument in self._expand_token(token, substitutions)]

    def check_unchanged(self) -> None:
        """Raise `SourceChangedError` if a file of the command has been edited since the run began."""
        for source_file in (*self.files_by_token.values(), *self.imported_modules.values()):
            source_file.check_unchanged()

    def _expand_token(self, token: str, substitutions: Substitutions) -> list[str]:
        def format_placeholder(match: re.Match[str]) -> str:
            return ",".join(_format_arguments(substitutions[match[1].lower()]))

        if token in self.files_by_token:
            prefix, _, suffix = (PLACEHOLDER_PATTERN.sub(format_placeholder, part) for part in split_token(token))
            return [f"{prefix}{self.files_by_token[token].path}{suffix}"]
        if match := PLACEHOLDER_PATTERN.fullmatch(token):
            return _format_arguments(substitutions[match[1].lower()])
        return [PLACEHOLDER_PATTERN.sub(format_placeholder, token)]


def list_placeholders(argv: Sequence[str]) -> list[str]:
    """Return the lowercase names of the placeholders in the tokens `argv`."""
    return [name.lower() for token in argv for name in PLACEHOLDER_PATTERN.findall(token)]


def split_token(token: str) -> tuple[str, str, str]:
    """Return the text before the part of `token` that may name a file, that part, and the text after it."""
    match = _EMBEDDED_FILE_PATTERN.fullmatch(token)
    start, end = match.span("value" if match["value"] else "macro") if match else (0, len(token))
    return token[:start], token[start:end], token[end:]


def _format_arguments(value: object) -> list[str]:
    if isinstance(value, list):
        return list(map(str, value))
    return [str(value).lower() if isinstance(value, bool) else str(value)]


def _find_imported_modules(script_path: Path) -> dict[str, SourceFile]:
    """Return the files of the user's own modules that a Python script imports, directly or indirectly, by name."""
    modules = find_user_modules(list_imports(script_path.read_bytes()), script_path.parent)
    return {name: SourceFile.from_path(Path(module.path)) for name, module in modules.items() if module.path}
