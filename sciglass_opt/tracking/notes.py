"""Updating the generated lines of an MLflow run's description (its note), while keeping the user's lines."""

import re
from collections.abc import Callable

# MLflow's UI rejects a longer description.
_MAX_NOTE_LENGTH = 5000
_MAX_FAILURE_LENGTH = 4000
_PARAGRAPH_SEPARATOR = "\n\n"


def merge_note(current_note: str, generated_text: str, is_generated: Callable[[str], bool]) -> str:
    """Return `current_note` with `generated_text` in the position of the lines for which `is_generated` is true.

    A note with text but no generated line was written entirely by the user, and is returned unchanged. Only
    `generated_text` is shortened to fit the length limit, by complete lines.
    """
    lines = current_note.splitlines()
    first_index = next((index for index, line in enumerate(lines) if is_generated(line)), None)
    if first_index is None and current_note.strip():
        return current_note
    text_before = "\n".join(lines[: first_index or 0]).strip("\n")
    text_after = "\n".join(line for line in lines[first_index:] if not is_generated(line)).strip("\n")
    free_length = max(_MAX_NOTE_LENGTH - len(text_before) - len(text_after) - 2 * len(_PARAGRAPH_SEPARATOR), 0)
    complete_lines, _, _ = f"{generated_text}\n"[:free_length].rpartition("\n")
    paragraphs = (text_before, complete_lines.rstrip("\n"), text_after)
    return _PARAGRAPH_SEPARATOR.join(paragraph for paragraph in paragraphs if paragraph)


def format_failure(reason: str) -> str:
    """Return the first 4,000 characters of a failed trial's `reason` as an indented Markdown code block."""
    return re.sub(r"(?m)^", "    ", reason[:_MAX_FAILURE_LENGTH]) if reason else ""
