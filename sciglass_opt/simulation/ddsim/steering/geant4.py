"""Configure Geant4 inside ddsim, DD4hep's simulation program, as ddsim itself would, with two differences.

No record of the true particles is kept, and the C++ writers of this package replace DD4hep's output. uproot cannot read
the hits of DD4hep's native format, and not every build of DD4hep can write EDM4hep.

`create_session` does the set-up that is independent of the detector. `load_detector` does the remainder, and can be
called only once per process. With a steering file of the user's, `stock_run` replaces both.
"""

import ctypes
import mmap
import os
import subprocess
from functools import cache
from pathlib import Path
from typing import Any, Callable, NamedTuple, NoReturn

from .geantinos import enable_charged_geantinos
from .geometry import COMPACT_URL, describe_unknown_type
from .headers import declare_header
from .writers import select_writer

PRIMARY_READER_TYPE = "Geant4InputAction/Primaries"
_TRACKING_PROPERTIES = (
    "equation", "eps_min", "eps_max", "min_chord_step", "delta_chord", "delta_intersection", "delta_one_step",
    "largest_step", "stepper",
)  # fmt: skip


class Session(NamedTuple):
    """Geant4 before a detector is loaded.

    Attributes:
        simulation: ddsim's configuration object, which supplies the default settings.
        geant4: DD4hep's helper for configuring Geant4, a `DDG4.Geant4`.
        primary_reader: The generator action that reads the primary particles from a file, unless ddsim owns it.
    """

    simulation: Any
    geant4: Any
    primary_reader: Any = None


@cache
def prepare_interpreter() -> None:
    """Load DDG4 and compile the hit writer, once per process. This configures nothing."""
    import dd4hep
    import DDG4
    import ROOT

    dd4hep.setPrintLevel(dd4hep.OutputLevel.WARNING)
    add_geant4_include_path()
    declare_header("hits.h")
    kernel = DDG4.Kernel()
    kernel.eventAction()  # Creates the action sequence: Geant4 receives only those that exist when it is initialised.
    ROOT.sciglass_opt.simulate_hits(kernel.get(), 0, 0)  # Compiles the writer once, before any fork.
    _release_module_memory()


def create_session(simulation: Any) -> Session:
    """Set up the parts of Geant4 that are independent of the detector, from ddsim's configuration `simulation`."""
    import dd4hep
    import DDG4

    prepare_interpreter()
    # An action prints at its own output level, so it is silent if that level is below the global threshold.
    silent_level = dd4hep.OutputLevel.INFO
    kernel = DDG4.Kernel()
    geant4 = DDG4.Geant4(kernel, tracker=simulation.action.tracker, calo=simulation.action.calo)
    # ddsim's constructGeometry() adds both actions up to DD4hep 1.37, and only the first in later versions.
    _, geometry_action = geant4.addDetectorConstruction("Geant4DetectorGeometryConstruction/ConstructGeo")
    geometry_action.GeoInfoPrintLevel = silent_level
    geant4.addDetectorConstruction("Geant4DetectorSensitivesConstruction/ConstructSD")
    simulation.random.seed = 1
    simulation.random.initialize(DDG4, kernel, silent_level)
    primary_reader = DDG4.GeneratorAction(kernel, PRIMARY_READER_TYPE)
    simulation._buildInputStage(geant4, [primary_reader], output_level=silent_level)
    simulation.filter.setupFilters(kernel)
    _release_module_memory()
    return Session(simulation, geant4, primary_reader)


def load_detector(session: Session, settings: dict[str, Any]) -> Callable[[int, int], None]:
    """Build the geometry of `compact.xml` and the physics tables. If the detector is invalid, exit the process.

    Args:
        session: The result of `create_session`.
        settings: The `detector` entry of a job, as `sciglass_opt.simulation.chunks.run_chunk` writes it.

    Returns:
        A function of a seed and an event count, which simulates the events of `primaries.HEPEvt` into `hits.root`.
    """
    import ROOT

    kernel = session.geant4.kernel()
    select_primary_format(session.primary_reader, settings["has_vertices"])
    kernel.loadGeometry(COMPACT_URL)
    session.geant4.setupUI(ui=False).InitializeCommands = settings["commands"]
    _configure_field_tracking(session, settings["tracking"])
    _configure_sensitive_detectors(session)
    _configure_physics(session, settings["physics_list"], settings["range_cut_mm"])
    simulate_events = attach_writer(session, settings)
    kernel.configure()
    try:
        kernel.initialize()
    except ROOT.std.runtime_error as error:
        exit_with_error(str(error.what()))
    kernel.get().runEvents(0)  # Builds the physics tables.
    return simulate_events


