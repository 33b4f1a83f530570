"""Three-vector arithmetic for numba kernels. A vector is a tuple, which needs no heap allocation, unlike an array."""

import math

from numba import njit

from pfa.arrays import FloatArray

Vector = tuple[float, float, float]
ZERO_VECTOR = (0.0, 0.0, 0.0)


@njit(cache=True)
def get_vector(rows: FloatArray, index: int) -> Vector:
    """Return the first three columns of `rows[index]`."""
    return rows[index, 0], rows[index, 1], rows[index, 2]


@njit(cache=True)
def set_vector(rows: FloatArray, index: int, vector: Vector) -> None:
    """Write `vector` into the first three columns of `rows[index]`."""
    rows[index, 0], rows[index, 1], rows[index, 2] = vector


@njit(cache=True)
def add_scaled(a: Vector, b: Vector, scale: float) -> Vector:
    """Return `a + scale * b`."""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@njit(cache=True)
def subtract_vectors(a: Vector, b: Vector) -> Vector:
    """Return `a - b`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@njit(cache=True)
def compute_dot(a: Vector, b: Vector) -> float:
    """Return the dot product of `a` and `b`."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(cache=True)
def compute_cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product of `a` and `b`."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(cache=True)
def compute_norm(vector: Vector) -> float:
    """Return the length of `vector`."""
    return math.sqrt(compute_dot(vector, vector))


@njit(cache=True)
def compute_transverse_norm(vector: Vector, axis: Vector) -> float:
    """Return the length of the component of `vector` that is perpendicular to the unit vector `axis`."""
    return math.sqrt(max(compute_dot(vector, vector) - compute_dot(vector, axis) ** 2, 0.0))


@njit(cache=True)
def normalize_vector(vector: Vector) -> Vector:
    """Return the unit vector along `vector`, or the zero vector if `vector` is zero."""
    scale = 1 / max(compute_norm(vector), 1e-30)
    return vector[0] * scale, vector[1] * scale, vector[2] * scale


@njit(cache=True)
def compute_angle_rad(a: Vector, b: Vector) -> float:
    """Return the angle between the unit vectors `a` and `b`."""
    return math.acos(min(max(compute_dot(a, b), -1.0), 1.0))
