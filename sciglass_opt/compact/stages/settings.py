"""The `[evaluator.stages.NAME]` tables of the `compact` evaluator, each of which declares one reconstruction stage."""

import re
import shlex
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from sciglass_opt.core.settings import Lowercase, ScalarOrList, Settings

from .command_line import list_placeholders

MAX_STAGE_COUNT = 10
HITS_INPUT = "hits"
"""The input of a stage or a metric that reads the simulated hits. No stage may have this name."""
_SUFFIX_PATTERN = re.compile(r"(\.[A-Za-z0-9_]{1,20}){1,4}")
_SHELL_OPERATORS = ("|", "||", "&&", ";", "<", ">", ">>", "&>", "2>", "2>&1")


class StageSettings(Settings):
    """A command that turns one file into another for each chunk of events. Stages run in the order of their tables."""

    command: str
    """The command line, with the placeholders `{input}` and `{output}`, and optionally `{compact}`, `{seed}`,
    `{event_count}`, `{directory}`, `{python}` and the names of parameters. It is not passed to a shell."""
    wrapper: str = ""
    """The arguments to put before `command`, such as those that start a container. They may have placeholders too."""
    in_runtime: bool = False
    """Whether the command runs in the environment of ddsim, which has ROOT, DD4hep and the detector's plugins."""
    input: Annotated[Literal["hits", "ddsim", "primaries"], Lowercase] | None = None
    """What the first stage reads: `hits`, a flat ROOT file; `ddsim`, the output file of a plain ddsim run; or
    `primaries`, a HEPEvt file for the stage to simulate. Default: `hits`. A later stage reads the previous output."""
    input_suffix: str | None = None
    """With `input = "ddsim"`: the end of the file's name, by which ddsim selects the format.
    Default: `.edm4hep.root`."""
    hit_fields: Annotated[tuple[Literal["particle", "contributions"], ...], ScalarOrList] = ()
    """What the first stage's file of hits has besides their cell, energy, position and time: `particle`,
    `contributions` or both."""
    output_suffix: str = ".root"
    """The end of the name of the file `{output}`."""
    filters_events: bool = False
    """Whether the output's tree `events` may have another number of entries than the chunk has events."""
    depends_on: Annotated[tuple[str, ...], ScalarOrList] = ()
    """Other files that the command reads. An edit to one of them repeats this stage and the later ones."""
    version: str = ""
    """A label for all else that determines the output, such as the release of the program. If it is set, all campaigns
    and `compact evaluate` reuse the outputs. Default: only the campaign that produced an output reuses it."""
    timeout_s: float = Field(default=3600, gt=0, le=10**6, exclude=True)
    """The time limit for one chunk. A command that exceeds it is killed and retried."""

    @field_validator("command", "wrapper")
    @classmethod
    def _check_syntax(cls, text: str) -> str:
        for token in shlex.split(text):
            if token in _SHELL_OPERATORS:
                raise ValueError(f"`{text}` has the operator {token}, but no shell runs it; put it in a script")
        return text

    @field_validator("input_suffix", "output_suffix")
    @classmethod
    def _check_suffix(cls, suffix: str | None) -> str | None:
        if suffix is not None and not _SUFFIX_PATTERN.fullmatch(suffix):
            raise ValueError(f"should be the end of a file name, such as .root or .edm4hep.root, not {suffix!r}")
        return suffix

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        placeholders = list_placeholders(shlex.split(self.command))
        for name, purpose in (("input", "reads"), ("output", "writes")):
            if name not in placeholders:
                raise ValueError(f"command `{self.command}` lacks {{{name}}}, the path of the file that it {purpose}")
        if self.in_runtime and "python" in placeholders:
            raise ValueError("with in_runtime, write `python` instead of {python}, to get the interpreter of ddsim")
        if self.hit_fields and self.input not in (None, HITS_INPUT):
            raise ValueError(f'hit_fields is only for a stage with input = "{HITS_INPUT}"')
        if self.input_suffix and self.input != "ddsim":
            raise ValueError('input_suffix is only for a stage with input = "ddsim"')
        if self.input_suffix and not self.input_suffix.endswith((".root", ".slcio")):
            raise ValueError(f"input_suffix must end in .root or .slcio, which ddsim writes, not {self.input_suffix!r}")
        return self
