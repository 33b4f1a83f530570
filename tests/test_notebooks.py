"""The notebooks, with few events of real Geant4."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import sciglass_opt

pytestmark = pytest.mark.slow

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"


@pytest.fixture(autouse=True)
def _isolate_ipython(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))


def execute_notebook(name, overrides=()):
    """Execute a notebook with `overrides`, and return its printed text and its number of images."""
    notebook = nbformat.read(NOTEBOOK_DIRECTORY / f"{name}.ipynb", as_version=4)
    [parameter_cell] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    parameter_cell.source += f"\noverrides = {list(overrides)!r}"
    NotebookClient(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    text = "".join(output.get("text", "") for output in outputs)
    image_count = sum("image/png" in output.get("data", ()) for output in outputs)
    return text, image_count


def test_campaign_notebook_resumes_after_a_kill_and_results_notebook_reads_it():
    overrides = ["budget.trials=2", "evaluator.electrons=20", "evaluator.pions=30", "evaluator.scan_pt_gev=[0.5]"]
    overrides += ["evaluator.replay.electrons=100", "evaluator.replay.pions=100", "optimizer.screened_designs=20"]
    text, _ = execute_notebook("1-campaign", [*overrides, "verification.events_factor=2"])
    status = sciglass_opt.status("campaign")
    assert "interrupted" in text
    assert "No design beats the reference" in status.conclusion
    assert [design.events for design in status.verified] == [140, 140]
    assert status.engines == {"measured": "Geant4 with shortcuts", "verified": "Geant4", "estimated": "replay"}

    text, image_count = execute_notebook("3-results")
    assert status.conclusion in text
    assert "finalist.compact.xml finalist.epic.xml" in text
    assert image_count == 2
    report_html = Path("campaign/report.html").read_text()
    assert "against pT" in report_html
    assert "The two engines" in report_html


def test_region_notebook_prints_the_convergence_and_plots_the_region():
    text, image_count = execute_notebook("2-feasible-region", ["optimizer.mcmc_steps=400"])
    assert "autocorrelation time" in text
    assert image_count == 3


def test_particle_flow_notebook_scores_three_presets():
    text, image_count = execute_notebook("4-particle-flow", ["evaluator.ecm_gev=20", "evaluator.events=20"])
    assert text.count("%, confusion") == 3
    assert "neutral hadrons: " in text
    assert image_count == 1


def test_fcal_notebook_scores_classifiers_and_generators():
    text, image_count = execute_notebook("5-fcal", ["evaluator.events=1500", "evaluator.model.epochs=2"])
    assert text.count("AUC") == 4
    assert "both photons right" in text
    assert image_count == 3
