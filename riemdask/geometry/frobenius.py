"""Positive definite matrices with the Euclidean metric."""

from riemdask.arrays import Array
from riemdask.geometry.flat import Flat
from riemdask.geometry.space import weighted_sum
from riemdask.geometry.spd import PositiveDefinite
from riemdask.kernels.hermitian import pack, unpack
from riemdask.kernels.symmetry import are_hermitian


class Frobenius(Flat, PositiveDefinite):
    """The metric ``"euclid"``: d(X, M) = ‖X − M‖_F. It takes singular matrices too.

    Tangent vectors are X − M, packed as for `AffineInvariant`.
    """

    def contains(self, points: Array) -> Array:
        return are_hermitian(points)

    def log(self, points: Array, base: Array) -> Array:
        return pack(super().log(points, base))

    def exp(self, vectors: Array, base: Array) -> Array:
        return super().exp(unpack(vectors, len(base)), base)

    def start(self, points: Array, weights: Array) -> Array:
        return weighted_sum(weights, points)
