"""Find the events on which a metric is measured, to decide whether two metrics in one formula are independent.

A chunk's random numbers are seeded from its source, so chunks of different guns are independent. Two samples can have
the same gun, and two event files can hold the same events.
"""

from sciglass_opt.compact.sample_tasks import FileSource
from sciglass_opt.core.stored_names import serialize_dataclass
from sciglass_opt.evaluation.propagation import EventSources
from sciglass_opt.execution.tasks import Task, hash_json


def find_event_sources(metric_task: Task) -> EventSources:
    """Return a label for each gun that `metric_task` depends on, and one common label for any event files.

    The result is None if the task needs no chunk, or needs simulated events that are not those of a chunk.
    """
    file_class_name, _ = serialize_dataclass(FileSource(digest=""))
    labels = set()
    for task in metric_task.list_tasks():
        if not task.events:
            continue
        source = (task.identity or {}).get("source")
        if source is None:
            return None
        class_name, _ = source
        labels.add(class_name if class_name == file_class_name else hash_json(source))
    return frozenset(labels) or None
