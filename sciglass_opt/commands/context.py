"""Access from a plugin's command to the services of the `sciglass-opt` program, with static types."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

import typer

from sciglass_opt.evaluation import Evaluator, Host
from sciglass_opt.execution.cache import Cache


def get_host(context: typer.Context) -> Host:
    """Return the program's services, which it stores in the `context` of every command."""
    return cast("Host", context.obj)


def load_evaluator[E: Evaluator](
    context: typer.Context,
    evaluator_class: type[E],
    config: Path | None,
    overrides: Sequence[str] | None,
    *,
    no_cache: bool = False,
    options: Mapping[str, object] | None = None,
) -> tuple[E, Cache]:
    """Return the evaluator and the cache that a command's arguments describe.

    Args:
        context: The command's context.
        evaluator_class: The evaluator that the command is for. The default of its `name` field is its entry point.
        config: A campaign file, or None for the default settings.
        overrides: The `KEY=VALUE` arguments of `--set`.
        no_cache: Whether to disable the cache.
        options: The values of the command's own options, by their key in the `[evaluator]` table. They take precedence
            over `overrides`. None stands for an option that was not specified.

    Raises:
        UserError: A setting is invalid, or `config` is for another evaluator.
    """
    name = evaluator_class.model_fields["name"].default
    evaluator, cache = get_host(context).load_evaluator(name, config, overrides, no_cache, options)
    return cast("E", evaluator), cache
