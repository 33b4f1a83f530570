"""Simulating a sample of labelled calorimeter showers with Geant4, and writing it to a file."""

from pathlib import Path

from fcal.data.patches import DEFAULT_PATCH_SIZE, check_patch_size
from fcal.io.hdf5_table import check_hdf5_suffix, write_sample
from fcal.simulation.gun import Gun
from fcal.simulation.omega import Omega
from fcal.simulation.simulator import MAX_EVENT_COUNT, Simulator
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import check_writable
from sciglass_opt.core.stored_names import serialize_dataclass
from sciglass_opt.execution.tasks import TaskRunner, run_serially


def simulate(
    source: Gun | Omega,
    event_count: int,
    seed: int,
    output: Path | str,
    patch_size: int = DEFAULT_PATCH_SIZE,
    simulator: Simulator | None = None,
    runner: TaskRunner | None = None,
) -> tuple[int, int]:
    """Simulate and reconstruct events, and write their labelled showers to an HDF5 file.

    Args:
        source: The generator of the thrown particles.
        event_count: The number of events to throw.
        seed: Determines the events, whatever the number of workers.
        output: The file to create or replace.
        patch_size: The number of rows and of columns of each shower's image.
        simulator: The simulation's settings. None gives the defaults.
        runner: Runs the tasks, such as `sciglass_opt.Workers()`. None runs them in this process.

    Returns:
        The number of showers in the file, and the number of events that they belong to.

    Raises:
        UserError: `event_count` or `patch_size` is invalid, or `output` is not writable.
    """
    if not 1 <= event_count <= MAX_EVENT_COUNT:
        raise UserError(f"the number of events must be from 1 to {MAX_EVENT_COUNT:,}, not {event_count}")
    check_patch_size(patch_size)
    output = Path(output)
    check_hdf5_suffix(output)
    check_writable(output)
    simulator = simulator or Simulator()
    run_tasks = runner or run_serially
    source_name, source_fields = serialize_dataclass(source)
    origin = {
        "source": {"kind": source_name, **source_fields},
        "events": event_count,
        "seed": seed,
        "versions": simulator.get_versions(),
        "physics": simulator.physics.model_dump(),
        "shortcuts": simulator.uses_shortcuts,
    }
    tasks = simulator.create_shower_tasks(source, event_count, seed, patch_size)
    return write_sample(output, origin, run_tasks(tasks))
