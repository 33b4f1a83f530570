"""The output of commands: results on standard output, as text or JSON, and figures in image files."""

import json
from collections.abc import Iterator
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import EvaluationResult, Measurement

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NAME_COLUMN_WIDTH = 25
_FIGURE_DPI = 130


def print_json(data: object) -> None:
    """Print `data`, which may contain dataclasses, as indented JSON."""
    typer.echo(json.dumps(data, default=asdict, indent=2))


def print_metrics(metrics: object, as_json: bool = False) -> None:
    """Print the dataclass or dict `metrics` with one line for each value that is not None, or as JSON if `as_json`."""
    if as_json:
        print_json(metrics)
    else:
        typer.echo("\n".join(_format_lines(metrics)))


def _format_lines(metrics: object, indent: str = "") -> Iterator[str]:
    """Yield a `name value` line for each metric. A nested dict or dataclass becomes an indented section."""
    values = metrics if isinstance(metrics, dict) else vars(metrics)
    for name, value in values.items():
        is_section = isinstance(value, dict) or (is_dataclass(value) and not isinstance(value, Measurement))
        if is_section:
            yield f"{indent}{name}"
            yield from _format_lines(value, f"{indent}  ")
        elif value is not None:
            text = f"{value:.4g}" if isinstance(value, float) else str(value)
            yield f"{indent + name:<{_NAME_COLUMN_WIDTH}} {text}"


def print_result(result: EvaluationResult, engine: str, seed: int, as_json: bool) -> None:
    """Print the metrics of one evaluated design.

    Args:
        result: The evaluation of the design.
        engine: The label of the simulation that produced `result`.
        seed: The seed of the evaluation.
        as_json: Whether to print JSON, which also contains the seed and the cost.

    Raises:
        UserError: The design is invalid, and so has no metrics.
    """
    if not result.verdict.valid:
        raise UserError(f"the design is invalid: {result.verdict.reason}")
    if as_json:
        print_json({"metrics": result.metrics, "engine": engine, "seed": seed, **asdict(result.cost)})
    else:
        print_metrics({**result.metrics, "engine": engine})


def check_image_suffix(path: Path) -> None:
    """Raise `UserError` unless the suffix of `path` is that of a supported image format."""
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"unknown image format of {path}; its name must end in .png, .pdf or .svg")


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` to `path`, in the format that its suffix names."""
    figure.savefig(path, dpi=_FIGURE_DPI)
