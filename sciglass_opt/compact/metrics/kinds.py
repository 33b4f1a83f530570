"""The table of built-in metrics, by the value of a metric's `kind`.

To add a kind, write a class that implements `MetricDefinition` and has a class method
`from_settings(settings, context)`, add its keys to `CompactMetricSettings`, and add a line to `METRIC_KINDS`.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class MetricKind:
    """A built-in metric.

    Attributes:
        class_path: The class that computes it, as `MODULE:NAME` relative to this package. It is imported on first use.
        goal: The default of the key `goal`, or None for a ratio whose best value is 1, which has no safe default.
        keys: The keys of `CompactMetricSettings` that it uses, besides those that every metric has.
        log: The default of the key `log`.
    """

    class_path: str
    goal: Literal["minimize", "maximize"] | None
    keys: tuple[str, ...]
    log: bool = False


TIME_KEYS = ("time_window_ns", "subtract_time_of_flight")
_HIT_KEYS = ("collections", "threshold_mev", *TIME_KEYS)
_SCAN_FIT_KEYS = (*_HIT_KEYS, "scan", "fit_noise_term")
_PION_KEYS = (*_HIT_KEYS, "pions")
_SHOWER_KEYS = (*_HIT_KEYS, "hit_weights", "w0")
_TRACK_KEYS = (*_HIT_KEYS, "min_layers", "min_pt_gev", "max_abs_eta")
_TRACK_FIT_KEYS = (*_TRACK_KEYS, "hit_resolution_um", "vertex_resolution_um", "min_efficiency")
_MATERIAL_KEYS = ("detectors", "materials")

METRIC_KINDS = {
    "response": MetricKind("builtin:BuiltinMetric", "maximize", _HIT_KEYS),
    "resolution": MetricKind("builtin:BuiltinMetric", "minimize", _HIT_KEYS),
    "tail_fraction": MetricKind("builtin:BuiltinMetric", "minimize", _HIT_KEYS),
    "containment": MetricKind("builtin:BuiltinMetric", "maximize", ("collections",)),
    "pion_rejection": MetricKind("builtin:BuiltinMetric", "maximize", (*_PION_KEYS, "efficiency"), log=True),
    "hit_count": MetricKind("builtin:BuiltinMetric", "minimize", _HIT_KEYS),
    "stochastic_term": MetricKind("calorimeter.energy_scan:EnergyScan", "minimize", _SCAN_FIT_KEYS),
    "constant_term": MetricKind("calorimeter.energy_scan:EnergyScan", "minimize", _SCAN_FIT_KEYS),
    "linearity": MetricKind("calorimeter.energy_scan:EnergyScan", "minimize", (*_HIT_KEYS, "scan")),
    "e_over_pi": MetricKind("calorimeter.compensation:Compensation", None, _PION_KEYS),
    "e_over_h": MetricKind("calorimeter.compensation:Compensation", None, (*_PION_KEYS, "groom_e0_gev", "groom_m")),
    "position_resolution": MetricKind("calorimeter.position:ShowerResolution", "minimize", _SHOWER_KEYS),
    "angular_resolution": MetricKind("calorimeter.position:ShowerResolution", "minimize", (*_SHOWER_KEYS, "origin_mm")),
    "momentum_resolution": MetricKind("tracking.metrics:MomentumResolution", "minimize", _TRACK_FIT_KEYS),
    "tracking_efficiency": MetricKind("tracking.metrics:TrackingEfficiency", "maximize", _TRACK_KEYS),
    "photon_yield": MetricKind("photon_yield:PhotonYield", "maximize", ("collections", *TIME_KEYS)),
    "radiation_lengths": MetricKind("material.lengths:MaterialLengths", "minimize", _MATERIAL_KEYS),
    "interaction_lengths": MetricKind("material.lengths:MaterialLengths", "maximize", _MATERIAL_KEYS),
    "mass_kg": MetricKind("material.mass:DetectorMass", "minimize", _MATERIAL_KEYS),
}
