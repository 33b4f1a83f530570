"""Messages and progress bars for the user. They go to standard error, which leaves standard output to results."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TextColumn, TimeElapsedColumn

_create_console = partial(Console, stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False)
_console = _create_console()
_progress_consoles = [_console]
"""New progress bars use the last of these."""


def log_message(message: str) -> None:
    """Print `message` as plain text. A write error, from a full disk or a closed terminal, is ignored."""
    with suppress(OSError):
        _console.print(message)


def create_progress_bar(amount_column: ProgressColumn) -> Progress:
    """Return a progress bar that shows a description, the bar, `amount_column` and the elapsed time.

    If standard error is a file, only the final state is written to it.
    """
    description_column = TextColumn("{task.description}", markup=False)
    columns = (description_column, BarColumn(), amount_column, TimeElapsedColumn())
    return Progress(*columns, console=_progress_consoles[-1])


@contextmanager
def disable_progress_animation() -> Iterator[None]:
    """Make the progress bars that the block creates print only their final state, even on a terminal.

    An animated bar would overwrite the prompt of a debugger in the same process.
    """
    static_console = _create_console(force_terminal=False)
    _progress_consoles.append(static_console)
    try:
        yield
    finally:
        _progress_consoles.remove(static_console)
