"""Names for plain data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Pixels = NDArray[np.uint8]  # an image: rows, columns, and red, green and blue
Vec3 = tuple[float, float, float]
Mat3 = tuple[Vec3, Vec3, Vec3]
Json = dict[str, Any]
Rng = np.random.Generator
Rows = slice | list[int]  # some robots of a batch

ALL = slice(None)
GRAVITY_M_S2 = 9.81


def clip(values: Array, low: Array | float, high: Array | float) -> Array:
    """Several times quicker than `np.clip` on the small arrays of a control period."""
    return np.minimum(np.maximum(values, low), high)


def vec3(values: Any) -> Vec3:
    x, y, z = values
    return float(x), float(y), float(z)


def mat3(rows: Any) -> Mat3:
    a, b, c = rows
    return vec3(a), vec3(b), vec3(c)
