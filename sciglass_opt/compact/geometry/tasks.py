"""Build the tasks that supply the compact files of one design, and check them for overlapping volumes.

A task is a function call that a worker runs with the results of the tasks that it needs. The overlaps are cached, and
their task's name is part of their cache key. If the geometry task returns an invalid `Verdict`, all tasks that need
it are skipped.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation.ddsim.launcher import Launcher

from .documents import DdsimFiles
from .overlaps import check_new_overlaps, describe_reference_overlaps, find_design_overlaps

_VERSION = 1
"""Part of the overlaps' cache key. Increment it when a change to the check changes its result."""


@dataclass(frozen=True)
class GeometryTaskBuilder:
    """Creates the geometry tasks for the designs of one detector.

    Attributes:
        launcher: The ddsim installation to run.
        source_files: The data files and other dependencies that workers read from disk, which must not change.
        reference_files: The compact files of the reference design, whose overlaps other designs may also have.
        overlap_tolerance_cm: The depth above which an overlap counts, or None if overlaps are not checked.
    """

    launcher: Launcher
    source_files: Sequence[SourceFile]
    reference_files: DdsimFiles
    overlap_tolerance_cm: float | None

    def create_geometry_task(self, files: DdsimFiles) -> Task:
        """Return the task whose value is the compact `files`, or an invalid `Verdict` if they have a new overlap."""
        files_task = self._create_files_task(files)
        tolerance_cm = self.overlap_tolerance_cm
        if tolerance_cm is None:
            return files_task
        overlaps_task = self._create_overlaps_task(files_task, tolerance_cm)
        is_reference = files == self.reference_files
        reference_task = overlaps_task if is_reference else self._create_reference_overlaps_task(tolerance_cm)
        return Task("geometry", partial(check_new_overlaps, tolerance_cm), (files_task, overlaps_task, reference_task))

    def create_overlap_message_tasks(self, max_listed_count: int | None) -> list[Task]:
        """Return a task that lists up to `max_listed_count` of the reference's overlaps, if overlaps are checked."""
        tolerance_cm = self.overlap_tolerance_cm
        if tolerance_cm is None:
            return []
        describe_overlaps = partial(describe_reference_overlaps, tolerance_cm, max_listed_count)
        return [Task("overlap_message", describe_overlaps, (self._create_reference_overlaps_task(tolerance_cm),))]

    def _create_files_task(self, files: DdsimFiles) -> Task:
        return Task("compact", partial(_check_source_files, self.source_files, files))

    def _create_overlaps_task(self, files_task: Task, tolerance_cm: float) -> Task:
        find_overlaps = partial(find_design_overlaps, self.launcher, tolerance_cm, self.reference_files)
        key_fields = {"version": _VERSION, "tolerance_cm": tolerance_cm, **self.launcher.versions()}
        return Task("overlaps", find_overlaps, (files_task,), key_fields, is_chunk=False)

    def _create_reference_overlaps_task(self, tolerance_cm: float) -> Task:
        return self._create_overlaps_task(self._create_files_task(self.reference_files), tolerance_cm)


def _check_source_files(source_files: Sequence[SourceFile], files: DdsimFiles) -> DdsimFiles:
    """Return `files`, or raise `SourceChangedError` if one of `source_files` has been edited since the run began."""
    for source_file in source_files:
        source_file.check_unchanged()
    return files
