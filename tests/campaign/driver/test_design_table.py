"""Reading a user's table of designs."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from quadratic import QuadraticEvaluator

import sciglass_opt
from sciglass_opt import Campaign, UserError
from sciglass_opt.campaign.driver.design_table import read_design_table
from sciglass_opt.evaluation import Real

SPACE = Campaign(evaluator=QuadraticEvaluator()).space()
VALID_CSV = "x,y,n,kind\n0.5,0.45,3,b\n0.55,0.5,4,=a\n"
VALID_DESIGNS = [{"x": 0.5, "y": 0.45, "n": 3, "kind": "b"}, {"x": 0.55, "y": 0.5, "n": 4, "kind": "=a"}]


def read_csv_text(text, space=SPACE):
    Path("designs.csv").write_bytes(text.encode())
    return read_design_table(Path("designs.csv"), space)


@given(
    delimiter=st.sampled_from([",", ";", "\t", ", "]),
    line_ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    preamble=st.sampled_from(["", "\ufeff", "My designs, second try\n", "sep=;\n\n"]),
    change_case=st.sampled_from([str, str.upper]),
    has_decimal_commas=st.booleans(),
)
def test_read_design_table_accepts_spreadsheet_dialects(
    delimiter, line_ending, preamble, change_case, has_decimal_commas
):
    empty_row = delimiter * 3
    text = change_case(VALID_CSV).replace(",", delimiter).replace("\n", line_ending) + empty_row
    if has_decimal_commas and "," not in delimiter:
        text = text.replace(".", ",")
    assert read_csv_text(preamble + text) == VALID_DESIGNS


@pytest.mark.parametrize("file_name", ["a.csv", "a.parquet"])
def test_read_design_table_reads_an_export(campaign_file, file_name):
    sciglass_opt.run(campaign_file, "a", ["budget.trials=6"])
    sciglass_opt.export("a", file_name)
    expected = sciglass_opt.trials("a")[SPACE.parameter_names].to_dict("records")
    assert read_design_table(Path(file_name), SPACE) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,m,kind\n1,1,1,b", "has no column for n"),
        ("x,y,n,kind\n", "should hold from 1 to 100,000 designs"),
        ("x,y,n,kind,X\n1,1,1,b,1", "two columns named x"),
        (f"{VALID_CSV}0,5,0,5,1,b", "row 4 has more cells than the header"),
        (f"{VALID_CSV}0.5,0.5,1.5,b", "row 4: n should be an integer, not '1.5'"),
        (f"{VALID_CSV}nan,0.5,1,b", "row 4: x should be a number"),
        (f"{VALID_CSV}0.5,0.5,1", "row 4: kind should be one of =a, b"),
        (f"{VALID_CSV}1.5,0.5,1,b", "row 4 has x = 1.5, outside 0 to 1"),
        ("x,y,n,kind,depth\n1,1,1,b,0.5", "row 2 has depth = 0.5, but that is fixed at 0.0"),
    ],
)
def test_read_design_table_rejects_invalid_table(text, message):
    with pytest.raises(UserError, match=message):
        read_csv_text(text)


def test_read_design_table_rejects_a_comma_that_may_separate_thousands():
    class WideRangeEvaluator(QuadraticEvaluator):
        def parameters(self):
            return [Real("x_cm", 0, 5000)]

    with pytest.raises(UserError, match="row 3: x_cm = 1,250 has a comma that may separate thousands"):
        read_csv_text("X cm;note\n1,25;\n1,250;", Campaign(evaluator=WideRangeEvaluator()).space())
