import numpy as np
import pytest

from fcal.data.shape_features import compute_shape_features


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("total_gev", 4),
        ("occupancy", 3),
        ("e1_e9", 2 / 3),
        ("e9_e25", 0.75),
        ("mean_x", 0.25),
        ("mean_y", 0.5),
        ("covariance_xy", -0.125),
        ("width", (3 / 16 + 3 / 4) ** 0.5),
    ],
)
def test_compute_shape_features_of_three_hits(name, expected):
    patches = np.zeros((1, 7, 7), np.float32)
    patches[0, 3, 3], patches[0, 3, 4], patches[0, 5, 3] = 2, 1, 1
    assert getattr(compute_shape_features(patches), name) == pytest.approx([expected])
