"""`sciglass_opt.evaluate`, which measures one design without a campaign directory."""

import json
import os
import tomllib
from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt import Function, UserError

FUNCTION_CAMPAIGN = """
[evaluator]
name = "function"
function = "area.py:compute_area"
require = "width < 5"
vary.width = {real = [1, 9], baseline = 2}
vary.height = {integer = [1, 9], baseline = 3}
measure.area = "maximize"
"""


@pytest.fixture
def function_campaign_file():
    Path("study").mkdir()
    Path("study/area.py").write_text("def compute_area(width, height):\n    return width * height\n")
    path = Path("study/campaign.toml")
    path.write_text(FUNCTION_CAMPAIGN)
    return path


def test_evaluate_completes_a_partial_design_and_runs_it_on_a_worker(function_campaign_file):
    assert sciglass_opt.evaluate(str(function_campaign_file), {"Width": 4}, workers=1).metrics["area"].value == 12


def test_evaluate_in_process_uses_no_worker():
    evaluator = Function(
        function=lambda x: x * os.getpid(), vary={"x": {"real": [0, 1], "baseline": 1}}, measure={"pid": "minimize"}
    )
    campaign = {"evaluator": evaluator, "cluster": {"kind": "in-process"}, "cache": {"enabled": False}}
    assert sciglass_opt.evaluate(campaign).metrics["pid"].value == os.getpid()
    assert sciglass_opt.evaluate(evaluator, in_process=True).metrics["pid"].value == os.getpid()


def test_evaluate_takes_every_campaign_type_and_uses_its_cache(campaign_file):
    overrides = ["cache.dir=own-cache"]
    design = {"x": 0.6, "y": 0.5, "n": 0, "kind": "=a"}
    campaign = sciglass_opt.load(campaign_file, overrides)
    expected_metrics = campaign.evaluator(design, cache=campaign.cache).metrics
    Path("design.json").write_text(json.dumps({"x": 0.6}))

    results = [
        sciglass_opt.evaluate(campaign_file, "design.json", overrides),
        sciglass_opt.evaluate(tomllib.loads(campaign_file.read_text()), {"x": 0.6}, overrides),
        sciglass_opt.evaluate(campaign, design),
        sciglass_opt.evaluate(campaign.evaluator, {"x": 0.6}, cache=campaign.cache),
    ]
    assert [result.metrics for result in results] == [expected_metrics] * 4
    assert [result.cost.cache_hits for result in results] == [2] * 4


def test_evaluate_defaults_to_the_reference_design(function_campaign_file):
    result = sciglass_opt.evaluate(function_campaign_file, overrides=["evaluator.require=width > 2"])
    assert result.verdict.reason == "breaks width > 2"


def test_evaluate_rejects_an_unknown_parameter(function_campaign_file, campaign_file):
    with pytest.raises(UserError, match="unknown parameter 'widht'; did you mean 'width'"):
        sciglass_opt.evaluate(function_campaign_file, {"widht": 4})
    with pytest.raises(UserError, match="unknown parameter 'kidn'; did you mean 'kind'"):
        sciglass_opt.evaluate(campaign_file, {"kidn": "b"})


@pytest.mark.slow
def test_evaluate_applies_the_task_timeout_of_the_campaign(function_campaign_file):
    Path("study/area.py").write_text("import time\n\ndef compute_area(width, height):\n    time.sleep(3600)\n")
    with pytest.raises(UserError, match="task_timeout_s"):
        sciglass_opt.evaluate(function_campaign_file, overrides=["cluster.task_timeout_s=1"])
