"""Finding, restoring and replacing MLflow runs, even if a user has renamed, retagged or deleted them in the UI.

Each run of a campaign has a *key* in a hidden tag: `campaign` for the campaign's own run, and otherwise the number of
its trial. MLflow can neither remove a metric nor change a parameter. A run with an outdated one is therefore replaced
by a new *revision* with the same key, which inherits its name, description and tags. The previous revision is moved to
MLflow's deleted runs.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric as MetricPoint
from mlflow.entities import Param, Run, RunTag, ViewType
from mlflow.store.entities import PagedList

from .tags import CHARTED_COUNT_TAG, HIDDEN_TAG_PREFIX, PARENT_TAG

CAMPAIGN_KEY = "campaign"
_KEY_TAG = f"{HIDDEN_TAG_PREFIX}key"
_REVISION_TAG = f"{HIDDEN_TAG_PREFIX}revision"
_NAME_TAG = "mlflow.runName"
_MAX_PARAM_KEY_LENGTH = 250
_MAX_PARAM_VALUE_LENGTH = 6000
_EXPERIMENTS_PER_QUERY = 500
_RUNS_PER_PAGE = 2000


def search_all_runs(client: MlflowClient, filter_string: str) -> Iterator[Run]:
    """Yield the runs of `client` that match `filter_string`, including deleted runs and experiments."""
    experiments = _iterate_pages(partial(client.search_experiments, ViewType.ALL))
    for batch in batched(experiments, _EXPERIMENTS_PER_QUERY, strict=False):
        experiment_ids = [experiment.experiment_id for experiment in batch]
        yield from _iterate_pages(partial(client.search_runs, experiment_ids, filter_string, ViewType.ALL))


def open_experiment(
    client: MlflowClient, existing_runs: list[Run], name: str, artifact_root_uri: str | None, tags: Mapping[str, str]
) -> str:
    """Find or create an experiment, restore it if it is deleted, and return its ID.

    Args:
        client: The client of the store.
        existing_runs: Runs that identify the experiment even if the user has renamed it.
        name: Identifies the experiment if `existing_runs` is empty, and names a new one.
        artifact_root_uri: The location of a new experiment's artifacts, or None for the store's default.
        tags: The tags of a new experiment.
    """
    experiment = client.get_experiment_by_name(name)
    experiment_ids = [run.info.experiment_id for run in existing_runs]
    if experiment_ids and (experiment is None or experiment.experiment_id not in experiment_ids):
        experiment = client.get_experiment(experiment_ids[0])
    if experiment is None:
        return client.create_experiment(name, artifact_root_uri, dict(tags))
    if experiment.lifecycle_stage != "active":
        client.restore_experiment(experiment.experiment_id)
    return str(experiment.experiment_id)


def get_run_key(run: Run) -> str | None:
    """Return the key of `run`, or None if it belongs to no campaign, as one that the user has created."""
    tags: dict[str, str] = run.data.tags
    if _KEY_TAG in tags:
        return tags[_KEY_TAG]
    # A run in a store of version 0.7.0 has only the visible tags.
    if PARENT_TAG in tags:
        return tags.get("trial")
    return CAMPAIGN_KEY if tags.get("kind") == CAMPAIGN_KEY else None


def format_params(values: Mapping[str, Any]) -> dict[str, str]:
    """Return `values` as MLflow parameters: as truncated text, with `_` for the characters that a key cannot have."""
    return {
        re.sub(r"[^\w.\- :]", "_", key)[:_MAX_PARAM_KEY_LENGTH]: str(value)[:_MAX_PARAM_VALUE_LENGTH]
        for key, value in values.items()
    }


@dataclass
class RunState:
    """A local copy of what MLflow holds for one run, as of the last read or write."""

    run_id: str
    artifact_uri: str
    status: str
    is_deleted: bool
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]

    @classmethod
    def from_run(cls, run: Run) -> RunState:
        """Return the state of `run`."""
        info, data = run.info, run.data
        is_deleted = info.lifecycle_stage != "active"
        return cls(info.run_id, info.artifact_uri, info.status, is_deleted, data.tags, data.params, data.metrics)

    @property
    def revision(self) -> int:
        """The number of earlier runs with the same key."""
        return int(self.tags.get(_REVISION_TAG, 0))

    def has_other_params(self, params: Mapping[str, str]) -> bool:
        """Return whether the run has a parameter that `params` lacks or has with another value."""
        return not self.params.items() <= params.items()

    def has_other_metrics(self, metrics: Mapping[str, float]) -> bool:
        """Return whether the run has a metric that `metrics` lacks or has with another value."""
        return not all(math.isclose(value, metrics.get(name, math.nan)) for name, value in self.metrics.items())


class RunIndex:
    """The runs that `client` has in the experiment `experiment_id`. Each method writes only what differs.

    Construction deletes every revision but the latest, which an interrupted replacement can leave active.

    Attributes:
        states: The latest revision of each run, by key.
    """

    def __init__(self, client: MlflowClient, experiment_id: str) -> None:
        self._client = client
        self._experiment_id = experiment_id
        self.states: dict[str, RunState] = {}
        runs = _iterate_pages(partial(client.search_runs, [experiment_id], "", ViewType.ALL, _RUNS_PER_PAGE))
        keyed_states = [(get_run_key(run), RunState.from_run(run)) for run in runs]
        for key, state in sorted(keyed_states, key=lambda pair: pair[1].revision):
            if key is not None:
                self._replace_state(key, state)

    def open_run(self, key: str, name: str, start_ms: int, tags: Mapping[str, str], is_outdated: bool) -> RunState:
        """Return the run of `key`, restored if it was deleted.

        If it is missing or `is_outdated`, a new revision is created from `name`, `start_ms` and `tags`.
        """
        state = self.states.get(key)
        if state is None or is_outdated:
            return self._create_revision(key, name, start_ms, tags)
        if state.is_deleted:
            self._client.restore_run(state.run_id)
            state.is_deleted = False
        self.write_data(state, tags={_KEY_TAG: key})
        return state

    def delete_run(self, key: str) -> None:
        """Move the run of `key`, if it has one, to MLflow's deleted runs."""
        state = self.states.get(key)
        if state and not state.is_deleted:
            self._client.delete_run(state.run_id)
            state.is_deleted = True

    def write_data(
        self,
        state: RunState,
        tags: Mapping[str, str] = {},
        params: Mapping[str, str] = {},
        metrics: Mapping[str, float] = {},
        time_ms: int = 0,
    ) -> None:
        """Log the `tags` that differ from `state`, and the `params` and `metrics` (at `time_ms`) that it lacks."""
        new_tags = [RunTag(key, value) for key, value in tags.items() if state.tags.get(key) != value]
        new_params = [Param(key, value) for key, value in params.items() if key not in state.params]
        new_points = [MetricPoint(key, value, time_ms, 0) for key, value in metrics.items() if key not in state.metrics]
        if new_tags or new_params or new_points:
            self._client.log_batch(state.run_id, new_points, new_params, new_tags)
            state.tags |= tags
            state.params |= params
            state.metrics |= metrics

    def set_status(self, state: RunState, status: str, time_ms: int) -> None:
        """Set the `status` of the run of `state`. `time_ms` is its end time, unless `status` is RUNNING."""
        if status == state.status:
            return
        if status == "RUNNING":
            self._client.update_run(state.run_id, status=status)
        else:
            self._client.set_terminated(state.run_id, status, time_ms)
        state.status = status

    def _create_revision(self, key: str, name: str, start_ms: int, tags: Mapping[str, str]) -> RunState:
        previous_state = self.states.get(key)
        inherited_tags, revision = {}, 0
        if previous_state:
            inherited_tags = self._client.get_run(previous_state.run_id).data.tags
            # The new run has no chart points yet.
            inherited_tags.pop(CHARTED_COUNT_TAG, None)
            revision = previous_state.revision + 1
        all_tags = {_NAME_TAG: name, **inherited_tags, **tags, _KEY_TAG: key, _REVISION_TAG: str(revision)}
        state = RunState.from_run(self._client.create_run(self._experiment_id, start_ms, all_tags))
        self._replace_state(key, state)
        return state

    def _replace_state(self, key: str, state: RunState) -> None:
        """Make `state` the latest revision of `key`, and delete the previous one."""
        self.delete_run(key)
        self.states[key] = state


def _iterate_pages[T](search: Callable[..., PagedList[T]]) -> Iterator[T]:
    """Yield the items of all pages of one of the client's paginated searches."""
    page = search()
    yield from page
    while page.token:
        page = search(page_token=page.token)
        yield from page
