"""Campaigns with stepped, logarithmic integer, boolean and conditional parameters."""

import shutil
from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.storage.journal_reader import read_history

CASES_DIRECTORY = Path(__file__).parents[1] / "data" / "cases"
OVERRIDES = ["cluster.kind=in-process", "report.enabled=false", "optimizer.name=sobol", "verification.finalists=0"]
CONDITION = "evaluator.vary.t.when=\"shield != 'none'\""


def run_case(path, *overrides, directory="campaign"):
    """Run the campaign file `path` of a case, and return the designs in its journal."""
    shutil.copytree(CASES_DIRECTORY / Path(path).parent, ".", dirs_exist_ok=True)
    sciglass_opt.run(Path(path).name, directory, [*OVERRIDES, *overrides])
    return [trial.design for trial in read_history(Path(directory)).list_trials()]


def run_conditional_case(*overrides, directory="campaign"):
    return run_case("conditional-parameter/cond.toml", CONDITION, *overrides, directory=directory)


def list_unshielded_designs(designs):
    return [design for design in designs if design["shield"] == "none"]


def test_run_proposes_exactly_the_steps_of_a_stepped_parameter():
    designs = run_case("parameter-kinds/step.toml", "parameters.y=0.3", "budget.trials=11")
    assert sorted(design["x"] for design in designs) == [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]


@pytest.mark.slow
def test_run_measures_a_reference_design_between_two_steps():
    baselines = ["evaluator.vary.x.baseline=0.25", "evaluator.vary.y.baseline=0"]
    assert run_case("parameter-kinds/step.toml", *baselines, "budget.trials=2")[0] == {"x": 0.25, "y": 0}


def test_run_spreads_a_logarithmic_integer_over_its_decades():
    values = [design["x"] for design in run_case("parameter-kinds/logint.toml", "budget.trials=16")]
    assert {type(value) for value in values} == {int}
    assert 7 <= sum(value <= 45 for value in values) <= 9, "the geometric mean of 0.5 and 4096.5 is 45"


def test_booleans_survive_the_journal_and_an_exported_table():
    designs = run_case("parameter-kinds/flag.toml", "budget.trials=4")
    assert {repr(design["y"]) for design in designs} == {"True", "False"}
    sciglass_opt.export("campaign", "table.csv")
    overrides = ["budget.trials=4", "optimizer.start_from=table.csv", "seed=2"]
    assert repr(run_case("parameter-kinds/flag.toml", *overrides, directory="second")) == repr(designs)


@pytest.mark.parametrize(
    "overrides",
    [
        ["optimizer.name=sobol", "budget.trials=6"],
        pytest.param(["optimizer.name=nsga2", "optimizer.population=4", "budget.trials=12"], marks=pytest.mark.slow),
        pytest.param(["optimizer.name=auto"], marks=pytest.mark.slow),
        pytest.param(
            ["optimizer.coordinates=pca", "optimizer.mcmc_steps=100", "parameters.t=[0.5, 1]"], marks=pytest.mark.slow
        ),
        pytest.param(["optimizer.name=gp"], marks=pytest.mark.slow),
    ],
    ids=lambda overrides: overrides[0],
)
def test_run_measures_designs_that_differ_only_in_an_inactive_parameter_once(overrides):
    designs = run_conditional_case(*overrides)
    assert list_unshielded_designs(designs) == [{"shield": "none", "t": 0.1}]
    assert len(designs) >= 6


@pytest.mark.slow
def test_inactive_parameter_has_its_baseline_even_if_it_is_fixed_at_another_value():
    designs = run_conditional_case("parameters.t=0.7", "evaluator.vary.shield.baseline=none", "budget.trials=2")
    assert designs == [{"shield": "none", "t": 0.1}, {"shield": "lead", "t": 0.7}]


@pytest.mark.slow
def test_results_show_an_inactive_parameter_without_a_value(read_mlflow_runs):
    run_conditional_case("budget.trials=4", "verification.finalists=3", "tracking.enabled=true")
    assert [finalist.design["shield"] for finalist in sciglass_opt.status("campaign").verified].count("none") == 1
    table = sciglass_opt.trials("campaign")
    assert table.t.isna().tolist() == (table.shield == "none").tolist()
    _, trial_runs, _ = read_mlflow_runs("campaign")
    assert list_unshielded_designs(run.data.params for run in trial_runs) == [{"shield": "none"}]


@pytest.mark.slow
def test_report_shows_an_inactive_parameter_without_a_value():
    run_conditional_case("verification.finalists=3", "report.enabled=true")
    assert Path("campaign/report.html").read_text().count(">inactive<") == 1


def test_start_from_a_table_merges_rows_that_differ_only_in_an_inactive_parameter():
    Path("table.csv").write_text("shield,t\nnone,0.4\nnone,\nnone,99\nlead,0.4\n")
    designs = run_conditional_case("optimizer.start_from=table.csv", "budget.trials=3")
    assert designs[1:] == [{"shield": "none", "t": 0.1}, {"shield": "lead", "t": 0.4}]


def test_start_from_a_table_rejects_an_empty_cell_of_an_active_parameter():
    Path("table.csv").write_text("shield,t\nlead,\n")
    with pytest.raises(UserError, match="row 2: t should be a number, not ''"):
        run_conditional_case("optimizer.start_from=table.csv")


@pytest.mark.slow
def test_start_from_a_campaign_without_the_condition_merges_its_designs():
    old_designs = run_case("conditional-parameter/cond.toml", "budget.trials=5", directory="old")
    assert len(list_unshielded_designs(old_designs)) == 2
    assert len(list_unshielded_designs(run_conditional_case("optimizer.start_from=old", "budget.trials=5"))) == 1


@pytest.mark.parametrize("design", [{"flag": False, "t": 0.9}, {"flag": "no"}])
def test_evaluate_passes_the_lower_bound_for_an_inactive_parameter_without_a_baseline(design):
    vary = {"flag": {"choice": [True, False]}, "t": {"real": [0.25, 1], "when": "flag"}}
    evaluator = sciglass_opt.Function(function=lambda flag, t: flag + t, vary=vary, measure={"y": "minimize"})
    assert sciglass_opt.evaluate(evaluator, design, in_process=True).metrics["y"].value == 0.25
