"""The conversion of calorimeter signals to energies.

The electromagnetic calorimeter (ECAL) is analogue. The hadronic calorimeter (HCAL) is analogue or semi-digital; a
semi-digital hit's signal is the highest of three thresholds that it crossed. With Nᵢ hits at threshold i, a hadron's
energy in a semi-digital HCAL has three estimators:

- `linear`: α₁N₁ + α₂N₂ + α₃N₃, which is equation 1 of arXiv:2002.09678.
- `quadratic`: the same, with each αᵢ a quadratic function of N = N₁ + N₂ + N₃.
- `density`: a weight for each threshold and each bin of density, the number of hits in the 3 × 3 × 3 cells around a
  hit. The ECAL's hits are weighted likewise.

The cache pickles the two models under this module's path, and event files store their field names.
"""

from importlib import resources
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from pfa.arrays import BoolArray, FloatArray, IntArray
from sciglass_opt.core.settings import Settings

EnergyEstimator = Literal["linear", "quadratic", "density"]
QuadraticCoefficients = tuple[float, float, float]

DENSITY_BIN_EDGES = (2, 5, 9, 14, 20)
"""The lowest density of each bin after the first."""
ECAL_THRESHOLDS_GEV = (0.02, 0.1)
"""The photon-scale energies that divide ECAL hits into three levels, like the HCAL's thresholds."""
DENSITY_BIN_COUNT = len(DENSITY_BIN_EDGES) + 1
DENSITY_CLASS_COUNT = 2 * 3 * DENSITY_BIN_COUNT
"""Two calorimeters, times three signal levels, times the density bins."""


class Quadratic(Settings):
    """The parameters of the quadratic estimator: αᵢ = aᵢ + bᵢN + cᵢN², where N is a cluster's number of HCAL hits."""

    ecal_hadron: float
    """The factor on an ECAL hit's signal."""
    alphas_gev: tuple[QuadraticCoefficients, QuadraticCoefficients, QuadraticCoefficients]
    """aᵢ, bᵢ and cᵢ for each threshold."""
    most_hits: int = Field(ge=1)
    """N is clipped to this upper end of the fitted range, so that no polynomial is extrapolated."""


