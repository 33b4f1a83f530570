"""The command-line options that several commands have, as annotations for the parameters of a Typer command."""

from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Read the settings from this campaign file.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting. May be repeated.")
]
NoCacheOption = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")]
WorkersOption = Annotated[int | None, typer.Option(help="The number of worker processes. Default: one per core.")]
SeedOption = Annotated[
    int, typer.Option(min=0, max=2**62, help="The random seed. The same seed gives the same result.")
]
EvaluationSeedOption = Annotated[
    int, typer.Option(min=0, help="The random seed. For an unbiased result, avoid one that selected this design.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
OutputOption = Annotated[Path, typer.Option("--output", metavar="FILE", help="The file to write.")]
PlotOption = Annotated[
    Path | None, typer.Option("--plot", metavar="FILE", help="Write a plot to this .png, .pdf or .svg file.")
]
