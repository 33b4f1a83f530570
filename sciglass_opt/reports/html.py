"""Render a campaign's report as one HTML page, which needs no other file and runs no script.

The Jinja template report.html has only the markup. It receives strings, `Table`s and `CaptionedFigure`s.
"""

import base64
import io
from collections import Counter
from dataclasses import dataclass
from importlib import resources

import jinja2
from matplotlib.figure import Figure

from sciglass_opt.declarative.conditions import ParameterConditions

from .data import ReportData
from .designs import plot_designs
from .models import plot_models
from .pareto import plot_pareto_front
from .plotting import CaptionedFigure
from .progress import plot_cpu_time, plot_progress
from .region import region_plates
from .tables import (
    Table,
    build_parameter_table,
    build_result_table,
    build_settings_table,
    build_version_table,
    describe_decision_rule,
)

_DOTS_PER_INCH = 130
_UNVERIFIED_CONCLUSION = (
    "No winner is named, since the campaign is not verified in its current state. The best of many noisy results is "
    "optimistic, so do not quote the values below."
)


@dataclass(frozen=True)
class _ResultSection:
    """The first section of the page. The template omits each part that is empty or None."""

    conclusion: str
    has_winner: bool = False
    result_table: Table | None = None
    decision_rule: str = ""
    parameter_table: Table | None = None
    best_finalist_label: str = ""


def render_html(data: ReportData) -> str:
    """Return the report of `data` as an HTML document with embedded PNG images."""
    # With StrictUndefined, a name that the template misspells raises instead of rendering as empty text.
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["encode_png"] = _encode_png
    template = environment.from_string(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(
        campaign_name=data.campaign_name,
        summary=_describe_campaign(data),
        result=_build_result_section(data),
        finalist_file_names=data.finalist_file_names,
        figures_by_section=_plot_sections(data),
        version_table=build_version_table(data),
        settings_table=build_settings_table(data),
    )


def _describe_campaign(data: ReportData) -> str:
    """Return the paragraph below the title. Other code recognises the report of a running campaign by its start."""
    trial_counts = Counter(trial.state for trial in data.trials)
    sentences = [
        f"Campaign {data.state}: {data.settings['optimizer.name']} on {data.settings['evaluator.name']}.",
        (
            f"{trial_counts['measured']} designs measured, {trial_counts['invalid']} invalid, "
            f"{trial_counts['failed']} failed, {trial_counts['pending']} pending."
        ),
    ]
    if data.engine_names:
        sentences.append(
            f"Trials are measured with {data.engine_names['measured']}; verified values and curves come from "
            f"{data.engine_names['verified']}."
        )
    if data.constraints:
        sentences.append(f"Constraints: {'; '.join(map(str, data.constraints))}.")
    return " ".join(sentences)


def _build_result_section(data: ReportData) -> _ResultSection:
    verification = data.verification
    if verification is None:
        return _ResultSection(_UNVERIFIED_CONCLUSION)
    if not verification.designs:
        return _ResultSection(verification.conclusion)
    conditions = ParameterConditions.from_journal_settings(data.settings)
    return _ResultSection(
        conclusion=verification.conclusion,
        has_winner=verification.winner is not None,
        result_table=build_result_table(verification, data.objectives),
        decision_rule=describe_decision_rule(verification),
        parameter_table=build_parameter_table(verification.designs, conditions),
        best_finalist_label=verification.best_finalist.label if verification.best_finalist else "",
    )


def _plot_sections(data: ReportData) -> dict[str, list[CaptionedFigure]]:
    """Return the figures of each section that has any, by section title."""
    figures_by_section = {
        "Designs": list(plot_designs(data)),
        "Search": [*plot_pareto_front(data), *plot_progress(data)],
        "Feasible region": region_plates(data.region, data.log_p_label) if data.region else [],
        "Models": list(plot_models(data)),
        "Time": list(plot_cpu_time(data)),
    }
    return {title: figures for title, figures in figures_by_section.items() if figures}


def _encode_png(figure: Figure) -> str:
    """Return `figure` as a PNG image in a data URI."""
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=_DOTS_PER_INCH)
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
