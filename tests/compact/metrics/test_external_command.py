"""Metrics from the user's command, on three synthetic events."""

from pathlib import Path

import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.metrics.external_command import ExternalCommand
from sciglass_opt.core.errors import SourceChangedError
from sciglass_opt.simulation import Ddsim

ENERGY_SCRIPT = """
import json, sys, uproot
columns = uproot.open(sys.argv[1])["events"].arrays(library="np")
assert sys.argv[2] == "--gap=1; touch injected"
assert columns["deposit_gev_Calo"].tolist() == [1.5] * 3
assert columns["available_gev"].tolist() == [2] * 3
assert columns["weight"].tolist() == [1, 1, 8]
print("a banner")
print("[a warning]", file=sys.stderr)
print(json.dumps({"Mine": [sum(energies) for energies in columns["Hits_energy_gev"]]}, indent=1))
"""


def test_command_receives_root_file_and_unexpanded_arguments(run_analysis):
    Path("my script.py").write_text(ENERGY_SCRIPT)
    command_line = "{python} 'my script.py' {events} --gap={gap}"
    measurement = run_analysis(command_line, weights=[1, 1, 8], design={"gap": "1; touch injected"})
    assert measurement.value == pytest.approx((0.501 + 8 * 2) / 10)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("echo NaN", "returned NaN"),
        ("echo done", "should end with JSON, not 'done'"),
        ("sh -c 'echo injected failure >&2; exit 3'", "(?s)exited with status 3.*injected failure"),
        ("cat {event}", "unknown placeholder 'event'; did you mean 'events'"),
    ],
)
def test_command_reports_why_it_fails(run_analysis, command_line, message):
    with pytest.raises(UserError, match=message):
        run_analysis(command_line)


def test_command_detects_edit_to_module_that_its_script_imports(write_files):
    write_files({"physics/model.py": "GAIN = 2", "script.py": "import physics.model\nprint(physics.model.GAIN)"})
    command = ExternalCommand.from_command_line("{python} script.py", Path.cwd(), Ddsim())
    assert command({}) == 2

    write_files({"physics/model.py": "GAIN = 300"})
    edited_command = ExternalCommand.from_command_line("{python} script.py", Path.cwd(), Ddsim())
    assert edited_command.digest != command.digest
    assert edited_command({}) == 300
    with pytest.raises(SourceChangedError, match=r"model\.py has changed"):
        command({})
