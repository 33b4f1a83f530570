"""The information about a campaign that MLflow shows in addition to its trials."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sciglass_opt.evaluation import Measurement, Metric
from sciglass_opt.evaluation.constraints import Constraint


@dataclass(frozen=True)
class CampaignMetadata:
    """A summary of a campaign's journal.

    Attributes:
        name: The name of the campaign's directory.
        settings: The campaign's settings by dotted key, such as `optimizer.name`.
        objectives: The metrics that are optimised.
        constraints: The limits on metrics.
        creation_time: When the campaign began, in seconds since the Unix epoch. It identifies the campaign in MLflow.
        report_path: The HTML report, which is logged whenever it has changed.
        engine_tags: The tags that name the engines which measure, estimate and verify the metrics.
        trial_numbers: The numbers of all trials in the journal.
        measured_count: The number of measured trials.
        results_since: When the journal last discarded its measurements, in seconds since the Unix epoch, or 0.0.
    """

    name: str
    settings: Mapping[str, Any]
    objectives: Sequence[Metric]
    constraints: Sequence[Constraint]
    creation_time: float
    report_path: Path
    engine_tags: Mapping[str, str]
    trial_numbers: Collection[int]
    measured_count: int
    results_since: float


@dataclass(frozen=True)
class VerificationSummary:
    """The result of measuring a campaign's best designs again. The defaults stand for an unverified campaign.

    Attributes:
        outcome: The value of the campaign run's tag `outcome`.
        conclusion: The outcome as prose.
        has_fresh_events: Whether the verification used other random events than the search.
        metrics: The verified metrics by trial number.
    """

    outcome: str = "unverified"
    conclusion: str = ""
    has_fresh_events: bool = True
    metrics: Mapping[int, Mapping[str, Measurement]] = field(default_factory=dict)

    def format_line(self) -> str:
        """Return the conclusion as one line of Markdown, or an empty string if there is none."""
        if not self.conclusion:
            return ""
        heading = "Verified on fresh events" if self.has_fresh_events else "Measured again"
        return f"**{heading}.** {' '.join(self.conclusion.split())}"
