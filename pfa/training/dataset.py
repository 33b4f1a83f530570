"""The simulated events on which the reclustering network is trained.

The dijets have eight energies, none of which is used for a reported result, so that the network cannot learn a total
energy. The data set also covers several readouts, a detector with fewer layers and the test-beam prototype, so that
the network does not specialise in one detector.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle

from pfa.constants import KAON_LONG_PDG, PION_PDG
from pfa.energy.calibration import Calibration
from pfa.reconstruction.pipeline import Reconstruction
from pfa.settings import April
from pfa.simulation.detector import Detector
from pfa.simulation.digitizer import digitize_event
from pfa.simulation.geant4 import Geant4Simulator
from pfa.simulation.samples import SHIPPED_CALIBRATION_EVENT_COUNTS, create_calibration_task
from pfa.simulation.simulated_event import SimulatedEvent
from pfa.simulation.sources import PROTOTYPE_COS_THETA, Dijets, Pairs, Singles, Source
from sciglass_opt.execution.tasks import Task

from .examples import TrainingExample, build_training_example

TRAINING_SEED = 900_002
_MAX_COS_THETA = 0.9
# The number of events from each source.
_DIJET_COUNTS_BY_ECM_GEV = {
    60.0: 830,
    80.0: 806,
    110.0: 810,
    150.0: 396,
    230.0: 308,
    320.0: 256,
    450.0: 198,
    550.0: 153,
}
_COARSE_DIJET_COUNTS_BY_ECM_GEV = {80.0: 186, 150.0: 99}
_PROTOTYPE_EVENT_COUNTS: dict[Source, int] = {
    Pairs(charged_gev=(3.0, 80.0), neutral_gev=(2.0, 50.0), distance_mm=(10.0, 400.0)): 1176,
    Singles(-PION_PDG, (3.0, 80.0), PROTOTYPE_COS_THETA): 323,
    Singles(KAON_LONG_PDG, (2.0, 50.0), PROTOTYPE_COS_THETA): 100,
}
# Changes to the detector's settings.
_COARSE_LAYERS = {"ecal_layers": 18, "hcal_layers": 28}
_ALTERNATIVE_READOUTS = (
    {"hcal_cell_mm": 30.0},
    {"ecal_cell_mm": 8.0, "hcal_cell_mm": 15.0, "thresholds_pc": (0.4, 3.0, 25.0)},
    {"ecal_cell_mm": 15.0, "hcal_cell_mm": 20.0},
    {"ecal_cell_mm": 4.0, "hcal_cell_mm": 8.0, "thresholds_pc": (0.2, 8.0, 20.0)},
)
_MAIN_CALIBRATION_EVENT_COUNT = SHIPPED_CALIBRATION_EVENT_COUNTS["ild"]
_AUXILIARY_CALIBRATION_EVENT_COUNT = 1000
_MIN_CALIBRATION_EVENT_COUNT = 100


@dataclass(frozen=True)
class _Readout:
    """A detector, with the task that returns its calibration."""

    detector: Detector
    calibration_task: Task


def create_example_tasks(simulator: Geant4Simulator, settings: April, fraction: float = 1) -> list[Task]:
    """Return tasks that each return a list of `TrainingExample`.

    Args:
        simulator: The simulation of the detector to train for. Each chunk of its dijets is digitised twice: with its
            own readout, and with one alternative readout.
        settings: The settings of the clustering that precedes the network.
        fraction: The size of the data set, relative to that of the shipped network.
    """

    def scale_count(event_count: int, minimum: int = 1) -> int:
        return max(round(event_count * fraction), minimum)

    def create_readout(detector: Detector, calibration_event_count: int) -> _Readout:
        event_count = scale_count(calibration_event_count, _MIN_CALIBRATION_EVENT_COUNT)
        return _Readout(detector, create_calibration_task(replace(simulator, detector=detector), event_count))

    def create_chunks(detector: Detector, event_counts: Mapping[Source, int]) -> list[Task]:
        detector_simulator = replace(simulator, detector=detector)
        chunks = []
        for source, event_count in event_counts.items():
            chunks += detector_simulator.create_simulation_tasks(source, scale_count(event_count), TRAINING_SEED)
        return chunks

    def create_task(readout: _Readout, chunk: Task) -> Task:
        build_examples = partial(_build_examples, readout.detector, settings)
        return Task("examples", build_examples, needs=(readout.calibration_task, chunk))

    main_detector = simulator.detector
    main_chunks = create_chunks(main_detector, _key_by_dijet_source(_DIJET_COUNTS_BY_ECM_GEV))
    main_readout = create_readout(main_detector, _MAIN_CALIBRATION_EVENT_COUNT)
    tasks = [create_task(main_readout, chunk) for chunk in main_chunks]

    alternative_readouts = [
        create_readout(main_detector.model_copy(update=changes), _MAIN_CALIBRATION_EVENT_COUNT)
        for changes in _ALTERNATIVE_READOUTS
    ]
    tasks += map(create_task, cycle(alternative_readouts), main_chunks)

    auxiliary_samples = (
        (main_detector.model_copy(update=_COARSE_LAYERS), _key_by_dijet_source(_COARSE_DIJET_COUNTS_BY_ECM_GEV)),
        (Detector(kind="prototype"), _PROTOTYPE_EVENT_COUNTS),
    )
    for detector, event_counts in auxiliary_samples:
        readout = create_readout(detector, _AUXILIARY_CALIBRATION_EVENT_COUNT)
        tasks += [create_task(readout, chunk) for chunk in create_chunks(detector, event_counts)]
    return tasks


def _key_by_dijet_source(counts_by_ecm_gev: Mapping[float, int]) -> dict[Source, int]:
    return {Dijets(ecm_gev, _MAX_COS_THETA): event_count for ecm_gev, event_count in counts_by_ecm_gev.items()}


def _build_examples(
    detector: Detector, settings: April, calibration: Calibration, chunk: list[SimulatedEvent]
) -> list[TrainingExample]:
    reconstruction = Reconstruction(detector.build_layout(), calibration, settings)
    events = (digitize_event(simulated_event, detector) for simulated_event in chunk)
    return [build_training_example(event, truth, reconstruction) for event, truth in events if len(event.hits.signal)]
