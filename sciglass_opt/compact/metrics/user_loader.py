"""Load the user's functions and commands from the tables of their metrics, and match their arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sciglass_opt.compact.stages.settings import HITS_INPUT, StageSettings
from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.core.settings import check_names
from sciglass_opt.declarative.user_function import UserFunction
from sciglass_opt.execution.source_files import SourceFile

from .definition import MetricContext
from .external_command import ExternalCommand
from .settings import CompactMetricSettings
from .user_analysis import UserAnalysis
from .user_inputs import HitReader, StageReader

_STAGE_KEYS = ("tree", "branches", "paths")


def get_input_name(settings: CompactMetricSettings, stages: Mapping[str, StageSettings]) -> str:
    """Return what the function or command of `settings` reads: the name of one of `stages`, or `HITS_INPUT`."""
    return settings.input or [HITS_INPUT, *stages][-1]


def check_metric_inputs(metrics: Mapping[str, CompactMetricSettings], stages: Mapping[str, StageSettings]) -> None:
    """Raise `UserError` if a key in `metrics` does not apply to its input, or the last of `stages` is unread."""
    user_metrics = {name: settings for name, settings in metrics.items() if settings.runs_user_code}
    for name, settings in user_metrics.items():
        with prefix_errors(f"measure.{name}"):
            _check_input(settings, stages)
    input_names = {get_input_name(settings, stages) for settings in user_metrics.values()}
    if stages and (last_name := list(stages)[-1]) not in input_names:
        raise UserError(
            f"stages.{last_name}: no metric reads this stage's output, since built-in metrics use the simulated hits; "
            "add a metric with a function or a command, or remove the stage"
        )


@dataclass(frozen=True)
class AnalysisLoader:
    """Creates the analyses of one campaign.

    Attributes:
        context: The detector and the samples.
        directory: Where relative paths start.
        parameter_names: The parameters that the user's code may take as arguments.
        stages: The reconstruction stages in their order, by name.
        default_hit_fields: The optional fields of a hit that all code receives.
    """

    context: MetricContext
    directory: Path
    parameter_names: Sequence[str]
    stages: Mapping[str, StageSettings]
    default_hit_fields: frozenset[str]

    def load_analyses(self, metrics: Mapping[str, CompactMetricSettings]) -> list[UserAnalysis]:
        """Return an analysis for each group of `metrics` that have the same function or command and the same input.

        Raises:
            UserError: A file cannot be loaded, or an argument or a placeholder is unknown.
        """
        analyses: dict[Any, UserAnalysis] = {}
        for name, settings in metrics.items():
            if not settings.runs_user_code:
                continue
            key = self._get_group_key(settings)
            if key in analyses:
                analyses[key] = replace(analyses[key], metric_names=[*analyses[key].metric_names, name])
            else:
                with prefix_errors(f"evaluator.measure.{name}"):
                    analyses[key] = self._load_analysis(name, settings)
        return list(analyses.values())

    def _get_group_key(self, settings: CompactMetricSettings) -> tuple[Any, ...]:
        """Return a value that is equal for the metrics that one call of the user's code can return."""
        function = settings.function.identity if isinstance(settings.function, UserFunction) else settings.function
        inputs = (self.context.get_sample_name(settings), get_input_name(settings, self.stages), settings.depends_on)
        selection = (frozenset(settings.hit_fields), settings.tree, frozenset(settings.branches), settings.paths)
        return function, settings.command, inputs, selection

    def _load_analysis(self, metric_name: str, settings: CompactMetricSettings) -> UserAnalysis:
        source_files = [SourceFile.from_path(self.directory / Path(name).expanduser()) for name in settings.depends_on]
        code: UserFunction | ExternalCommand
        if settings.function:
            code = UserFunction.from_setting(settings.function, self.directory)
        else:
            ddsim = self.context.launcher.settings
            code = ExternalCommand.from_command_line(settings.command or "", self.directory, ddsim)
            source_files += code.command_line.files_by_token.values()

        available_samples = {"events": self.context.get_sample_name(settings)}
        available_samples |= {name: name for name in self.context.samples}
        argument_names = code.match_arguments([*available_samples, *self.parameter_names])
        samples_by_argument = {name: sample for name, sample in available_samples.items() if name in argument_names}
        if not samples_by_argument:
            raise UserError(f"{code.label} must have an argument named `events` or named after a sample")
        parameter_names = [name for name in self.parameter_names if name in argument_names]
        reader = self._create_reader(settings)
        return UserAnalysis([metric_name], code, samples_by_argument, parameter_names, source_files, reader)

    def _create_reader(self, settings: CompactMetricSettings) -> HitReader | StageReader:
        input_name = get_input_name(settings, self.stages)
        if input_name == HITS_INPUT:
            return HitReader(self.context.readouts, self.default_hit_fields.union(settings.hit_fields))
        return StageReader(
            input_name,
            self.stages[input_name].output_suffix,
            passes_paths=settings.paths or bool(settings.command),
            tree_name=settings.tree,
            branches=settings.branches,
            scratch_directory=self.context.launcher.settings.scratch_dir,
        )


def _check_input(settings: CompactMetricSettings, stages: Mapping[str, StageSettings]) -> None:
    input_name = get_input_name(settings, stages)
    check_names("input", [input_name], [HITS_INPUT, *stages])
    if input_name == HITS_INPUT:
        for key in _STAGE_KEYS:
            if getattr(settings, key):
                raise UserError(f"{key} is only for a metric that reads the output of a stage, and this one reads hits")
        return
    if settings.hit_fields:
        raise UserError(f'hit_fields is only for hits; set it in the first stage, or set input = "{HITS_INPUT}"')
    if settings.paths and (settings.tree or settings.branches):
        raise UserError("with paths = true the function opens the files itself, so remove tree and branches")
    suffix = stages[input_name].output_suffix
    if settings.function and not settings.paths and not suffix.endswith(".root"):
        raise UserError(f"the stage {input_name} writes {suffix} files, which uproot cannot read; set paths = true")
