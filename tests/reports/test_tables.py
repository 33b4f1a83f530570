"""The text of the report's tables."""

import pytest
from lxml import html

from sciglass_opt.evaluation import Measurement
from sciglass_opt.reports import render_html
from sciglass_opt.verification.results import Finalist, Verification

METRICS = {"loss": Measurement(0.5, 0.1), "gain": Measurement(3.0, 0.2)}
GAINS = {"loss": Measurement(-0.4, 0.1), "gain": Measurement(1.1, 0.1)}
VERIFICATION = Verification(
    settings={"seed": 7},
    threshold_sigmas=2.5,
    reference=Finalist(0, "reference", {"x": 0.123456789, "metal": "Iron"}, METRICS, 2000),
    finalists=[
        Finalist(4, "trial 4", {"x": 2.0, "metal": "Lead"}, METRICS, 2000, GAINS, better=["loss"], outcome="winner"),
        Finalist(
            5,
            "trial 5",
            {"x": 3.0, "metal": "Lead"},
            METRICS,
            1000,
            GAINS,
            better=["loss"],
            undecided=["gain", "mass <= 3"],
            outcome="undecided",
        ),
        Finalist(6, "trial 6", {"x": 4.0, "metal": "<b>"}, rejected="overlaps", outcome="rejected"),
    ],
    winner_trial=4,
    best_trial=4,
    conclusion="Trial 4 is the winner.",
    outcome="winner",
    margins={"gain": 0.25},
)


@pytest.fixture(scope="module")
def page(create_report_data):
    data = create_report_data(verification=VERIFICATION, finalist_file_names=["winner.json"])
    return html.fromstring(render_html(data))


@pytest.mark.parametrize(
    "expected_row",
    [
        ["On fresh events", "reference", "trial 4 (winner)", "trial 5", "trial 6"],
        ["loss", *[str(METRICS["loss"])] * 3, ""],
        ["loss − the reference's", "", *[f"{GAINS['loss']} better"] * 2, ""],
        ["gain ÷ the reference's, margin 0.25", "", str(GAINS["gain"]), f"{GAINS['gain']} undecided", ""],
        ["Events", "2,000", "2,000", "1,000", "0"],
        ["Checks and constraints", "passed", "passed", "mass <= 3 undecided", "overlaps"],
        ["Outcome", "", "beats the reference", "undecided", "excluded"],
        ["x", "0.12346", "2", "3", "4"],
        ["metal", "Iron", "Lead", "Lead", "<b>"],
        ["Seed of the verification", "7"],
    ],
    ids=lambda row: row[0],
)
def test_render_html_has_table_row(page, expected_row):
    rows_by_label = {row[0].text_content(): [cell.text_content() for cell in row] for row in page.xpath("//tr")}
    assert rows_by_label[expected_row[0]] == expected_row


def test_render_html_states_winner_decision_rule_and_files(page):
    assert page.xpath("//p[@class='conclusion winner']/text()") == [VERIFICATION.conclusion]
    text = " ".join(page.text_content().split())
    assert "A winner gains at least 2.50 standard errors" in text
    assert "loses less than the margin in every objective" in text
    assert "the files of trial 4: winner.json." in text
