"""A design of the SciGlass barrel calorimeter: the shape and the number of the glass towers in one row.

A row runs along the beam. Its towers belong to seven families of equal shape, which are listed from z = 0 outwards. A
tower widens towards its back by its flare angle, so each tower tilts further than the one before it.

A design has two equivalent forms. The nested form has one list for each key, such as `flare_deg`. The flat form, which
a campaign uses for its parameters, has one number for each key, such as `flare_deg_1` to `flare_deg_7`.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from sciglass_opt.core.settings import Settings, lowercase_keys
from sciglass_opt.evaluation import ParameterValue
from sciglass_opt.evaluation.design_parsing import read_design_entries

from .barrel import FAMILY_COUNT, FORWARD_FAMILY_COUNT, MAX_TOWERS_PER_SIDE, TowerLengths

_FlareAngle = Annotated[float, Field(ge=0, le=45)]
_TowerCount = Annotated[int, Field(ge=0, le=MAX_TOWERS_PER_SIDE)]
_FaceHalfSize = Annotated[float, Field(ge=0.1, le=100)]
_FLAT_KEY_PATTERN = re.compile(r"(?P<name>flare_deg|towers_forward|towers_backward|length_cm)_(?P<family>\d)")


class BarrelDesign(Settings):
    """A design of the barrel. Each list has one value for each family of towers, from z = 0 outwards."""

    flare_deg: tuple[_FlareAngle, ...] = Field(min_length=FAMILY_COUNT, max_length=FAMILY_COUNT)
    """The half-angle by which the towers of each family widen along the row."""
    towers_forward: tuple[_TowerCount, ...] = Field(min_length=FORWARD_FAMILY_COUNT, max_length=FORWARD_FAMILY_COUNT)
    """The number of towers of each family in a row, at z > 0."""
    towers_backward: tuple[_TowerCount, ...] = Field(min_length=FAMILY_COUNT, max_length=FAMILY_COUNT)
    """The number of towers of each family in a row, at z < 0."""
    length_cm: TowerLengths | None = None
    """The tower length of each family. Default: the barrel's `length_cm`."""
    half_height_cm: _FaceHalfSize | None = None
    """Half the size of a tower's front face along the row. Default: the barrel's `half_height_cm`."""
    half_width_cm: _FaceHalfSize | None = None
    """Half the size of a tower's front face across the row. Default: the barrel's `half_width_cm`."""

    @model_validator(mode="before")
    @classmethod
    def _nest_flat_keys(cls, raw_table: Any) -> Any:
        """Convert keys of the flat form, such as `flare_deg_1`, to the lists of the nested form."""
        if not isinstance(raw_table, Mapping) or raw_table.keys() <= cls.model_fields.keys():
            return raw_table
        nested_table: dict[str, Any] = {}
        family_values: dict[str, dict[int, Any]] = defaultdict(dict)
        for key, value in lowercase_keys(raw_table).items():
            match = _FLAT_KEY_PATTERN.fullmatch(key)
            if match:
                family_values[match["name"]][int(match["family"])] = value
            else:
                nested_table[key] = value
        for name, values_by_family in family_values.items():
            family_numbers = sorted(values_by_family)
            is_consecutive = family_numbers == list(range(1, len(family_numbers) + 1))
            if name in nested_table or not is_consecutive:
                raise ValueError(f"specify {name} either as one list or as consecutive keys {name}_1, {name}_2, …")
            nested_table[name] = [values_by_family[number] for number in family_numbers]
        return nested_table

    def flat(self) -> dict[str, ParameterValue]:
        """Return the design in its flat form, as the parameters of a campaign. Keys that are not set are omitted."""
        parameters: dict[str, ParameterValue] = {}
        for name, value in self.model_dump(exclude_none=True).items():
            if isinstance(value, tuple):
                for family_number, family_value in enumerate(value, start=1):
                    parameters[f"{name}_{family_number}"] = family_value
            else:
                parameters[name] = value
        return parameters


REFERENCE = BarrelDesign(
    flare_deg=(1.16, 1.045, 0.929, 0.82, 0.70, 0.586, 0.46),
    towers_forward=(10, 6, 5, 5, 3),
    towers_backward=(10, 6, 5, 5, 5, 6, 2),
)
"""The design in the ePIC experiment's geometry of June 2023."""


def read_designs(path: Path) -> list[BarrelDesign]:
    """Return the designs in the JSON file at `path`, which has one design or a list of designs, in either form.

    Raises:
        UserError: The file is unreadable or not valid JSON, or a design has an unknown, missing or invalid key.
    """
    return [BarrelDesign.parse_table(raw_design, label) for label, raw_design in read_design_entries(path)]
