"""Reading event files, and selecting the particles that ddsim receives. No test here runs Geant4."""

import gzip
from pathlib import Path

import numpy as np
import pyhepmc
import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.sources.decay_trees import hash_events
from sciglass_opt.compact.sources.event_files import read_events
from sciglass_opt.compact.sources.samples import SampleSettings
from sciglass_opt.simulation import Ddsim

CASE_DIRECTORY = Path(__file__).parents[2] / "data/cases/event-files"
SHORT_HEPEVT = "2\n3 111 2 2 0 0 3 0.135\n1 22 0 0 0.1 0 1.5D0 0\n"
LONG_HEPEVT = "1\n1 22 0 0 0 0 0.1 0 1.5 1.503 0 1 2 3 4\n"
PHOTON = (22, 0.1, 0, 1.5, 0)
HEADER = "HepMC::Version 3.02.05\nHepMC::Asciiv3-START_EVENT_LISTING\n"
FOOTER = "HepMC::Asciiv3-END_EVENT_LISTING\n"
MUON = "E 0 1 2\nU GEV MM\nP 1 0 11 0 0 10 10 0.000511 4\nV -1 0 [1]\nP 2 -1 13 0 0 5 5.001 0.105658 1\n"
# A beam makes a photon and a K+ at z = 1 cm. The K+ decays at z = 60 cm to a π+ and a π0, and the π0 to two photons.
CASCADE = """E 0 3 7
U MEV CM
P 1 0 11 0 0 10000 10000 0.511 4
V -1 0 [1] @ 0 0 1 1
P 2 -1 321 0 0 5000 5024 493.7 2
P 3 -1 22 0 1000 0 1000 0 1
V -2 0 [2] @ 0 0 60 61
P 4 -2 111 0 0 2000 2005 135 2
P 5 -2 211 0 0 3000 3003 139.6 1
V -3 0 [4] @ 0 0 60 61
P 6 -3 22 0 67 1000 1002 0 1
P 7 -3 22 0 -67 1000 1002 0 1
"""


def write_hepmc(path, event_count, **options):
    with pyhepmc.open(path, "w", **options) as file:
        for _ in range(event_count):
            event = pyhepmc.GenEvent(pyhepmc.Units.MEV, pyhepmc.Units.CM)
            event.weights = [2.5]
            vertex = pyhepmc.GenVertex((0.1, 0.2, 0.3, 0.4))
            vertex.add_particle_in(pyhepmc.GenParticle((0, 0, 3000, 3003), 111, 4))
            photon = pyhepmc.GenParticle((100, 0, 1500, 1503.33), 22, 1)
            photon.generated_mass = 0
            vertex.add_particle_out(photon)
            event.add_vertex(vertex)
            file.write(event)
    return Path(path)


def read_file(path, max_event_count=9, **settings):
    return read_events(Path(path), SampleSettings(file=str(path), **settings), max_event_count, Ddsim().launcher())


def read_text(text, **settings):
    path = Path("a.hepmc" if text.startswith(HEADER) else "a.hepevt")
    path.write_text(text)
    return read_file(path, **settings)


def list_final_particles(events):
    return [event.final_particles.tolist() for event in events]


def list_tree(event):
    """Return the status, the PDG code, the daughter range and z in mm of each line that ddsim reads."""
    return np.loadtxt(event.format_hepevt().splitlines()[1:], ndmin=2)[:, [0, 1, 4, 5, 13]].tolist()


@pytest.mark.parametrize(
    ("name", "file_format"), [("a.hepmc", "hepmc3"), ("a.hepmc.gz", "hepmc3"), ("a.txt", "hepmc2")]
)
def test_read_hepmc_converts_units_and_reads_weight(name, file_format):
    events = read_file(write_hepmc(name, 3, format=file_format), max_event_count=2)
    assert list_final_particles(events) == pytest.approx(np.array([[(*PHOTON, 1, 2, 3, 4)]] * 2))
    assert [event.weight for event in events] == [2.5, 2.5]


def test_read_hepmc_converts_event_position():
    assert read_file(CASE_DIRECTORY / "cm_eventpos.hepmc")[0].final_particles["x_mm"].tolist() == [200]


@pytest.mark.parametrize("name", ["a.HEPEvt", "a.hepevt"])
def test_read_hepevt_detects_format_by_column_count(name):
    Path(name).write_bytes(
        f"{SHORT_HEPEVT}\n\n{LONG_HEPEVT}".replace("\n", "\r\n").replace(" ", "\t").encode("utf-8-sig")
    )
    assert list_final_particles(read_file(name)) == [[(*PHOTON, 0, 0, 0, 0)], [(*PHOTON, 1, 2, 3, 4)]]


def test_read_hepevt_decompresses_gzip():
    Path("a.HEPEvt.gz").write_bytes(gzip.compress(LONG_HEPEVT.encode() * 2))
    assert list_final_particles(read_file("a.HEPEvt.gz")) == [[(*PHOTON, 1, 2, 3, 4)]] * 2


@pytest.mark.parametrize(
    "text", [LONG_HEPEVT + "0\n" + LONG_HEPEVT, HEADER + MUON + "E 1 0 0\nU GEV MM\n" + MUON + FOOTER]
)
def test_read_events_continues_after_event_without_particles(text):
    assert [len(event.final_particles) for event in read_text(text)] == [1, 0, 1]


def test_read_events_logs_decayed_particle_without_daughters(caplog):
    assert [len(event.final_particles) for event in read_file(CASE_DIRECTORY / "empty.hepmc")] == [1, 1, 0, 1, 1, 1]
    assert "not tracked: decayed particles without daughters (1)" in caplog.text


