"""The metric `mass_kg`: the mass of a detector, or of some of its subdetectors or materials."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

from sciglass_opt.compact.geometry.documents import DdsimFiles
from sciglass_opt.compact.metrics.definition import MetricContext, MetricInputs
from sciglass_opt.compact.metrics.settings import CompactMetricSettings
from sciglass_opt.evaluation import Measurement
from sciglass_opt.execution.tasks import Task

from .selection import MaterialSelection


@dataclass(frozen=True)
class DetectorMass:
    """The mass of `selection`, in kg. Its error is that of the sampled volumes of boolean solids, or else 0."""

    selection: MaterialSelection

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the metric that `settings` declares. Raise `UserError` if `context` lacks a name that it lists."""
        return cls(MaterialSelection.from_settings(settings, context))

    @property
    def extra_hit_fields(self) -> Mapping[str, frozenset[str]]:
        """No field, since the metric reads no hit."""
        return {}

    def create_task(self, inputs: MetricInputs) -> Task:
        """Return the cached task that measures the design of `inputs`. Another seed gives an independent error."""
        key_fields = {**self.selection.get_cache_key_fields(), "seed": inputs.seed}
        measure_design = partial(measure_mass, self.selection, inputs.seed)
        return Task("mass", measure_design, (inputs.geometry_task,), key_fields, is_chunk=False)


def measure_mass(selection: MaterialSelection, seed: int, files: DdsimFiles) -> Measurement:
    """Return the mass in kg of `selection` in the compact `files`. Boolean solids are sampled with `seed`."""
    result = selection.run_query(files, "mass", seed=seed)
    return Measurement(result["mass_kg"], result["error_kg"])
