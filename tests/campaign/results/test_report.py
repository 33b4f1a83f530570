"""When a run writes, and removes, its report."""

from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt import reports

REPORT_PATH = Path("a/report.html")


@pytest.fixture(autouse=True)
def _render_state_only(monkeypatch):
    """Replace the slow plots in this process. The contents of a report are tested in tests/reports."""
    monkeypatch.setattr(reports, "render_html", lambda report_data: f"Campaign {report_data.state}")


def test_run_writes_a_final_report_by_default(campaign_file):
    sciglass_opt.run(campaign_file, "a", ["report={}", "budget.trials=2"])
    assert REPORT_PATH.read_text() == "Campaign finished"


def test_run_with_report_disabled_writes_one_only_on_request(campaign_file):
    sciglass_opt.run(campaign_file, "a", ["report={enabled = false, interval_s = 0}", "budget.trials=2"])
    assert not REPORT_PATH.exists()
    assert sciglass_opt.report("a").read_text() == "Campaign finished"


def test_extension_with_report_disabled_removes_the_outdated_report(campaign_file):
    sciglass_opt.run(campaign_file, "a", ["report.enabled=true", "budget.trials=2"])
    assert REPORT_PATH.exists()
    sciglass_opt.run(campaign_file, "a", ["report.enabled=false", "budget.trials=3"])
    assert not REPORT_PATH.exists()


def test_run_finishes_if_the_report_cannot_be_rendered(campaign_file, monkeypatch, caplog):
    monkeypatch.setattr(reports, "render_html", lambda _report_data: 1 / 0)
    assert sciglass_opt.run(campaign_file, "a", ["report.enabled=true", "budget.trials=2"]).state == "finished"
    assert "The report could not be written: ZeroDivisionError" in caplog.text