def select_primary_format(primary_reader: Any, has_vertices: bool) -> None:
    """Make `primary_reader` read `primaries.HEPEvt`, in the long format if `has_vertices` and else in the short one."""
    hepevt_format = "Long" if has_vertices else "Short"
    # The reader opens its file at the first event, so each job can supply a new file.
    primary_reader.Input = f"Geant4EventReaderHepEvt{hepevt_format}|primaries.HEPEvt"


def attach_writer(session: Session, settings: dict[str, Any]) -> Callable[[int, int], None]:
    """Prepare the writer for `settings` before `session` is configured, and return the result of `load_detector`."""
    import ROOT

    kernel = session.geant4.kernel()
    simulate, writer_arguments = select_writer(session, settings)
    simulate(kernel.get(), 0, 0, *writer_arguments)  # Compiles the writer once, before any fork.

    def simulate_events(seed: int, event_count: int) -> None:
        enable_charged_geantinos(kernel)
        try:
            simulate(kernel.get(), seed, event_count, *writer_arguments)
        except ROOT.std.runtime_error as error:
            if "SegmentationObject" not in str(error):
                raise
            exit_with_error(f"{error.what()}. Give the readout of each calorimeter a <segmentation>")

    return simulate_events


def add_geant4_include_path() -> None:
    """Let ROOT's interpreter find the headers of Geant4."""
    import ROOT

    compiler_flags = subprocess.check_output(["geant4-config", "--cflags"], text=True)
    for flag in compiler_flags.split(" -"):  # Not split at every space, since a path may contain one.
        if flag.rstrip().endswith("Geant4"):
            ROOT.gInterpreter.AddIncludePath(flag.strip().lstrip("-I"))


def _release_module_memory() -> None:
    """Release the resident pages of ROOT's precompiled C++ modules: 400 MB, of which little is read again."""
    for mapping in Path("/proc/self/maps").read_text().splitlines():
        if mapping.endswith(".pcm") and " r--" in mapping:
            address_range = mapping.split()[0]
            start, end = (int(address, 16) for address in address_range.split("-"))
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)


def _configure_field_tracking(session: Session, overrides: dict[str, Any]) -> None:
    field_setup = session.geant4.addConfig("Geant4FieldTrackingSetupAction/Field")
    for name in _TRACKING_PROPERTIES:
        ddsim_default = getattr(session.simulation.field, name)
        setattr(field_setup, name, overrides.get(name, ddsim_default))


def _configure_sensitive_detectors(session: Session) -> None:
    """Attach ddsim's default sensitive action and filter to each tracker and calorimeter."""
    description = session.geant4.kernel().detectorDescription()
    tracker_names, calorimeter_names, unknown_names = session.simulation.getDetectorLists(description)
    if unknown_names:
        exit_with_error(describe_unknown_type(description, unknown_names[0]))
    filters = session.simulation.filter
    for name in tracker_names:
        action_sequence = session.geant4.setupTracker(name)[0]
        filters.applyFilters(action_sequence, name, filters.tracker)
    for name in calorimeter_names:
        action_sequence = session.geant4.setupCalorimeter(name)[0]
        filters.applyFilters(action_sequence, name, filters.calo)


def _configure_physics(session: Session, list_name: str, range_cut_mm: float) -> None:
    physics = session.simulation.physics
    physics.list = list_name
    physics.rangecut = range_cut_mm
    physics.setupPhysics(session.geant4.kernel()).verbosity = 0
    session.geant4.addPhysics("Geant4PhysicsList/Limits").addPhysicsConstructor("G4StepLimiterPhysics")


def exit_with_error(message: str) -> NoReturn:
    """Exit with `message` in a log line that `ddsim.detector_errors` recognises as an error in the detector."""
    single_line_message = " ".join(message.split())
    os.write(2, f"\nInvalid detector: {single_line_message}\n".encode())
    os._exit(1)
