import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pfa import Detector
from pfa.reconstruction.april.pseudo_layers import assign_pseudo_layers, build_layer_geometry
from pfa.simulation.digitizer import digitize_event
from pfa.simulation.simulated_event import CROSSING_DTYPE, SimulatedEvent
from sciglass_opt.simulation.steps import PARTICLE_DTYPE


def digitize_crossings(detector, points_mm, stave, layer, amount):
    """Return the hits from crossings at `points_mm`, which all belong to one photon."""
    crossings = np.zeros(len(points_mm), CROSSING_DTYPE)
    crossings["position_mm"] = points_mm
    crossings["stave"], crossings["layer"], crossings["amount"] = stave, layer, amount
    particles = np.array([(-1, 22, 0, 0, 1000, (0, 0, 1), (0, 0, 0), (0, 0, 11_000))], PARTICLE_DTYPE)
    event, _ = digitize_event(SimulatedEvent(particles, crossings, cos_theta=1.0, seed=7), detector)
    return event.hits


def test_digitize_event_reproduces_the_test_beam_efficiency_and_pad_multiplicity():
    """For muons, the prototype measured an efficiency of 0.96, and 1.77 pads per crossing."""
    grid = np.mgrid[:60, :60].reshape(2, -1).T
    xy_mm = 100 * grid + np.random.default_rng(0).uniform(40, 50, grid.shape)
    points_mm = np.column_stack([xy_mm, np.full(len(grid), 10_021.3)])
    hits = digitize_crossings(Detector(kind="prototype"), points_mm, stave=4, layer=0, amount=1.2)
    _, pad_counts = np.unique(hits.position_mm[:, :2] // 100, axis=0, return_counts=True)
    assert len(pad_counts) / len(grid) == pytest.approx(0.95, abs=0.02)
    assert pad_counts.mean() == pytest.approx(1.77, rel=0.1)
    assert set(hits.signal) == {1, 2, 3}


@given(st.integers(0, 9), st.integers(6, 36), st.floats(2, 50), st.floats(450, 650), st.floats(-900, 900), st.data())
def test_digitize_event_sums_deposits_in_the_crossed_ecal_cell(stave, layer_count, cell_mm, u_mm, v_mm, data):
    detector = Detector(ecal_layers=layer_count, ecal_cell_mm=cell_mm)
    layout = detector.build_layout()
    layer = data.draw(st.integers(0, layer_count - 1))
    sensor_depth_mm = layout.ecal.back_depths_mm[layer] - 3.8725
    if stave < 8:
        xy_mm = (1804.8 + sensor_depth_mm + 1j * u_mm) * np.exp(1j * stave * np.pi / 4)
        point_mm = (xy_mm.real, xy_mm.imag, v_mm)
    else:
        point_mm = (u_mm, v_mm, (2411.8 + sensor_depth_mm) * (-1) ** stave)

    # Two deposits of 0.05 MeV exceed the threshold, and one does not.
    hits = digitize_crossings(detector, [point_mm, point_mm], stave, layer, amount=0.05)
    assert np.linalg.norm(hits.position_mm - point_mm) < cell_mm / np.sqrt(2) + 0.01
    hit_layers, _ = assign_pseudo_layers(build_layer_geometry(layout), hits.position_mm, hits.in_hcal)
    assert hit_layers.tolist() == [layer]
    has_thick_absorber = layer >= layer_count - layer_count // 3
    assert hits.signal == pytest.approx([2e-4 if has_thick_absorber else 1e-4])
    assert len(digitize_crossings(detector, [point_mm], stave, layer, amount=0.05).signal) == 0
