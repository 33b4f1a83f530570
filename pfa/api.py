"""The Python functions behind the commands `pfa simulate`, `pfa reconstruct`, `pfa display` and `pfa train`."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import check_distinct_paths, check_writable
from sciglass_opt.core.stored_names import serialize_dataclass
from sciglass_opt.execution.tasks import Task, TaskRunner, run_serially

from .evaluator import MAX_EVENT_COUNT, ParticleFlow
from .event import Particles
from .io.description import Description
from .io.events import EventFile, open_events
from .io.particles import write_particles
from .io.sample import write_sample
from .io.validation import count_skipped_inputs
from .metrics.perfect import build_perfect_particles
from .reconstruction.pipeline import Reconstruction
from .settings import April
from .simulation.samples import create_digitization_tasks
from .simulation.sources import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def simulate(
    source: Source,
    events: int,
    seed: int,
    output: Path | str,
    evaluator: ParticleFlow | None = None,
    runner: TaskRunner = run_serially,
) -> None:
    """Simulate events, and write their hits, tracks and truth to a ROOT file with the detector's calibration.

    Args:
        source: The primary particles, such as `Dijets(91.2)`.
        events: The number of events.
        seed: The random seed. The same seed gives the same events with any `runner`.
        output: The file to write.
        evaluator: Specifies the detector and Geant4's physics. Default: `ParticleFlow()`.
        runner: Runs the tasks, such as `sciglass_opt.Workers()`. Default: the calling process.

    Raises:
        UserError: `events` or a value of `source` is out of range, or `output` is not writable.
    """
    if not 1 <= events <= MAX_EVENT_COUNT:
        raise UserError(f"events must be from 1 to {MAX_EVENT_COUNT:,} (got {events})")
    evaluator = evaluator or ParticleFlow()
    output = Path(output)
    source = source.adapt_to_detector(evaluator.detector)
    simulator = evaluator.create_simulator()
    source_name, source_fields = serialize_dataclass(source)
    provenance = {
        "source": {"kind": source_name, **source_fields},
        "seed": seed,
        "versions": simulator.get_versions(source),
        **evaluator.model_dump(mode="json", include={"detector", "physics", "shortcuts"}),
    }
    check_writable(output)
    results = runner([evaluator.create_calibration_task(), *create_digitization_tasks(simulator, source, events, seed)])
    calibration = next(results)
    write_sample(output, evaluator.detector.build_layout(), calibration, provenance, chunks=results)


def reconstruct(
    file: EventFile | Path | str,
    output: Path | str,
    detector: Description | Path | str | None = None,
    settings: April | None = None,
    runner: TaskRunner = run_serially,
) -> int:
    """Reconstruct the events of a file, and write their particles to a ROOT file.

    The hits, tracks and collections that were not used are reported on standard error.

    Args:
        file: The events, as a path or as the result of `open_events`.
        output: The file to write.
        detector: For the path of an EDM4hep file, its description: an object, a TOML file, or a name such as `cld`.
        settings: The reconstruction's settings. Default: `April()`.
        runner: Runs the tasks, such as `sciglass_opt.Workers()`. Default: the calling process.

    Returns:
        The number of events.

    Raises:
        UserError: An input is invalid, or `output` is one of the inputs.
    """
    event_file = open_events(file, detector)
    settings = settings or April()
    output = Path(output)
    check_distinct_paths(output, event_file.path, event_file.description_path, settings.sharing.get_network_path())
    reconstruct_batch = partial(_reconstruct_batch, event_file, settings)
    tasks = [Task("particles", partial(reconstruct_batch, entries)) for entries in event_file.split_into_batches()]
    skipped_counts: Counter[str] = Counter()

    def iterate_batches() -> Iterator[list[Particles]]:
        for particles, batch_counts in runner(tasks):
            skipped_counts.update(batch_counts)
            yield particles

    write_particles(output, settings, iterate_batches())
    if skipped_counts:
        log_message("Skipped " + ", ".join(f"{cause}: {count:,}" for cause, count in sorted(skipped_counts.items())))
    if event_file.unread_collections:
        log_message(f"Not read, since the detector description omits them: {', '.join(event_file.unread_collections)}")
    return event_file.event_count


def _reconstruct_batch(file: EventFile, settings: April, entries: range) -> tuple[list[Particles], Counter[str]]:
    events = file.events(entries)
    reconstruction = Reconstruction(file.layout, file.calibration, settings)
    return [reconstruction(event) for event in events], count_skipped_inputs(events)


def display(
    file: EventFile | Path | str,
    entry: int = 0,
    detector: Description | Path | str | None = None,
    settings: April | None = None,
) -> "Figure":  # noqa: UP037 - inspect.signature evaluates an unquoted name
    """Return a display of one event's particles. If the file has the truth, a second row has the true assignment.

    Args:
        file: The events, as a path or as the result of `open_events`.
        entry: The event's index, from 0.
        detector: For the path of an EDM4hep file, its description: an object, a TOML file, or a name such as `cld`.
        settings: The reconstruction's settings. Default: `April()`.

    Raises:
        UserError: The file is invalid, or has no such event.
    """
    from .plots import plot_event

    event_file = open_events(file, detector)
    if not 0 <= entry < event_file.event_count:
        raise UserError(f"{event_file.path} has no event {entry}: it has {event_file.event_count}, indexed from 0")
    layout, calibration = event_file.layout, event_file.calibration
    entries = range(entry, entry + 1)
    [event] = event_file.events(entries)
    reconstructions = {"APRIL": Reconstruction(layout, calibration, settings or April())(event)}
    if event_file.has_truth:
        [truth] = event_file.read_truths(entries)
        reconstructions["Perfect PFA"] = build_perfect_particles(event, truth, layout, calibration)
    return plot_event(event, layout, reconstructions)


def train(
    output: Path | str,
    evaluator: ParticleFlow | None = None,
    epochs: int = 6,
    fraction: float = 1,
    seed: int = 1,
    runner: TaskRunner = run_serially,
) -> None:
    """Simulate a training set, and train a network for the full reclustering.

    Args:
        output: The weights file to write, for use as `sharing.model` in `April`.
        evaluator: Specifies the detector and the clustering to train for. Default: `ParticleFlow()`.
        epochs: The number of passes over the training set.
        fraction: The size of the training set, relative to that of the shipped network.
        seed: The seed of the initial weights and of the order of the events.
        runner: Runs the simulation tasks, such as `sciglass_opt.Workers()`. Default: the calling process.

    Raises:
        UserError: `epochs` is below 1, the detector is the prototype, or `output` is not writable or is the
            evaluator's own network.
    """
    from .reconstruction.reclustering.model import save_network
    from .training.dataset import create_example_tasks
    from .training.trainer import train_network

    if epochs < 1:
        raise UserError(f"epochs must be at least 1 (got {epochs})")
    evaluator = evaluator or ParticleFlow()
    evaluator.detector.check_supports_jets()
    output = Path(output)
    check_writable(output)
    if output.exists():
        check_distinct_paths(output, evaluator.april.sharing.model)
    tasks = create_example_tasks(evaluator.create_simulator(), evaluator.april, fraction)
    examples = list(chain.from_iterable(runner(tasks)))
    save_network(train_network(examples, epochs, seed), output)
