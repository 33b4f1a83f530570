"""The evaluators `fcal-classifier` and `fcal-generator`, with which a campaign tunes the FCAL's models.

A design is a set of hyperparameters. Evaluating it trains a model, scores the model on showers that it was not trained
on, and measures its inference time. The showers are simulated once for all designs, or are read from a file.
"""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self, override

from pydantic import Field

from fcal.data.showers import Showers
from fcal.data.splits import SplitName
from fcal.settings import MODEL_VERSION, ClassifierSettings, GeneratorSettings, ModelSettings
from fcal.simulation.simulator import MAX_EVENT_COUNT, Simulator
from sciglass_opt.core.settings import UserPath, check_names
from sciglass_opt.evaluation import (
    Design,
    Evaluator,
    Integer,
    Measurement,
    Metric,
    Parameter,
    ParameterValue,
    Real,
    Verdict,
)
from sciglass_opt.evaluation.evaluator import check_design_settings
from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation.physics import get_engine_label

# Modules that import torch, numba or h5py are imported where they are used, so that reading the settings is fast.
if TYPE_CHECKING:
    from fcal.simulation.geant4 import FcalSource

_TIME_METRIC = Metric("us_per_shower", "minimize", 1000, log=True, label="Time on one core (µs a shower)")
_SIZE_PARAMETERS: list[Parameter] = [Integer("width", 8, 256), Integer("depth", 1, 4)]
_LEARNING_RATE_PARAMETER = Real("learning_rate", 1e-4, 3e-2, log=True)
_OPTIONAL_PARAMETERS: list[Parameter] = [Integer("epochs", 1, 500), Integer("batch", 32, 2048)]
_RESIZABLE_KINDS = ("mlp", "autoregressive", "gan")


class ModelTuning(Evaluator):
    """The base class of both evaluators, with the source of their showers and the tasks of a trial."""

    events: int = Field(default=40_000, ge=1000, le=MAX_EVENT_COUNT)
    """The number of events to simulate, once for all designs."""
    file: UserPath | None = None
    """A file of labelled showers to use instead of simulating. The search is scored on one half of its validation
    events, and the verification on the other half."""
    simulator: Simulator = Simulator()
    model: ModelSettings
    _scored_file_split: SplitName = "search"
    """The half of the validation split of `file` on which a model is scored."""

    @abstractmethod
    def _create_source(self) -> FcalSource:
        """Return the generator of the simulated events."""

    @override
    def parameters(self) -> list[Parameter]:
        if self.model.kind in _RESIZABLE_KINDS:
            return [*_SIZE_PARAMETERS, _LEARNING_RATE_PARAMETER]
        return [_LEARNING_RATE_PARAMETER]

    @override
    def held_parameters(self) -> dict[Parameter, ParameterValue]:
        return {parameter: getattr(self.model, parameter.name) for parameter in _OPTIONAL_PARAMETERS}

    @override
    def reference_design(self) -> Design:
        return {parameter.name: getattr(self.model, parameter.name) for parameter in self.parameters()}

    @override
    def check(self, designs: Sequence[Design]) -> list[Verdict]:
        valid_names = {parameter.name for parameter in (*self.parameters(), *_OPTIONAL_PARAMETERS)}
        check_names("parameter", (name for design in designs for name in design), valid_names)
        return [check_design_settings(type(self.model), self._merge_design(design)) for design in designs]

    @override
    def prepare(self) -> dict[str, str]:
        vars(self).pop("_sample_file", None)  # Clears the cached property, so that the file is hashed again.
        if self._sample_file is None:
            return {"models": MODEL_VERSION, **self.simulator.get_versions()}
        from fcal.io.shower_file import open_showers

        from .trial import check_required_columns

        check_required_columns(open_showers(self._sample_file.path).read_first_batch(), self.model)
        return {"models": MODEL_VERSION, "file": self._sample_file.digest[:12]}

    @override
    def tasks(self, design: Design, seed: int) -> list[Task]:
        from .trial import run_trial

        scored_split: SplitName
        if self._sample_file:
            shower_tasks = [Task("showers", partial(_read_showers, self._sample_file))]
            scored_split = self._scored_file_split
        else:
            shower_tasks = self.simulator.create_shower_tasks(self._create_source(), self.events, seed)
            scored_split = "validation"
        trial_function = partial(run_trial, self._parse_design(design), scored_split, seed)
        return [Task("model", trial_function, tuple(shower_tasks))]

    @override
    def reduce(self, results: Sequence[Any]) -> Mapping[str, Measurement]:
        [metrics] = results
        return dict(metrics)

    @override
    def engine_name(self) -> str:
        return self.file.name if self.file else get_engine_label(self.simulator.uses_shortcuts)

    @override
    def in_full(self) -> Self:
        """Return the evaluator for verification: with Geant4's full physics, or with the unused half of `file`."""
        simulator = self.simulator.model_copy(update={"shortcuts": False})
        evaluator = self.model_copy(update={"simulator": simulator})
        evaluator._scored_file_split = "verification"
        return evaluator

    @override
    def can_replicate(self) -> bool:
        """Return False with `file`, which has no further events."""
        return self.file is None

    @override
    def repeated_plan(self, design: Design, seed: int, repeats: int) -> Task:
        """With `file`, ignore `repeats`, so that a pending replicate in a stored journal is the first measurement."""
        return super().repeated_plan(design, seed, 1 if self.file else repeats)

    @override
    def larger_plan(self, design: Design, seed: int, factor: int) -> Task:
        """With `file`, ignore `factor`."""
        return super().larger_plan(design, seed, 1 if self.file else factor)

    @override
    def files(self, design: Design) -> dict[str, str]:
        """Return `model.toml`, the settings of `design` for `fcal train --config`."""
        lines = ["[evaluator]", f'name = "{self.name}"', "", "[evaluator.model]"]
        lines += [f"{key} = {json.dumps(value)}" for key, value in self._parse_design(design).model_dump().items()]
        return {"model.toml": "\n".join(lines) + "\n"}

    @cached_property
    def _sample_file(self) -> SourceFile | None:
        """`file` with its digest, as of the last call of `prepare`."""
        return SourceFile.from_path(self.file) if self.file else None

    def _merge_design(self, design: Design) -> dict[str, Any]:
        return self.model.model_dump() | dict(design)

    def _parse_design(self, design: Design) -> ModelSettings:
        return self.model.parse_table(self._merge_design(design), "design")


