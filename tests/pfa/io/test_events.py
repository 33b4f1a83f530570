import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import uproot

import pfa
from sciglass_opt import UserError
from sciglass_opt.simulation import Ddsim

WRITE_UNCLOSED_FILES = """
import array, os, ROOT
value, open_objects = array.array("d", [0]), []
for name in ("unsaved.root", "autosaved.root"):
    file, tree = ROOT.TFile(name, "RECREATE"), ROOT.TTree("events", "")
    open_objects += [file, tree]
    tree.Branch("x", value, "x/D")
    for entry in range(20000):
        tree.Fill()
        if name == "autosaved.root" and entry == 5000:
            tree.AutoSave("SaveSelf")
    file.Flush()
os._exit(0)
"""


def test_open_events_reads_a_file_of_format_1(dijets_path, dijets):
    file = pfa.open_events(dijets_path)
    assert file.event_count == 12
    assert file.metadata["source"]["ecm_gev"] == 91.2
    assert file.layout == pfa.Detector().build_layout()
    for event, truth in dijets:
        assert len(event.hits.signal) == len(truth.hit_particle) > 1000
    assert np.median([truth.energy_gev.sum() for _, truth in dijets]) == pytest.approx(91.2, abs=0.1)


def test_events_rejects_a_range_with_a_step(dijets_path):
    with pytest.raises(UserError, match=r"step 1 \(got range\(0, 10, 2\)\)"):
        pfa.open_events(dijets_path).events(range(0, 10, 2))


def test_open_events_rejects_a_description_for_a_simulated_file(dijets_path):
    with pytest.raises(UserError, match="describes its own detector; omit --detector"):
        pfa.open_events(dijets_path, "cld")


def test_open_events_reports_a_missing_file():
    with pytest.raises(UserError, match=r"missing\.root: No such file"):
        pfa.open_events("missing.root")


def test_open_events_rejects_a_text_file():
    Path("text.root").write_text("no events")
    with pytest.raises(UserError, match=r"cannot read events from .*text\.root"):
        pfa.open_events("text.root")


def test_open_events_lists_the_contents_of_a_file_without_events():
    with uproot.recreate("other.root") as file:
        file["note"] = "text"
    with pytest.raises(UserError, match="has no TTree or RNTuple named events; it has note"):
        pfa.open_events("other.root")


def test_open_events_rejects_a_later_format():
    with uproot.recreate("later.root") as file:
        file["sciglass_opt_pfa"] = json.dumps({"format": 2})
        file.mktree("events", {"x": "int32"})
    with pytest.raises(UserError, match="has format 2, from a later release"):
        pfa.open_events("later.root")


def test_open_events_reports_a_file_truncated_at_any_offset(dijets_path):
    content = dijets_path.read_bytes()
    for size in (*range(500), *range(500, len(content), 9973), len(content) - 1):
        Path("truncated.root").write_bytes(content[:size])
        with pytest.raises(UserError, match=r"truncated\.root is truncated"):
            pfa.open_events("truncated.root")


def test_open_events_reports_a_file_that_its_writer_did_not_close():
    subprocess.run([*Ddsim().launcher().get_command_prefix(), "python", "-c", WRITE_UNCLOSED_FILES], check=True)
    for name in ("unsaved.root", "autosaved.root"):
        with pytest.raises(UserError, match="is truncated: the program that wrote it did not close it"):
            pfa.open_events(name)
