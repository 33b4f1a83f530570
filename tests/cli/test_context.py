import os

from sciglass_opt import Function
from sciglass_opt.cli.context import LocalCommandContext
from sciglass_opt.execution.tasks import Task

IN_PROCESS = ["cluster.kind=in-process"]


def test_evaluate_runs_in_this_process_after_the_in_process_override():
    def get_pid(x):  # noqa: ARG001
        return os.getpid()

    context = LocalCommandContext()
    _, cache = context.load_evaluator("quadratic", None, IN_PROCESS)
    evaluator = Function(function=get_pid, vary={"x": {"real": [0, 1]}}, measure={"pid": "minimize"})
    result = context.evaluate(evaluator, {"x": 0.5}, seed=0, workers=2, cache=cache)
    assert result.metrics["pid"].value == os.getpid()


def test_runner_runs_in_this_process_after_the_in_process_override():
    context = LocalCommandContext()
    _, cache = context.load_evaluator("quadratic", None, IN_PROCESS)
    run_tasks = context.runner(2, cache)
    assert list(run_tasks([Task("chunk", os.getpid, events=1)])) == [os.getpid()]
