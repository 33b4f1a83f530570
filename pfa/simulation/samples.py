"""Tasks that digitise simulated events, and the task that calibrates a detector with simulated single particles."""

from functools import partial
from itertools import chain

from pfa.constants import KAON_LONG_PDG, NEUTRON_MASS_GEV, NEUTRON_PDG, PHOTON_PDG
from pfa.energy.calibration import Calibration
from pfa.energy.fitting import CalibrationShower, fit_calibration
from pfa.event import Event, Truth
from pfa.layout import Layout
from pfa.reconstruction.april.neighbors import compute_densities, sort_hits
from pfa.reconstruction.april.pseudo_layers import build_layer_geometry
from sciglass_opt.execution.tasks import Task

from .detector import Detector
from .digitizer import digitize_event
from .geant4 import Geant4Simulator
from .simulated_event import SimulatedEvent
from .sources import Singles, Source

VERSION = 2
"""Part of the cache keys. Increment it when the tracker, the digitiser or the calibration's fit changes its results."""
SHIPPED_CALIBRATION_EVENT_COUNTS = {"ild": 4000, "prototype": 1000}
"""The number of particles behind each calibration in `pfa/energy`."""
_CALIBRATION_SEED = 900_001
_CALIBRATION_SOURCE_WEIGHTS = {
    Singles(PHOTON_PDG, (0.2, 50.0)): 3,
    Singles(KAON_LONG_PDG, (1.0, 80.0)): 3,
    Singles(NEUTRON_PDG, (1.0, 80.0)): 2,
}

DigitizedChunk = list[tuple[Event, Truth]]


def create_digitization_tasks(
    simulator: Geant4Simulator, source: Source, event_count: int, seed: int, *, cached: bool = False
) -> list[Task]:
    """Return tasks that each return a `DigitizedChunk`, for `event_count` events from `source` with `seed` in total.

    The output of `simulator` is always cached. The digitised events are also cached if `cached` is True.
    """
    identity = _get_cache_key_fields(simulator.detector) if cached else None
    digitize_chunk = partial(_digitize_chunk, simulator.detector)
    chunks = simulator.create_simulation_tasks(source, event_count, seed)
    return [Task("events", digitize_chunk, needs=(chunk,), identity=identity) for chunk in chunks]


def create_calibration_task(simulator: Geant4Simulator, event_count: int) -> Task:
    """Return the cached task that fits a `Calibration` to `event_count` single particles from `simulator`.

    The particles are photons, K⁰L and neutrons. The prototype has no ECAL, and so gets no photons.
    """
    detector = simulator.detector
    weights = _CALIBRATION_SOURCE_WEIGHTS
    if detector.kind == "prototype":
        weights = {source.adapt_to_detector(detector): 1 for source in weights if source.pdg != PHOTON_PDG}
    chunks = []
    for source, weight in weights.items():
        source_event_count = event_count * weight // sum(weights.values())
        chunks += simulator.create_simulation_tasks(source, source_event_count, _CALIBRATION_SEED)
    calibrate = partial(_calibrate_detector, detector)
    return Task("calibration", calibrate, needs=tuple(chunks), identity=_get_cache_key_fields(detector))


def _get_cache_key_fields(detector: Detector) -> dict[str, object]:
    return {"detector": detector.model_dump(mode="json"), "version": VERSION}


def _digitize_chunk(detector: Detector, chunk: list[SimulatedEvent]) -> DigitizedChunk:
    return [digitize_event(simulated_event, detector) for simulated_event in chunk]


def _calibrate_detector(detector: Detector, *chunks: list[SimulatedEvent]) -> Calibration:
    layout = detector.build_layout()
    showers = []
    for simulated_event in chain(*chunks):
        event, truth = digitize_event(simulated_event, detector)
        # A particle that decays or interacts in the tracker is replaced by several daughters.
        if len(truth.pdg) == 1 and len(event.hits.signal):
            showers.append(_build_calibration_shower(event, truth, layout))
    return fit_calibration(showers, has_ecal=layout.ecal is not None)


def _build_calibration_shower(event: Event, truth: Truth, layout: Layout) -> CalibrationShower:
    geometry = build_layer_geometry(layout)
    hit_order, sorted_hits = sort_hits(event.hits, geometry)
    [pdg], [energy_gev] = truth.pdg, truth.energy_gev
    if pdg == NEUTRON_PDG:
        # A neutron deposits only its kinetic energy. In a jet, annihilating antineutrons compensate for its mass.
        energy_gev -= NEUTRON_MASS_GEV
    return CalibrationShower(
        is_photon=pdg == PHOTON_PDG,
        energy_gev=energy_gev,
        in_hcal=event.hits.in_hcal[hit_order],
        signal=event.hits.signal[hit_order],
        density=compute_densities(geometry, sorted_hits),
    )
