"""A user's own function and detector on a real SLURM cluster. The paths have spaces and non-ASCII characters."""

import shutil
from pathlib import Path

import pytest

import sciglass_opt

SLURM_OVERRIDES = ["cluster.kind=slurm", "cluster.scheduler_interface=lo", "cluster.cores=2", "cluster.max_jobs=1"]
HELPER_SOURCE = """
import os

def get_job_id():
    return int(os.environ["SLURM_JOB_ID"])
"""
OBJECTIVE_SOURCE = """
from helper import get_job_id

def objective(x):
    return {"y": x, "job_id": get_job_id()}
"""
pytestmark = pytest.mark.slow


def test_function_and_its_modules_run_on_workers_that_cannot_read_their_files(slurm):
    code_directory = Path("mon étude")
    code_directory.mkdir()
    (code_directory / "helper.py").write_text(HELPER_SOURCE)
    (code_directory / "objective.py").write_text(OBJECTIVE_SOURCE)
    evaluator = {
        "name": "function",
        "function": "objective.py:objective",
        "folder": code_directory,
        "vary": {"x": {"real": [0, 1]}},
        "measure": {"y": "minimize", "job_id": "minimize"},
    }
    overrides = [*SLURM_OVERRIDES, "budget.trials=4", "optimizer.name=sobol", "tracking.enabled=false"]
    campaign = sciglass_opt.load({"evaluator": evaluator}, overrides)
    campaign.evaluator.prepare()
    shutil.rmtree(code_directory)

    campaign_directory = Path("résultats 1")
    assert sciglass_opt.run(campaign, campaign_directory).completed == 4
    [job_log] = campaign_directory.glob("slurm/*.log")
    assert set(sciglass_opt.trials(campaign_directory).job_id) == {int(job_log.stem)}
    assert len(slurm.list_final_states(campaign_directory)) == 1


def test_compact_template_gives_the_same_trials_locally_and_on_slurm(cli, slurm, load_comparable_trials):
    def run_campaign(directory, *cluster_overrides):
        overrides = [
            "budget.trials=3",
            "evaluator.samples.photons.events=20",
            "optimizer.name=sobol",
            "cache.enabled=false",
            "verification.finalists=1",
            "verification.events_factor=1",
            *cluster_overrides,
        ]
        completed = cli("run", "mon étude/sid.toml", "--dir", directory, *(f"--set={text}" for text in overrides))
        assert completed.stderr.count("has 17 overlaps above 0.1 mm") == 1
        assert "Pareto front" in Path(directory, "report.html").read_text()
        return load_comparable_trials(directory)

    cli("init", "compact", "mon étude/sid.toml")
    local_trials = run_campaign("local é")
    slurm_trials = run_campaign("slurm é", *SLURM_OVERRIDES, f"cluster.scratch={Path.cwd()}/scratch é")
    assert slurm_trials.equals(local_trials)
    assert slurm.list_final_states("slurm é")
    assert local_trials.loc[0, ["thin_layers", "thin_mm", "thick_layers", "thick_mm"]].tolist() == [20, 2.5, 10, 5]
    assert local_trials.resolution.dropna().between(0.05, 0.3).tolist() == [True] * 3
