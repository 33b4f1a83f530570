import pytest

from pfa import Detector
from pfa.energy.calibration import load_shipped_calibration
from pfa.reconstruction.april.preparation import prepare_event


@pytest.fixture(scope="session")
def build_prepared_event(build_event):
    """Like `build_event`, but the function returns the prepared event, with linear energies."""

    def prepare_test_event(positions_mm, tracks=(), field_tesla=3.5):
        layout = Detector().build_layout().model_copy(update={"field_tesla": field_tesla})
        return prepare_event(build_event(positions_mm, tracks), layout, load_shipped_calibration("ild"), "linear")

    return prepare_test_event


@pytest.fixture(scope="session")
def get_hcal_point():
    """A function that returns a position in mm in a layer of the HCAL's barrel face at φ = 0."""
    return lambda layer, y_mm=0.0, z_mm=0.0: (2079.3 + 26.5 * layer, y_mm, z_mm)
