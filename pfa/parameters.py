"""The search parameters of the particle-flow evaluator, and their mapping to its nested settings.

Every number in the settings can be a parameter. Its name is its path with `_` for each dot, and a position from 1 for
an item of a list: `arbor_radius_mm_2` is the second value of `arbor.radius_mm`. A design assigns values to parameters.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sciglass_opt.core.settings import Settings
from sciglass_opt.evaluation import Design, Integer, Parameter, ParameterValue, Real

DETECTOR_PARAMETERS: list[Parameter] = [
    Real("ecal_cell_mm", 4, 15, log=True),
    Real("hcal_cell_mm", 8, 30, log=True),
    Integer("hcal_layers", 28, 48),
    Real("thresholds_pc_1", 0.1, 0.5, log=True),
    Real("thresholds_pc_2", 2, 9),
    Real("thresholds_pc_3", 10, 30),
]
RECLUSTERING_PARAMETERS: list[Parameter] = [
    Real("sharing_sharpness", 0.7, 3, log=True),
    Real("sharing_neutral_odds", 0.4, 2.5, log=True),
    Real("sharing_region_mm", 80, 1000, log=True),
    Real("labels_min_hadron_gev", 0.05, 1, log=True),
]
CLUSTERING_PARAMETERS: list[Parameter] = [
    Real("arbor_radius_mm_1", 9, 40, log=True),
    Real("arbor_radius_mm_2", 30, 90, log=True),
    Real("leftovers_join_mm_1", 20, 300, log=True),
    Real("merging_core_mm", 8, 50, log=True),
    Real("merging_contact_mm", 10, 80, log=True),
    Real("merging_contact_chi", 0.5, 3),
    Real("merging_cone_rad", 0.1, 0.7),
    Real("merging_photon_chi", -2, 2),
    Real("merging_photon_fragment_gev", 0.1, 3, log=True),
    Real("merging_photon_fragment_mm", 15, 120, log=True),
    Real("merging_fragment_gev", 0.5, 6, log=True),
    Real("merging_neutral_fragment_mm", 30, 250, log=True),
    Real("merging_charged_fragment_mm", 60, 400, log=True),
    Real("merging_charged_fragment_chi", 1, 4),
    Real("merging_pointing_mm", 10, 200, log=True),
    Real("labels_photon_angle_rad", 0.2, 1.2),
]


class _NumberLocation(NamedTuple):
    """The parameter `name` of a number, which is stored at `container[key]` in a table or a list."""

    name: str
    container: Any
    key: str | int


def flatten_settings(settings: Settings) -> dict[str, ParameterValue]:
    """Return every number in `settings`, by its parameter name."""
    # Validation converts a default such as 30 to the float type of its field.
    table = type(settings).model_validate(settings.model_dump()).model_dump(mode="json")
    return {name: container[key] for name, container, key in _locate_numbers(table)}


def apply_design(settings: Settings, design: Design) -> dict[str, Any]:
    """Return `settings` as an unvalidated table, in which the values of `design` replace the numbers that it names."""
    table = settings.model_dump(mode="json")
    for name, container, key in _locate_numbers(table):
        if name in design:
            container[key] = design[name]
    return table


def create_default_parameter(name: str, value: ParameterValue) -> Parameter:
    """Return the parameter `name` with a range from half of `value` to twice `value`, or from 0 to 1 for 0.0."""
    if isinstance(value, int):
        return Integer(name, (value + 1) // 2, 2 * value)
    if value == 0:
        return Real(name, 0, 1)
    lower, upper = sorted((float(value) / 2, 2 * float(value)))
    return Real(name, lower, upper)


def _locate_numbers(table: Mapping[str, Any], prefix: str = "") -> Iterator[_NumberLocation]:
    for key, value in table.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from _locate_numbers(value, f"{name}_")
        elif isinstance(value, list):
            for index in range(len(value)):
                yield _NumberLocation(f"{name}_{index + 1}", value, index)
        elif isinstance(value, int | float):
            yield _NumberLocation(name, table, key)
