import pytest

from pfa import Detector


def test_count_channels_of_the_prototype_is_its_number_of_pads():
    assert Detector(kind="prototype").count_channels() == pytest.approx(48 * 100 * 100)


def test_count_channels_scales_with_the_inverse_cell_area():
    coarse_detector = Detector(ecal_cell_mm=10, hcal_cell_mm=20)
    assert coarse_detector.count_channels() == pytest.approx(Detector().count_channels() / 4)
