"""Vectors of positive numbers, such as textures or band powers."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Space


class PositiveVectors(Space):
    """Positive vectors (d,) with d(x, m) = ‖log x − log m‖. The centre is the geometric mean."""

    closed_form = True

    def contains(self, points: Array) -> Array:
        inside: Array = ((points > 0) & (points < np.inf)).all(axis=1)
        return inside

    def explain(self, point: Array) -> str:
        return f"a vector holds {point.min():g}, and must be positive"

    def log(self, points: Array, base: Array) -> Array:
        ratios = np.where(self.contains(points)[:, None], points, np.nan) / base.astype(float)
        vectors: Array = np.log(ratios)
        return vectors

    def exp(self, vectors: Array, base: Array) -> Array:
        points: Array = base * np.exp(vectors)
        return points

    def origin(self, like: Array) -> Array:
        return np.ones(like.shape)
