"""The task graph that measures a trial's design. A repeated trial must get the same graph as the original."""

from sciglass_opt.evaluation import Design, Evaluator
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.tasks import Task


def build_trial_graph(evaluator: Evaluator, design: Design, seed: int, repeat_count: int) -> Task:
    """Return the task with which `evaluator` measures `design` on `seed`, on `repeat_count` times the usual events."""
    if repeat_count > 1:
        return evaluator.repeated_plan(design, seed, repeat_count)
    return build_graph(evaluator, design, seed)
