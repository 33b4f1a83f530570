"""Write primary particles as HEPEvt text.

ddsim always reads its primaries from such a file, because its own particle gun generates different particles for the
same seed when the geometry changes. In the short HEPEvt format, an event is a line with its particle count, followed by
one line for each particle: status, PDG code, first and last daughter, px, py, pz and mass, in GeV.
"""

from collections.abc import Iterable, Sequence

ParticleRow = Sequence[float]
"""A particle's PDG code, followed by px, py, pz and mass in GeV."""


def format_hepevt(events: Iterable[Sequence[ParticleRow]]) -> str:
    """Return `events`, each a sequence of final-state particles, in the short HEPEvt format."""
    lines = []
    for particles in events:
        lines.append(f"{len(particles)}\n")
        for pdg, px_gev, py_gev, pz_gev, mass_gev in particles:
            lines.append(f"1 {pdg:.0f} 0 0 {px_gev:.9f} {py_gev:.9f} {pz_gev:.9f} {mass_gev:.9f}\n")
    return "".join(lines)
