"""The interface between the `compact` evaluator and a metric that needs a simulation or the geometry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sciglass_opt.compact.geometry.documents import DdsimFiles
from sciglass_opt.compact.sample_tasks import SampleTasks
from sciglass_opt.compact.sources.samples import SampleSettings
from sciglass_opt.evaluation import Design
from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.geometry import Readout

from .settings import CompactMetricSettings, ResolutionEstimator


@dataclass(frozen=True)
class MetricContext:
    """What a metric's definition may depend on, which is the same for all designs.

    Attributes:
        launcher: The ddsim installation to run.
        readouts: The detector's hit collections.
        samples: The settings of each sample, by name.
        resolution_estimator: The estimator of a distribution's width.
        sum_calorimeters: Whether a metric that names no collection sums all calorimeters.
        has_field: Whether the detector has a magnetic or electric field.
        reference_files: The compact files of the reference design.
    """

    launcher: Launcher
    readouts: Sequence[Readout]
    samples: Mapping[str, SampleSettings]
    resolution_estimator: ResolutionEstimator
    sum_calorimeters: bool
    has_field: bool = False
    reference_files: DdsimFiles = field(default_factory=dict)

    def get_sample_name(self, settings: CompactMetricSettings) -> str:
        """Return the name of the sample on which the metric with `settings` is measured."""
        return settings.sample or next(iter(self.samples))


@dataclass(frozen=True)
class MetricInputs:
    """The tasks of one design, from which a metric selects its inputs. A task that no metric needs does not run.

    Attributes:
        design: The parameter values.
        geometry_task: The task that returns the design's compact files.
        samples: The tasks that simulate each sample, by name.
        seed: The seed of the evaluation.
    """

    design: Design
    geometry_task: Task
    samples: Mapping[str, SampleTasks]
    seed: int = 0


class MetricDefinition(Protocol):
    """A metric that has been resolved against one detector."""

    @property
    def extra_hit_fields(self) -> Mapping[str, frozenset[str]]:
        """What the metric reads of a hit besides its cell ID, energy and position, by the name of the sample."""

    def create_task(self, inputs: MetricInputs) -> Task:
        """Return the task that computes the metric's `Measurement` from `inputs`, or else an invalid `Verdict`."""
