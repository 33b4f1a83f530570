"""The times and the truth of hits equal those of stock ddsim, within statistics, for several sensitive actions."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from stock_ddsim import run_stock_ddsim

from sciglass_opt.compact import Compact
from sciglass_opt.evaluation.evaluator import build_graph

pytestmark = pytest.mark.slow
XML_PATH = Path(__file__).parents[1] / "data/disc-and-calorimeter.xml"
EVENT_COUNT = 100
# A kaon crosses the disc, and decays before the calorimeter. An electron and a pion start later.
EVENT_HEPEVT = """5
2 321 0 0 2 3 0 0 5 5.024313 0.493677 0 0 0 0
1 -13 1 0 0 0 0 0 5.011599 5.012713 0.105658 0 0 70 70.34
1 14 1 0 0 0 0 0 -0.011599 0.011599 0 0 0 70 70.34
1 11 0 0 0 0 0.02 0 0.1 0.10198 0.000511 50 0 0 600
1 211 0 0 0 0 0 0.05 0.2 0.24896 0.13957 -50 0 0 1500
"""
FINAL_PDG_CODES = [-13, 14, 11, 211]
# Stock ddsim replaces each track ID by an index into MCParticles, from which the script ascends to the generator's one.
CONVERT_SCRIPT = """
import json, os
import DDG4, ROOT
ROOT.gInterpreter.Declare('''
using namespace dd4hep::sim;
template <class T> std::vector<T*>& read_objects(TTree* tree, const char* name, long entry) {
  auto* objects = new std::vector<T*>;
  tree->GetBranch(name)->SetAddress(&objects);
  tree->GetBranch(name)->GetEntry(entry);
  tree->GetBranch(name)->ResetAddress();
  return *objects;
}
std::vector<double> read_rows(TTree* tree, bool is_tracker, long entry) {
  std::map<int, Geant4Particle*> particles;
  for (auto* particle : read_objects<Geant4Particle>(tree, "MCParticles", entry)) particles[particle->id] = particle;
  std::vector<double> rows;
  auto append_row = [&](int hit_index, const Geant4HitData::Contribution& truth, double pz) {
    auto* ancestor = particles.at(truth.trackID);
    const bool is_primary = ancestor->genStatus == 1;
    while (!ancestor->genStatus) ancestor = particles.at(*ancestor->parents.begin());
    rows.insert(rows.end(), {double(hit_index), truth.deposit / 1000, truth.time, double(truth.pdgID), pz / 1000,
                             double(ancestor->genStatus == 1 ? ancestor->pdgID : 0), double(is_primary)});
  };
  int hit_index = 0;
  if (is_tracker) {
    for (auto* hit : read_objects<Geant4Tracker::Hit>(tree, "DiscHits", entry)) {
      append_row(hit_index++, hit->truth, hit->momentum.z());
    }
    return rows;
  }
  for (auto* hit : read_objects<Geant4Calorimeter::Hit>(tree, "CaloHits", entry)) {
    for (auto& truth : hit->truth) append_row(hit_index, truth, truth.pz);
    ++hit_index;
  }
  return rows;
}''')
file = ROOT.TFile.Open("stock.root")
tree = file.Get("EVENT")
rows = {name: [list(ROOT.read_rows(tree, name == "DiscHits", entry)) for entry in range(tree.GetEntries())]
        for name in ("DiscHits", "CaloHits")}
with open("hits.json", "w") as stream:
    json.dump(rows, stream)
os._exit(0)
"""
ROW_FIELDS = ("hit_index", "energy_gev", "time_ns", "pdg", "pz_gev", "primary_pdg", "is_primary")
STEERING_HEADER = "from DDSim.DD4hepSimulation import DD4hepSimulation\nSIM = DD4hepSimulation()\n"


def count_hits(events):
    return ak.num(events.hits.CaloHits)


def summarize_event(contributions, hit_times_ns):
    """Return sums over one event's `contributions`, by name. Times are limited, since decays have a long tail."""
    energy_gev = contributions["energy_gev"]
    sums = {
        "count": len(energy_gev),
        "hit time": np.minimum(hit_times_ns, 10).sum(),
        "first time": min(hit_times_ns),
        "contribution time": np.minimum(contributions["time_ns"], 10).sum(),
        "momentum": contributions["pz_gev"].sum(),
        "energy of primaries": energy_gev[contributions["is_primary"] == 1].sum(),
        "energy of electrons": energy_gev[contributions["pdg"] == 11].sum(),
    }
    primary_pdg = contributions["primary_pdg"]
    return sums | {f"energy from {pdg}": energy_gev[primary_pdg == pdg].sum() for pdg in (0, *FINAL_PDG_CODES)}


def summarize_stock_event(values):
    columns = dict(zip(ROW_FIELDS, np.reshape(values, (-1, len(ROW_FIELDS))).T, strict=True))
    hit_times_ns = [columns["time_ns"][columns["hit_index"] == index].min() for index in set(columns["hit_index"])]
    return summarize_event(columns, hit_times_ns)


def summarize_product_event(hits):
    contributions = ak.flatten(hits.contributions)
    columns = {name: ak.to_numpy(contributions[name]) for name in contributions.fields}
    columns["primary_pdg"] = np.array([*FINAL_PDG_CODES, 0])[columns["primary_index"]]
    return summarize_event(columns, ak.to_numpy(hits.time_ns))


@pytest.mark.parametrize(
    "steering",
    [
        "",
        'SIM.action.tracker = "Geant4TrackerCombineAction"\nSIM.enableDetailedShowerMode = True\n',
        'SIM.action.tracker = "Geant4OpticalTrackerAction"\nSIM.action.calo = "Geant4CalorimeterAction"\n',
    ],
    ids=["default", "combined and detailed", "optical"],
)
def test_times_and_truth_agree_with_stock_ddsim(simulate_chunks, steering):
    Path("events.hepevt").write_text(EVENT_HEPEVT * 2 * EVENT_COUNT)
    steering_path = Path("steering_file.py").resolve()
    steering_path.write_text(STEERING_HEADER + steering)
    evaluator = Compact(
        folder=Path.cwd(),
        file=str(XML_PATH),
        check_overlaps=False,
        vary={"plate_mm": {"real": [1, 9], "unit": "mm", "constant": "plate"}},
        samples={"decays": {"file": "events.hepevt", "events": EVENT_COUNT}},
        measure={"hits": {"function": count_hits, "goal": "minimize", "hit_fields": ["contributions"]}},
        **({"steering_file": str(steering_path)} if steering else {}),
    )
    events = simulate_chunks(build_graph(evaluator, {"plate_mm": 5.0}, 0))
    options = [f"--steeringFile={steering_path}", "--part.keepAllParticles=True"]
    stock_rows = run_stock_ddsim(XML_PATH, EVENT_COUNT, "events.hepevt", options, convert_script=CONVERT_SCRIPT)

    for collection, event_rows in stock_rows.items():
        expected = ak.Array([summarize_stock_event(values) for values in event_rows])
        actual = ak.Array([summarize_product_event(hits) for hits in events.hits[collection]])
        for name in expected.fields:
            error = np.sqrt((ak.var(actual[name]) + ak.var(expected[name])) / (EVENT_COUNT - 1))
            expected_mean = pytest.approx(ak.mean(expected[name]), abs=4 * error + 1e-9)
            assert ak.mean(actual[name]) == expected_mean, f"{collection}: {name}"
