import json
import subprocess
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

import fcal
from sciglass_opt import UserError
from sciglass_opt.simulation import Ddsim

# uproot cannot write a TLorentzVector, so this script runs in the DD4hep runtime, which has ROOT.
WRITE_OMEGA_TREE_SCRIPT = """
import json, ROOT
events = json.load(open("events.json"))
file = ROOT.TFile("omega.root", "RECREATE")
tree = ROOT.TTree("OmegaSampleTree", "")
vectors = {name: ROOT.std.vector[type(values[0]).__name__]() for name, values in events[0].items() if "Pi" not in name}
pions = {name: ROOT.TLorentzVector() for name in events[0] if "Pi" in name}
for name, buffer in {**vectors, **pions}.items():
    tree.Branch(name, buffer)
for event in events:
    for name, buffer in vectors.items():
        buffer.clear()
        buffer += event[name]
    for name, buffer in pions.items():
        buffer.SetPxPyPzE(*event[name])
    tree.Fill()
file.Write()
"""


def list_hits(showers):
    """Return the hit count of each shower, and the hit branches of all showers as flat arrays."""
    shower_indices, rows, columns = np.nonzero(showers.patches)
    hits = {"rows": rows + 20, "cols": columns + 30, "energies": showers.patches[shower_indices, rows, columns]}
    return np.bincount(shower_indices), hits


def write_tree(tree_name, branches):
    with uproot.recreate("showers.root") as file:
        branch_types = {name: ak.Array(values).type.content for name, values in branches.items()}
        file.mktree(tree_name, branch_types).extend(branches)
    return "showers.root"


def build_gun_branches(showers):
    hit_counts, hits = list_hits(showers)
    x_cm, y_cm, z_cm = showers.position_cm.T
    return {name: ak.unflatten(values, hit_counts) for name, values in hits.items()} | {
        "isPhotonShower": showers.label == fcal.Label.PHOTON,
        "isSplitOff": showers.label == fcal.Label.SPLIT_OFF,
        "showerE": showers.energy_gev,
        "thrownEnergy": showers.thrown_gev,
        "showerPos_fX": x_cm,
        "showerPos_fY": y_cm,
        "showerPos_fZ": z_cm + 65,
    }


def build_omega_entry(showers, shower_p4):
    """Return the branches of one event, whose first hit belongs to no shower."""
    hit_counts, hits = list_hits(showers)
    entry = {name: np.append(values[:1], values) for name, values in hits.items()}
    entry |= {"nHitsPerShower": hit_counts, "startIndexPerShower": 1 + np.cumsum(hit_counts) - hit_counts}
    for component, values in zip(("Px", "Py", "Pz", "E"), shower_p4.T, strict=True):
        entry[f"FCALNeutralShower{component}"] = values
    return entry


def test_gun_tree_gives_the_same_showers_and_events(gun_showers):
    expected = gun_showers.select_neutral()
    showers = fcal.open_showers(write_tree("FCALShowers", build_gun_branches(expected))).read()
    for name in ("patches", "label", "energy_gev", "thrown_gev"):
        np.testing.assert_array_equal(getattr(showers, name), getattr(expected, name), err_msg=name)
    np.testing.assert_array_equal(np.diff(showers.event) == 0, np.diff(expected.event) == 0)
    np.testing.assert_allclose(showers.position_cm, expected.position_cm, atol=1e-3)


def test_read_names_a_missing_branch(gun_showers):
    branches = build_gun_branches(gun_showers.select_rows(slice(2)))
    del branches["cols"]
    with pytest.raises(UserError, match=r"FCALShowers has no cols; it has .*rows"):
        fcal.open_showers(write_tree("FCALShowers", branches)).read()


@pytest.mark.parametrize(
    ("hit_branches", "message"),
    [
        ({"cols": [[1], [2, 3]]}, "in entry 1, rows, cols, energies differ in length"),
        ({"rows": [[1], [70]]}, "from 0 to 58, but a hit has 70 and 2"),
        ({"energies": [[1.0], [-0.5]]}, "energies must be 0 or more, but a hit has -0.5"),
    ],
)
def test_read_rejects_invalid_hits(hit_branches, message):
    branches = {"rows": [[1], [2]], "cols": [[1], [2]], "energies": [[1.0], [2.0]]} | hit_branches
    path = write_tree("FCALShowers", {name: ak.Array(values) for name, values in branches.items()})
    with pytest.raises(UserError, match=message):
        fcal.open_showers(path).read()


def test_omega_tree_that_root_wrote_is_scored_with_its_thrown_pions(omega_events, assert_matches_omega_file):
    entries = []
    for showers, shower_p4 in omega_events:
        pions_p4 = showers.pions_gev[0]
        entry = build_omega_entry(showers, shower_p4)
        entry |= {"thrownPiPlus": pions_p4 / 4, "thrownPiMinus": pions_p4 * 0.75}
        entry |= {"reconPiPlus": pions_p4 / 4, "reconPiMinus": pions_p4 * 0.7}
        entries.append({name: values.tolist() for name, values in entry.items()})
    Path("events.json").write_text(json.dumps(entries))
    subprocess.run([*Ddsim().launcher().get_command_prefix(), "python", "-c", WRITE_OMEGA_TREE_SCRIPT], check=True)
    assert_matches_omega_file("omega.root")


def test_omega_tree_without_thrown_pions_is_classified_but_has_no_omega_score(omega_events):
    showers, shower_p4 = omega_events[0]
    entry = build_omega_entry(showers, shower_p4)
    path = write_tree("OmegaSampleTree", {name: ak.Array([values]) for name, values in entry.items()})
    [probabilities] = fcal.classify_file(path)
    assert probabilities == pytest.approx(fcal.classify(showers.patches))
    with pytest.raises(UserError, match="thrownPiPlus"):
        fcal.score_omega(path)
