"""A campaign's progress as MLflow metrics, which the UI draws as charts against the number of measured trials.

The metrics are `hypervolume` (of the Pareto front), `invalid_designs` (their number so far), and for each objective
`best_NAME` (on the front) and `latest_NAME` (of the trial that was just measured).
"""

from sciglass_opt.evaluation.pareto import IncrementalParetoFront, compute_hypervolume, infer_reference_point
from sciglass_opt.evaluation.trials import Trial

from .metadata import CampaignMetadata


class CampaignProgress:
    """The trial counts and the Pareto front of `campaign`, as of the trials that have been added.

    Attributes:
        measured_count: The number of measured trials.
    """

    def __init__(self, campaign: CampaignMetadata) -> None:
        self.measured_count = 0
        self._invalid_count = 0
        self._objectives = campaign.objectives
        self._front = IncrementalParetoFront(campaign.objectives, campaign.constraints)
        self._reference_trial: Trial | None = None

    def add_trial(self, trial: Trial) -> None:
        """Count `trial` if it is measured or invalid. Measured trials must be added in the journal's order."""
        if trial.state == "invalid":
            self._invalid_count += 1
        elif trial.state == "measured":
            self.measured_count += 1
            self._objectives = infer_reference_point(self._objectives, trial)
            self._front.add_trial(trial)
            if trial.origin == "reference":
                self._reference_trial = trial

    def compute_chart_values(self, latest_trial: Trial) -> dict[str, float]:
        """Return the value of each chart by metric name, where `latest_trial` is the last measured trial added."""
        front = self._front.get_members()
        values = {"hypervolume": compute_hypervolume(front, self._objectives), "invalid_designs": self._invalid_count}
        for metric in self._objectives:
            if front:
                front_values = [trial.metrics[metric.name].value for trial in front]
                values[f"best_{metric.name}"] = min(front_values, key=metric.to_loss)
            values[f"latest_{metric.name}"] = latest_trial.metrics[metric.name].value
        return values

    def list_reference_and_front(self) -> list[Trial]:
        """Return the reference design's trial if it is measured, then the front sorted by the first objective."""
        metric = self._objectives[0]
        front = sorted(self._front.get_members(), key=lambda trial: metric.to_loss(trial.metrics[metric.name].value))
        return [self._reference_trial, *front] if self._reference_trial else front
