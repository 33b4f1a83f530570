"""Writing a campaign as MLflow runs: a parent run for the campaign, and a child run for each evaluated trial.

The campaign's journal is the source of all values. Every step compares it with what MLflow holds, and writes only the
difference. Replaying the journal therefore completes the work of an interrupted writer, and duplicates nothing.
"""

import math
from collections.abc import Callable, Mapping

from mlflow import MlflowClient
from mlflow.entities import Metric as MetricPoint
from mlflow.entities import Run

from sciglass_opt.declarative.conditions import ParameterConditions
from sciglass_opt.evaluation.trials import Trial, flatten_metrics

from .artifacts import CampaignArtifacts
from .local_store import LocalStore
from .metadata import CampaignMetadata, VerificationSummary
from .notes import format_failure, merge_note
from .progress import CampaignProgress
from .remote_store import RemoteStore
from .runs import CAMPAIGN_KEY, RunIndex, RunState, format_params, get_run_key, open_experiment, search_all_runs
from .tags import CHARTED_COUNT_TAG, HIDDEN_TAG_PREFIX, NOTE_TAG, PARENT_TAG
from .ui_links import UiLinks, build_experiment_tags, create_line_matcher

_RUN_STATUS_BY_TRIAL_STATE = {"pending": "RUNNING", "measured": "FINISHED", "failed": "FAILED"}
_RUN_STATUS_BY_CAMPAIGN_STATE = {"finished": "FINISHED", "failed": "FAILED", "interrupted": "KILLED"}
_DIRECTORY_TAG = f"{HIDDEN_TAG_PREFIX}directory"
_RESULTS_SINCE_TAG = f"{HIDDEN_TAG_PREFIX}results_since"
# These two record the generated text in a run's description, to distinguish it from the user's.
_CONCLUSION_TAG = f"{HIDDEN_TAG_PREFIX}conclusion"
_FAILURE_TAG = f"{HIDDEN_TAG_PREFIX}failure"
_MAX_BUFFERED_POINT_COUNT = 500


