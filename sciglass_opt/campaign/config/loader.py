"""Loading the settings of a campaign from a TOML file or a mapping, with `KEY=VALUE` overrides."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import read_toml
from sciglass_opt.core.settings import Settings, lowercase_keys

from .settings import Campaign

CampaignSource = Campaign | Mapping[str, Any] | Path | str


def load(source: CampaignSource, overrides: Sequence[str] = ()) -> Campaign:
    """Return the validated settings of a campaign.

    Args:
        source: The path of a TOML file, a mapping with the same structure, or a `Campaign`. A relative path inside a
            file starts at the file's directory.
        overrides: Strings such as `budget.trials=50`, each of which replaces one setting. The value is parsed as TOML,
            or else taken as a string.

    Raises:
        UserError: `source` has another type or cannot be read, or a setting is invalid.
    """
    if isinstance(source, Campaign | Mapping):
        table = _extract_specified_values(source)
        source_label, base_directory = "settings", None
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        table = read_toml(path)
        source_label, base_directory = str(path), path.parent
    else:
        raise UserError(f"expected a campaign file, a mapping or a Campaign, not a {type(source).__name__}")
    if overrides:
        source_label += " with --set"
        for override in [overrides] if isinstance(overrides, str) else overrides:
            key_path, value = _parse_override(override)
            table = _replace_value(table, key_path, value)
    return Campaign.parse_table(table, source_label, base_directory)


def _extract_specified_values(table: Mapping[str, Any] | Settings) -> dict[str, Any]:
    """Return `table` as a dictionary. The defaults of a `Settings` are omitted, since some depend on other keys."""
    if isinstance(table, Settings):
        return {key: getattr(table, key) for key in table.model_fields_set}
    return dict(table)


def _parse_override(override: str) -> tuple[list[str], Any]:
    """Split `budget.trials=50` into `["budget", "trials"]` and `50`."""
    dotted_key, separator, value_text = override.partition("=")
    if not (separator and dotted_key.strip()):
        raise UserError(f"--set takes KEY=VALUE, such as budget.trials=50, not {override!r}")
    key_path = [key.strip() for key in dotted_key.lower().split(".")]
    try:
        return key_path, tomllib.loads(f"value = {value_text}")["value"]
    except tomllib.TOMLDecodeError:
        # A string needs no quotes on the command line.
        return key_path, value_text.strip()


def _replace_value(table: Mapping[str, Any] | Settings, key_path: Sequence[str], value: Any) -> dict[str, Any]:
    """Return a copy of the nested `table` that has `value` at `key_path`."""
    new_table = lowercase_keys(_extract_specified_values(table))
    key, *nested_keys = key_path
    if nested_keys:
        nested_table = new_table.get(key, {})
        if not isinstance(nested_table, Mapping | Settings):
            raise UserError(f"--set: {key} is not a table, so it has no key {nested_keys[0]!r}")
        value = _replace_value(nested_table, nested_keys, value)
    new_table[key] = value
    return new_table
