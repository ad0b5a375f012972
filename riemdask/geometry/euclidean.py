"""Plain vectors."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Space


class Euclidean(Space):
    """Vectors (d,), real or complex, with d(x, m) = ‖x − m‖."""

    closed_form = True

    def log(self, points: Array, base: Array) -> Array:
        return np.where(np.isfinite(points), points, np.nan) - base.astype(
            np.result_type(base, float)
        )

    def exp(self, vectors: Array, base: Array) -> Array:
        points: Array = base + vectors
        return points

    def origin(self, like: Array) -> Array:
        return np.zeros(like.shape)
