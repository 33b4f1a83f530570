"""The base class for tables of settings that users write, with error messages that name the key and the cause."""

import difflib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from .errors import UserError

_MIN_SIMILARITY = 0.5
_MAX_QUOTED_LENGTH = 60


def format_unknown_name(
    kind: str, name: str, valid_names: Iterable[str], min_similarity: float = _MIN_SIMILARITY
) -> str:
    """Return the error message for an unknown name. It suggests the closest valid name, or else lists them all.

    Args:
        kind: What the name refers to, such as `parameter`.
        name: The unknown name.
        valid_names: The names that exist.
        min_similarity: The `difflib` similarity, from 0 to 1, that a suggestion needs.
    """
    sorted_names = sorted(valid_names)
    matches = difflib.get_close_matches(name, sorted_names, n=1, cutoff=min_similarity)
    if matches:
        return f"unknown {kind} {name!r}; did you mean {matches[0]!r}?"
    return f"unknown {kind} {name!r}; choose from {', '.join(sorted_names)}"


def check_names(kind: str, names: Iterable[str], valid_names: Collection[str]) -> None:
    """Raise `UserError` if one of `names` is not in `valid_names`. The message calls it an unknown `kind`."""
    unknown_names = set(names).difference(valid_names)
    if unknown_names:
        raise UserError(format_unknown_name(kind, min(unknown_names), valid_names))


def lowercase_keys(table: Mapping[Any, Any]) -> dict[str, Any]:
    """Return `table` with stripped, lowercase keys, or raise `UserError` if two keys then coincide."""
    normalized_table: dict[str, Any] = {}
    for raw_key, value in table.items():
        key = _normalize_text(raw_key)
        if key in normalized_table:
            raise UserError(f"duplicate key {key!r}")
        normalized_table[key] = value
    return normalized_table


def _normalize_text(raw_value: object) -> str:
    return str(raw_value).strip().lower()


def _wrap_scalar(raw_value: Any) -> Any:
    return raw_value if isinstance(raw_value, list | tuple) else [raw_value]


def _accepts_booleans(annotation: Any) -> bool:
    """Return whether the type `annotation` is `bool`, or a union or a container with that type."""
    return annotation is bool or any(map(_accepts_booleans, get_args(annotation)))


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    context = info.context or {}
    base_directory: Path = context.get("base_directory") or Path()
    return (base_directory / path.expanduser()).absolute()


UserPath = Annotated[Path, AfterValidator(_resolve_path)]
"""The type of a path setting. A relative path starts at the directory of the file that contains the setting."""
Lowercase = BeforeValidator(_normalize_text)
"""Annotates a case-insensitive string setting."""
ScalarOrList = BeforeValidator(_wrap_scalar)
"""Annotates a list setting that also accepts a single item without brackets."""


class Settings(BaseModel):
    """An immutable table of settings. Keys are case-insensitive, and an unknown key is an error.

    Declare a field that cannot change a result, such as a timeout or a directory, with `Field(exclude=True)`. It is
    then not written to the journal or to MLflow, and may change when a campaign resumes.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)
    presets: ClassVar[Mapping[str, Mapping[str, Mapping[str, Any]]]] = {}
    """`presets[key][value]` holds the defaults that other keys get when `key` is set to `value`."""

    @classmethod
    def parse_table(cls, raw_table: object, source_label: str, base_directory: Path | None = None) -> Self:
        """Validate `raw_table` and return the settings.

        Args:
            raw_table: The keys and values, as the user specified them.
            source_label: The start of an error message, such as the name of the file.
            base_directory: Where relative paths start. Default: the working directory.

        Raises:
            UserError: A key or a value is invalid.
        """
        try:
            return cls.model_validate(raw_table, context={"base_directory": base_directory})
        except ValidationError as error:
            raise UserError(f"{source_label}: {format_validation_error(error)}") from None

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, raw_table: Any) -> Any:
        """Lowercase the keys, apply the presets, and reject unknown keys and misplaced booleans."""
        if not isinstance(raw_table, Mapping):
            return raw_table
        table = lowercase_keys(raw_table)
        for key, defaults_by_value in cls.presets.items():
            defaults = defaults_by_value.get(_normalize_text(table.get(key)), {})
            table = {**defaults, **table}
        fields = cls.model_fields
        for key, value in table.items():
            if key not in fields:
                raise ValueError(cls._format_unknown_key(key))
            # pydantic would convert `true` to the number 1.
            has_boolean = any(isinstance(item, bool) for item in _wrap_scalar(value))
            if has_boolean and not _accepts_booleans(fields[key].annotation):
                raise ValueError(f"{key} cannot be true or false")
        return table

    @classmethod
    def _format_unknown_key(cls, key: str) -> str:
        """Suggest the same key in a nested table if there is one, and otherwise a similar key of this table."""
        nested_keys = [dotted_key for dotted_key in cls._list_dotted_keys() if dotted_key.endswith(f".{key}")]
        if nested_keys:
            return format_unknown_name("key", key, nested_keys, min_similarity=0)
        return format_unknown_name("key", key, cls.model_fields)

    @classmethod
    def _list_dotted_keys(cls) -> Iterator[str]:
        """Yield the keys of this table, and those of its nested tables as `table.key`."""
        for name, field in cls.model_fields.items():
            yield name
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                yield from (f"{name}.{key}" for key in field.annotation._list_dotted_keys())


def format_validation_error(error: ValidationError) -> str:
    """Return the first problem in pydantic's `error` as `key: cause`, in the terms of a TOML file."""
    details = error.errors()[0]
    message = details["msg"]
    quoted_value = repr(details["input"])[:_MAX_QUOTED_LENGTH]
    match details["type"]:
        case "value_error":
            cause = message.removeprefix("Value error, ")
        case "missing":
            cause = "is missing"
        case "too_short" | "too_long":
            cause = message.replace("Tuple should", "should").replace(" after validation", "")
        case "model_type":
            cause = f"should be a table of keys and values, not {quoted_value}"
        case "tuple_type":
            cause = f"should be a list, not {quoted_value}"
        case _:
            cause = f"{message.removeprefix('Input ')} (got {quoted_value})"
    key_parts = [f" item {part + 1}" if isinstance(part, int) else f".{part}" for part in details["loc"]]
    key = "".join(key_parts).removeprefix(".")
    return f"{key}: {cause}" if key else cause
