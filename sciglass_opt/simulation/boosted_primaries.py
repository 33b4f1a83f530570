"""Apply a steering file's crossing angle, vertex offset and vertex smearing to the record of the primary particles.

ddsim moves the particles that it simulates. This module makes the record that metrics use as the truth agree with them.
"""

import awkward as ak
import numpy as np

from sciglass_opt.core.scratch import ScratchDirectory

from .ddsim.server_pool import VERTEX_FILE_NAME

_VERTEX_FIELDS = ("x_mm", "y_mm", "z_mm", "ct_mm")


def update_primaries(scratch: ScratchDirectory, primaries: ak.Array) -> ak.Array:
    """Return `primaries` as Geant4 has received them.

    Args:
        scratch: The directory that `chunks.run_chunk` yields.
        primaries: The final-state particles of each event, with the fields `px_gev`, `py_gev`, `pz_gev`, `mass_gev`,
            `x_mm`, `y_mm`, `z_mm` and `ct_mm`.
    """
    path = scratch.path / VERTEX_FILE_NAME
    if not path.exists():
        return primaries
    crossing_angle_text, *vertex_lines = path.read_text().splitlines()
    columns = _boost_primaries(primaries, float(crossing_angle_text))
    # All particles of an event have the same displacement, so it is that of their mean vertex.
    for name, simulated_means_mm in zip(_VERTEX_FIELDS, np.loadtxt(vertex_lines, ndmin=2).T, strict=True):
        means_mm = ak.sum(columns[name], axis=1) / np.maximum(ak.num(primaries), 1)
        columns[name] = columns[name] + (simulated_means_mm - means_mm)
    return ak.zip(columns)


def _boost_primaries(primaries: ak.Array, crossing_angle_rad: float) -> dict[str, ak.Array]:
    """Return the fields of `primaries` after ddsim's boost along x, which has βγ = tan(`crossing_angle_rad`)."""
    beta_gamma = np.tan(crossing_angle_rad)
    gamma = np.hypot(1, beta_gamma)
    energy_gev = np.sqrt(sum(primaries[name] ** 2 for name in ("px_gev", "py_gev", "pz_gev", "mass_gev")))
    columns = {name: primaries[name] for name in primaries.fields}
    columns["px_gev"] = gamma * primaries.px_gev + beta_gamma * energy_gev
    columns["x_mm"] = gamma * primaries.x_mm + beta_gamma * primaries.ct_mm
    columns["ct_mm"] = gamma * primaries.ct_mm + beta_gamma * primaries.x_mm
    return columns
