import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

import fcal
import sciglass_opt
from fcal.data.splits import select_split
from sciglass_opt import UserError
from sciglass_opt.core.errors import SourceChangedError

TEMPLATES = ["fcal-classifier", "fcal-generator"]


@pytest.fixture(params=TEMPLATES)
def template_campaign(request):
    sciglass_opt.init(request.param, "campaign.toml")
    return sciglass_opt.load("campaign.toml")


def test_template_has_its_reference_design_in_the_search_space(template_campaign):
    assert not template_campaign.space().find_violation(template_campaign.evaluator.reference_design())


def test_files_gives_a_configuration_with_the_design(template_campaign):
    evaluator = template_campaign.evaluator
    Path("model.toml").write_text(evaluator.files({"width": 17})["model.toml"])
    assert sciglass_opt.load("model.toml").evaluator.model == evaluator.model.model_copy(update={"width": 17})


def test_check_finds_a_design_out_of_range_invalid():
    assert [result.valid for result in fcal.GeneratorTuning().check([{"width": 9}, {"width": 1}])] == [True, False]


def test_check_rejects_an_unknown_parameter():
    with pytest.raises(UserError, match="did you mean 'width'"):
        fcal.ClassifierTuning().check([{"wdth": 9}])


def test_search_and_verification_on_a_file_score_separate_splits(gun_showers, write_showers):
    def create_evaluator(inverted_split):
        inverted_events = select_split(gun_showers, inverted_split).event
        is_inverted = np.isin(gun_showers.event, inverted_events) & (gun_showers.label >= 0)
        labels = np.where(is_inverted, 1 - gun_showers.label, gun_showers.label)
        path = write_showers(replace(gun_showers, label=labels), f"{inverted_split}.h5")
        return fcal.ClassifierTuning(file=path, model={"epochs": 5})

    def measure_auc(evaluator):
        return evaluator({"width": 32}).metrics["auc"].value

    search_auc = measure_auc(create_evaluator("test"))
    assert search_auc > 0.93
    assert measure_auc(create_evaluator("search")) == pytest.approx(1 - search_auc)
    inverted_verification = create_evaluator("verification")
    assert measure_auc(inverted_verification) == search_auc
    assert measure_auc(inverted_verification.in_full()) < 0.07


def test_edited_file_stops_running_tasks_and_changes_the_versions(gun_showers, gun_file, write_showers):
    evaluator = fcal.ClassifierTuning(file=shutil.copy(gun_file, "gun.h5"))
    original_versions = evaluator.prepare()
    write_showers(gun_showers.select_rows(slice(1000)), "gun.h5")
    [read_task] = evaluator.in_full().tasks({}, 1)[0].needs
    with pytest.raises(SourceChangedError, match=r"gun\.h5 has changed"):
        read_task.function()
    assert evaluator.prepare()["file"] != original_versions["file"]


def test_can_replicate_only_a_simulated_sample(gun_file):
    assert fcal.ClassifierTuning().can_replicate()
    assert not fcal.ClassifierTuning(file=gun_file).can_replicate()


@pytest.mark.slow
def test_campaign_on_a_file_has_no_replicate_and_does_not_resume_after_an_edit(gun_showers, gun_file, write_showers):
    campaign = {
        "objectives": ["split_offs_passing", "auc"],
        "parameters": {"learning_rate": [0.003, 0.03], "width": [64, 256]},
        "evaluator": {"name": "fcal-classifier", "file": shutil.copy(gun_file, "gun.h5"), "model": {"epochs": 5}},
        "optimizer": {"initial_trials": 4},
        "verification": {"finalists": 0},
        "tracking": {"enabled": False},
        "report": {"enabled": False},
        "cluster": {"kind": "in-process"},
    }
    sciglass_opt.run(campaign, "out", ["budget.trials=12"])
    designs = sciglass_opt.trials("out")[["width", "depth", "learning_rate"]]
    assert len(designs.drop_duplicates()) == 12
    write_showers(gun_showers.select_rows(slice(1000)), "gun.h5")
    with pytest.raises(UserError, match=r"versions\.file"):
        sciglass_opt.run(campaign, "out", ["budget.trials=13"])


@pytest.mark.slow
@pytest.mark.parametrize("template", TEMPLATES)
def test_template_runs_resumes_and_logs_to_mlflow(cli, read_mlflow_runs, load_comparable_trials, template):
    def run_campaign(trial_count, finalist_count):
        overrides = ["evaluator.events=1200", "evaluator.model.epochs=2", "optimizer.initial_trials=3"]
        overrides += [f"budget.trials={trial_count}", f"verification.finalists={finalist_count}"]
        cli("run", "campaign.toml", "--dir", "out", *(f"--set={override}" for override in overrides))
        return load_comparable_trials("out").drop(columns="pareto")

    cli("init", template, "campaign.toml")
    first_trials = run_campaign(trial_count=3, finalist_count=0)
    all_trials = run_campaign(trial_count=5, finalist_count=1)
    assert cli.run_json("status", "out")["completed"] == 5
    assert all_trials[first_trials.columns].iloc[:3].equals(first_trials)
    assert all_trials.auc.nunique() > 2
    _, child_runs, _ = read_mlflow_runs("out")
    assert sum("us_per_shower" in run.data.metrics for run in child_runs) >= 5
    cli("report", "out")
    assert "us_per_shower" in Path("out/report.html").read_text()


@pytest.mark.slow
def test_evaluators_and_models_run_on_a_plain_dask_client_that_loads_weights_once(gun_file):
    evaluators = [
        fcal.ClassifierTuning(file=gun_file, model={"epochs": 1}),
        fcal.GeneratorTuning(events=1200, model={"epochs": 1}),
    ]
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        for evaluator in evaluators:
            remote_auc = client.submit(evaluator, {"width": 16}).result().metrics["auc"]
            assert remote_auc.value == pytest.approx(evaluator({"width": 16}).metrics["auc"].value, abs=0.02)
        # The futures keep their results in the memory of the worker, so equal ids are the same network.
        generators = [client.submit(fcal.Generator.load, "gan", pure=False) for _ in range(6)]
        network_ids = client.gather(client.map(lambda generator: id(generator.network), generators))
        patches = client.submit(fcal.generate, [1.0, 2.0], "gan", 3).result()
        probabilities = client.submit(fcal.classify, patches).result()
    assert len(set(network_ids)) == 1
    assert patches == pytest.approx(fcal.generate([1.0, 2.0], "gan", 3), abs=1e-5)
    assert probabilities == pytest.approx(fcal.classify(patches), abs=1e-5)
