"""Positive definite matrices with the log-Euclidean metric."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.flat import Flat
from riemdask.geometry.space import Space
from riemdask.geometry.spd import PositiveDefinite
from riemdask.kernels import spectral
from riemdask.kernels.hermitian import pack, unpack


class LogEuclidean(Flat, PositiveDefinite):
    """The metric ``"logeuclid"``: d(X, M) = ‖log X − log M‖_F.

    Tangent vectors are log X − log M, packed as for `AffineInvariant`. Arsigny, Fillard, Pennec
    and Ayache (2007).
    """

    one_pass = False  # `start` looks for a rank that all matrices have lost.
    align = Space.align  # A translation of the logarithms, which no congruence is.

    def flatten(self, points: Array) -> Array:
        # With a whitener, the kernel also tests that each matrix is positive definite.
        return spectral.logm(points, np.eye(points.shape[-1]))

    def unflatten(self, values: Array) -> Array:
        return spectral.expm(values)

    def log(self, points: Array, base: Array) -> Array:
        return pack(super().log(points, base))

    def exp(self, vectors: Array, base: Array) -> Array:
        return super().exp(unpack(vectors, len(base)), base)
