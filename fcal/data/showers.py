"""The table of reconstructed calorimeter showers, into which every file is read and on which every model runs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fcal.geometry import FIDUCIAL_THETA_DEG, compute_theta_deg
from sciglass_opt.core.errors import UserError

Float32Array = NDArray[np.float32]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

_COLUMN_DESCRIPTIONS = {
    "label": "labels (`label`, or `isPhotonShower` and `isSplitOff`)",
    "energy_gev": "shower energies (`showerE`)",
    "thrown_gev": "thrown energies (`thrownE` or `thrownEnergy`)",
    "event": "event identifiers (`event`)",
    "position_cm": "positions (`position_cm`)",
    "time_ns": "times (`time_ns`)",
    "track": "tracks (`track`)",
    "pions_gev": "the thrown charged pions of ω events (`pions_gev`, or `thrownPiPlus` and `thrownPiMinus`)",
}
"""How an error message refers to each optional column, with the names that the column has in files."""


class Label(IntEnum):
    """The true origin of a shower.

    Attributes:
        TRACK_MATCHED: The shower lies where a charged track enters the calorimeter. All other showers are neutral.
        UNDEFINED: The origin is unknown, or is a photon that also has a more energetic shower.
        SPLIT_OFF: A secondary shower of a hadron, away from its track.
        PHOTON: The most energetic shower of a photon.
    """

    TRACK_MATCHED = -2
    UNDEFINED = -1
    SPLIT_OFF = 0
    PHOTON = 1


@dataclass(frozen=True)
class Showers:
    """A table with one row for each shower. A column that the showers' source lacks is None.

    Attributes:
        patches: The energies in GeV of N × N cells, by row and column, centred on the cell with the highest energy.
        label: The `Label` values.
        energy_gev: The reconstructed energy.
        thrown_gev: The true energy of the thrown particle that contributed the most light to the shower.
        event: An identifier that the showers of one event have in common.
        position_cm: x, y and z relative to the target.
        time_ns: The time since the collision.
        track: The nearest charged track at the shower's depth: x and y in cm, time in ns and momentum in GeV.
            All four are 0 if the event has no track.
        pions_gev: In an ω → π⁺π⁻π⁰ event, the sum of the thrown charged pions' px, py, pz and E.
    """

    patches: Float32Array
    label: NDArray[np.int8] | None = None
    energy_gev: Float32Array | None = None
    thrown_gev: Float32Array | None = None
    event: IntArray | None = None
    position_cm: Float32Array | None = None
    time_ns: Float32Array | None = None
    track: Float32Array | None = None
    pions_gev: Float32Array | None = None

    def __len__(self) -> int:
        return len(self.patches)

    @classmethod
    def concatenate_tables(cls, tables: Sequence[Self]) -> Self:
        """Return the rows of all `tables`, which must each have the columns of the first."""
        columns = {}
        for name in tables[0].get_columns():
            columns[name] = np.concatenate([table.require_column(name) for table in tables])
        return cls(**columns)

    def get_columns(self) -> dict[str, NDArray[Any]]:
        """Return the columns that are not None, by name."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: column for name, column in columns.items() if column is not None}

    def require_column(self, name: str) -> NDArray[Any]:
        """Return the column `name`. Raise `UserError` if it is None."""
        column: NDArray[Any] | None = getattr(self, name)
        if column is None:
            raise UserError(f"this operation requires {_COLUMN_DESCRIPTIONS[name]}, but the showers have none")
        return column

    def sum_patches_gev(self) -> Float32Array:
        """Return the total energy in each shower's patch."""
        return np.asarray(self.patches.sum(axis=(1, 2)))

    def select_rows(self, rows: NDArray[Any] | slice) -> Self:
        """Return the showers at `rows`, which is a slice, an array of indices or a Boolean mask."""
        return type(self)(**{name: column[rows] for name, column in self.get_columns().items()})

    def select_neutral(self) -> Self:
        """Return the showers that match no track. Without labels, those are all showers."""
        if self.label is None:
            return self
        return self.select_rows(self.label != Label.TRACK_MATCHED)

    def select_labeled(self) -> Self:
        """Return the photons and the split-offs. Raise `UserError` if there are no labels."""
        return self.select_rows(self.require_column("label") >= Label.SPLIT_OFF)

    def fiducial_photons(self) -> Self:
        """Return the photons within `FIDUCIAL_THETA_DEG`, or all photons if there are no positions.

        Raises:
            UserError: There are no labels.
        """
        is_selected = self.require_column("label") == Label.PHOTON
        if self.position_cm is not None:
            min_theta_deg, max_theta_deg = FIDUCIAL_THETA_DEG
            theta_deg = compute_theta_deg(self.position_cm.astype(np.float64))
            is_selected &= (theta_deg >= min_theta_deg) & (theta_deg <= max_theta_deg)
        return self.select_rows(is_selected)
