"""Serving the MLflow UI for the directory of a campaign or of a model's training, on any machine that can read it.

A training writes its MLflow store itself. For a campaign, a thread copies the journal to the store while the UI runs.
"""

import html
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import typer
from filelock import Timeout

from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import InfrastructureError
from sciglass_opt.storage.journal_reader import JOURNAL_FILE_NAME, read_history
from sciglass_opt.tracking import LocalStore, open_local_store, serve_ui

from .mlflow_sync import MlflowSynchronizer

_STORE_TIMEOUT_S = 120
_CATCH_UP_TIMEOUT_S = 5
_POLL_INTERVAL_S = 0.2


@contextmanager
def ui(folder: Path | str, port: int = 0, *, browse: bool = False) -> Iterator[str]:
    """Serve the MLflow UI on the loopback interface until the `with` block ends.

    Args:
        folder: The directory of a campaign, or the MLflow directory of a training.
        port: The TCP port. With 0, a free one is chosen.
        browse: Whether to open the page in the default browser.

    Yields:
        The URL of the campaign's or the training's page. It contains a secret, without which the server denies access.

    Raises:
        UserError: `folder` holds neither a campaign nor a training.
        InfrastructureError: The MLflow store could not be created, or the server did not start.
    """
    directory = Path(folder).resolve()
    is_training = LocalStore(directory).page_path.exists() and not (directory / JOURNAL_FILE_NAME).exists()
    if not is_training:
        read_history(Path(folder))  # This raises for a missing or corrupt journal, before anything is created.
    with ExitStack() as stack:
        store = stack.enter_context(open_local_store(directory))
        synchronizer = None
        if is_training:
            with suppress(Timeout), store.open_client():
                pass  # Opening relocates or rebuilds the store, unless a running training has locked it and done so.
        else:
            synchronizer = stack.enter_context(_start_sync_thread(directory, store))
            synchronizer.page_written_event.wait(_STORE_TIMEOUT_S)
        page_fragment = _wait_for_page_fragment(store)
        url = stack.enter_context(serve_ui(store, port)) + page_fragment
        if synchronizer and not synchronizer.caught_up_event.wait(_CATCH_UP_TIMEOUT_S):
            log_message("MLflow is still reading the journal; reload the page to see more trials")
        if browse:
            with suppress(OSError):  # The directory may be read-only.
                stack.enter_context(_open_in_browser(url, directory))
        yield url


@contextmanager
def _start_sync_thread(campaign_directory: Path, store: LocalStore) -> Iterator[MlflowSynchronizer]:
    synchronizer = MlflowSynchronizer(campaign_directory, store)
    thread = threading.Thread(target=synchronizer.sync_until_stopped, daemon=True)
    thread.start()
    try:
        yield synchronizer
    finally:
        synchronizer.stop_event.set()
        thread.join()


def _wait_for_page_fragment(store: LocalStore) -> str:
    """Return the URL fragment of the page to show, as soon as the process that writes `store` has created it."""
    deadline = time.monotonic() + _STORE_TIMEOUT_S
    while time.monotonic() <= deadline:
        page_fragment = store.page_path.read_text() if store.is_ready and store.page_path.exists() else ""
        if page_fragment:
            return page_fragment
        time.sleep(_POLL_INTERVAL_S)
    raise InfrastructureError(f"the MLflow store in {store.directory} was not created within {_STORE_TIMEOUT_S} s")


@contextmanager
def _open_in_browser(url: str, directory: Path) -> Iterator[None]:
    """Open `url` through a redirect in a private file, since all users can read the browser's command line.

    The file is in `directory`, because a sandboxed browser cannot read /tmp.
    """
    with tempfile.NamedTemporaryFile("w", dir=directory, prefix="ui-", suffix=".html") as redirect_file:
        redirect_file.write(f'<meta http-equiv="refresh" content="0; url={html.escape(url)}">')
        redirect_file.flush()
        typer.launch(Path(redirect_file.name).as_uri())
        yield
