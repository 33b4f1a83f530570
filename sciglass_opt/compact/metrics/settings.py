"""The `[evaluator.measure.NAME]` tables of the `compact` evaluator, each of which declares one metric.

A metric has exactly one definition: a built-in `kind`, the user's Python `function`, an external `command`, or a
`formula` of the parameters. `MetricSettings` has the keys that all evaluators have in common, such as `goal`.
"""

import shlex
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from sciglass_opt.core.settings import Lowercase, ScalarOrList, format_unknown_name, lowercase_keys
from sciglass_opt.declarative.evaluator import MetricSettings
from sciglass_opt.declarative.user_function import FunctionSetting

from .kinds import METRIC_KINDS

ResolutionEstimator = Literal["rms90", "std"]

_DEFINITION_KEYS = ("kind", "function", "command", "formula")
_USER_CODE_KEYS = ("depends_on", "input", "hit_fields")
# The optional keys that each built-in kind or other definition uses. A key that is not listed is valid for all.
_KEYS_BY_DEFINITION = {name: kind.keys for name, kind in METRIC_KINDS.items()} | {
    "function": (*_USER_CODE_KEYS, "tree", "branches", "paths"),
    "command": _USER_CODE_KEYS,
    "formula": (),
}
# Stored journals have these keys for every metric. Any other key is stored only if it is not at its default.
_ALWAYS_STORED_KEYS = (
    *_DEFINITION_KEYS, "goal", "corner", "log", "label", "sample", "collections", "threshold_mev", "pions",
    "efficiency", "depends_on",
)  # fmt: skip


