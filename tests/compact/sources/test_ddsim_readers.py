"""Event files that DD4hep's own readers convert. The runtime has those of GuineaPig and HEPEvt files only."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from stock_ddsim import assert_hits_agree, run_stock_ddsim

import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.compact.sample_tasks import Sample
from sciglass_opt.compact.sources.ddsim_readers import read_edm4hep_weights, read_with_ddsim
from sciglass_opt.compact.sources.formats import DdsimFormat, find_ddsim_format
from sciglass_opt.compact.sources.samples import SampleSettings
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.simulation import Ddsim

CASE_DIRECTORY = Path(__file__).parents[2] / "data/cases/pairs-file"
# An electron and a positron: the signed energy in GeV, the velocity, and the position in nm.
PAIR = "2 0.1 0.2 0.5 1e6 2e6 3e6\n-4 0 0 0.5 0 0 0 7\n"


def load_sample(file, **settings):
    return Sample.from_settings(SampleSettings(file=file, **{"events": 3} | settings), Path(), Ddsim().launcher())


@pytest.mark.parametrize(
    ("name", "reader"),
    [("a.hepmc3.tree.root", "HEPMC3FileReader"), ("a.ROOT", "EDM4hepFileReader"), ("a.stdhep", "LCIOStdHepReader")],
)
def test_find_ddsim_format_selects_reader_by_suffix(name, reader):
    assert find_ddsim_format(name).reader == reader


@pytest.mark.parametrize("text", [PAIR + "1 2 3\n", PAIR + "\n", PAIR + "1 0 0 0,5 0 0 0\n", PAIR + "1 0 0 1 0 0 0"])
def test_from_settings_rejects_malformed_pairs_line(text):
    Path("a.pairs").write_text(text)
    with pytest.raises(UserError, match=r"a\.pairs: line 3 should be 7 numbers"):
        load_sample("a.pairs")


def test_from_settings_rejects_pattern_without_match():
    with pytest.raises(UserError, match=r"there is no file \*\.pairs"):
        load_sample("*.pairs")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"file": "a.hepmc", "particles_per_event": 5}, r"particles_per_event is only for a sample with a \.pairs"),
        ({"file": "a.pairs", "collection": "MCParticles"}, "collection is only for a sample with an LCIO or EDM4hep"),
    ],
)
def test_parse_table_rejects_key_of_other_format(settings, message):
    with pytest.raises(UserError, match=message):
        SampleSettings.parse_table(settings, "sample")


@pytest.mark.parametrize(("weights", "expected"), [([2.0, -1.0, 3.0], [2, -1]), ([0.0, 0.0, 0.0], [])])
def test_read_edm4hep_weights_ignores_unset_weights(weights, expected):
    with uproot.recreate("a.root") as file:
        file.mktree("events", {"EventHeader.weight": "var * float64"})
        file["events"].extend({"EventHeader.weight": ak.singletons(weights)})
    assert read_edm4hep_weights(Path("a.root"), 2) == expected


@pytest.mark.slow
def test_from_settings_reads_each_pairs_file_as_one_event():
    for number in range(1, 7):
        Path(f"crossing{number}.pairs").write_text(PAIR * number + "nan 0 0 0 0 0 0\n")
    events = load_sample("crossing*.pairs").file_events
    expected = [(11, 0.2, 0.4, 1, 0.000510999, 1, 2, 3, 0), (-11, 0, 0, 2, 0.000510999, 0, 0, 0, 0)]
    assert [len(event.final_particles) for event in events] == [2, 4, 6, 8, 10, 12]
    assert events[0].final_particles.tolist() == pytest.approx(np.array(expected))


@pytest.mark.slow
def test_from_settings_splits_pairs_file_by_particles_per_event():
    Path("a.pairs").write_text(PAIR * 9)
    events = load_sample("a.pairs", particles_per_event=3).file_events
    assert [event.final_particles["pdg"].tolist() for event in events] == [[11, -11, 11], [-11, 11, -11]] * 3


@pytest.mark.slow
def test_from_settings_rejects_too_many_repeats_of_crossing():
    Path("a.pairs").write_text(PAIR * 6)
    with pytest.raises(UserError, match=r"crossing of 12 particles.*lower events, or set particles_per_event"):
        load_sample("a.pairs", events=10**6)


@pytest.mark.slow
def test_from_settings_names_library_that_ddsim_lacks():
    Path("a.slcio").touch()
    with pytest.raises(UserError, match=r"a\.slcio is in the LCIO format, but this ddsim was built without LCIO"):
        load_sample("a.slcio")


@pytest.mark.slow
def test_read_with_ddsim_keeps_decays_and_reports_corrupt_event():
    kaon_decay = "3\n2 310 0 0 2 3 0 0 5 5 0.498 0 0 1 1\n" + "1 111 1 0 0 0 0.2 0 2.5 2.5 0.135 0 0 61 62\n" * 2
    Path("a.hepevt").write_text(kaon_decay + "1\n1 photon 0 0\n")
    file_format = DdsimFormat("HEPEvt", (".hepevt",), "Geant4EventReaderHepEvtLong", "")
    records = read_with_ddsim(Ddsim().launcher(), file_format, [Path("a.hepevt")], SampleSettings(file="a.hepevt"), 9)

    record = next(records)

    assert (record.statuses, record.daughters, record.weight) == ([2, 1, 1], [[1, 2], [], []], 1)
    assert record.particles[1].item() == pytest.approx((111, 0.2, 0, 2.5, 0.135, 0, 0, 61, 62))
    with pytest.raises(ValueError, match="Geant4EventReaderHepEvtLong fails: it returns the status 8"):
        next(records)


@pytest.mark.slow
def test_repeated_crossing_agrees_with_stock_ddsim(simulate_chunks, caplog):
    event_count = 100
    evaluator = sciglass_opt.load(
        CASE_DIRECTORY / "block.toml", [f"evaluator.samples.s.events={event_count}"]
    ).evaluator
    design = evaluator.reference_design()
    events = simulate_chunks(build_graph(evaluator, design, 0))
    Path("repeated.pairs").write_text((CASE_DIRECTORY / "beam.pairs").read_text() * event_count)
    prefix = Ddsim().launcher().get_environment()["DD4hepINSTALL"]
    Path("block.xml").write_text((CASE_DIRECTORY / "block.xml").read_text().replace("${DD4hepINSTALL}", prefix))

    expected = run_stock_ddsim("block.xml", event_count, "repeated.pairs", ["--guineapig.particlesPerEvent=6"])

    assert ak.num(events.primaries).tolist() == [6] * event_count
    assert "beam.pairs is one bunch crossing of 6 particles" in caplog.text
    assert evaluator.larger_plan(design, 1, factor=4).count_events() == 4 * event_count
    assert_hits_agree(ak.to_list(events.hits.CaloHits.energy_gev), expected["CaloHits"])
