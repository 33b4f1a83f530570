"""Reading the designs and parameter values that a user has written. A design is a value for each parameter."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import read_text

from .parameters import Choice, Design, Integer, Parameter, ParameterValue, Stepped

_MAX_FILE_SIZE_MB = 100
_MAX_QUOTED_LENGTH = 40
_THOUSANDS_PATTERN = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_BOOLEAN_SPELLINGS = {"true": True, "false": False, "yes": True, "no": False}


def read_design_entries(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each design in the JSON file at `path`, without validating it.

    The file holds one entry or a list of entries. An entry is a design, or a record with the design under the key
    `design`, such as `winner.json`.

    Yields:
        A label for error messages that names the file and the entry, and the design.

    Raises:
        UserError: The file is unreadable or too large, is not valid JSON, or has a duplicate key.
    """
    text = read_text(path, _MAX_FILE_SIZE_MB)
    try:
        content = json.loads(text, object_pairs_hook=_reject_duplicate_keys)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None
    if isinstance(content, list):
        for number, entry in enumerate(content, start=1):
            yield f"{path}, design {number}", _extract_design(entry)
    else:
        yield str(path), _extract_design(content)


def _extract_design(entry: Any) -> Any:
    return entry.get("design", entry) if isinstance(entry, dict) else entry


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        [(duplicate_key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"duplicate key {duplicate_key!r}")
    return table


def parse_design_values(
    raw_values: Mapping[Parameter, object],
    defaults: Design,
    find_inactive_values: Callable[[Design], Design],
    source_label: str,
) -> dict[str, ParameterValue]:
    """Return the design that a user has written. The value of an inactive parameter is ignored, and may be empty.

    Args:
        raw_values: The user's value of each parameter, as `parse_value` takes it.
        defaults: The values of the design's other parameters.
        find_inactive_values: The evaluator's method of this name.
        source_label: The start of an error message.

    Raises:
        UserError: The value of an active parameter has the wrong type.
    """
    design = dict(defaults)
    errors_by_name = {}
    for parameter, raw_value in raw_values.items():
        try:
            design[parameter.name] = parse_value(parameter, raw_value, f"{source_label}: {parameter.name}")
        except UserError as error:
            errors_by_name[parameter.name] = error
            design[parameter.name] = parameter.from_unit(0)
    inactive_values = find_inactive_values(design)
    for name, parse_error in errors_by_name.items():
        if name not in inactive_values:
            raise parse_error
    return {**design, **inactive_values}


def parse_value(parameter: Parameter, raw_value: object, label: str) -> ParameterValue:
    """Convert a value from a file or a spreadsheet to the type of `parameter`. The bounds are not checked.

    Args:
        parameter: The parameter that the value is for.
        raw_value: A number, or text. A number in text may have a decimal comma.
        label: What an error message calls the value.

    Raises:
        UserError: `raw_value` is not a finite number, an integer or an option, whichever `parameter` needs.
    """
    text = str(raw_value).strip()
    if isinstance(parameter, Choice):
        return _parse_option(parameter, text, label)
    if _THOUSANDS_PATTERN.fullmatch(text) and parameter.allows_value(text.replace(",", "")):
        raise UserError(f"{label} = {text} has a comma that may separate thousands or decimals; use a point")
    number = _parse_number(text)
    if takes_integers(parameter):
        if not number.is_integer():
            raise UserError(f"{label} should be an integer, not {text[:_MAX_QUOTED_LENGTH]!r}")
        return int(number)
    if not math.isfinite(number):
        raise UserError(f"{label} should be a number, not {text[:_MAX_QUOTED_LENGTH]!r}")
    if isinstance(parameter, Stepped) and parameter.allows_value(number):
        # This removes a rounding error, as in 0.30000000000000004, so that equal designs compare equal.
        return parameter.from_unit(parameter.to_unit(number))
    return number


def takes_integers(parameter: Parameter) -> bool:
    """Return whether `parameter` is a number whose values are of type `int`."""
    return isinstance(parameter, Integer) or (isinstance(parameter, Stepped) and parameter.has_integer_values)


def _parse_number(text: str) -> float:
    """Return NaN if `text` is not a number."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _parse_option(choice: Choice, text: str, label: str) -> ParameterValue:
    """Match an option by its exact text, else in any letter case, else by its numerical value."""
    options_by_text = {str(option): option for option in choice.options}
    if all(isinstance(option, bool) for option in choice.options):
        options_by_text |= _BOOLEAN_SPELLINGS
    options_by_text = {name.lower(): option for name, option in options_by_text.items()} | options_by_text
    # `export` puts an apostrophe before text that a spreadsheet would interpret as a formula.
    for spelling in (text, text.removeprefix("'"), text.lower()):
        if spelling in options_by_text:
            return options_by_text[spelling]
    number = _parse_number(text)
    for option in choice.options:
        if option == number:
            return option
    raise UserError(f"{label} should be one of {choice}, not {text!r}")
