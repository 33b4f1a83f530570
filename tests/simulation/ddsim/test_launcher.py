import shlex

import pytest

from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation import Ddsim


def test_versions_rejects_a_command_that_does_not_start():
    with pytest.raises(UserError, match=r"`no-such-ddsim` does not work: cannot start"):
        Ddsim(command="no-such-ddsim").launcher().versions()


def test_exec_rejects_a_ddsim_command_that_calls_exec(cli_process, monkeypatch):
    monkeypatch.setenv("SCIGLASS_OPT_DDSIM", shlex.join([*cli_process.command, "exec", "--", "env", "A=1", "ddsim"]))
    assert "which calls `sciglass-opt exec`" in cli_process("exec", "--", "true", exit_code=2).stderr


@pytest.mark.slow
def test_get_environment_adds_the_variables_of_the_wrapper(create_ddsim_wrapper, monkeypatch):
    monkeypatch.setenv("DETECTOR_CONFIG", "caller")
    command = create_ddsim_wrapper("export DETECTOR_PATH=/wrapper DETECTOR_CONFIG=wrapper")
    environment = Ddsim(command=command).launcher().get_environment()
    assert environment["DETECTOR_PATH"] == "/wrapper"
    assert environment["DETECTOR_CONFIG"] == "caller"
