"""A fast evaluator for tests that need no Geant4. It is registered through entry points, as a user's package is."""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from sciglass_opt.evaluation import CheapEngine, Choice, Evaluator, Integer, Measurement, Metric, Real, Verdict
from sciglass_opt.execution.tasks import Task

OBJECTIVE_NAMES = ("left", "right")
EVENTS_PER_CHUNK = 10
LOW_FIDELITY_BIAS = 0.3


class QuadraticEvaluator(Evaluator):
    """Two noisy objectives, `left` = x² and `right` = (1 − x)², plus a penalty that is 0 at y = 0.5, n = 3, kind "b".

    The excluded fields inject delays and faults. Since they are not stored, they may change when a campaign resumes.
    """

    name: str = "quadratic"
    chunks: int = 2
    """The number of chunks of a trial."""
    radius: float = 0.45
    """A design is valid within this distance of x = y = 0.5."""
    reference_x: float = 0.5
    low_fidelity_optimum_y: float | None = None
    """If set, there is a low-fidelity engine, whose optimum has this y and whose values have `LOW_FIDELITY_BIAS`."""
    noise: float = 0.001
    """The standard deviation of one event."""
    chunk_log_path: Path | None = Field(default=None, exclude=True)
    """A file to which each computed chunk appends a line."""
    sleep_s: float = Field(default=0.0, exclude=True)
    """Each chunk sleeps for one, two or three times this long, so that results arrive out of order."""
    reference_sleep_s: float = Field(default=0.0, exclude=True)
    """An additional delay of the reference design's first chunk."""
    fails_above_n: int = Field(default=99, exclude=True)
    """The chunks of a design with a larger n raise `OSError`."""
    crashes: bool = Field(default=False, exclude=True)
    """Whether each chunk ends its process."""
    fail_finalist_check_at_n: int = Field(default=-1, exclude=True)
    """A design with this n fails `deep_check`."""

    def parameters(self):
        # "=a" is text that a spreadsheet would evaluate as a formula.
        return [Real("x", 0, 1), Real("y", 0, 1), Integer("n", 0, 9), Choice("kind", ("=a", "b"))]

    def held_parameters(self):
        return {Real("depth", 0, 1): 0.0}

    def metrics(self):
        objectives = [Metric(name, "minimize", corner=2.0) for name in OBJECTIVE_NAMES]
        return [*objectives, Metric("price", "minimize", corner=10.0, exact=True)]

    def exact_metrics(self, designs):
        return {"price": np.array([design["n"] for design in designs])}

    def deep_check(self, designs):
        return [
            Verdict(-1, "<injected>") if design["n"] == self.fail_finalist_check_at_n else Verdict(0)
            for design in designs
        ]

    def files(self, design):
        return {"txt": f"n is {design['n']}"}

    def reference_design(self):
        return {"x": self.reference_x, "y": 0.5, "n": 0, "kind": "=a"}

    def check(self, designs):
        margins = [self.radius - float(np.hypot(design["x"] - 0.5, design["y"] - 0.5)) for design in designs]
        return [Verdict(margin, "" if margin >= 0 else "outside the radius") for margin in margins]

    def cheap_engine(self):
        if self.low_fidelity_optimum_y is None:
            return None
        bias_task = Task("offset", partial(float, LOW_FIDELITY_BIAS))
        return CheapEngine("analytic", [bias_task], lambda bias: partial(self._estimate_metrics, bias))

    def tasks(self, design, seed):
        chunk_arguments = [{"design": dict(design), "seed": seed, "index": index} for index in range(self.chunks)]
        return [
            Task("quadratic", partial(self._simulate_chunk, **arguments), identity=arguments, events=EVENTS_PER_CHUNK)
            for arguments in chunk_arguments
        ]

    def reduce(self, results):
        events = np.concatenate(results)
        means = events.mean(axis=0)
        errors = events.std(axis=0, ddof=1) / np.sqrt(len(events))
        return {name: Measurement(means[index], errors[index]) for index, name in enumerate(OBJECTIVE_NAMES)}

    def _estimate_metrics(self, bias, design, _high_statistics):
        values = _compute_true_values(design, self.low_fidelity_optimum_y) + bias
        return {name: Measurement(value, 0.0) for name, value in zip(OBJECTIVE_NAMES, values, strict=True)}

    def _simulate_chunk(self, design, seed, index):
        time.sleep(self.sleep_s * (1 + design["n"] % 3))
        if design == self.reference_design() and index == 0:
            time.sleep(self.reference_sleep_s)
        if self.crashes:
            os._exit(1)
        if design["n"] > self.fails_above_n or "INJECT_TASK_FAILURE" in os.environ:
            raise OSError("injected task failure" + os.environ.get("INJECTED_FAILURE_SUFFIX", ""))
        if self.chunk_log_path:
            with self.chunk_log_path.open("a") as log_file:
                log_file.write(f"{design} {index}\n")
        event_noise = np.random.default_rng([seed, index]).normal(0, self.noise, (EVENTS_PER_CHUNK, 2))
        return _compute_true_values(design, optimum_y=0.5) + event_noise


def _compute_true_values(design, optimum_y):
    penalty = abs(design["y"] - optimum_y) + abs(design["n"] - 3) / 10 + (design["kind"] != "b") / 10
    penalty -= design.get("depth", 0)
    return np.array([design["x"] ** 2, (1 - design["x"]) ** 2]) + penalty


def compute_product(x, n):
    """A plain function, which the entry point `slope` registers as an evaluator."""
    return x * n
