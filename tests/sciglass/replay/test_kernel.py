import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt.sciglass import REFERENCE, Barrel
from sciglass_opt.sciglass.geometry.validity import stack_design
from sciglass_opt.sciglass.replay.kernel import GLASS, TowerLayout, locate_point

TOWERS = stack_design(Barrel(), REFERENCE)
LAYOUT = TowerLayout.from_towers(TOWERS)


@given(
    is_backward=st.booleans(),
    tower_index=st.integers(0, 28),
    row_index=st.integers(-8, 8),
    depth_fraction=st.floats(0.02, 0.98),
    height_fraction=st.floats(-0.96, 0.96),
    start_index=st.integers(0, 67),
)
def test_locate_point_finds_the_tower_that_contains_the_point(
    is_backward, tower_index, row_index, depth_fraction, height_fraction, start_index
):
    depth_cm = depth_fraction * TOWERS.length_cm
    points_cm = TOWERS.compute_point(depth_cm, height_fraction * TOWERS.compute_half_height_cm(depth_cm))
    u_cm, abs_z_cm = (coordinates[0, int(is_backward), tower_index] for coordinates in points_cm)
    z_cm = -abs_z_cm if is_backward else abs_z_cm
    sector_index, row_in_sector = divmod(row_index, 5)
    row_phi_rad = np.radians(15 * sector_index + 2.811 * (row_in_sector - 2))
    # The point is specified in a frame that is rotated by 0.2 rad from its row.
    x_cm, y_cm = u_cm * np.cos(0.2), u_cm * np.sin(0.2)

    tower_id = -1 - tower_index if is_backward else tower_index
    expected = (GLASS, row_index, LAYOUT.backward_count + tower_id)
    assert locate_point(LAYOUT, x_cm, y_cm, z_cm, row_phi_rad - 0.2, start_index) == expected
