"""Hit counts and energies equal those of stock ddsim, within statistics, on the example detectors."""

from pathlib import Path

import awkward as ak
import pytest
from stock_ddsim import assert_hits_agree, run_stock_ddsim

import sciglass_opt
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.simulation import Ddsim

EVENT_COUNT = 60
CAMPAIGN_TEMPLATE = """
[evaluator]
name = "compact"
file = "{file}"
check_overlaps = false
vary.world_m = {{real = [0.5, 50], unit = "m", constant = "world_x"}}
samples.particles = {{particle = "{particle}", momentum_gev = 2, theta_deg = {theta_deg}, events = {event_count}}}
measure.hit_count.collections = "{collection}"
"""
TUTORIAL_XML_PATH = Path(sciglass_opt.__file__).parent / "compact/templates/calorimeter/calorimeter.xml"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "particle", "theta_deg", "collection"),
    [
        ("${DD4hepINSTALL}/DDDetectors/compact/SiD.xml", "e-", [10, 170], "EcalBarrelHits"),
        ("${DD4hepINSTALL}/DDDetectors/compact/SiD_Markus.xml", "pi-", [10, 170], "SiVertexBarrelHits"),
        (str(TUTORIAL_XML_PATH), "e-", [0, 5], "CaloHits"),
    ],
    ids=["SiD", "SiD_Markus", "calorimeter"],
)
def test_hits_agree_with_stock_ddsim(simulate_chunks, file, particle, theta_deg, collection):
    settings = {"file": file, "particle": particle, "theta_deg": theta_deg, "collection": collection}
    Path("campaign.toml").write_text(CAMPAIGN_TEMPLATE.format(event_count=EVENT_COUNT, **settings))
    evaluator = sciglass_opt.load("campaign.toml").evaluator
    events = simulate_chunks(build_graph(evaluator, evaluator.reference_design(), 0))
    # Both simulate the same primaries: status, PDG code, daughters, momentum and mass in the short HEPEvt format.
    event_format = "1\n1 {pdg:.0f} 0 0 {px_gev} {py_gev} {pz_gev} {mass_gev}\n"
    Path("primaries.HEPEvt").write_text("".join(event_format.format(**row) for [row] in events.primaries.tolist()))
    compact_file = file.replace("${DD4hepINSTALL}", Ddsim().launcher().get_environment()["DD4hepINSTALL"])

    expected = run_stock_ddsim(compact_file, EVENT_COUNT, "primaries.HEPEvt")

    assert expected.keys() <= set(events.hits.fields)
    assert sum(map(len, expected[collection])) > EVENT_COUNT / 2
    for name in events.hits.fields:
        actual_gev = ak.to_list(events.hits[name].energy_gev)
        assert_hits_agree(actual_gev, expected.get(name, [[]] * EVENT_COUNT), name)
