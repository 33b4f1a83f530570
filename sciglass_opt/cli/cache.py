"""The `cache` commands, for the on-disk cache of task results, such as chunks of simulated events."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from sciglass_opt.commands.options import JsonOption
from sciglass_opt.commands.output import print_json
from sciglass_opt.core.errors import UserError
from sciglass_opt.execution.cache import Cache

app = typer.Typer(help="Inspect or prune the cache of simulated events.", no_args_is_help=True)
_DirectoryOption = Annotated[
    Path | None, typer.Option("--dir", metavar="DIR", help="The cache directory, if it is not the default one.")
]


@app.command("info")
def print_cache_info(directory: _DirectoryOption = None, as_json: JsonOption = False) -> None:
    """Print the cache's directory, its size, and the number of times that an entry was reused."""
    cache_info = _create_cache(directory).get_info()
    if as_json:
        print_json(cache_info)
    else:
        size_mb = cache_info.size_bytes / 1e6
        typer.echo(f"{cache_info.dir}: {cache_info.entries} entries, {size_mb:.1f} MB, {cache_info.hits} hits")


@app.command("prune")
def prune_cache(
    directory: _DirectoryOption = None,
    max_gb: Annotated[
        float | None, typer.Option(min=0, max=1e6, help="The maximum size to keep, in GB. 0 empties the cache.")
    ] = None,
    unused_days: Annotated[
        float | None, typer.Option(min=0, max=36500, help="Delete the entries that were not used for this many days.")
    ] = None,
) -> None:
    """Delete cache entries, the least recently used first. Campaigns keep their results."""
    if max_gb is None and unused_days is None:
        raise UserError("at least one of --max-gb and --unused-days is required")
    max_size_bytes = None if max_gb is None else round(max_gb * 1e9)
    max_age = None if unused_days is None else timedelta(days=unused_days)
    cache = _create_cache(directory)
    info_before = cache.get_info()
    cache.prune_entries(max_size_bytes, max_age)
    info_after = cache.get_info()
    deleted_count = info_before.entries - info_after.entries
    deleted_mb = (info_before.size_bytes - info_after.size_bytes) / 1e6
    typer.echo(f"Deleted {deleted_count} entries, {deleted_mb:.1f} MB")


def _create_cache(directory: Path | None) -> Cache:
    return Cache(dir=directory) if directory else Cache()
