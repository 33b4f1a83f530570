"""The metrics `e_over_pi` and `e_over_h`, which compare a calorimeter's responses to electrons and to charged pions.

e/π is the ratio of the two mean responses, and depends on the energy. e/h is the ratio of the responses to the
electromagnetic and to the remaining part of a hadronic shower, and does not. They are related through the mean
electromagnetic fraction of a pion's shower, for which this module uses Groom's power law:

    π/e = f_em + (1 − f_em) h/e,    f_em = 1 − (E / E0)^(m − 1)
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from sciglass_opt.compact.metrics.definition import MetricContext, MetricInputs
from sciglass_opt.compact.metrics.event_values import EventValues, add_sample_summary, create_metric_task
from sciglass_opt.compact.metrics.hit_selection import HitSelection
from sciglass_opt.compact.metrics.settings import CompactMetricSettings
from sciglass_opt.compact.sources.samples import SampleSettings
from sciglass_opt.compact.sources.species import ELECTRON_PDG, PHOTON_PDG
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import FloatArray, Measurement, Verdict
from sciglass_opt.evaluation.statistics import estimate_ratio, estimate_weighted_mean
from sciglass_opt.execution.tasks import Task

_CHARGED_PION_PDG = 211
_MIN_PION_ENERGY_GEV = 5
"""Below about this energy, the power law does not describe the electromagnetic fraction."""


@dataclass(frozen=True)
class Compensation:
    """The metric `e_over_pi` or `e_over_h`, resolved against one detector.

    Attributes:
        kind: Which metric it is.
        sample_names: The samples of the electrons and of the pions.
        selection: The hits that it sums.
        e0_gev: E0 of the power law.
        exponent: m of the power law.
    """

    kind: str
    sample_names: tuple[str, str]
    selection: HitSelection
    e0_gev: float
    exponent: float

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the metric that `settings` declares for the detector and the samples of `context`.

        Raises:
            UserError: The collections are invalid, or a gun has the wrong particle or the wrong momenta.
        """
        assert settings.kind
        electron_name = context.get_sample_name(settings)
        electrons, pions = context.samples[electron_name], context.samples[settings.pions]
        if not electrons.file and abs(electrons.create_gun().pdg) not in (ELECTRON_PDG, PHOTON_PDG):
            raise UserError(f"the sample {electron_name} has particle = {electrons.particle}; set sample to electrons")
        if settings.kind == "e_over_h" and not pions.file:
            if abs(pions.create_gun().pdg) != _CHARGED_PION_PDG:
                raise UserError(f"the sample {settings.pions} has particle = {pions.particle}; use pi+ or pi-")
            _check_pion_energy(min(_get_momenta_gev(pions)))
        if not (electrons.file or pions.file) and _get_momenta_gev(electrons) != _get_momenta_gev(pions):
            raise UserError(
                f"the samples {electron_name} and {settings.pions} have the momenta {_get_momenta_gev(electrons)} and "
                f"{_get_momenta_gev(pions)} GeV; give both the same momenta"
            )
        selection = HitSelection.from_settings(settings, context)
        return cls(settings.kind, (electron_name, settings.pions), selection, settings.groom_e0_gev, settings.groom_m)

    @property
    def extra_hit_fields(self) -> Mapping[str, frozenset[str]]:
        """The hit fields that the time window needs, by sample name."""
        return dict.fromkeys(self.sample_names, self.selection.time_window.extra_hit_fields)

    def create_task(self, inputs: MetricInputs) -> Task:
        """Return the task that measures the metric on the samples in `inputs`."""
        samples = [inputs.samples[name] for name in self.sample_names]
        return create_metric_task(self.kind, samples, self.selection.compute_responses, self.measure_samples)

    def measure_samples(self, electrons: EventValues, pions: EventValues) -> Measurement | Verdict:
        """Return the metric, or an invalid `Verdict` if the design records too little energy to define it.

        Args:
            electrons: The results of `HitSelection.compute_responses` for the electrons.
            pions: The same for the pions.

        Raises:
            UserError: For `e_over_h`, a pion's energy is too low for the power law.
        """
        electron_values, electron_weights = electrons.select_defined_events()
        pion_values, pion_weights = pions.select_defined_events()
        pion_responses, pion_energies_gev = pion_values.T
        electron_response = estimate_weighted_mean(electron_values[:, 0], electron_weights)
        pion_response = estimate_weighted_mean(pion_responses, pion_weights)
        if min(electron_response.value, pion_response.value) <= 0:
            return self.selection.create_empty_verdict()
        if self.kind == "e_over_pi":
            return add_sample_summary(estimate_ratio(electron_response, pion_response), electron_weights, pion_weights)

        _check_pion_energy(pion_energies_gev.min())
        hadronic_fractions = (pion_energies_gev / self.e0_gev) ** (self.exponent - 1)
        h_over_e = _estimate_h_over_e(electron_response, pion_responses, hadronic_fractions, pion_weights)
        if h_over_e.value <= 0:
            pi_over_e = pion_response.value / electron_response.value
            return Verdict(-1, f"π/e = {pi_over_e:.3g} is below the electromagnetic fraction; the pions may leak")
        return add_sample_summary(estimate_ratio(Measurement(1, 0), h_over_e), electron_weights, pion_weights)


def _estimate_h_over_e(
    electron_response: Measurement, pion_responses: FloatArray, hadronic_fractions: FloatArray, weights: FloatArray
) -> Measurement:
    """Return h/e = 1 − (1 − π/e) / (1 − f_em). Both π and 1 − f_em are means over the pions, of any spectrum."""
    relative_responses = pion_responses / electron_response.value
    pi_over_e = estimate_weighted_mean(relative_responses, weights).value
    hadronic_fraction = estimate_weighted_mean(hadronic_fractions, weights).value
    h_over_e = 1 - (1 - pi_over_e) / hadronic_fraction
    # The residuals omit the energy dependence that the power law describes, which causes no error.
    residuals = relative_responses + (1 - h_over_e) * hadronic_fractions
    pion_error = estimate_weighted_mean(residuals, weights).error
    electron_error = pi_over_e * electron_response.error / electron_response.value
    return Measurement(h_over_e, math.hypot(pion_error, electron_error) / hadronic_fraction)


def _get_momenta_gev(gun: SampleSettings) -> list[float]:
    """Return the momenta of a scan, the bounds of a range or the one momentum of `gun`, in ascending order."""
    return sorted(set(gun.momentum_gev or gun.scan_gev))


def _check_pion_energy(energy_gev: float) -> None:
    if energy_gev < _MIN_PION_ENERGY_GEV:
        raise UserError(
            f"the pions have {energy_gev:.3g} GeV, but the electromagnetic fraction of e_over_h requires at least "
            f"{_MIN_PION_ENERGY_GEV} GeV; raise their momentum, or measure e_over_pi"
        )
