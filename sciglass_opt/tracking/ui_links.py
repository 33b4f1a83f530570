"""Navigation in the MLflow UI: saved views of a campaign's trials, and a description that links to them.

A link is a URL fragment, which starts with `#`, so it is valid at any address of the server.
"""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from sciglass_opt.evaluation import Metric
from sciglass_opt.evaluation.trials import Trial, list_metric_columns

# Without this tag and this query parameter, MLflow 3 opens with its menus for language models.
EXPERIMENT_KIND_TAGS = {"mlflow.experimentKind": "custom_model_development"}
_WORKFLOW_QUERY = "workflowType=machine_learning"
_MAX_LISTED_TRIAL_COUNT = 10
_NO_TRIALS_LINE = "No design is measured yet."
_BIAS_SENTENCE = "The front was selected on these same events, so its values are biased towards better ones."
# Existing stores contain this wording, which must still be recognised as generated.
_STORED_BIAS_SENTENCE = "The front was picked on these very events, so its figures lean high."


def build_experiment_tags(objectives: Sequence[Metric]) -> dict[str, str]:
    """Return the experiment tags that define two saved views of the trials.

    The view `trials` is a table with the best in the first of `objectives` on top. The view `objectives` is a scatter
    plot of the first two, or of the only one against itself.
    """
    x_metric = objectives[0]
    y_metric = objectives[1] if len(objectives) > 1 else x_metric
    metric_columns = [f"metrics.`{column}`" for column in list_metric_columns(metric.name for metric in objectives)]
    table_view = {
        "searchFilter": "tags.kind = 'trial'",
        "orderByKey": metric_columns[0],
        "orderByAsc": x_metric.goal == "minimize",
        "selectedColumns": [*metric_columns, "tags.`generation`"],
    }
    scatter_chart = {
        "uuid": "chart",
        "type": "SCATTER",
        "metricSectionId": "objectives",
        "runsCountToCompare": 100,
        "xaxis": {"type": "METRIC", "key": x_metric.name},
        "yaxis": {"type": "METRIC", "key": y_metric.name},
    }
    scatter_view = table_view | {
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": [scatter_chart],
        "compareRunSections": [{"uuid": "objectives", "name": "Objectives", "display": True, "columns": 1}],
    }
    return EXPERIMENT_KIND_TAGS | {
        "mlflow.sharedViewState.trials": json.dumps(table_view),
        "mlflow.sharedViewState.objectives": json.dumps(scatter_view),
    }


@dataclass(frozen=True)
class UiLinks:
    """Links to the pages of the experiment `experiment_id`."""

    experiment_id: str

    def format_run_link(self, run_id: str, tab_path: str = "") -> str:
        """Return the link to the run `run_id`, or to its tab at `tab_path`, such as `/model-metrics`."""
        return f"#/experiments/{self.experiment_id}/runs/{run_id}{tab_path}?{_WORKFLOW_QUERY}"

    def format_campaign_note(
        self, campaign_run_id: str, measured_count: int, trials_by_run_id: Mapping[str, Trial], conclusion: str
    ) -> str:
        """Return the Markdown description of a campaign's run. `create_line_matcher` must recognise all its lines.

        Args:
            campaign_run_id: The ID of that run.
            measured_count: The number of measured trials.
            trials_by_run_id: The reference design's trial and the Pareto front, of which the first ten are listed.
            conclusion: A line with the result of the verification, or an empty string.
        """
        links = {
            "Progress charts": self.format_run_link(campaign_run_id, "/model-metrics"),
            "All trials": self._format_view_link("trials", "TABLE"),
            "Scatter plot": self._format_view_link("objectives", "CHART"),
            "Report": self.format_run_link(campaign_run_id, "/artifacts/report.html"),
        }
        paragraphs = [" · ".join(f"[{label}]({link})" for label, link in links.items())]
        if conclusion:
            paragraphs.append(conclusion)
        paragraphs.append(self._format_front(measured_count, trials_by_run_id) if trials_by_run_id else _NO_TRIALS_LINE)
        return "\n\n".join(paragraphs)

    def _format_view_link(self, view_name: str, display_mode: str) -> str:
        query = f"{_WORKFLOW_QUERY}&viewStateShareKey={view_name}&compareRunsMode={display_mode}"
        return f"#/experiments/{self.experiment_id}/runs?{query}"

    def _format_front(self, measured_count: int, trials_by_run_id: Mapping[str, Trial]) -> str:
        heading = f"**The reference and the Pareto front, after {measured_count} measured designs.**"
        omitted_count = len(trials_by_run_id) - _MAX_LISTED_TRIAL_COUNT
        if omitted_count > 0:
            heading += f" {omitted_count} more are on the front."
        list_items = [
            f"- [{trial.label}]({self.format_run_link(run_id)}): {trial.format_metrics()}"
            for run_id, trial in list(trials_by_run_id.items())[:_MAX_LISTED_TRIAL_COUNT]
        ]
        return f"{heading} {_BIAS_SENTENCE}\n\n" + "\n".join(list_items)


def create_line_matcher(metric_names: Collection[str], conclusion: str | None) -> Callable[[str], bool]:
    """Return a predicate that is true for an unedited line of `UiLinks.format_campaign_note`, whatever its values.

    The UI's editor saves the text as it was when it was opened, so the lines may be those of any earlier update.

    Args:
        metric_names: The names of the metrics that a listed trial can have.
        conclusion: The last conclusion that was written. None matches any, for a store that did not record it.
    """
    link = r"\(#/experiments/[^\s)]+\)"
    number = r"-?[\d.]+(?:e[-+]\d+)?"
    metric_name = "|".join(map(re.escape, metric_names))
    measurement = rf"(?:{metric_name}) {number}(?: ± {number})?"
    line_patterns = (
        rf"\[Progress charts\]{link} · \[All trials\]{link} · \[Scatter plot\]{link} · \[Report\]{link}",
        r"\*\*Verified on fresh events\.\*\* .*" if conclusion is None else re.escape(conclusion),
        re.escape(_NO_TRIALS_LINE),
        (
            r"\*\*The reference and the Pareto front, after \d+ measured designs\.\*\*(?: \d+ more are on the front\.)?"
            rf" (?:{re.escape(_BIAS_SENTENCE)}|{re.escape(_STORED_BIAS_SENTENCE)})"
        ),
        rf"- \[(?:reference|trial \d+)\]{link}: {measurement}(?:, {measurement})*",
    )
    pattern = re.compile("|".join(line_patterns))
    return lambda line: bool(line.strip()) and pattern.fullmatch(line.rstrip()) is not None
