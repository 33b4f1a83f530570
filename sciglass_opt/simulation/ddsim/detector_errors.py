"""Find the lines in the log of ddsim, DD4hep's simulation program, that report an invalid detector description.

Such an error must be distinguished from an infrastructure failure, because running ddsim again cannot fix it.
"""

import difflib
import re
from collections.abc import Collection
from pathlib import Path

from sciglass_opt.core.errors import UserError

# DD4hep aborts the process when it cannot build a subdetector, and ROOT does so for some invalid shapes.
_BUILD_ERROR = re.compile(r"(?:FAILED +to convert subdetector: |Fatal in )(?!.*bad_alloc)(.+)")
# A missing plugin ("factory") is excluded, since its library may be missing on one worker only.
_SIMULATION_ERROR = re.compile(
    r"(?:FAILED +to convert subdetector: |^Invalid detector: )(?!.*(?:bad_alloc|[Ff]actory))(.+)"
)
# DD4hep's sensitive actions print this line and discard the step.
_CELL_ID_ERROR = re.compile(r"^ERROR: +(.*BitField.+)")
_MISSING_FACTORY = re.compile(
    r"(?:No factory with name Create\(|Failed to locate plugin (?!to )|FAILED to create segmentation: )([\w:]+)"
)
_MIN_SIMILARITY = 0.8


def describe_missing_factory(error_text: str, declared_names: Collection[str]) -> str | None:
    """Return a message for the user if `error_text` reports that no plugin has a factory, and otherwise None.

    Args:
        error_text: DD4hep's error message, or the end of its log.
        declared_names: The factories that the user's sources declare. The message suggests a similar one.
    """
    match = _MISSING_FACTORY.search(error_text)
    if not match:
        return None
    name = match[1].removeprefix("segmentation_constructor__").removesuffix("__shape_constructor")
    if name in declared_names:
        return (
            f"the factory {name} is declared in a source of evaluator.plugins, but was not built. "
            "Add that source to the entry's `sources`, and check that no #if disables the declaration"
        )
    message = f"no plugin has a factory for the type {name}"
    similar_names = difflib.get_close_matches(name, declared_names, n=1, cutoff=_MIN_SIMILARITY)
    if similar_names:
        message += f" (did you mean {similar_names[0]}?)"
    return f"{message}. Correct the name, or list the directory of its C++ source, or its library, in evaluator.plugins"


def find_build_error(log_text: str) -> str | None:
    """Return the message in `log_text` with which DD4hep or ROOT aborted the construction of a detector, or None."""
    match = _BUILD_ERROR.search(log_text)
    return match[1] if match else None


def check_simulation_log(log_path: Path) -> None:
    """Raise `UserError`, with DD4hep's message, if `log_path` reports an invalid detector or discarded steps."""
    if not log_path.exists():
        return
    with log_path.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if match := _SIMULATION_ERROR.search(line):
                raise UserError(f"DD4hep cannot simulate the detector: {match[1].strip()}")
            if match := _CELL_ID_ERROR.search(line):
                raise UserError(
                    f"DD4hep discards energy deposits whose cell ID it cannot encode: {match[1].strip()}. "
                    "Add or widen that field in the readout's <id>"
                )
