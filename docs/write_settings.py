"""Print the page settings.md, from the docstrings of the settings classes.

Usage: python docs/write_settings.py > docs/settings.md
"""

import json
from collections.abc import Mapping
from typing import get_args, get_origin

from fcal import ClassifierTuning, GeneratorTuning
from pfa import ParticleFlow
from sciglass_opt import Campaign, Function
from sciglass_opt.compact import Compact
from sciglass_opt.evaluation import Settings
from sciglass_opt.sciglass import SciGlass

INTRODUCTION = """\
# Settings

This page lists every key of a [campaign file](concepts.md#campaign): first the tables that all campaigns have, and then
the `[evaluator]` tables of each evaluator. The option `--set` takes a key in its dotted form, such as
`--set evaluator.physics.list=QGSP_BERT`. Keys ignore letter case. A relative path starts at the directory of the
campaign file, also in `--set`. The script `docs/write_settings.py` generates this page from the code."""
EVALUATORS = {
    "Your own detector": Compact.model_construct(),
    "Your own function": Function.model_construct(),
    "The SciGlass barrel": SciGlass(),
    "Particle flow": ParticleFlow(),
    "The FCAL classifier": ClassifierTuning(),
    "The FCAL generator": GeneratorTuning(),
}
COMPARISON_SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def format_range(field):
    """Return the numeric limits of a pydantic `field`, such as "≥ 1, ≤ 512"."""
    limits = [
        f"{sign} {getattr(constraint, name):.10g}"
        for constraint in field.metadata
        for name, sign in COMPARISON_SIGNS.items()
        if getattr(constraint, name, None) is not None
    ]
    return ", ".join(limits)


def get_entry_class(field):
    """Return the settings class of each entry if `field` is a table of named tables, or else None."""
    if get_origin(field.annotation) is not Mapping:
        return None
    _, entry_class = get_args(field.annotation)
    return entry_class if isinstance(entry_class, type(Settings)) else None


def format_tables(settings, path="", is_mutable=False):
    """Return the Markdown section of `settings` and of each nested table, by dotted path.

    Args:
        settings: An instance that holds the default values.
        path: The dotted path of its table, which is empty at the top level.
        is_mutable: Whether its keys may change between the runs of a campaign.
    """
    rows, nested_sections = [], {}
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name, None)
        key = field.alias or name
        nested_path = f"{path}.{key}".lstrip(".")
        if isinstance(value, Settings):
            nested_sections |= format_tables(value, nested_path, is_mutable or field.exclude)
        elif entry_class := get_entry_class(field):
            nested_sections |= format_tables(entry_class.model_construct(), f"{nested_path}.NAME")
        else:
            has_constant_default = value is not None and not field.default_factory
            default = f"`{json.dumps(value, default=str)}`" if has_constant_default else ""
            description = " ".join(field.description.split())
            rows.append(f"| `{key}` | {default} | {format_range(field)} | {description} |")

    title = f"`[{path}]`" if path else "Top level"
    summary = type(settings).__doc__.splitlines()[0]
    if is_mutable:
        summary += " These keys may change between runs."
    header = [f"### {title}", "", summary, "", "| Key | Default | Range | Meaning |", "|---|---|---|---|"]
    return {path: "\n".join(header + rows)} | nested_sections


def format_page():
    """Return the page. A table that several evaluators have in common is listed under the first of them."""
    campaign_sections = format_tables(Campaign(evaluator=SciGlass()))
    parts = [INTRODUCTION, "## Every campaign"]
    parts += [section for path, section in campaign_sections.items() if not path.startswith("evaluator")]
    for title, evaluator in EVALUATORS.items():
        sections = format_tables(evaluator, "evaluator")
        repeated_paths = [path for path, section in sections.items() if section in parts]
        introduction = f'These tables apply with `evaluator.name = "{evaluator.name}"`.'
        if repeated_paths:
            introduction += f" It also has {', '.join(f'`[{path}]`' for path in repeated_paths)}, as listed above."
        parts += [f"## {title}", introduction]
        parts += [section for path, section in sections.items() if path not in repeated_paths]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(format_page())