class CompactMetricSettings(MetricSettings):
    """A metric. It has one of `kind`, `function`, `command` and `formula`. Most built-in metrics need no `goal`."""

    kind: Annotated[str, Lowercase] | None = None
    """The [built-in metric](compact-metrics.md#built-in-metrics), such as `resolution`. Default: the metric's name."""
    function: FunctionSetting | None = None
    """The function that computes the metric: `FILE.py:NAME` or `MODULE:NAME`, or in Python the function itself."""
    command: str | None = None
    """The command line of a program that prints the metric as JSON. It is not passed to a shell."""
    sample: Annotated[str, Lowercase] | None = None
    """The name of the sample on which the metric is measured. Default: the first sample."""
    collections: Annotated[tuple[str, ...], ScalarOrList] = ()
    """The hit collections that a built-in metric sums; `containment` uses their detectors. Default: the collection of
    the only calorimeter."""
    threshold_mev: float = Field(default=0, ge=0)
    """A built-in metric uses only the hits above this energy."""
    time_window_ns: Annotated[tuple[float, ...], ScalarOrList] = ()
    """A built-in metric uses only the energy that is deposited up to this time, or within `[start, end]`."""
    subtract_time_of_flight: bool = False
    """Whether `time_window_ns` counts from the time at which light from the origin would reach the hit."""
    pions: Annotated[str, Lowercase] = "pions"
    """For `pion_rejection`, `e_over_pi` and `e_over_h`: the name of the pions' sample."""
    efficiency: float = Field(default=0.95, gt=0, lt=1)
    """For `pion_rejection`: the fraction of `sample` that passes the cut on E/p."""
    scan: Annotated[tuple[Annotated[str, Lowercase], ...], ScalarOrList] = ()
    """For an energy scan: the names of its samples, as an alternative to one `sample` that has `scan_gev`."""
    fit_noise_term: bool = False
    """For `stochastic_term` and `constant_term`: whether the fit of σ/E also has the term c/E."""
    groom_e0_gev: float = Field(default=1.0, ge=0.1, le=5)
    """For `e_over_h`: E0 in the electromagnetic fraction of a pion's shower, 1 − (E / E0)^(m − 1)."""
    groom_m: float = Field(default=0.82, ge=0.5, lt=1)
    """For `e_over_h`: m in that fraction."""
    hit_weights: Annotated[Literal["log", "linear"], Lowercase] = "log"
    """For `position_resolution` and `angular_resolution`: whether a hit's weight is `log` or `linear` in its energy."""
    w0: float = Field(default=4.5, gt=0, le=20)
    """The parameter of the `log` weights, max(0, w0 + ln(E_hit / E_shower))."""
    origin_mm: tuple[float, float, float] | None = None
    """For `angular_resolution`: a point `[x, y, z]` from which the direction to the shower's centroid is measured.
    Default: the direction is the shower's principal axis."""
    min_layers: int = Field(default=3, ge=3, le=1000)
    """For the tracking metrics: the number of layers in which a track must have a hit to be fitted."""
    min_pt_gev: float = Field(default=0, ge=0)
    """For the tracking metrics: only charged primaries of at least this transverse momentum count."""
    max_abs_eta: float | None = Field(default=None, gt=0)
    """For the tracking metrics: only charged primaries up to this absolute pseudorapidity count. Default: no limit."""
    hit_resolution_um: Annotated[tuple[Annotated[float, Field(ge=0, le=1e5)], ...], ScalarOrList] = ()
    """For `momentum_resolution`, which requires it: the Gaussian smearing of a layer's measurement. One number, or one
    for each of `collections`."""
    vertex_resolution_um: float | None = Field(default=None, ge=0, le=1e5)
    """For `momentum_resolution`: if set, the fit includes the particle's vertex with this transverse resolution."""
    min_efficiency: float = Field(default=0.9, gt=0, le=1)
    """For `momentum_resolution`: a design is invalid if a smaller fraction of the charged primaries is fitted."""
    detectors: Annotated[tuple[str, ...], ScalarOrList] = Field(default=(), max_length=1000)
    """For a material metric: the subdetectors that count, including those nested in them. Default: all."""
    materials: Annotated[tuple[str, ...], ScalarOrList] = Field(default=(), max_length=1000)
    """For a material metric: the materials that count. Default: all."""
    depends_on: Annotated[tuple[str, ...], ScalarOrList] = ()
    """Other files that the function or command reads. An edit to one of them invalidates the metric's results."""
    hit_fields: Annotated[tuple[Literal["particle", "contributions"], ...], ScalarOrList] = ()
    """What the function or command reads of a hit besides its cell, energy, position and time: `particle`,
    `contributions` or both."""
    input: Annotated[str, Lowercase] | None = None
    """What the function or command reads: `hits`, or the name of a stage. Default: the last stage, or else `hits`."""
    tree: str | None = None
    """The TTree or RNTuple that the function reads in a stage's files. Default: `events`, or else the only one."""
    branches: Annotated[tuple[str, ...], ScalarOrList] = ()
    """The collections or branches that the function reads in a stage's files, with `*` as a wildcard. Default: all."""
    paths: bool = False
    """Whether the function receives the paths of a stage's files instead of their events."""
    presets: ClassVar = {"kind": {name: {"goal": kind.goal, "log": kind.log} for name, kind in METRIC_KINDS.items()}}

    @model_validator(mode="before")
    @classmethod
    def _check_kind(cls, raw_table: Any) -> Any:
        """Check `kind` before the fields, whose error would be only that `goal` is missing."""
        table = lowercase_keys(raw_table) if isinstance(raw_table, Mapping) else {}
        if table.get("kind") is None:
            return raw_table
        kind = str(table["kind"]).strip().lower()
        if kind not in METRIC_KINDS:
            raise ValueError(format_unknown_name("kind", kind, METRIC_KINDS, min_similarity=0.7))
        if not (METRIC_KINDS[kind].goal or table.get("goal")):
            raise ValueError(
                f'{kind} has no default goal, since its best value is 1. Set goal = "minimize" if it is above 1 in all '
                f'designs; otherwise set any goal, and optimise a metric with formula = "abs({kind} - 1)" instead'
            )
        return raw_table

    @field_validator("time_window_ns")
    @classmethod
    def _check_time_window(cls, times_ns: tuple[float, ...]) -> tuple[float, ...]:
        match times_ns:
            case ():
                return times_ns
            case (end_ns,) if end_ns > 0:
                return times_ns
            case (start_ns, end_ns) if start_ns < end_ns:
                return times_ns
        raise ValueError(f"should be a positive end time, or [start, end] with start < end (got {list(times_ns)})")

    @model_validator(mode="after")
    def _validate_definition(self) -> Self:
        definition_keys = [key for key in _DEFINITION_KEYS if getattr(self, key)]
        if len(definition_keys) != 1:
            specified_keys = " and ".join(definition_keys) or "none"
            raise ValueError(f"exactly one of kind, function, command and formula is required (got {specified_keys})")
        definition = self.kind or definition_keys[0]
        for key in filter(self._is_specified, type(self).model_fields):
            definitions = [name for name, keys in _KEYS_BY_DEFINITION.items() if key in keys]
            if definitions and definition not in definitions:
                raise ValueError(f"{key} is only for {', '.join(definitions)}, not for {definition}")
        if self.subtract_time_of_flight and not self.time_window_ns:
            raise ValueError("subtract_time_of_flight = true requires time_window_ns")
        if self.scan and self.sample:
            raise ValueError(f"scan and sample are alternatives; add {self.sample!r} to scan, or remove one of them")
        if len(set(self.scan)) < len(self.scan):
            raise ValueError(f"scan should list each sample once (got {list(self.scan)})")
        if self.hit_weights == "linear" and self._is_specified("w0"):
            raise ValueError(f'w0 = {self.w0:g} is only for hit_weights = "log"')
        if self.command and not shlex.split(self.command):
            raise ValueError("command is empty")
        return self

    @model_serializer(mode="wrap")
    def _omit_default_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        table = serialize(self)
        return {key: value for key, value in table.items() if key in _ALWAYS_STORED_KEYS or self._is_specified(key)}

    def _is_specified(self, key: str) -> bool:
        return bool(getattr(self, key) != type(self).model_fields[key].default)

    def uses_key(self, key: str) -> bool:
        """Return whether the metric is built in, and its kind has the optional `key`."""
        return self.kind is not None and key in METRIC_KINDS[self.kind].keys

    @property
    def runs_user_code(self) -> bool:
        """Whether a function or a command computes the metric."""
        return bool(self.function or self.command)


def infer_metric_kinds(raw_tables: Any) -> Any:
    """Return the unvalidated `[evaluator.measure]` table, with `kind = NAME` added to each metric without a definition.

    Raises:
        ValueError: A metric in `raw_tables` has no definition, and its name is not that of a built-in metric.
    """
    if not isinstance(raw_tables, Mapping):
        return raw_tables
    return {name: _infer_kind(name, raw_table) for name, raw_table in lowercase_keys(raw_tables).items()}


def _infer_kind(name: str, raw_table: Any) -> Any:
    if isinstance(raw_table, str):  # This is the short form `NAME = "minimize"`.
        raw_table = {"goal": raw_table}
    if not isinstance(raw_table, Mapping):
        return raw_table
    table = lowercase_keys(raw_table)
    if any(key in table for key in _DEFINITION_KEYS):
        return raw_table
    if name not in METRIC_KINDS:
        raise ValueError(
            f"{name} is not a built-in metric ({', '.join(METRIC_KINDS)}), so it requires kind, function, command or "
            "formula"
        )
    return {"kind": name} | table
