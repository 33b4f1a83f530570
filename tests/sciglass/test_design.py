import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt.core.errors import UserError
from sciglass_opt.sciglass import REFERENCE, BarrelDesign, read_designs

REFERENCE_TABLE = REFERENCE.model_dump(mode="json", exclude_none=True)
REFERENCE_JSON = json.dumps(REFERENCE_TABLE, indent=1)


def read_design_text(text):
    Path("design.json").write_text(text, encoding="utf-8", newline="")
    return read_designs(Path("design.json"))


def dump_modified_reference(**changes):
    return json.dumps(REFERENCE_TABLE | changes)


EQUIVALENT_TEXTS = {
    "byte order mark and CRLF": "\ufeff" + REFERENCE_JSON.replace("\n", "\r\n"),
    "uppercase keys": REFERENCE_JSON.upper(),
    "list": json.dumps([REFERENCE_TABLE]),
    "flat form": json.dumps(REFERENCE.flat()),
    "trial record": json.dumps({"trial": 3, "design": REFERENCE.flat()}),
    "integers as float and string": dump_modified_reference(towers_forward=[10.0, 6, 5, 5, "3"]),
}


@pytest.mark.parametrize("text", EQUIVALENT_TEXTS.values(), ids=EQUIVALENT_TEXTS)
def test_read_designs_accepts_every_form_of_a_design(text):
    assert read_design_text(text) == [REFERENCE]


INVALID_TEXTS = {
    "unknown key": (REFERENCE_JSON.replace("flare_deg", "flare"), "unknown key 'flare'; did you mean 'flare_deg'"),
    "fractional count": (
        dump_modified_reference(towers_forward=[10, 6, 5.5, 5, 3]),
        "towers_forward item 3: should be a valid integer",
    ),
    "boolean count": (
        dump_modified_reference(towers_forward=[10, 6, True, 5, 3]),
        "towers_forward cannot be true or false",
    ),
    "short list": (dump_modified_reference(towers_forward=[10, 6]), "towers_forward: should have at least 5 items"),
    "second design": (
        json.dumps([REFERENCE_TABLE, REFERENCE_TABLE | {"flare_deg": [-1] * 7}]),
        "design 2: flare_deg item 1: should be greater",
    ),
    "NaN": (dump_modified_reference(flare_deg=[float("nan")] * 7), "flare_deg item 1: should be a finite number"),
    "both forms": (dump_modified_reference(flare_deg_1=1), "specify flare_deg either as one list or as"),
    "duplicate key": (REFERENCE_JSON[:-1] + ', "flare_deg": []}', "duplicate key 'flare_deg'"),
    "missing key": ('{"flare_deg": [1, 1, 1, 1, 1, 1, 1]}', "towers_forward: is missing"),
    "truncated": (REFERENCE_JSON[:-9], "is not valid JSON"),
    "deep nesting": ("[" * 100_000, "is not valid JSON"),
}


@pytest.mark.parametrize(("text", "message"), INVALID_TEXTS.values(), ids=INVALID_TEXTS)
def test_read_designs_names_the_invalid_input(text, message):
    with pytest.raises(UserError, match=message):
        read_design_text(text)


JSON_VALUES = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=8)


@given(st.dictionaries(st.sampled_from([*REFERENCE_TABLE, "length_cm", "flare_deg_1", "x"]), JSON_VALUES))
def test_parse_table_returns_a_design_or_raises_a_one_line_error(changes):
    try:
        design = BarrelDesign.parse_table(REFERENCE_TABLE | changes, "design")
    except UserError as error:
        assert len(str(error).split("\n")) == 1  # noqa: PT017
    else:
        assert BarrelDesign.parse_table(design.flat(), "design") == design