def test_read_events_keeps_complete_decay_cascade():
    [event] = read_text(HEADER + CASCADE + FOOTER)
    assert event.final_particles["pdg"].tolist() == [22, 211, 22, 22]
    assert event.primary_indices == (-1, 0, -1, 1, 2, 3)
    assert list_tree(event) == [
        [2, 321, 3, 4, 10],
        [1, 22, 0, 0, 10],
        [2, 111, 5, 6, 600],
        [1, 211, 0, 0, 600],
        [1, 22, 0, 0, 600],
        [1, 22, 0, 0, 600],
    ]


@pytest.mark.parametrize("pdg", [1000022, 22])
def test_read_events_starts_daughters_of_untracked_parent_at_their_vertex(pdg):
    [event] = read_text(HEADER + CASCADE.replace(" 321 ", f" {pdg} ") + FOOTER)
    assert list_tree(event)[:3] == [[2, 111, 4, 5, 600], [1, 211, 0, 0, 600], [1, 22, 0, 0, 10]]


def test_read_events_keeps_daughter_of_two_parents_once():
    [event] = read_text("3\n2 1 3 3 0 0 1 0\n2 -1 3 3 0 0 1 0\n1 22 0 0 0 0 2 0\n")
    assert list_tree(event) == [[1, 22, 0, 0, 0]]


def test_hash_events_covers_decays_but_not_weights():
    def compute_digest(text):
        return hash_events(read_text(HEADER + text + FOOTER))

    assert compute_digest(CASCADE) != compute_digest(CASCADE.replace(" 321 ", " -321 "))
    assert compute_digest(MUON) == compute_digest(MUON.replace("MM\n", "MM\nW 3\n"))


def test_hash_events_without_decays_equals_digest_in_stored_caches():
    assert hash_events(read_file(CASE_DIRECTORY / "weights.hepmc")).startswith("ef74e4dedfe308ff")


def test_read_events_requires_setting_for_nonstandard_final_status():
    path = CASE_DIRECTORY / "status201.hepmc"
    with pytest.raises(UserError, match=r"status 2001\. Set the sample's stable_statuses = \[2001\]"):
        read_file(path)
    assert len(read_file(path, stable_statuses=2001)[0].final_particles) == 2
    assert len(read_file(path, stable_statuses=[])[0].final_particles) == 1


def test_read_events_requires_setting_for_nonstandard_decayed_status():
    text = HEADER + CASCADE.replace("493.7 2", "493.7 2002") + FOOTER
    with pytest.raises(UserError, match=r"decayed_statuses = \[2002\]"):
        read_text(text)
    assert list_tree(read_text(text, decayed_statuses=[2002])[0])[0] == [2, 321, 3, 4, 10]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG_HEPEVT + SHORT_HEPEVT[:-25], "event 2 of a.hepevt: the event should have 2 lines"),
        ("photons\n" + LONG_HEPEVT, "event 1 of a.hepevt: an event should start with its number of particles"),
        (LONG_HEPEVT.replace("0.1", "nan"), "a value that is not finite"),
        (LONG_HEPEVT.replace("0.1", "0,1"), "could not convert"),
        (LONG_HEPEVT.replace("1 22", "1 22.5"), "not an integer"),
        (LONG_HEPEVT.replace("1 22", "2 22"), "a.hepevt has no final particle"),
        (LONG_HEPEVT.replace("1 22", "1 21"), "cannot track the final particle with PDG code 21"),
        (LONG_HEPEVT.replace("1 22", "1 1000015"), "cannot track the final particle with PDG code 1000015"),
        (HEADER + CASCADE.replace(" 321 ", " 2212 "), "decay of the stable particle 2212"),
        (HEADER + CASCADE.replace("60 61", "60 1"), "321 decays 590 mm from its origin but at the same time"),
        (HEADER + MUON + MUON[: MUON.index("P 2")] + MUON, "event 2 of a.hepmc: HepMC3 cannot parse it"),
        (HEADER + MUON.replace("GEV MM", "GeV mm"), "line 4 should be U, then GEV or MEV, then MM or CM"),
        (HEADER + MUON.replace("5.001", "5,001"), "line 7 should be P and at least 9 numbers"),
        (HEADER + "".join(MUON.replace("MM\n", f"MM\nW {w}\n") for w in ("2", "nan")), "only some events have a"),
    ],
)
def test_read_events_rejects_invalid_file(text, message):
    with pytest.raises(UserError, match=message):
        read_text(text)


@pytest.mark.parametrize("removed_length", [2, 12, len(MUON) - MUON.index("P 2")])
def test_read_events_logs_and_skips_truncated_last_event(removed_length, caplog):
    assert len(read_text((HEADER + MUON * 3)[:-removed_length])) == 2
    assert "event 3, the last, is incomplete" in caplog.text


def test_read_events_rejects_truncated_archive_and_other_format():
    Path("truncated.hepmc.gz").write_bytes(gzip.compress((HEADER + MUON * 3 + FOOTER).encode())[:-30])
    Path("other.hepmc").write_text("root\0" * 100)
    Path("truncated.hepevt.gz").write_bytes(gzip.compress(LONG_HEPEVT.encode())[:-15])
    for name in ("truncated.hepmc.gz", "truncated.hepevt.gz", "other.hepmc"):
        with pytest.raises(UserError, match=f"cannot read event 1 of {name}"):
            read_file(name)
