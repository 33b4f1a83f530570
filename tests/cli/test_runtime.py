from pathlib import Path


def test_doctor_passes_all_checks_and_simulates_a_shower(cli):
    diagnostics = cli.run_json("doctor")
    assert [diagnostic for diagnostic in diagnostics if not diagnostic["ok"]] == []
    assert "electrons" in diagnostics[-1]["detail"]


def test_doctor_reports_a_missing_runtime_without_installing_it(cli, monkeypatch):
    monkeypatch.setenv("SCIGLASS_OPT_RUNTIME", "absent")
    monkeypatch.delenv("SCIGLASS_OPT_DDSIM", raising=False)
    assert "`sciglass-opt setup` installs it" in cli("doctor", exit_code=1).stdout
    assert not Path("absent").exists()


def test_exec_finds_ddsim_and_returns_the_commands_exit_code(cli_process):
    cli_process("exec", "--", "sh", "-c", "command -v ddsim && exit 7", exit_code=7)
