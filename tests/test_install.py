"""Installation of the last commit into new environments outside the checkout, as a user would do it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT_DIRECTORY = Path(__file__).parents[1]
SAASBO_SCRIPT = """
from sciglass_opt.evaluation import Measurement, Metric, Real, Verdict
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import OptimizerSettings, Problem, create_optimizer
problem = Problem([Real("x", 0, 1)], [Metric("y", "minimize", 1)], lambda designs: [Verdict(0)] * len(designs), 0)
optimizer = create_optimizer(problem, OptimizerSettings(name="saasbo", initial_trials=3, nuts_samples=8))
for number in range(3):
    optimizer.tell(Trial(number, {"x": number / 3}, "sobol", state="measured", metrics={"y": Measurement(number, 0.1)}))
assert optimizer.ask().origin == "saasbo"
"""


def run_command(*argv):
    return subprocess.run([*map(str, argv)], stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.slow
def test_quick_template_gives_equal_results_from_a_clone_a_wheel_and_a_git_url(monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    run_command("git", "clone", "--quiet", ROOT_DIRECTORY, "clone")
    print(run_command("make", "-C", "clone", "run"))
    expected = json.loads(run_command("clone/.venv/bin/sciglass-opt", "status", "clone/campaigns/quick", "--json"))
    print(f"The campaign took {expected['wall_seconds'] / 60:.1f} minutes")
    assert expected["state"] == "finished"
    assert expected["completed"] == 13
    # Every trial simulates three chunks, including a trial that adds events to an earlier one.
    assert expected["simulated_chunks"] == 3 * 13
    assert len(expected["verified"]) == 3
    assert "Pion rejection against pT" in Path("clone/campaigns/quick/report.html").read_text()

    run_command(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", "clone")
    requirements = {"wheel": next(Path("dist").glob("*.whl")), "git": f"git+{ROOT_DIRECTORY.as_uri()}"}
    for name, requirement in requirements.items():
        run_command(sys.executable, "-m", "venv", name)
        run_command(f"{name}/bin/pip", "install", "--quiet", requirement)
        program = f"{name}/bin/sciglass-opt"
        run_command(program, "init", "quick", f"{name}.toml")
        command = [program, "run", f"{name}.toml", "--dir", f"{name}-campaign", "--json"]
        # The reference design is simulated again, and the other designs come from the first campaign's cache.
        run_command(*command, "--set", "budget.trials=1", "--set", "cache.enabled=false")
        status = json.loads(run_command(*command))
        for key in ("reference", "pareto", "conclusion"):
            assert status[key] == expected[key]
        assert Path(f"{name}-campaign/report.html").exists()

    # The wheel declares the dependencies of SAASBO, and contains the calibrations and weights of pfa and fcal.
    run_command("wheel/bin/python", "-c", SAASBO_SCRIPT)
    dijets_file = ROOT_DIRECTORY / "tests" / "data" / "pfa_dijets_format_1.root"
    assert json.loads(run_command("wheel/bin/sciglass-opt", "pfa", "resolution", dijets_file, "--json"))["events"] == 12
    run_command("wheel/bin/sciglass-opt", "fcal", "generate", "--events", 5)
    assert len(run_command("wheel/bin/sciglass-opt", "fcal", "classify", "generated.h5").splitlines()) == 6
