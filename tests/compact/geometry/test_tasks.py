"""The geometry task, which rejects a design before it is simulated. All tests run DD4hep."""

import pytest

from sciglass_opt import UserError
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph

pytestmark = pytest.mark.xdist_group("compact")
VARY_ABSORBER = "vary.absorber={choice = ['Iron', 'Lead', 'Typo'], xpath = \"//slice[@thickness='plate']/@material\"}"


def test_remarks_list_overlap_of_reference_design(load_evaluator):
    [task] = load_evaluator().remarks()
    summary, overlap_line = execute_graph(task, Cache()).value.splitlines()
    assert summary.startswith("The reference design has 1 overlap above 0.1 mm.")
    assert "Wall" in overlap_line


def test_design_with_new_overlap_is_invalid_and_not_simulated(load_evaluator):
    result = load_evaluator()({"plate_mm": 8.0, "layers": 10})
    assert result.verdict.margin == pytest.approx(-1, abs=0.05), "110 mm of layers extend 1 cm into the wall"
    assert "Calo" in result.verdict.reason
    assert result.cost.events == 0
    assert result.metrics == {}


# An unknown material ends the ddsim server. These two tests run last in this directory, so it restarts only once.


def test_design_that_dd4hep_cannot_build_is_invalid(load_evaluator):
    result = load_evaluator(VARY_ABSORBER)({"plate_mm": 5.0, "layers": 10, "absorber": "Typo"})
    assert not result.verdict.valid
    assert result.verdict.reason.startswith("DD4hep cannot build the design")


def test_prepare_rejects_detector_that_dd4hep_cannot_build(load_evaluator, detector_directory):
    path = detector_directory / "pièces détachées/detectors.xml"
    path.write_text(path.read_text().replace('"Lead"', '"Unobtainium"'))
    with pytest.raises(UserError, match=r"DD4hep cannot build d_tecteur_100_\.xml: .*Unobtainium"):
        load_evaluator().prepare()