class Calibration(Settings):
    """The constants that convert signals to GeV. An estimator without constants falls back to the linear one."""

    ecal_photon: float = Field(default=1, gt=0)
    """The factor on the signal of an ECAL hit that belongs to a photon."""
    ecal_hadron: float = Field(default=1, gt=0)
    """The factor on the signal of an ECAL hit that belongs to a hadron."""
    hcal_hadron: float = Field(default=1, gt=0)
    """The factor on the signal of a hit in an analogue HCAL."""
    alphas_gev: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """The energy of a hit at each threshold. If specified, the HCAL is semi-digital, with signals of 1, 2 or 3."""
    quadratic: Quadratic | None = None
    """The parameters of the quadratic estimator."""
    density: tuple[PositiveFloat, ...] | None = Field(
        default=None, min_length=DENSITY_CLASS_COUNT, max_length=DENSITY_CLASS_COUNT
    )
    """The weight of each class of `assign_density_classes`: a factor in the ECAL, and an energy in GeV in the HCAL."""

    @model_validator(mode="after")
    def _check_semi_digital(self) -> Self:
        if (self.quadratic or self.density) and not self.alphas_gev:
            raise ValueError("quadratic and density apply only to a semi-digital HCAL, so they require alphas_gev")
        return self

    def compute_hit_energies_gev(
        self, estimator: EnergyEstimator, in_hcal: BoolArray, signal: FloatArray, density: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each hit's energy if it belongs to a photon, and its energy if it belongs to a hadron.

        `in_hcal`, `signal` and `density` have a value for each hit. The quadratic `estimator` is defined only for
        clusters, so it gives the linear energies here.
        """
        if self.alphas_gev is None:
            hcal_gev = self.hcal_hadron * signal
        else:
            threshold_index = np.where(in_hcal, signal, 1).astype(np.int64) - 1
            hcal_gev = np.array(self.alphas_gev)[threshold_index]
        photon_gev = np.where(in_hcal, hcal_gev, self.ecal_photon * signal)
        if estimator == "density" and self.density:
            weights = np.array(self.density)[assign_density_classes(in_hcal, signal, density, self.ecal_photon)]
            return photon_gev, weights * compute_hit_amplitudes(in_hcal, signal)
        return photon_gev, np.where(in_hcal, hcal_gev, self.ecal_hadron * signal)

    def compute_hadron_energies_gev(
        self,
        estimator: EnergyEstimator,
        in_hcal: BoolArray,
        signal: FloatArray,
        hit_gev: FloatArray,
        hit_cluster: IntArray,
        cluster_count: int,
    ) -> FloatArray:
        """Return the energy of each cluster if it is a hadron.

        Args:
            estimator: The estimator. All but the quadratic one sum `hit_gev`.
            in_hcal: Whether each hit is in the HCAL.
            signal: Each hit's signal.
            hit_gev: Each hit's hadron energy from `compute_hit_energies_gev`.
            hit_cluster: Each hit's cluster, which must not be negative.
            cluster_count: The number of clusters.
        """
        if estimator != "quadratic" or self.quadratic is None:
            return np.bincount(hit_cluster, hit_gev, cluster_count).astype(np.float64)
        linear_terms = compute_linear_terms(in_hcal, signal, hit_cluster, cluster_count)
        terms = compute_quadratic_terms(linear_terms, self.quadratic.most_hits)
        coefficients = np.append(self.quadratic.ecal_hadron, self.quadratic.alphas_gev)
        return np.asarray(terms @ coefficients).clip(min=0)


def load_shipped_calibration(detector_kind: str) -> Calibration:
    """Return the calibration of the simulated detector of `detector_kind` (`ild` or `prototype`) with its defaults."""
    return Calibration.model_validate_json(resources.files(__package__).joinpath(f"{detector_kind}.json").read_text())


def compute_hit_amplitudes(in_hcal: BoolArray, signal: FloatArray) -> FloatArray:
    """Return the value that each hit's weight multiplies: 1 where `in_hcal` is True, and otherwise its `signal`."""
    return np.where(in_hcal, 1, signal)


def compute_linear_terms(
    in_hcal: BoolArray, signal: FloatArray, hit_cluster: IntArray, cluster_count: int
) -> FloatArray:
    """Return for each of `cluster_count` clusters a row with its total ECAL signal, N₁, N₂ and N₃.

    `in_hcal`, `signal` and `hit_cluster` have a value for each hit.
    """
    column = np.where(in_hcal, signal, 0).astype(np.int64)
    totals = np.bincount(4 * hit_cluster + column, compute_hit_amplitudes(in_hcal, signal), 4 * cluster_count)
    return totals.reshape(-1, 4).astype(np.float64)


def compute_quadratic_terms(linear_terms: FloatArray, max_hit_count: int) -> FloatArray:
    """Expand each row of `linear_terms` to the ECAL signal and Nᵢ, NᵢN, NᵢN², with N clipped to `max_hit_count`."""
    hit_count = np.minimum(linear_terms[:, 1:].sum(axis=1), max_hit_count)
    hcal_terms = [linear_terms[:, threshold] * hit_count**power for threshold in (1, 2, 3) for power in range(3)]
    return np.column_stack([linear_terms[:, 0], *hcal_terms])


def assign_density_classes(in_hcal: BoolArray, signal: FloatArray, density: IntArray, ecal_photon: float) -> IntArray:
    """Return each hit's class, numbered by `in_hcal`, then by the level of its `signal`, then by its `density` bin.

    `ecal_photon` converts an ECAL signal to GeV.
    """
    ecal_level = np.searchsorted(ECAL_THRESHOLDS_GEV, ecal_photon * signal)
    # The ECAL has the levels 0 to 2, and the HCAL's thresholds are the levels 3 to 5.
    level = np.where(in_hcal, 2 + signal, ecal_level).astype(np.int64)
    return level * DENSITY_BIN_COUNT + np.searchsorted(DENSITY_BIN_EDGES, density, side="right")
