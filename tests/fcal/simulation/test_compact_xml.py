import pytest

from fcal.geometry import IS_BLOCK_ACTIVE
from fcal.simulation.compact_xml import build_compact_xml
from sciglass_opt.simulation import Ddsim
from sciglass_opt.simulation.geometry import find_overlaps


def test_wall_has_2800_blocks():
    assert IS_BLOCK_ACTIVE.sum() == 2800
    assert build_compact_xml().count('name="block=') == 2800


@pytest.mark.slow
def test_detector_has_no_overlaps():
    assert find_overlaps(Ddsim().launcher(), [build_compact_xml()], 1e-4) == [[]]
