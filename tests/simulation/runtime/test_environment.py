import shutil
import subprocess

import pytest

from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation.runtime.environment import Runtime


def test_ensure_installed_names_a_directory_that_cannot_be_created(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(
        UserError, match=r"cannot install the DD4hep runtime in .*/file/runtime: .*SCIGLASS_OPT_RUNTIME"
    ):
        Runtime(tmp_path / "file" / "runtime").ensure_installed()


@pytest.mark.slow
def test_setup_recovers_from_sigterm_sigkill_and_a_concurrent_setup(cli_process, tmp_path, monkeypatch, wait_until):
    runtime = Runtime(tmp_path / "run time é")
    monkeypatch.setenv("SCIGLASS_OPT_RUNTIME", str(runtime.directory))
    monkeypatch.delenv("SCIGLASS_OPT_DDSIM", raising=False)
    with cli_process.start_process("setup") as terminated_process:
        wait_until(lambda: list(runtime.directory.glob("packages/*/info")), timeout_s=1200)
        terminated_process.terminate()
        assert terminated_process.wait(20) == 130
    with cli_process.start_process("setup") as killed_process:
        wait_until((runtime.prefix / "bin/ddsim").exists, timeout_s=1200)
        killed_process.kill()
    assert "`sciglass-opt setup` installs it" in cli_process("doctor", exit_code=1).stdout

    processes = [cli_process.start_process("setup", stderr=subprocess.PIPE, text=True) for _ in range(2)]
    installer_stderr, waiter_stderr = sorted(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0], installer_stderr + waiter_stderr
    assert "GB to download" in installer_stderr
    assert waiter_stderr.startswith("Waiting for another process")
    assert "electrons left" in cli_process("doctor").stdout
    shutil.rmtree(runtime.directory)
