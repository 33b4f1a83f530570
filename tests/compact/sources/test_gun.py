"""Geant4's particles by name, in real Geant4. ddsim's own gun is the oracle."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from stock_ddsim import assert_hits_agree, run_stock_ddsim

from sciglass_opt.compact import Compact
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.simulation import Ddsim

pytestmark = pytest.mark.slow
BLOCK_PATH = Path(__file__).parents[2] / "data/cases/event-files/block.xml"
FIELD_XML = """<fields>
  <field name="B" type="ConstantField" field="magnetic"><strength x="0" y="1*tesla" z="0"/></field>
</fields>"""


def build_gun_graph(samples, **settings):
    """Write `block.xml`, ten plates from z = 100 to 200 mm in 1 T along y, and return the graph that simulates it."""
    prefix = Ddsim().launcher().get_environment()["DD4hepINSTALL"]
    xml = BLOCK_PATH.read_text().replace("${DD4hepINSTALL}", prefix)
    Path("block.xml").write_text(xml.replace("</lccdd>", f"{FIELD_XML}</lccdd>"))
    vary = {"plate_mm": {"real": [5, 20], "unit": "mm", "constant": "plate"}}
    measure = {f"count{index}": {"kind": "hit_count", "sample": name} for index, name in enumerate(samples)}
    evaluator = Compact(
        folder=Path.cwd(),
        file="block.xml",
        check_overlaps=False,
        vary=vary,
        samples=samples,
        measure=measure,
        **settings,
    )
    return build_graph(evaluator, {"plate_mm": 10.0}, 0)


def test_alpha_agrees_with_gun_of_stock_ddsim(simulate_chunks):
    gun = {"particle": "alpha", "momentum_gev": 1, "theta_deg": 0, "events": 100}
    events = simulate_chunks(build_gun_graph({"alpha": gun}))
    options = ["--enableGun", "--gun.particle=alpha", "--gun.direction=0 0 1"]
    options += ["--gun.momentumMin=1*GeV", "--gun.momentumMax=1*GeV"]

    expected = run_stock_ddsim("block.xml", 100, options=options)

    assert_hits_agree(ak.to_list(events.hits.CaloHits.energy_gev), expected["CaloHits"])
    assert events.available_gev[0] == pytest.approx(np.hypot(1, 3.727379) - 3.727379)
    assert np.median(events.deposit_gev.Calo) == pytest.approx(events.available_gev[0], rel=0.02)


def test_massless_particles_reach_geant4_and_only_charged_geantino_bends(simulate_chunks):
    Path("steering.py").write_text('SIM.filter.calo = ""\n')
    # The charged geantino must leave the world, because it would otherwise circle forever.
    momenta_gev = {"geantino": 0.1, "chargedgeantino": 0.35, "opticalphoton": 3e-9}
    samples = {
        name: {"particle": name, "momentum_gev": momentum_gev, "theta_deg": 0, "events": 3, "position_mm": [0, 30, 0]}
        for name, momentum_gev in momenta_gev.items()
    }

    events = simulate_chunks(build_gun_graph(samples, steering_file="steering.py"))

    hits = events.hits.CaloHits
    last_x_mm = hits.x_mm[ak.argmax(hits.z_mm, axis=1, keepdims=True)][:, 0]
    radius_mm = 1000 * 0.35 / 0.2998
    expected_x_mm = np.sqrt(radius_mm**2 - 195**2) - radius_mm
    assert events.primaries.pdg[::3, 0].tolist() == [0, 50000052, -22]
    assert last_x_mm[::3].tolist() == pytest.approx([0, expected_x_mm, 0], abs=6)
    assert set(ak.flatten(hits.y_mm).tolist()) == {30}
    # DD4hep records the whole energy of an optical photon for each of its steps.
    assert ak.max(hits.energy_gev, axis=1)[::3].tolist() == pytest.approx([0, 0, 3e-9])
    assert events.available_gev[::3].tolist() == pytest.approx(list(momenta_gev.values()))