class ClassifierTuning(ModelTuning):
    """Tunes a classifier of the FCAL's showers, on gun events or, with `model.inputs = "all"`, on ω events."""

    name: Literal["fcal-classifier"] = "fcal-classifier"
    """The evaluator's entry point."""
    model: ClassifierSettings = ClassifierSettings()

    @override
    def metrics(self) -> list[Metric]:
        return [
            Metric("auc", "maximize", 0.9, label="AUC"),
            _TIME_METRIC,
            Metric("split_offs_passing", "minimize", 0.5, label="Split-offs passing at 90% photon efficiency"),
        ]

    @override
    def _create_source(self) -> FcalSource:
        from fcal.simulation.gun import Gun
        from fcal.simulation.omega import Omega

        return Omega() if self.model.inputs == "all" else Gun()


class GeneratorTuning(ModelTuning):
    """Tunes a generator of the FCAL's photon showers."""

    name: Literal["fcal-generator"] = "fcal-generator"
    """The evaluator's entry point."""
    model: GeneratorSettings = GeneratorSettings()

    @override
    def metrics(self) -> list[Metric]:
        return [Metric("auc", "minimize", 1, label="AUC of simulated against generated showers"), _TIME_METRIC]

    @override
    def _create_source(self) -> FcalSource:
        from fcal.simulation.gun import Gun

        return Gun(self.model.energy_gev, photons_only=True)


def _read_showers(file: SourceFile) -> Showers:
    """Return all showers of `file`. Raise `SourceChangedError` if it was edited since its digest was computed."""
    from fcal.io.shower_file import open_showers

    try:
        return open_showers(file.path).read()
    finally:
        # This also runs after an error, which must not count against the design if an edit of the file caused it.
        file.check_unchanged()
