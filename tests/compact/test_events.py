"""Event files and guns in real Geant4, on ten sensitive polystyrene layers from z = 100 to 200 mm."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from stock_ddsim import assert_hits_agree, run_stock_ddsim

from sciglass_opt import UserError
from sciglass_opt.compact import Compact
from sciglass_opt.compact.events import sum_visible_energies
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph
from sciglass_opt.simulation.sources.guns import get_mass_gev

pytestmark = pytest.mark.xdist_group("compact")
CASE_DIRECTORY = Path(__file__).parents[1] / "data/cases/event-files"
REFERENCE_DESIGN = {"plate_mm": 10.0}
GUN = {"momentum_gev": 0.3, "theta_deg": 0, "events": 10}
# Twelve events of one muon along z, whose x in mm identifies the event: 60, 62, ..., 82.
MUONS_HEPEVT = "".join(f"1\n1 13 0 0 0 0 0 0 5 5 0.1057 {x_mm} 0 0 0\n" for x_mm in range(60, 84, 2))


def build_evaluator(samples, measure):
    vary = {"plate_mm": {"real": [5, 20], "unit": "mm", "constant": "plate"}}
    return Compact(
        folder=CASE_DIRECTORY, file="block.xml", check_overlaps=False, vary=vary, samples=samples, measure=measure
    )


def build_muon_evaluator(directory, event_count):
    path = directory / "muons.hepevt"
    path.write_text(MUONS_HEPEVT)
    return build_evaluator({"muons": {"file": str(path), "events": event_count}}, {"hit_count": {}})


def build_case_evaluator():
    """Return an evaluator with a sample for each special case, and three metrics for each sample."""
    files = {"cm": "cm_eventpos.hepmc", "empty": "empty.hepmc", "weights": "weights.hepmc", "nu": "nu.hepmc"}
    samples = {name: {"file": file, "events": 3} for name, file in files.items()}
    samples["kaon"] = {"file": "kaon.hepevt", "events": 3}
    samples["status"] = {"file": "status201.hepmc", "events": 3, "stable_statuses": [2001]}
    samples["antiproton"] = GUN | {"particle": "anti_proton"}
    measure = {f"{name}_hit_count": {"kind": "hit_count", "sample": name} for name in samples}
    measure |= {f"{name}_response": {"kind": "response", "sample": name} for name in samples}
    measure |= {f"{name}_containment": {"kind": "containment", "sample": name} for name in samples}
    measure["cm_x_mm"] = {"function": "where.py:start_x_mm", "goal": "minimize", "sample": "cm"}
    return build_evaluator(samples, measure)


@pytest.fixture(scope="module")
def simulation(tmp_path_factory, simulate_chunks):
    """The metrics of all special cases, and the muons of the search and of verification.

    All task graphs are built first, since a geometry query between two chunks would rebuild Geant4's tables.
    """
    case_graph = build_graph(build_case_evaluator(), REFERENCE_DESIGN, 0)
    muon_evaluator = build_muon_evaluator(tmp_path_factory.mktemp("muons"), event_count=4)
    search_graph = build_graph(muon_evaluator, REFERENCE_DESIGN, 1)
    verification_graph = muon_evaluator.larger_plan(REFERENCE_DESIGN, 2, factor=4)
    return {
        "metrics": execute_graph(case_graph, Cache(dir=tmp_path_factory.mktemp("cache"))).value,
        "search_muons": simulate_chunks(search_graph),
        "verification_muons": simulate_chunks(verification_graph),
    }


@pytest.mark.parametrize(
    ("pdg", "mass_gev", "expected_gev"),
    [
        (22, 0, 0.3),
        (11, 0.000511, 0.299489),
        (-11, 0.000511, 0.300511),
        (13, 0.105658, 0.318062),
        (111, 0.134977, 0.328966),
        (-211, 0.139570, 0.330877),
        (130, 0.497611, 0.581048),
        (2212, 0.938272, 0.046794),
        (2112, 0.939565, 0.046732),
        (-2212, 0.938272, 1.923338),
        (3122, 1.115683, 0.217041),
        (-3122, 1.115683, 2.093585),
        (1000020040, 3.727379, 0.012053),
        (-14, 0, 0),
        (1000022, 100, 0),
    ],
)
def test_sum_visible_energies_gives_available_energy(pdg, mass_gev, expected_gev):
    primaries = ak.zip({"pdg": [[pdg]], "px_gev": 0.0, "py_gev": 0.0, "pz_gev": 0.3, "mass_gev": float(mass_gev)})
    assert sum_visible_energies(primaries)["available_gev"] == pytest.approx([expected_gev], abs=2e-6)


@pytest.mark.parametrize(
    ("metric_name", "minimum", "maximum"),
    [
        ("cm_x_mm", 200, 200),
        ("empty_hit_count", 20 / 3, 8),
        ("empty_response", 0.0032, 0.0045),
        ("weights_hit_count", 9.99, 13),
        ("kaon_hit_count", 10, 20),
        ("status_hit_count", 20, 31),
        ("nu_response", 0.99, 1.0),
        ("antiproton_containment", 0.05, 0.13),
        ("antiproton_response", 0.05, 0.13),
    ],
)
def test_special_case_gives_expected_metric(simulation, metric_name, minimum, maximum):
    assert minimum <= simulation["metrics"][metric_name].value <= maximum


def test_search_and_verification_use_disjoint_events_of_a_file(simulation):
    assert simulation["search_muons"].primaries.x_mm[:, 0].tolist() == [60, 64, 68, 72]
    assert simulation["verification_muons"].primaries.x_mm[:, 0].tolist() == [62, 66, 70, 74, 78, 82]


def test_particle_of_a_file_starts_at_its_vertex(simulation):
    events = simulation["verification_muons"]
    offsets_mm = events.hits.CaloHits.x_mm[:, 0] - events.primaries.x_mm[:, 0]
    assert ak.max(abs(offsets_mm)) <= 5, "a hit is at the centre of its 10 mm cell"


def test_prepare_rejects_file_with_too_few_events_for_verification(tmp_path):
    with pytest.raises(UserError, match=r"muons\.hepevt has 12 complete events, but events = 7 requires 14"):
        build_muon_evaluator(tmp_path, event_count=7).prepare()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (GUN | {"particle": "e-"}, []),
        (GUN | {"particle": "pi0"}, ["available energy"]),
        ({"file": "nu.hepmc", "events": 3}, ["event files"]),
    ],
)
def test_prepare_returns_revision_only_for_affected_campaigns(sample, expected):
    versions = build_evaluator({"s": sample}, {"containment": {}}).prepare()
    assert [key.removeprefix("revision ") for key in versions if key.startswith("revision ")] == expected


def format_decay(rng, parent_pdg, daughter_pdgs):
    """Return a long HEPEvt event: a 2 GeV parent that decays before, inside or behind the layers."""
    parent_mass, *daughter_masses = map(get_mass_gev, [parent_pdg, *daughter_pdgs])
    energy = np.hypot(2, parent_mass)
    z_mm = rng.uniform(20, 300)
    # The decay is transverse in the parent's frame.
    first_fraction = (1 + (daughter_masses[0] ** 2 - daughter_masses[1] ** 2) / parent_mass**2) / 2
    px_gev = np.sqrt((first_fraction * parent_mass) ** 2 - daughter_masses[0] ** 2)
    lines = ["4", "3 11 0 0 2 2 0 0 10 10 0.000511 0 0 0 0"]
    lines.append(f"2 {parent_pdg} 1 0 3 4 0 0 2 {energy} {parent_mass} 0 0 0 0")
    fractions = [first_fraction, 1 - first_fraction]
    for pdg, mass, fraction, sign in zip(daughter_pdgs, daughter_masses, fractions, [1, -1], strict=True):
        momentum = f"{sign * px_gev} 0 {2 * fraction} {energy * fraction} {mass}"
        lines.append(f"1 {pdg} 2 0 0 0 {momentum} 0 0 {z_mm} {z_mm * energy / 2}")
    return "\n".join(lines) + "\n"


@pytest.mark.slow
def test_displaced_decays_give_hits_of_stock_ddsim(simulate_chunks):
    """The search reads every second event, so the product's file has each event twice."""
    rng = np.random.default_rng(0)
    channels = {"K+": (321, [-13, 14]), "K0S": (310, [211, -211]), "Lambda": (3122, [2212, -211])}
    events = [format_decay(rng, *channel) for channel in channels.values() for _ in range(200)]
    events.append("1\n2 13 0 0 0 0 0 0 5 5.001 0.105658 0 0 0 0\n")
    Path("stock.hepevt").write_text("".join(events))
    Path("twice.hepevt").write_text("".join(event * 2 for event in events))
    sample = {"file": str(Path("twice.hepevt").resolve()), "events": len(events)}
    graph = build_graph(build_evaluator({"s": sample}, {"hit_count": {}}), REFERENCE_DESIGN, 1)
    actual_gev = simulate_chunks(graph).hits.CaloHits.energy_gev.tolist()
    expected_gev = run_stock_ddsim(CASE_DIRECTORY / "block.xml", len(events), "stock.hepevt")["CaloHits"]
    for index, name in enumerate(channels):
        selection = slice(200 * index, 200 * (index + 1))
        assert_hits_agree(actual_gev[selection], expected_gev[selection], name)
    assert actual_gev[-1] == expected_gev[-1] == []
