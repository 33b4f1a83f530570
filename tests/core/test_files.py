from pathlib import Path

import pytest

from sciglass_opt.core.files import read_log_tail, write_atomically


def test_read_log_tail_redacts_a_credential_that_starts_before_the_tail():
    log_path = Path("log")
    log_path.write_text(f"start TOKEN={'x' * 2000} end")
    assert read_log_tail(log_path) == "start TOKEN=*** end"


def test_write_atomically_keeps_the_old_content_if_the_block_raises(tmp_path):
    path = tmp_path / "output.txt"
    path.write_text("old")

    def write_and_fail():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("partial")
            raise OSError("injected failure")

    with pytest.raises(OSError, match="injected failure"):
        write_and_fail()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
