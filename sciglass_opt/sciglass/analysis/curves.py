"""Build the curves that a campaign's report shows for a design of the SciGlass barrel calorimeter.

Both kinds come from E/p, the cluster energy of an event divided by the momentum of its primary particle.
"""

from collections.abc import Sequence

import numpy as np

from sciglass_opt.evaluation import Curve
from sciglass_opt.simulation.rejection import estimate_pion_rejection
from sciglass_opt.simulation.sources.guns import Gun, TransverseGun

from .e_over_p import ELECTRON_PDG, EOverPByGun, select_gun_chunks

_BIN_EDGES = np.linspace(0, 1.1, 56)
_SPECTRUM_CAPTION = (
    "The energy of the 3×3 cluster divided by the particle's momentum, for the events of the verification. The first "
    "bin includes the particles that missed the towers, and the last bin includes all higher values. Pions that reach "
    "the electrons' peak limit the rejection."
)


def build_spectrum_curves(guns: Sequence[Gun], *results: EOverPByGun) -> list[Curve]:
    """Return a normalised histogram of E/p for each distinct gun in `guns`, from the task `results`."""
    curves = []
    for gun in dict.fromkeys(guns):
        e_over_p = np.concatenate(select_gun_chunks(gun, results))
        bin_counts, _ = np.histogram(np.minimum(e_over_p, _BIN_EDGES[-1]), _BIN_EDGES)
        curve = Curve(
            figure="E/p spectra",
            caption=_SPECTRUM_CAPTION,
            panel=_describe_gun(gun),
            x_label="E/p",
            y_label="Fraction of events per bin",
            x=_BIN_EDGES.tolist(),
            y=(bin_counts / len(e_over_p)).tolist(),
            error=(np.sqrt(bin_counts) / len(e_over_p)).tolist(),
            log_y=True,
        )
        curves.append(curve)
    return curves


def build_rejection_curves(
    gun_pairs: Sequence[tuple[Gun, Gun]], efficiency: float, *results: EOverPByGun
) -> list[Curve]:
    """Return one curve: the pion rejection against the transverse momentum pT.

    Args:
        gun_pairs: The electron gun and the pion gun for each pT. All pairs have the same numbers of events.
        efficiency: The fraction of the electrons that the E/p cut keeps at each pT.
        results: The results of the tasks that simulate those guns.
    """
    rejections = []
    for electron_gun, pion_gun in gun_pairs:
        pion_values = np.concatenate(select_gun_chunks(pion_gun, results))
        rejections.append(estimate_pion_rejection(select_gun_chunks(electron_gun, results), pion_values, efficiency))
    pion_count = len(pion_values)
    caption = (
        f"Each point has its own {pion_count:,} pions, uniform in η, and its own E/p cut, which keeps "
        f"{100 * efficiency:g}% of the electrons. Higher is better. A point at {2 * pion_count:,} means that no pion "
        "survived."
    )
    curve = Curve(
        figure="Pion rejection against pT",
        caption=caption,
        panel="",
        x_label="pT (GeV)",
        y_label="Pion rejection",
        x=[electron_gun.momentum_gev for electron_gun, _ in gun_pairs],
        y=[rejection.value for rejection in rejections],
        error=[rejection.error for rejection in rejections],
        log_y=True,
    )
    return [curve]


def _describe_gun(gun: Gun) -> str:
    species = "Electrons" if gun.pdg == ELECTRON_PDG else "Pions"
    momentum_symbol = "pT" if isinstance(gun, TransverseGun) else "p"
    return f"{species}, {momentum_symbol} = {gun.momentum_gev:g} GeV"