class RunWriter:
    """Keeps a campaign's runs equal to its journal.

    Construction finds or creates the campaign's run, sets it to RUNNING, and deletes the runs of trials that the
    journal does not have. Then call `log_trial` for every trial, `flush` periodically, and `close` at the end.

    Args:
        client: An open client of `store`.
        store: The store that holds the runs.
        campaign: The summary of the journal.
    """

    def __init__(self, client: MlflowClient, store: LocalStore | RemoteStore, campaign: CampaignMetadata) -> None:
        self._client = client
        self._campaign = campaign
        self._conditions = ParameterConditions.from_journal_settings(campaign.settings)
        self._progress = CampaignProgress(campaign)
        self._trials: dict[int, Trial] = {}
        self._verification = VerificationSummary()
        self._generated_note: str | None = None
        self._buffered_points: list[MetricPoint] = []

        campaign_runs = self._find_campaign_runs(is_shared=isinstance(store, RemoteStore))
        experiment_id = open_experiment(
            client,
            campaign_runs,
            store.format_experiment_name(campaign),
            store.artifact_root_uri,
            build_experiment_tags(campaign.objectives),
        )
        self._links = UiLinks(experiment_id)
        self._runs = RunIndex(client, experiment_id)
        self._metric_names = {name for state in self._runs.states.values() for name in state.metrics}
        journal_keys = {CAMPAIGN_KEY, *map(str, campaign.trial_numbers)}
        for key in self._runs.states.keys() - journal_keys:
            self._runs.delete_run(key)
        self._parent = self._open_campaign_run({run.info.run_id for run in campaign_runs})
        self._charted_count = int(self._parent.tags.get(CHARTED_COUNT_TAG, 0))
        self._artifacts = CampaignArtifacts(client, self._parent.artifact_uri, campaign)
        self._runs.set_status(self._parent, "RUNNING", 0)

    @property
    def page_fragment(self) -> str:
        """The URL fragment of the campaign's run in the UI."""
        return self._links.format_run_link(self._parent.run_id)

    def set_verification(self, verification: VerificationSummary) -> None:
        """Log `verification`, and remove the values of any earlier one."""
        self._runs.write_data(self._parent, {"outcome": verification.outcome})
        verified_numbers = self._verification.metrics.keys() | verification.metrics.keys()
        self._verification = verification
        for number in verified_numbers & self._trials.keys():
            self._update_trial_run(self._trials[number])

    def log_trial(self, trial: Trial) -> None:
        """Update the run of `trial`. Each measured trial must be logged once, in the journal's order."""
        self._trials[trial.number] = trial
        self._update_trial_run(trial)
        self._progress.add_trial(trial)
        if trial.state == "measured" and self._progress.measured_count > self._charted_count:
            self._add_chart_points(trial)

    def flush(self) -> None:
        """Update the report, the description and the charts of the campaign's run with the trials logged so far."""
        self._artifacts.update_report()
        self._update_campaign_note()
        if self._buffered_points:
            self._charted_count = self._buffered_points[-1].step
            self._client.log_batch(self._parent.run_id, self._buffered_points)
            self._runs.write_data(self._parent, {CHARTED_COUNT_TAG: str(self._charted_count)})
            self._buffered_points = []

    def close(self, stop_state: str, stop_time: float, is_report_outdated: bool) -> None:
        """End the campaign's run, and set the runs of its unfinished trials to KILLED.

        Args:
            stop_state: `finished`, `failed` or `interrupted`.
            stop_time: When the campaign stopped, in seconds since the Unix epoch.
            is_report_outdated: Whether the report describes a running campaign, so that its copy must be deleted.
        """
        self.flush()
        if is_report_outdated:
            self._artifacts.delete_report()
        stop_ms = _to_milliseconds(stop_time)
        for key, state in self._runs.states.items():
            if key != CAMPAIGN_KEY and state.status == "RUNNING" and not state.is_deleted:
                self._runs.set_status(state, "KILLED", stop_ms)
        self._runs.set_status(self._parent, _RUN_STATUS_BY_CAMPAIGN_STATE[stop_state], stop_ms)

    def _find_campaign_runs(self, is_shared: bool) -> list[Run]:
        """Return the revisions of the campaign's run. On a shared server, a copy of its directory has another run."""
        campaign = self._campaign
        runs = search_all_runs(self._client, f"attributes.start_time = {_to_milliseconds(campaign.creation_time)}")
        campaign_runs = [run for run in runs if get_run_key(run) == CAMPAIGN_KEY]
        if not is_shared:
            return campaign_runs
        return [run for run in campaign_runs if run.data.tags.get(_DIRECTORY_TAG, run.info.run_name) == campaign.name]

    def _open_campaign_run(self, campaign_run_ids: set[str]) -> RunState:
        """Return the campaign's run, replacing it if its parameters or its charts disagree with the journal."""
        campaign = self._campaign
        params = format_params(campaign.settings)
        results_since = str(campaign.results_since)
        state = self._runs.states.get(CAMPAIGN_KEY)
        is_outdated = state is not None and (
            state.run_id not in campaign_run_ids
            or state.has_other_params(params)
            or state.tags.get(_RESULTS_SINCE_TAG, "0.0") != results_since
            or int(state.tags.get(CHARTED_COUNT_TAG, 0)) > campaign.measured_count
        )
        tags = {"kind": "campaign", _RESULTS_SINCE_TAG: results_since, _DIRECTORY_TAG: campaign.name}
        tags |= campaign.engine_tags
        start_ms = _to_milliseconds(campaign.creation_time)
        state = self._runs.open_run(CAMPAIGN_KEY, campaign.name, start_ms, tags, is_outdated)
        self._runs.write_data(state, {_DIRECTORY_TAG: campaign.name}, params)
        return state

    def _update_trial_run(self, trial: Trial) -> None:
        key = str(trial.number)
        has_started = bool(trial.start_time) or trial.state == "measured"
        if trial.state == "invalid" or not has_started:
            self._runs.delete_run(key)
            return
        params = format_params(self._conditions.select_active_values(trial.design))
        metrics = self._collect_metrics(trial)
        self._metric_names.update(metrics)

        state = self._runs.states.get(key)
        is_outdated = state is not None and (state.has_other_params(params) or state.has_other_metrics(metrics))
        start_ms, end_ms = _to_milliseconds(trial.start_time), _get_end_time_ms(trial)
        state = self._runs.open_run(key, trial.label, start_ms, self._build_trial_tags(trial), is_outdated)
        self._runs.write_data(state, {PARENT_TAG: self._parent.run_id}, params, metrics, end_ms)
        self._update_failure_note(state, format_failure(trial.reason) if trial.state == "failed" else "")
        self._runs.set_status(state, _RUN_STATUS_BY_TRIAL_STATE[trial.state], end_ms)

    def _collect_metrics(self, trial: Trial) -> dict[str, float]:
        """Return the trial's finite measured, estimated and verified values and errors, by MLflow metric name."""
        metrics = flatten_metrics(trial.metrics)
        metrics |= flatten_metrics(trial.estimated, "estimated_")
        metrics |= flatten_metrics(self._verification.metrics.get(trial.number, {}), "verified_")
        return {name: value for name, value in metrics.items() if math.isfinite(value)}

    def _build_trial_tags(self, trial: Trial) -> dict[str, str]:
        tags = {
            "kind": "trial",
            "trial": str(trial.number),
            "origin": trial.origin,
            "generation": str(trial.generation),
            PARENT_TAG: self._parent.run_id,
            **self._campaign.engine_tags,
        }
        if trial.extends is not None:
            tags["extends"] = str(trial.extends)
        return tags

    def _add_chart_points(self, trial: Trial) -> None:
        step, time_ms = self._progress.measured_count, _get_end_time_ms(trial)
        values = self._progress.compute_chart_values(trial)
        self._buffered_points += [MetricPoint(name, value, time_ms, step) for name, value in values.items()]
        if len(self._buffered_points) >= _MAX_BUFFERED_POINT_COUNT:
            self.flush()

    def _update_failure_note(self, state: RunState, failure_text: str) -> None:
        previous_text = state.tags.get(_FAILURE_TAG)
        if previous_text is None:
            # A store of version 0.7.0 does not record which text is generated, but all of that text is indented.
            lines = state.tags.get(NOTE_TAG, "").splitlines() if state.status == "FAILED" else []
            previous_text = "\n".join(line for line in lines if line.startswith("    "))
        if failure_text != previous_text:
            generated_lines = {line for line in previous_text.splitlines() if line}
            self._write_note(state, failure_text, lambda line: line in generated_lines, {_FAILURE_TAG: failure_text})

    def _update_campaign_note(self) -> None:
        trials = self._progress.list_reference_and_front()
        trials_by_run_id = {self._runs.states[str(trial.number)].run_id: trial for trial in trials}
        conclusion = self._verification.format_line()
        note = self._links.format_campaign_note(
            self._parent.run_id, self._progress.measured_count, trials_by_run_id, conclusion
        )
        if note == self._generated_note:
            return
        previous_conclusion = self._parent.tags.get(_CONCLUSION_TAG)
        is_generated = create_line_matcher(self._metric_names, previous_conclusion)
        # An editor that was opened before the conclusion was removed may still save it, so its text stays recorded.
        recorded_conclusion = conclusion or previous_conclusion or ""
        self._write_note(self._parent, note, is_generated, {_CONCLUSION_TAG: recorded_conclusion})
        self._generated_note = note

    def _write_note(
        self, state: RunState, generated_text: str, is_generated: Callable[[str], bool], tags: Mapping[str, str]
    ) -> None:
        """Merge `generated_text` into the description as MLflow holds it now, and log `tags` in the same request."""
        state.tags = self._client.get_run(state.run_id).data.tags
        note = merge_note(state.tags.get(NOTE_TAG, ""), generated_text, is_generated)
        self._runs.write_data(state, {NOTE_TAG: note, **tags})


def _get_end_time_ms(trial: Trial) -> int:
    """Return the trial's end time, or its start time if it has not ended."""
    return _to_milliseconds(trial.end_time or trial.start_time)


def _to_milliseconds(time_s: float) -> int:
    return round(time_s * 1000)
