import pytest

from pfa import Detector
from pfa.simulation.compact_xml import build_compact_xml
from sciglass_opt.simulation import Ddsim
from sciglass_opt.simulation.geometry import find_overlaps


@pytest.mark.slow
def test_build_compact_xml_has_no_overlaps_at_the_extreme_layer_counts():
    detectors = [
        Detector(),
        Detector(kind="prototype"),
        Detector(ecal_layers=36, hcal_layers=80),
        Detector(ecal_layers=6, hcal_layers=10),
    ]
    compacts = [build_compact_xml(detector) for detector in detectors]
    assert find_overlaps(Ddsim().launcher(), compacts, tolerance_cm=1e-4) == [[]] * len(detectors)
