import math
import re
from pathlib import Path

import pytest
from distributed import Client
from pydantic import Field
from quadratic import QuadraticEvaluator

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import EvaluationResult, Measurement, Settings, Task, Verdict
from sciglass_opt.evaluation.evaluator import check_design_settings
from sciglass_opt.execution.cache import Cache

DESIGN = {"x": 0.5, "y": 0.5, "n": 3, "kind": "b"}


def test_call_runs_no_task_for_an_invalid_design():
    evaluator = QuadraticEvaluator(chunk_log_path=Path("chunks.log"))
    invalid_design = DESIGN | {"x": 0.0}
    [verdict] = evaluator.check([invalid_design])
    assert not verdict.valid
    assert evaluator(invalid_design) == EvaluationResult(verdict)
    assert not Path("chunks.log").exists()


def test_call_returns_the_verdict_of_a_task_that_rejects_the_design():
    class RejectingEvaluator(QuadraticEvaluator):
        def tasks(self, _design, _seed):
            return [Task("geometry", lambda: Verdict(-3, "overlap"))]

    result = RejectingEvaluator()(DESIGN)
    assert result.verdict == Verdict(-3, "overlap")
    assert result.metrics == {}


def test_call_with_more_chunks_reuses_the_cached_ones():
    QuadraticEvaluator(chunks=2)(DESIGN)
    cost = QuadraticEvaluator(chunks=5)(DESIGN).cost
    assert cost.cache_hits == 2
    assert cost.computed == 3
    assert cost.events == 50


@pytest.mark.parametrize(("value", "error"), [(math.nan, 1.0), (1.0, math.inf), (1.0, -1.0)])
def test_call_rejects_an_invalid_measurement(value, error):
    class InvalidMetricEvaluator(QuadraticEvaluator):
        def reduce(self, results):
            return super().reduce(results) | {"right": Measurement(value, error)}

    with pytest.raises(UserError, match=re.escape(f"the evaluator returned right = {value} ± {error}; it needs")):
        InvalidMetricEvaluator()(DESIGN)


def test_dask_client_gets_the_same_metrics_as_a_direct_call():
    evaluator, cache = QuadraticEvaluator(), Cache(enabled=False)
    with Client(processes=False, n_workers=1, dashboard_address=None, protocol="inproc") as client:
        result = client.submit(evaluator, DESIGN, seed=4, cache=cache).result()
    assert result.metrics == evaluator(DESIGN, seed=4, cache=cache).metrics
    assert result.metrics["left"].value == pytest.approx(0.25, abs=0.001)


def test_check_design_settings_turns_a_validation_error_into_a_verdict():
    class NetworkSettings(Settings):
        layer_count: int = Field(gt=0)

    assert check_design_settings(NetworkSettings, {"layer_count": 1}) == Verdict(0)
    verdict = check_design_settings(NetworkSettings, {"layer_count": 0})
    assert verdict == Verdict(-1, "layer_count: should be greater than 0 (got 0)")
