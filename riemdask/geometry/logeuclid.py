"""Positive definite matrices with the log-Euclidean metric."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Space, squared_norms
from riemdask.geometry.spd import PositiveDefinite
from riemdask.kernels import spectral
from riemdask.kernels.hermitian import pack, unpack


class LogEuclidean(PositiveDefinite):
    """The metric ``"logeuclid"``: d(X, M) = ‖log X − log M‖_F.

    Tangent vectors are log X − log M, packed as for `AffineInvariant`. Arsigny, Fillard, Pennec
    and Ayache (2007).
    """

    closed_form = True
    align = Space.align  # A translation of the logarithms, which no congruence is.

    def log(self, points: Array, base: Array) -> Array:
        return pack(_logs(points) - _logs(base[None]))

    def exp(self, vectors: Array, base: Array) -> Array:
        return spectral.expm(unpack(vectors, len(base)) + _logs(base[None]))

    def paired_divergence(self, points: Array, others: Array) -> Array:
        return squared_norms(_logs(points) - _logs(others))

    def divergences(self, points: Array, others: Array) -> Array:
        logs, table = _logs(points), np.empty((len(points), len(others)))
        for k, other in enumerate(_logs(others)):
            table[:, k] = squared_norms(logs - other)
        return table


def _logs(matrices: Array) -> Array:
    # With a whitener, the kernel also tests that each matrix is positive definite.
    return spectral.logm(matrices, np.eye(matrices.shape[-1]))
