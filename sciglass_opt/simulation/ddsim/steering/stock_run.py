"""Let ddsim's own `run` method configure Geant4, so that all settings of a steering file apply as in stock ddsim."""

import sys
from contextlib import redirect_stdout
from io import StringIO
from typing import Any, Callable
from unittest.mock import patch

from .geant4 import PRIMARY_READER_TYPE, Session, attach_writer, select_primary_format
from .geometry import COMPACT_URL
from .headers import declare_header
from .overrides import load_configuration
from .user_file import SteeringError


def load_steered_detector(simulation: Any, settings: dict[str, Any]) -> Callable[[int, int], None]:
    """Do the work of `geant4.create_session` and `geant4.load_detector` with the user's steering file.

    Args:
        simulation: ddsim's configuration object, in its initial state. Call `geant4.prepare_interpreter` first.
        settings: The `detector` entry of a job, with a `steering` entry.

    Returns:
        A function of a seed and an event count, which simulates the events of `primaries.HEPEvt` into `hits.root`.
    """
    import DDG4
    import ROOT

    simulation, _ = load_configuration(simulation, settings["steering"])
    event_simulators = []

    def add_writer(kernel: Any) -> None:
        event_simulators.append(attach_writer(Session(simulation, DDG4.Geant4(kernel)), settings))

    # ddsim calls these functions last before it configures the kernel.
    simulation.physics.setupUserPhysics(add_writer)
    initialize_geant4(simulation, settings["has_vertices"])
    [simulate_events] = event_simulators
    if not (simulation.crossingAngleBoost or any(simulation.vertexSigma) or any(simulation.vertexOffset)):
        return simulate_events
    declare_header("vertices.h")
    record_vertices = ROOT.sciglass_opt.record_vertices

    def simulate_moved_events(seed: int, event_count: int) -> None:
        record_vertices(DDG4.Kernel().get(), simulation.crossingAngleBoost)
        simulate_events(seed, event_count)

    return simulate_moved_events


def initialize_geant4(simulation: Any, has_vertices: bool) -> None:
    """Run ddsim's configuration `simulation` without events and output, and keep its kernel ready for a run.

    `has_vertices` is whether `primaries.HEPEvt` has the long format.
    """
    import DDG4

    def create_reader(_simulation: Any) -> Any:
        reader = DDG4.GeneratorAction(DDG4.Kernel(), PRIMARY_READER_TYPE)
        select_primary_format(reader, has_vertices)
        return reader

    simulation.inputConfig.userInputPlugin = create_reader
    simulation.outputConfig.userOutputPlugin = lambda _simulation: None
    simulation.output.physics = 0
    parse_configuration(simulation, event_count=1, seed=1)
    simulation.numberOfEvents = 0  # `parseOptions` rejects this value.
    if run_ddsim(simulation, terminates_kernel=False):
        raise SteeringError("a macro starts a run, which only the campaign may do; remove its /run/beamOn")
    kernel = DDG4.Kernel()
    kernel.UI = ""  # The UI manager would repeat its pre-run commands for each run, in some versions instead of it.
    kernel.get().runEvents(0)  # Builds the physics tables, if ddsim has not.


def parse_configuration(simulation: Any, event_count: int, seed: int) -> None:
    """Set `compact.xml`, `event_count` and `seed` in `simulation`, and let ddsim validate and normalise it."""
    simulation.compactFile = [COMPACT_URL.removeprefix("file:")]
    simulation.numberOfEvents = event_count
    simulation.random.seed = seed
    simulation.printLevel = "WARNING"
    simulation.disableSignalHandler = True
    simulation.steeringFile = None
    try:
        # After an error, ddsim prints its complete help text.
        with patch.object(sys, "argv", ["ddsim"]), redirect_stdout(StringIO()):
            simulation.parseOptions()
    except SystemExit:
        raise SteeringError(" ".join(simulation._errorMessages) or "ddsim rejects a value") from None


def run_ddsim(simulation: Any, terminates_kernel: bool) -> int:
    """Call `simulation.run`, and return the number of events that it has started. Raise `SteeringError` if it fails.

    Unless `terminates_kernel`, the kernel remains initialised for further runs.
    """
    import DDG4
    import ROOT

    # The versions of ddsim that support threads terminate the kernel through another class.
    kernel_class = ROOT.PyDDG4 if hasattr(simulation, "numberOfThreads") else DDG4.Kernel
    terminate_kernel = kernel_class.terminate
    build_input_stage = simulation._buildInputStage
    event_counters = []
    event_counts: list[int] = []

    def capture_event_counter(*arguments: Any, **keywords: Any) -> Any:
        event_counters.append(build_input_stage(*arguments, **keywords))
        return event_counters[-1]

    def finish_run(kernel: Any) -> Any:
        event_counts.extend(int(counter.numberOfEvents) for counter in event_counters)
        return terminate_kernel(kernel) if terminates_kernel else 1

    kernel_class.terminate = finish_run
    with patch.object(type(simulation), "_buildInputStage", staticmethod(capture_event_counter)):
        exit_code = simulation.run()
    if exit_code:
        raise SteeringError(f"ddsim returned the status {exit_code}")
    return sum(event_counts)
