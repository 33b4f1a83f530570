import subprocess
import sys

import pytest

FIRST_ASK_SCRIPT = """
from sciglass_opt.evaluation import Measurement, Metric, Real, Verdict
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import OptimizerSettings, Problem, create_optimizer

problem = Problem([Real("x", 0, 1)], [Metric("y", "minimize")], lambda designs: [Verdict(0)] * len(designs), seed=1)
optimizer = create_optimizer(problem, OptimizerSettings(name="gp", initial_trials=3))
for number, x in enumerate([0.2, 0.5, 0.8]):
    optimizer.tell(Trial(number, {"x": x}, "sobol", state="measured", metrics={"y": Measurement(x, 0.01)}))
print(optimizer.ask().origin)
"""


@pytest.mark.slow
def test_first_ask_of_process_shows_no_warning():
    command = [sys.executable, "-W", "always::DeprecationWarning", "-c", FIRST_ASK_SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout == "gp\n"
    assert "Warning" not in process.stderr
