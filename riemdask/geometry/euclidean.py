"""Plain vectors."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Space
from riemdask.points import in_double


class Euclidean(Space):
    """Vectors (d,), real or complex, with d(x, m) = ‖x − m‖."""

    closed_form = True

    def log(self, points: Array, base: Array) -> Array:
        vectors: Array = np.where(np.isfinite(points), points, np.nan) - in_double(base)
        return vectors

    def exp(self, vectors: Array, base: Array) -> Array:
        points: Array = base + vectors
        return points

    def origin(self, like: Array) -> Array:
        return np.zeros(like.shape)
