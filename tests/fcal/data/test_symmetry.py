import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fcal.data.shape_features import compute_shape_features
from fcal.data.symmetry import canonicalize_patches, extract_cores, transform_cores, transform_vectors

SPARSE_PATCHES = arrays(np.float32, (3, 7, 7), elements=st.floats(0.5, 4, width=32), fill=st.just(0))
TIE_BREAKING_FACTORS = np.linspace(1, 1.01, 49, dtype=np.float32).reshape(7, 7)


def compute_centroids(patches):
    shapes = compute_shape_features(patches)
    return np.column_stack([shapes.mean_x, shapes.mean_y])


@given(SPARSE_PATCHES, st.integers(0, 7))
def test_symmetry_keeps_the_canonical_form_and_transforms_the_centroid_as_a_vector(patches, symmetry):
    patches = patches * TIE_BREAKING_FACTORS
    symmetries = np.full(len(patches), symmetry)
    transformed_patches = transform_cores(extract_cores(patches), symmetries).reshape(patches.shape)
    np.testing.assert_array_equal(canonicalize_patches(transformed_patches), canonicalize_patches(patches))
    transformed_centroids = transform_vectors(compute_centroids(patches), symmetries)
    assert transformed_centroids == pytest.approx(compute_centroids(transformed_patches), abs=1e-5)
