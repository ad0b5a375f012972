"""Positive definite matrices with the Euclidean metric."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import squared_norms, weighted_sum
from riemdask.geometry.spd import PositiveDefinite
from riemdask.kernels.dense import ASYMMETRY
from riemdask.kernels.hermitian import adjoint, pack, unpack


class Frobenius(PositiveDefinite):
    """The metric ``"euclid"``: d(X, M) = ‖X − M‖_F. It takes singular matrices too.

    Tangent vectors are X − M, packed as for `AffineInvariant`.
    """

    closed_form = True

    def contains(self, points: Array) -> Array:
        with np.errstate(invalid="ignore"):
            points = points.astype(np.result_type(points, float), copy=False)
            sizes, gaps = squared_norms(points), squared_norms(points - adjoint(points))
        return np.isfinite(sizes) & (gaps <= ASYMMETRY**2 * sizes)

    def log(self, points: Array, base: Array) -> Array:
        return pack(np.where(self.contains(points)[:, None, None], points - base, np.nan))

    def exp(self, vectors: Array, base: Array) -> Array:
        points: Array = base + unpack(vectors, len(base))
        return points

    def start(self, points: Array, weights: Array) -> Array:
        return weighted_sum(weights, points)
