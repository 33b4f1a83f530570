"""A TTree with podio's branch names and an RNTuple give the same columns and records."""

import awkward as ak
import pytest
import uproot

from sciglass_opt import UserError
from sciglass_opt.simulation.io.trees import get_columns, list_tree_names, read_tree

EVENTS = ak.Array(
    [
        {"number": 1, "Hits": [{"energy": 1.0, "position": {"x": 2.0, "y": 3.0}}], "HitsRaw": [{"adc": 4}, {"adc": 5}]},
        {"number": 2, "Hits": [], "HitsRaw": []},
    ]
)
COLUMN_NAMES = ["number", "Hits.energy", "Hits.position.x", "Hits.position.y", "HitsRaw.adc"]


@pytest.fixture(params=["TTree", "RNTuple"])
def tree(request):
    with uproot.recreate("events.root") as file:
        file["note"] = "not a tree"
        if request.param == "TTree":
            file.mktree("events", {name: EVENTS[*name.split(".")] for name in COLUMN_NAMES})
        else:
            file.mkrntuple("events", EVENTS)
    with uproot.open("events.root") as file:
        assert list_tree_names(file) == ["events"]
        yield file["events"]


def test_get_columns_reads_nested_member(tree):
    assert get_columns(tree)["Hits.position.y"].array(entry_stop=1).tolist() == [[3]]


def test_read_tree_nests_all_columns(tree):
    assert read_tree(tree)[EVENTS.fields].tolist() == EVENTS.tolist()


def test_read_tree_selects_collection(tree):
    assert read_tree(tree, ["Hits"]).tolist() == EVENTS[["Hits"]].tolist()


def test_read_tree_selects_members_by_wildcard(tree):
    assert read_tree(tree, ["number", "Hits.*.x"])[0].tolist() == {"number": 1, "Hits": [{"position": {"x": 2}}]}


def test_read_tree_rejects_unmatched_pattern(tree):
    with pytest.raises(UserError, match=r"unknown branch 'Hits\.enrgy'; did you mean 'Hits\.energy'"):
        read_tree(tree, ["Hits.enrgy"])
