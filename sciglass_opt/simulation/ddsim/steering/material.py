"""The geometry queries for the amount of material. `sciglass_opt.compact.metrics.material` is their client.

Each is a function of the job, runs after the detector has been built, and returns JSON data. The job's `detectors` and
`materials` are the names of those that count; an empty list selects all.
"""

import math
from typing import Any, NamedTuple

from .headers import declare_header

_PILOT_POINT_COUNT = 2000
_MAX_POINT_COUNT = 10**7
_TARGET_RELATIVE_ERROR = 5e-4


class _SampledTerm(NamedTuple):
    """A term of the mass, which is `box_mass_kg` times the fraction of its bounding box that `volume` fills."""

    volume: Any
    box_mass_kg: float


def declare_material_headers() -> None:
    """Compile the C++ code of these queries."""
    declare_header("ownership.h")
    declare_header("material.h")


def list_names(_job: dict[str, Any]) -> dict[str, Any]:
    """Return the names of the `detectors` that have a placement, and of all defined `materials`."""
    import dd4hep

    description = dd4hep.Detector.getInstance()
    detector_names = [str(name) for name, _ in description.detectors()]
    return {
        "detectors": [name for name in detector_names if description.detector(name).placement().isValid()],
        "materials": [str(material.GetName()) for material in description.manager().GetListOfMaterials()],
    }


def trace_rays(job: dict[str, Any]) -> dict[str, Any]:
    """Return as `lengths` the result of `trace_ray` in material.h for each of the job's `rays`."""
    import ROOT

    selection = ROOT.sciglass_opt.Selection(job["detectors"], job["materials"])
    trace_ray = ROOT.sciglass_opt.trace_ray
    return {"lengths": [list(trace_ray(selection, ray)) for ray in job["rays"]]}


def compute_mass(job: dict[str, Any]) -> dict[str, Any]:
    """Return `mass_kg` and its standard `error_kg`. Shapes without a formula are sampled with the job's `seed`."""
    import dd4hep
    import ROOT

    native = ROOT.sciglass_opt
    expansion = native.MassExpansion(native.Selection(job["detectors"], job["materials"]))
    exact_mass_kg = 0.0
    sampled_terms = []
    for index, density_g_cm3 in enumerate(expansion.net_densities_g_cm3):
        volume = expansion.volumes[index]
        kg_per_capacity = density_g_cm3 / 1000 / dd4hep.cm**3
        capacity = native.compute_exact_capacity(volume.GetShape())
        if capacity >= 0:
            exact_mass_kg += kg_per_capacity * capacity
        else:
            sampled_terms.append(_SampledTerm(volume, kg_per_capacity * native.compute_box_capacity(volume)))

    random = ROOT.TRandom3(job["seed"] % (2**32 - 1) + 1)  # The seed 0 would be replaced by a random one.
    point_counts = _allocate_points(sampled_terms, exact_mass_kg, random)
    estimates = [_sample_term(term, point_counts[index], random) for index, term in enumerate(sampled_terms)]
    return {
        "mass_kg": exact_mass_kg + sum(mass_kg for mass_kg, _ in estimates),
        "error_kg": math.sqrt(sum(error_kg**2 for _, error_kg in estimates)),
    }


def _sample_term(term: _SampledTerm, point_count: int, random: Any) -> tuple[float, float]:
    """Return the mass of `term` and its binomial error, in kg. The error is not zero if no point or all are inside."""
    import ROOT

    inside_count = ROOT.sciglass_opt.count_points_inside(term.volume, point_count, random)
    smoothed_fraction = (inside_count + 1) / (point_count + 2)
    fraction_error = math.sqrt(smoothed_fraction * (1 - smoothed_fraction) / point_count)
    return term.box_mass_kg * inside_count / point_count, abs(term.box_mass_kg) * fraction_error


def _allocate_points(terms: list[_SampledTerm], exact_mass_kg: float, random: Any) -> list[int]:
    """Return the number of points for each of `terms`, in proportion to its standard deviation (Neyman allocation).

    The pilot points that estimate those deviations are not reused, because that would bias the mass.
    """
    if not terms:
        return []
    pilot_estimates = [_sample_term(term, _PILOT_POINT_COUNT, random) for term in terms]
    pilot_mass_kg = exact_mass_kg + sum(mass_kg for mass_kg, _ in pilot_estimates)
    error_sum_kg = sum(error_kg for _, error_kg in pilot_estimates)
    if error_sum_kg == 0:
        return [_PILOT_POINT_COUNT] * len(terms)
    min_error_kg = error_sum_kg * math.sqrt(_PILOT_POINT_COUNT / _MAX_POINT_COUNT)
    target_error_kg = max(_TARGET_RELATIVE_ERROR * pilot_mass_kg, min_error_kg)
    total_count = _PILOT_POINT_COUNT * (error_sum_kg / target_error_kg) ** 2
    return [max(round(total_count * error_kg / error_sum_kg), _PILOT_POINT_COUNT) for _, error_kg in pilot_estimates]


MATERIAL_QUERIES = {"material_names": list_names, "material_lengths": trace_rays, "mass": compute_mass}
"""The function of each query, by the name in a job's `query`."""
