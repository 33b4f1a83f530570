"""The complete report: from stored journals, from synthetic trials and from running campaigns."""

import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from lxml import html
from matplotlib.image import imread

import sciglass_opt
from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers.sobol import SobolOptimizer
from sciglass_opt.reports import render_html

JOURNAL_PATH = Path(__file__).parents[1] / "data/journal_format_2.jsonl"
SEARCH_TITLES = ["Pareto front", "Objectives along the search", "Hypervolume"]
REGION_TITLES = ["MCMC traces", "PCA spectrum", "The most constrained directions"]
MODEL_TITLES = ["Cross-validation", "Parameter importance"]
TIME_TITLE = "CPU time by activity"


def list_titles(report_text):
    """Return the titles of a report and its plots. Assert that it is self-contained and that no image is blank."""
    page = html.fromstring(report_text)
    assert page.xpath("//script | //link | //a[not(starts-with(@href, '#'))]") == []
    for data_uri in page.xpath("//img/@src"):
        png = base64.b64decode(data_uri.removeprefix("data:image/png;base64,"))
        assert imread(io.BytesIO(png)).std() > 0.02
    return [heading.text for heading in page.xpath("//h1 | //h3")]


def render_stored_journal(line_count=None):
    """Return the report of the first `line_count` lines of the stored journal."""
    Path("a").mkdir()
    lines = JOURNAL_PATH.read_text().splitlines(keepends=True)
    Path("a/journal.jsonl").write_text("".join(lines[:line_count]))
    return sciglass_opt.report("a").read_text()


def test_report_of_finished_campaign_has_every_plot():
    design_titles = ["The reference", "The best finalist, not a winner: trial 27"]
    curve_titles = ["E/p spectra", "Pion rejection against pT"]
    expected_titles = ["a", *design_titles, *curve_titles, *SEARCH_TITLES, *REGION_TITLES, *MODEL_TITLES, TIME_TITLE]
    assert list_titles(render_stored_journal()) == expected_titles


@pytest.mark.parametrize(("line_count", "expected_titles"), [(1, []), (6, [*REGION_TITLES, TIME_TITLE])])
def test_report_of_truncated_journal_has_the_plots_that_it_has_data_for(line_count, expected_titles):
    assert list_titles(render_stored_journal(line_count)) == ["a", *expected_titles]


def test_render_html_plots_penalty_near_the_largest_float(create_report_data):
    results = [{"loss": Measurement(x, 0.1), "gain": Measurement(2 + x, 0.1)} for x in np.linspace(0, 1, 20).tolist()]
    results[3] = {"loss": Measurement(1.7e308, 1e307), "gain": Measurement(1e300, 0)}
    trials = [
        Trial(number, {"x": number}, "sobol", state="measured", metrics=result) for number, result in enumerate(results)
    ]
    assert list_titles(render_html(create_report_data(trials=trials))) == ["test", *SEARCH_TITLES, *MODEL_TITLES]


def test_run_updates_report_while_campaign_runs(monkeypatch, wait_until):
    report_path, original_ask, snapshots = Path("a/report.html"), SobolOptimizer.ask, []

    def ask_after_first_snapshot(optimizer, requested_count):
        if not snapshots and sciglass_opt.status("a").completed:
            wait_until(report_path.exists)
            snapshots.append(report_path.read_text())
        return original_ask(optimizer, requested_count)

    monkeypatch.setattr(SobolOptimizer, "ask", ask_after_first_snapshot)
    campaign = {"evaluator": {"name": "quadratic"}, "objectives": ["left"], "optimizer": {"name": "sobol"}}
    overrides = ["budget.trials=3", "verification.finalists=0", "cluster.kind=in-process", "tracking.enabled=false"]
    sciglass_opt.run(campaign, "a", [*overrides, "report.interval_s=0.001"])
    [snapshot] = snapshots
    assert "Campaign running" in snapshot
    assert "Campaign finished" in report_path.read_text()


@pytest.mark.slow
def test_report_of_running_campaign_reaches_mlflow_and_is_removed_on_exit(cli, tracked_campaign_file, wait_until):
    overrides = ["evaluator.sleep_s=0.3", "budget.trials=999", 'objectives=["left"]', "report.enabled=true"]
    options = [f"--set={override}" for override in [*overrides, "cluster.kind=local"]]
    with cli.start_process("run", tracked_campaign_file, "--dir", "a", *options) as driver:
        try:
            wait_until(lambda: Path("a/journal.jsonl").exists() and sciglass_opt.status("a").completed > 1)
            report_path = Path(cli("report", "a").stdout.strip())
            wait_until(lambda: list(Path("a/mlflow-store").rglob("report.html")))
            assert "Campaign running" in report_path.read_text()
            assert "Objectives along the search" in list_titles(report_path.read_text())
        finally:
            driver.terminate()
    assert not report_path.exists()


@pytest.mark.slow
def test_bayesian_campaign_in_its_region_resumes_without_cache_and_has_every_plot(
    cli, campaign_file, load_comparable_trials
):
    set_steps = "optimizer.mcmc_steps=800"
    overrides = ["optimizer.name=gp", "optimizer.mode=generational", "optimizer.coordinates=pca", set_steps]
    sciglass_opt.run(campaign_file, "uninterrupted", overrides)

    # The region is cached, and depends on the evaluator but not on the population.
    assert cli.run_json("region", campaign_file, "--set", set_steps)["sigmas"][:2] == pytest.approx(
        [0.1] * 2, abs=0.015
    )
    assert "MCMC" not in cli("region", campaign_file, "--set", set_steps, "--set", "optimizer.population=9").stderr
    smaller_region = sciglass_opt.region(campaign_file, [*overrides, "evaluator.radius=0.1"])
    assert smaller_region.sigmas[0] == pytest.approx(0.05, abs=0.01)

    # The name of this directory has characters that are special in HTML and in Matplotlib.
    directory = Path("a <b>&$x$")
    sciglass_opt.run(campaign_file, directory, [*overrides, "budget.trials=12"])
    shutil.rmtree("cache")
    status = sciglass_opt.run(campaign_file, directory, [*overrides, "verification.finalists=1", "report.enabled=true"])
    table, expected_table = load_comparable_trials(directory), load_comparable_trials("uninterrupted")
    assert table[expected_table.columns].equals(expected_table)
    assert list(table.origin == "gp") == [False] * 11 + [True] * 3
    assert list(table.predicted_left.notna()) == [False] * 11 + [True] * 3

    report_text = (directory / "report.html").read_text()
    assert status.conclusion in html.fromstring(report_text).text_content()
    assert list_titles(report_text) == [directory.name, *SEARCH_TITLES, *REGION_TITLES, *MODEL_TITLES, TIME_TITLE]
